"""Where cardinality matching's solver runs, and what it says when it stops short."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import matchwise as mw
from matchwise.design.matching import largest_subset, swaps


def shifted(units, columns, shift):
    rng = np.random.default_rng(3)
    treated = np.arange(units) < 0.45 * units
    values = rng.normal(size=(units, columns)) + shift * treated[:, None]
    return pl.DataFrame(values).with_columns(treat=treated)


def match(data, **options):
    return mw.match(data, "treat", data.columns[:-1], method=mw.Cardinality(**options))


@pytest.mark.parametrize("limit", ["_SECONDS_IN_PROCESS", "_LARGEST_LINEAR_IN_PROCESS"])
def test_a_long_or_large_problem_gives_the_same_pairs_from_another_process(monkeypatch, limit):
    data = shifted(300, 2, 0.1)
    calls = []
    call_in_child = largest_subset.call_in_child
    monkeypatch.setattr(
        largest_subset, "call_in_child", lambda call: calls.append(call) or call_in_child(call)
    )
    expected = match(data).pairs
    calls.clear()
    monkeypatch.setattr(largest_subset, limit, 0.0)
    assert_frame_equal(match(data).pairs, expected)
    assert calls


def test_the_limit_on_steps_is_not_called_a_time_out(monkeypatch):
    monkeypatch.setattr(largest_subset, "_NODE_LIMIT", 0)
    monkeypatch.setattr(swaps, "_ATTEMPTS", 0)
    with pytest.raises(mw.MatchwiseError, match="fixed number of steps") as refusal:
        match(shifted(60, 6, 0.7), tolerance=0.01, time_limit=3600)
    assert "time" not in str(refusal.value)


def test_a_time_out_is_called_one(monkeypatch):
    monkeypatch.setattr(largest_subset._Solver, "_seconds_left", lambda _: 0.0)
    with pytest.raises(mw.MatchwiseError, match=r"in 5 seconds.*time_limit="):
        match(shifted(300, 4, 0.7), time_limit=5)


def standardised_differences(data, design, columns):
    values = data.select(columns).to_numpy()
    treated = data["treat"].to_numpy()
    pairs = design.pairs
    gaps = values[pairs[:, 0].to_numpy()] - values[pairs[:, 1].to_numpy()]
    return abs(gaps.mean(axis=0)) / values[treated].std(axis=0, ddof=1)


@pytest.mark.parametrize("neighbors", [1, 2])
@pytest.mark.parametrize("strata", [1, 6])
@pytest.mark.parametrize("digits", [0, 9])
def test_swaps_keep_nearly_the_most_within_tolerance_ratio_and_strata(neighbors, strata, digits):
    data = shifted(400, 3 if digits == 0 else 25, 0.25)
    columns = data.columns[:-1]
    data = data.with_columns(pl.col(columns).round(digits), zone=np.arange(400) % strata)
    method = mw.Cardinality(solver="swaps", neighbors=neighbors, exact="zone")
    design = mw.match(data, "treat", columns, method=method)
    pairs = design.pairs[:, :2].to_numpy()
    assert standardised_differences(data, design, columns).max() <= 0.05
    assert len(pairs) == neighbors * design.targets_kept == len(set(pairs[:, 1]))
    assert (pairs[:, 0] % strata == pairs[:, 1] % strata).all()
    assert design.targets_kept >= 0.95 * design.details["bound"]


def test_swaps_do_not_depend_on_the_order_of_rows():
    data = shifted(300, 25, 0.25).with_row_index("unit")
    method = mw.Cardinality(solver="swaps")
    pairs = [
        mw.match(rows, "treat", data.columns[1:-1], method=method, id="unit").pairs[:, :2]
        for rows in (data, data.reverse())
    ]
    assert_frame_equal(*pairs, check_row_order=False)


def test_swaps_stand_in_when_the_integer_solver_finds_nothing(monkeypatch):
    data = shifted(200, 6, 0.5)
    monkeypatch.setattr(largest_subset._Programme, "round", lambda *_: (None, None))
    assert_frame_equal(match(data).pairs, match(data, solver="swaps").pairs)


@pytest.fixture
def late_solver(monkeypatch):
    run = largest_subset._Solver.run

    def run_late(solver, *arguments, **options):
        solver.ran_out_of_time = True
        return run(solver, *arguments, **options)

    monkeypatch.setattr(largest_subset._Solver, "run", run_late)


def test_a_time_out_is_reported_even_with_no_gap(late_solver):
    design = match(shifted(100, 2, 0), tolerance=0.5)
    assert design.details["gap"] == 0
    assert any("ran out of time" in finding.message for finding in design.findings)


def test_compare_reports_the_time_out_of_a_design_that_lost(late_solver):
    data = shifted(200, 2, 1)
    methods = {"loose": mw.Cardinality(tolerance=2), "entropy": mw.Entropy()}
    comparison = mw.compare(data, "treat", data.columns[:-1], methods=methods)
    assert comparison.best_name != "loose"
    (finding,) = (found for found in comparison.findings if found.code == "solver_timed_out")
    assert finding.data == {"designs": ["loose"]}


def test_compare_balances_many_columns_by_swaps():
    data = shifted(300, 30, 0.25)
    comparison = mw.compare(data, "treat", data.columns[:-1], usual=["cardinality"])
    assert comparison.best.method.solver == "swaps"
    assert comparison.acceptable
