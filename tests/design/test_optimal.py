import numpy as np
import polars as pl
import pytest
from scipy.optimize import linear_sum_assignment

import matchwise as mw
from matchwise.runtime import memory, progress
from tests.design.studies import COVARIATES, assert_valid, codes, mahalanobis, people


def run(data, method, covariates=COVARIATES, **options):
    return mw.match(data, "treat", covariates, method=method, id="id", **options)


def line(treated, controls):
    names = [f"t{x}" for x in treated] + [f"c{x}" for x in controls]
    treat = [1] * len(treated) + [0] * len(controls)
    return pl.DataFrame({"id": names, "treat": treat, "x": [*treated, *controls]})


def pairs_of(design):
    return set(design.pairs.select("unit", "match").iter_rows())


@pytest.mark.parametrize(
    ("sample", "method", "controls", "optmatch"),
    [
        ("nsw", "Optimal", 185, 211.959041822979),
        ("nsw", "Full", 260, 254.371948643449),
        ("psid", "Optimal", 185, 405.221788037894),
        ("psid", "Full", 2490, 6051.50269536703),
    ],
)
def test_total_distance_is_optmatchs(lalonde, ten, sample, method, controls, optmatch):
    design = mw.match(lalonde(sample), "treat", ten, method=getattr(mw, method)())
    assert np.count_nonzero(design.weights) == 185 + controls
    assert design.pairs["distance"].sum() == pytest.approx(optmatch, rel=1e-9)
    assert design.details["total_distance"] == pytest.approx(optmatch, rel=1e-9)


@pytest.mark.parametrize("estimand", ["ATT", "ATC"])
def test_either_group_may_be_the_larger(estimand):
    data = people()
    treated = data["treat"].to_numpy() == 1
    distances = mahalanobis(data, COVARIATES)[treated][:, ~treated]
    design = run(data, mw.Optimal(), estimand=estimand)
    assert_valid(design, data)
    least = distances[linear_sum_assignment(distances)].sum()
    assert design.pairs["distance"].sum() == pytest.approx(least)
    assert ("scarce_matches" in codes(design)) == (estimand == "ATC")


def test_more_matches_come_before_closer_ones():
    design = run(line([0, 2], [2, 4]), mw.Optimal(distance="euclidean", caliper=2), ["x"])
    assert pairs_of(design) == {("t0", "c2"), ("t2", "c4")}


def test_a_first_match_comes_before_anyones_second():
    design = run(line([0, 90], [1, 2, 3]), mw.Optimal(distance="euclidean", neighbors=3), ["x"])
    assert pairs_of(design) == {("t0", "c1"), ("t0", "c2"), ("t90", "c3")}
    assert "fewer_matches" in codes(design)


def test_any_number_of_neighbors_may_be_asked_for():
    data = people()
    design = run(data, mw.Optimal(neighbors=10**12))
    assert set(design.pairs["unit"].value_counts()["count"]) == {2, 3}
    assert len(design.pairs) == 70


@pytest.mark.parametrize("method", ["Optimal", "Full"])
def test_an_impossible_stratum_leaves_the_others(method):
    data = people().filter((pl.col("group") != "west") | (pl.col("treat") == 1))
    design = run(data, getattr(mw, method)(exact="group"))
    assert_valid(design, data)
    assert set(design.dropped["unit"]) == set(data.filter(group="west")["id"])


@pytest.mark.parametrize("method", ["Optimal", "Full"])
@pytest.mark.parametrize("covariates", [["noise"], ["noise", "y"]])
def test_no_allowed_pair_is_an_error_that_names_the_rule(method, covariates):
    with pytest.raises(mw.MatchwiseError, match="caliper"):
        run(people(), getattr(mw, method)(caliper=1e-9), covariates)


@pytest.mark.parametrize(
    ("estimand", "weights"),
    [
        ("ATT", [1, 1, 1, 0.5, 0.5, 2]),
        ("ATC", [2, 0.5, 0.5, 1, 1, 1]),
        ("ATE", [3, 1.5, 1.5, 1.5, 1.5, 3]),
    ],
)
def test_full_matching_weighs_its_sets_for_the_estimand(estimand, weights):
    data = line([1, 10, 12], [0, 2, 11])
    design = run(data, mw.Full(), ["x"], estimand=estimand)
    assert_valid(design, data)
    assert design.weights.tolist() == weights


@pytest.mark.parametrize("method", ["Optimal", "Full"])
@pytest.mark.parametrize("estimand", ["ATT", "ATC"])
def test_a_supplied_matrix_gives_the_same_optimum(method, estimand):
    data = people()
    treated = data["treat"].to_numpy() == 1
    matrix = mw.DistanceMatrix(mahalanobis(data, COVARIATES)[treated][:, ~treated])
    supplied, computed = (
        run(data, getattr(mw, method)(distance=d, caliper=1, exact="group"), estimand=estimand)
        for d in (matrix, "mahalanobis")
    )
    assert_valid(supplied, data)
    assert supplied.details == pytest.approx(computed.details)


@pytest.mark.parametrize("distance", ["mahalanobis", "propensity"])
@pytest.mark.parametrize("method", ["Optimal", "Full"])
def test_units_and_origins_do_not_choose_among_tied_optima(method, distance):
    data = people(300, 330)
    moved = data.with_columns(pl.col("income") / 7.3, pl.col("age") * 365.25 - 1000)
    first, second = (run(d, getattr(mw, method)(distance=distance)) for d in (data, moved))
    assert pairs_of(first) == pairs_of(second)


@pytest.mark.parametrize(
    "method", [mw.Optimal(), mw.Full(), mw.Optimal(neighbors=2, neighbor_range=(1, 3))]
)
def test_progress_only_advances(method):
    shares = []
    with progress.listening(lambda task, share: shares.append(share)):
        run(people(400, 900), method, ["age", "noise", "y"])
    assert np.diff(shares).min() > -1e-9
    assert len(set(shares)) > 2
    assert shares[-1] == 1


def test_a_job_too_large_for_memory_is_refused(monkeypatch):
    monkeypatch.setattr(memory, "available", lambda: 1e8)
    with pytest.raises(mw.MatchwiseError, match="fewer neighbors"):
        run(people(1000, 1000), mw.Optimal(neighbors=1000))


def test_optimal_refuses_what_it_cannot_do():
    with pytest.raises(mw.MatchwiseError, match="neighbors"):
        mw.Optimal(neighbors=0)
    with pytest.raises(mw.MatchwiseError, match="Full"):
        run(people(), mw.Optimal(), estimand="ATE")
