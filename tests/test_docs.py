"""The manual's samples run, and its links lead somewhere."""

import doctest
import re
import shlex
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import nearkin
from nearkin.cli.running import run

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}


def samples(page, language):
    text = PAGES[page].read_text(encoding="utf-8")
    return "\n".join(re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL))


def commands(page):
    return re.findall(r"^nearkin (.*)", samples(page, "sh"), re.MULTILINE)


@pytest.fixture
def in_scratch_folder(tmp_path, examples, monkeypatch):
    shutil.copytree(examples, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")


@pytest.mark.usefixtures("in_scratch_folder")
@pytest.mark.parametrize("page", [page for page in PAGES if samples(page, "python")])
def test_python_samples_run(page):
    done = subprocess.run(
        [sys.executable, "-c", samples(page, "python")], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.usefixtures("in_scratch_folder")
@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)])
def test_commands_run(page):
    for command in commands(page):
        assert run(shlex.split(command, comments=True)) == 0, command


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]*))?\)", PAGES[page].read_text("utf-8")):
        target = PAGES[page].parent / file if file else PAGES[page]
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_docstring_examples_run():
    modules = {import_module(getattr(nearkin, name).__module__) for name in nearkin.__all__}
    results = [doctest.testmod(module) for module in modules]
    assert sum(result.attempted for result in results) > 5
    assert not any(result.failed for result in results)
