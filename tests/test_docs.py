"""The manual's examples run, its links lead somewhere, and its reference is complete."""

import contextlib
import io
import itertools
import re
import shlex
import tomllib
from pathlib import Path

import pytest

import matchwise
from matchwise.cli import main
from scripts.manual.examples import FENCE, run_page
from scripts.manual.pages import site_pages
from scripts.manual.public_names import INTERNAL, public_names

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def commands(block):
    for line in block.replace("\\\n", " ").splitlines():
        if line.startswith("matchwise "):
            words = shlex.split(line, comments=True)[1:]
            yield list(itertools.takewhile(lambda word: word not in (">", "|"), words))


def in_this_process(block):
    """Run a block's matchwise commands, and return what the last one printed."""
    printed = ""
    for arguments in commands(block):
        with contextlib.redirect_stdout(io.StringIO()) as output:
            assert main(arguments) == 0, shlex.join(arguments)
        printed = output.getvalue()
    return printed


def run_examples(page):
    return run_page(page, in_this_process)


@each_page
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(page)


def pages_under(entry):
    if isinstance(entry, str):
        return [entry]
    children = entry.values() if isinstance(entry, dict) else entry
    return [page for child in children for page in pages_under(child)]


def test_the_navigation_has_every_page_once():
    settings = tomllib.loads((ROOT / "zensical.toml").read_text(encoding="utf-8"))
    assert sorted(pages_under(settings["project"]["nav"])) == sorted(site_pages())


def test_the_readme_links_to_every_page():
    linked = re.findall(r"\]\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text(encoding="utf-8"))
    assert set(linked) == {page.name for page in (ROOT / "docs").glob("*.md")}


@each_page
def test_links_and_pictures_exist_on_a_git_host(page):
    prose = re.sub(r"`[^`]*`", "", FENCE.sub("", page.read_text(encoding="utf-8")))
    targets = re.findall(r'(?:\]\(|src=")(?!https?:|#)([^)#\s"]+)', prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_has_every_public_name_once():
    headings = re.findall(r'"heading": "([\w.]+)"', "".join(site_pages().values()))
    assert sorted(headings) == sorted(public_names())
    assert {"mw.match", "mw.energy.Savings", "mw.datasets.lalonde"} < set(headings)


@pytest.mark.parametrize("result", INTERNAL)
def test_the_members_that_the_reference_hides_exist(result):
    (cls,) = [each for each in public_names().values() if each.__name__ == result]
    assert set(INTERNAL[result].split()) - {*dir(cls), *cls.__dataclass_fields__} == set()


def test_the_version_is_the_same_everywhere():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert project["version"] == matchwise.__version__
    citation = (ROOT / "CITATION.cff").read_text(encoding="utf-8")
    assert f"version: {matchwise.__version__}" in citation.splitlines()
