import ast
import re
from pathlib import Path

import nearkin as package
from nearkin.cli import running
from nearkin.cli.console import REMEDIES
from nearkin.core.errors import InputError, warn

SOURCE = Path(package.__file__).parent


def test_a_warning_is_one_note_and_an_error_names_its_flag(nearkin, monkeypatch):
    def command(*_, **__):
        warn("The mark is in doubt.", "decimal")
        warn("The mark is in doubt.", "decimal")
        raise InputError("Two sheets hold data.", "sheet")

    monkeypatch.setattr(running, "app", command)
    assert nearkin().err.splitlines() == [
        f"Note: The mark is in doubt. {REMEDIES['decimal']}",
        f"Error: Two sheets hold data. {REMEDIES['sheet']}",
    ]


def remedy_keys(source):
    for call in ast.walk(ast.parse(source)):
        if isinstance(call, ast.Call):
            given = [keyword.value for keyword in call.keywords if keyword.arg == "remedy"]
            if getattr(call.func, "id", None) in ("InputError", "warn"):
                given += call.args[1:]
            yield from (key.value for key in given if isinstance(key, ast.Constant))


def test_every_remedy_has_a_sentence_and_only_the_command_line_names_flags():
    for path in SOURCE.rglob("*.py"):
        source = path.read_text(encoding="utf-8")
        if "remedy" in source or "warn(" in source or "InputError(" in source:
            assert set(remedy_keys(source)) <= {None, *REMEDIES}, path
        if SOURCE / "cli" not in path.parents:
            assert not re.findall(r"""[ "'(]--(?!help)[a-z]+""", source), path
