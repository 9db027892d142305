"""Event studies against published values, brute force and a known truth."""

from collections import defaultdict

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import matchwise as mw
from benchmarks import panels
from matchwise.effects.panel.joint import all_zero_p, band_margins
from matchwise.stats.estimate import Estimate

# From R's did 2.5.1, at horizons -4 to -2 and 0 to 3: estimates, then standard errors.
WITHOUT_COVARIATES = (
    [0.003306357, 0.02502183, 0.02445874, -0.01993182, -0.05095737, -0.1372587, -0.1008114],
    [0.02445187, 0.01811892, 0.0142364, 0.01182636, 0.01689348, 0.03643566, 0.03435923],
)
WEIGHTED = (
    [0.006445105, 0.02698123, 0.02320742, -0.02108828, -0.05302211, -0.1404646, -0.1069326],
    [0.02454233, 0.01810335, 0.01449281, 0.01149814, 0.01634711, 0.035371, 0.03288915],
)


def codes(result):
    return {finding.code for finding in result.findings}


@pytest.mark.parametrize(
    ("covariates", "method", "expected"),
    [([], mw.Unmatched(), WITHOUT_COVARIATES), (["lpop"], mw.InverseProbability(), WEIGHTED)],
)
def test_minimum_wage_agrees_with_r(shared_data, covariates, method, expected):
    data = mw.read(shared_data / "economics" / "mpdta.csv.gz")
    roles = {"unit": "countyreal", "time": "year", "start": "g"}
    panel = mw.match_panel(data, None, covariates, controls="never", method=method, **roles)
    study = mw.estimate(panel, "lemp", bias_correction=False)
    table = study.table.filter(pl.col("role") != "base")
    np.testing.assert_allclose(table.select("estimate", "std_error").to_numpy().T, expected, 1e-6)
    if covariates:
        overall = (study.overall.estimate, study.overall.std_error)
        assert overall == pytest.approx((-0.04177708219, 0.01149971936))


def test_democracy_runs_from_its_file(shared_data):
    data = mw.read(shared_data / "economics" / "dem.csv.gz")
    roles = {"unit": "wbcode2", "time": "year"}
    panel = mw.match_panel(data, "dem", ["y", "tradewb"], lags=4, missing="drop", **roles)
    study = mw.estimate(panel, "y", horizons=range(-6, 5))
    assert study.table.filter(role="pre-trend")["horizon"].to_list() == [-6, -5]
    assert "treatment_switches_off" in codes(study)


@pytest.mark.parametrize("anticipation", [0, 1])
def test_switching_treatment_agrees_with_brute_force(switching, anticipation):
    options = {"lags": 2, "anticipation": anticipation, "method": mw.Nearest(neighbors=3)}
    panel = mw.match_panel(switching, "d", "x", unit="id", time="t", **options)
    study = mw.estimate(panel, "y", horizons=range(4), bias_correction=False)
    d = {(unit, t): value for unit, t, value in switching.select("id", "t", "d").rows()}
    y = {(unit, t): value for unit, t, value in switching.select("id", "t", "y").rows()}
    matches = defaultdict(list)
    for start, unit, match in panel.pairs.select("start", "unit", "match").rows():
        assert (d[unit, start], d[match, start], d[unit, start - 1]) == (1, 0, 0)
        assert all(d[unit, t] == d[match, t] for t in range(start - anticipation - 2, start))
        matches[start, unit].append(match)
    for horizon, estimate, count in study.table.select("horizon", "estimate", "treated").rows():
        effects = []
        for (start, unit), controls in matches.items():
            now = start + horizon
            base = start - 1 - anticipation
            remaining = [
                y[each, now] - y[each, base]
                for each in controls
                if (each, now) in y
                and not any(d.get((each, t)) for t in range(start, now + anticipation + 1))
            ]
            if remaining and (unit, now) in y:
                effects.append(y[unit, now] - y[unit, base] - np.mean(remaining))
        assert (estimate, count) == (pytest.approx(np.mean(effects)), len(effects))


@pytest.mark.parametrize(
    "method", [mw.Unmatched(), mw.InverseProbability(), mw.Entropy()], ids=lambda each: each.name
)
def test_errors_are_each_units_influence_over_all_its_roles(on_firms, method):
    """The slope of the estimate in a unit's sampling weight is that unit's influence."""
    data = mw.datasets.firms(45, seed=2)

    def overall(unit, step):
        weighted = data.with_columns(w=1 + step * (pl.col("firm") == unit))
        panel = on_firms(weighted, method=method, weights="w")
        study = mw.estimate(panel, "sales", horizons=[0, 2], bias_correction=False)
        assert "weights_not_refitted" not in codes(study)
        return study.overall

    usual = overall(0, 0.0)
    slopes = [(overall(unit, 1e-3).estimate - usual.estimate) / 1e-3 for unit in range(1, 46)]
    assert usual.std_error == pytest.approx(np.linalg.norm(slopes), rel=5e-3)


@pytest.mark.parametrize(
    "method",
    [
        mw.Nearest(),
        mw.Nearest(distance="propensity", replace=False, caliper=0.5),
        mw.Nearest(exact="sector", caliper={"size_lag1": 1}),
        mw.Optimal(),
        mw.Full(),
        mw.Subclass(),
        mw.Coarsened(),
        mw.Entropy(),
        mw.InverseProbability(),
        mw.Kernel(),
    ],
    ids=lambda each: each.name,
)
def test_every_method_removes_a_trend_that_is_linear_in_covariates(firms, on_firms, method):
    exact = firms.with_columns(pl.col("size").first().over("firm").alias("first_size"))
    exact = exact.with_columns(y=pl.col("first_size") * pl.col("year") + 3 * pl.col("trained"))
    study = mw.estimate(on_firms(exact, ["size", "first_size"], method=method), "y")
    expected = 3.0 * (study.table["horizon"] >= 0).to_numpy()
    np.testing.assert_allclose(study.table["estimate"], expected, atol=1e-6)
    np.testing.assert_allclose(study.by_cohort["estimate"], 3)


def test_the_correction_keeps_units_whose_matches_have_left(firms, on_firms):
    panel = on_firms()
    corrected = mw.estimate(panel, "sales", horizons=[3])
    plain = mw.estimate(panel, "sales", horizons=[3], bias_correction=False)
    years_treated = firms.group_by("firm").agg(pl.col("trained").sum())["trained"]
    # The largest firm that reaches this horizon lies far beyond every remaining control.
    assert corrected.overall.units == (years_treated > 3).sum() - 1 > plain.overall.units
    assert plain.overall.estimand == "Feasible ATT"
    assert "matches_left" in codes(plain)
    assert "matches_predicted" in codes(corrected)


def test_the_correction_does_not_stand_in_where_no_control_is_alike():
    """Every large unit is treated in the end, and trends turn upward only among the large."""
    random = np.random.default_rng(0)
    period, unit = (index.ravel() for index in np.indices((6, 600)))
    size = np.where(unit < 200, 6, 0) + random.normal(size=600)[unit]
    first = np.select([unit < 100, unit < 200, unit < 300], [2, 4, 2], 99)
    y = (size > 3) * period + 2.0 * (period >= first) + random.normal(0, 0.1, len(unit))
    data = pl.DataFrame({"id": unit, "t": period, "d": period >= first, "size": size, "y": y})
    panel = mw.match_panel(data, "d", ["size"], unit="id", time="t")
    study = mw.estimate(panel, "y", horizons=[3])
    assert study.overall.estimate == pytest.approx(2, abs=0.1)
    assert study.overall.estimand == "Feasible ATT"
    assert "matches_left" in {f.code for f in study.findings if f.severity == "warning"}


@pytest.mark.parametrize("controls", ["not-yet", "never"])
def test_a_start_just_after_the_last_period_is_anticipated(controls):
    period, unit = (index.ravel() for index in np.indices((6, 90)))
    first = np.array([3.0, 6.0, np.nan])[unit % 3]
    y = unit + period + 5.0 * (period >= first - 1)
    data = pl.DataFrame({"id": unit, "t": period, "first": first, "y": y}).fill_nan(None)
    options = {"method": mw.Unmatched(), "anticipation": 1, "controls": controls}
    panel = mw.match_panel(data, start="first", unit="id", time="t", **options)
    study = mw.estimate(panel, "y", horizons=[0, 1, 2])
    np.testing.assert_allclose(study.table["estimate"], 5)


def test_overall_and_cohorts_average_the_treated_periods(firms, on_firms):
    study = mw.estimate(on_firms(controls="never"), "sales")
    after = study.table.filter(role="effect")
    assert study.overall.estimate == pytest.approx(
        np.average(after["estimate"], weights=after["treated"])
    )
    assert study.overall.mean_treated == pytest.approx(firms.filter(trained=1)["sales"].mean())
    start = pl.col("year").min().over("firm").alias("start")
    periods = firms.filter(trained=1).with_columns(start)["start"].value_counts().sort("start")
    assert study.overall.estimate == pytest.approx(
        np.average(study.by_cohort["estimate"], weights=periods["count"])
    )
    assert "cohort_mix_changes" in codes(study)
    assert "cohort_mix_changes" not in codes(mw.estimate(on_firms(), "sales", horizons=[0, 1]))


def test_lags_of_the_outcome_are_left_out_of_the_pretrend_test(on_firms):
    panel = on_firms(covariates=["size", "sales"], lags=2, anticipation=1)
    study = mw.estimate(panel, "sales", horizons=range(-4, 1))
    roles = ["pre-trend", "matched on", "base", "anticipation", "effect"]
    assert study.table["role"].to_list() == roles
    assert study.pretrend_p == mw.estimate(panel, "sales", horizons=[-4, 0]).pretrend_p
    assert np.isnan(mw.estimate(panel, "sales", horizons=range(-3, 1)).pretrend_p)


def test_a_trend_that_was_not_matched_on_fails_the_test(on_firms):
    data = mw.datasets.firms(1000)
    assert "pretrend" in codes(mw.estimate(on_firms(data, [], method=mw.Unmatched()), "sales"))
    assert "pretrend" not in codes(mw.estimate(on_firms(data), "sales"))


def test_clusters_of_copies_give_the_error_of_the_originals(firms, on_firms):
    copies = pl.concat(
        firms.with_columns(original="firm", firm=pl.col("firm") + 1000 * k) for k in range(4)
    )
    once = mw.estimate(on_firms(method=mw.Unmatched(), cluster="firm"), "sales")
    often = mw.estimate(on_firms(copies, method=mw.Unmatched(), cluster="original"), "sales")
    np.testing.assert_allclose(often.table["std_error"], once.table["std_error"])
    assert often.overall.inference == "clustered on original"


def test_order_of_rows_and_kind_of_frame_do_not_matter(firms, on_firms):
    method = mw.Nearest(replace=False)
    usual = mw.estimate(on_firms(method=method), "sales")
    shuffled = firms.sample(fraction=1, shuffle=True, seed=1).to_pandas()
    other = mw.estimate(on_firms(shuffled, method=method), "sales")
    assert_frame_equal(pl.from_pandas(other.table), usual.table)


def test_a_blank_outcome_is_a_gap(firms, on_firms):
    is_gap = (pl.col("year") == 2019) & (pl.col("firm") % 3 == 0)
    blank = firms.with_columns(sales=pl.when(~is_gap).then("sales"))
    options = {"controls": "never", "method": mw.Unmatched()}
    with_blanks = mw.estimate(on_firms(blank, **options), "sales")
    without_rows = mw.estimate(on_firms(firms.filter(~is_gap), **options), "sales")
    assert_frame_equal(with_blanks.table, without_rows.table)
    assert "outcomes_missing" in codes(with_blanks)


def test_bands_and_the_joint_test_on_independent_estimates():
    estimates = Estimate(np.array([1.0, -2, 0.5, 1.5]), np.eye(4), np.full(4, 1e9))
    # Sidak's critical value for four, and the chi-squared tail beyond 7.5.
    np.testing.assert_allclose(band_margins(estimates, 0.95, seed=0), 2.4909, atol=0.03)
    assert all_zero_p(estimates) == pytest.approx(np.exp(-3.75) * 4.75)


def test_intervals_and_bands_cover_a_known_truth():
    horizons, _, overall, band, rejected = panels.coverage("default", 400, 60)
    assert horizons >= 0.92
    assert min(overall, band) >= 0.88
    assert rejected <= 0.12


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizons": range(9)}, "Horizons 6, 7, 8 lie beyond the data"),
        ({"horizons": [-2]}, "none from 0 on"),
        ({"horizons": [0.5]}, "whole numbers"),
        ({"by": "sector"}, "by= does not apply"),
        ({"scale": "ratio"}, "scale= does not apply"),
        ({"inference": mw.Robust()}, "inference= does not apply"),
    ],
)
def test_options_that_cannot_apply(on_firms, options, message):
    with pytest.raises(mw.MatchwiseError, match=message):
        mw.estimate(on_firms(), "sales", **options)


def test_outcomes_that_cannot_serve(firms, on_firms):
    panel = on_firms(firms.with_columns(fixed=pl.col("firm") % 5))
    with pytest.raises(mw.MatchwiseError, match="decides the treatment"):
        mw.estimate(panel, "trained")
    with pytest.raises(mw.MatchwiseError, match="does not change over time"):
        mw.estimate(panel, "fixed")
    with pytest.raises(mw.MatchwiseError, match="needs a design from match_panel"):
        mw.estimate(mw.match(firms, "trained", "size"), "sales", horizons=[0])


@pytest.mark.parametrize("method", [mw.InverseProbability(), mw.Kernel(), mw.Entropy()])
def test_controls_lose_their_weight_once_the_treated_like_them_have_left(method):
    period, unit = np.indices((4, 200)).reshape(2, -1)
    is_on = (unit < 60) & (period >= 2)
    is_growing = unit % 4 == 0
    data = pl.DataFrame(
        {
            "unit": unit,
            "period": period,
            "on": is_on,
            "growing": is_growing,
            "x": np.random.default_rng(0).normal(size=200)[unit],
            "y": is_on + 10.0 * is_growing * period,
        }
    ).filter(~(is_on & is_growing & (period == 3)))
    panel = mw.match_panel(data, "on", ["x", "growing"], unit="unit", time="period", method=method)
    study = mw.estimate(panel, "y", horizons=[1], bias_correction=False)
    assert study.overall.estimate == pytest.approx(1)
    assert study.table["controls"][0] <= 105


def test_a_flag_with_a_code_for_unknown_is_no_amount(firms, on_firms):
    flag = pl.Series(np.random.default_rng(0).choice([0, 1, 9], len(firms)))
    with pytest.raises(mw.MatchwiseError, match="unknown code '9'"):
        mw.estimate(on_firms(firms.with_columns(exports=flag)), "exports")


def test_only_horizons_that_were_not_matched_on_are_tested(on_firms):
    study = mw.estimate(on_firms(covariates=["size", "sales"], lags=2), "sales", level=0.9)
    untested = pl.col("role").is_in(["base", "matched on"])
    assert study.table.filter(untested)["p_value"].to_list() == [None, None]
    tested = study.table.filter(~untested)
    assert ((tested["p_value"] < 0.1) == (tested["lower"] * tested["upper"] > 0)).all()
    assert mw.table(study).table["p_value"][1:].equals(study.table["p_value"])


@pytest.mark.parametrize("exact", ["sector", "large_lag1"])
def test_exact_cells_with_sampling_weights_are_corrected(firms, on_firms, exact):
    """Weights that all but agree give all but the estimate without any."""
    data = firms.with_columns(
        mass=1 + 1e-9 * pl.int_range(pl.len()).sin(), large=pl.col("size") > pl.median("size")
    )
    method = mw.Coarsened(bins=1, exact=exact)
    design = on_firms(data, ["size", "large"], method=method, weights="mass")
    effect = mw.estimate(design, "sales").overall
    plain = mw.estimate(on_firms(data, ["size", "large"], method=method), "sales").overall
    assert effect.estimate == pytest.approx(plain.estimate, abs=0.25 * plain.std_error)
