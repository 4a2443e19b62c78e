import ast
from pathlib import Path

import nearkin


def test_type_checkers_see_every_public_name_at_its_home():
    nodes = ast.walk(ast.parse(Path(nearkin.__file__).read_text()))
    imports = [node for node in nodes if isinstance(node, ast.ImportFrom)]
    seen = {name.asname: node.module for node in imports for name in node.names if name.asname}
    assert seen == {name: f"nearkin.{home}" for name, home in nearkin._HOMES.items()}
    assert all(getattr(nearkin, name).__name__ == name for name in nearkin.__all__)
