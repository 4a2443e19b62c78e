"""The rules of the source tree that import-linter cannot state."""

import ast
from collections import defaultdict
from pathlib import Path

import pytest

TESTS = Path(__file__).parent
SOURCE = TESTS.parent / "src" / "nearkin"
OF_NAMED_TUPLES = ("_asdict", "_fields", "_replace")
FILES = [path.relative_to(SOURCE) for path in SOURCE.rglob("*.py")]


@pytest.fixture(scope="module")
def nodes():
    """Every node of the syntax trees, by top-level package."""
    found = defaultdict(list)
    for path in FILES:
        found[path.parts[0]] += ast.walk(ast.parse((SOURCE / path).read_bytes()))
    return found


def is_private(name):
    return name.startswith("_") and not name.endswith("__") and name not in OF_NAMED_TUPLES


def defined(node):
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return [node.name]
    if isinstance(getattr(node, "ctx", None), ast.Store):
        return [getattr(node, "id", None) or getattr(node, "attr", "")]
    return []


def reached(node):
    if isinstance(node, ast.ImportFrom) and node.module.startswith("nearkin"):
        return [alias.name for alias in node.names]
    return [node.attr] if isinstance(node, ast.Attribute) else []


def test_no_package_touches_the_private_names_of_another(nodes):
    owned = {
        package: {name for node in own for name in defined(node) if is_private(name)}
        for package, own in nodes.items()
    }
    private = set().union(*owned.values())
    assert not [
        (package, name)
        for package, own in nodes.items()
        for node in own
        for name in reached(node)
        if name in private and name not in owned[package]
    ]


def test_the_tests_mirror_the_source():
    tested = {path.parent.relative_to(TESTS) for path in TESTS.rglob("test_*.py")}
    assert not [folder for folder in tested if not (SOURCE / folder).is_dir()]
    assert not {path.parts[0] for path in FILES if path.parent.name} - {
        folder.parts[0] for folder in tested if folder.name
    }
