"""Reporting words and draws what results hold. It computes nothing, and keeps no state."""

import ast
import importlib
import inspect
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import matplotlib
import pytest

import matchwise as mw
from matchwise import reporting
from matchwise.design.method import Method
from matchwise.effects.inference import Inference
from matchwise.reporting.html import as_page
from matchwise.reporting.records import as_json
from matchwise.reporting.views import view_of
from matchwise.studies.matching_study import study_design

ROOT = Path(reporting.__file__).parent
MODULES = sorted(path.relative_to(ROOT).as_posix() for path in ROOT.rglob("*.py"))
COMPUTING = {
    "design",
    "diagnostics",
    "distances",
    "effects",
    "energy",
    "search",
    "stats",
    "studies",
}
# These only name or lay out what a result already holds.
WORDING = {
    "count_by_reason",
    "describe_distance",
    "describe_split",
    "effect_table",
    "evenly_spaced",
    "first_design",
    "gap_findings",
    "gapped_columns",
    "heterogeneity_key",
    "is_indicator",
    "is_yes",
    "months_of_season",
    "named_periods",
    "score_model",
    "stacked",
    "row_names",
    "telling_level",
    "usual_denominator",
    "without_balance",
}


def imported(tree):
    """Each object that a module takes from matchwise, with the package that defines it."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("matchwise."):
            package = node.module.split(".")[1]
            if package in COMPUTING:
                module = importlib.import_module(node.module)
                for alias in node.names:
                    yield alias.asname or alias.name, getattr(module, alias.name)


@pytest.mark.parametrize("module", MODULES)
def test_no_module_can_match_estimate_or_find(module):
    tree = ast.parse((ROOT / module).read_text(encoding="utf-8"))
    taken = dict(imported(tree))
    functions = {
        name
        for name, value in taken.items()
        if inspect.isfunction(value) or inspect.ismodule(value)
    }
    assert functions <= WORDING
    called = {ast.unparse(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
    assert called.isdisjoint({"Finding", *taken.keys() - WORDING})
    classes = [value for value in taken.values() if inspect.isclass(value)]
    assert not any(issubclass(kind, Method | Inference) for kind in classes)


@pytest.fixture(scope="module")
def design():
    return mw.match(mw.datasets.lalonde("nsw"), "treat", ["age", "re75"])


def test_a_finished_study_is_shown_without_new_results(design, monkeypatch):
    study = study_design(design, "re78").with_alternatives()
    for kind in (mw.Design, mw.Effect, mw.Balance, mw.Finding):
        monkeypatch.setattr(kind, "__init__", lambda *_, **__: pytest.fail("A result was made."))
    assert "Coarsened exact" in as_page(view_of(study), "Title")
    assert all("ATT" in text for text in (repr(study), study._repr_html_(), as_json(study)))


def test_threads_write_the_same_report_and_leave_settings_alone(design, tmp_path):
    balance = mw.balance(design)
    settings = matplotlib.rcParams.copy()

    def report(number):
        return mw.report(balance, path=tmp_path / f"{number}.html").read_bytes()

    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(report, range(3))) == {report(3)}
    assert matplotlib.rcParams.copy() == settings
