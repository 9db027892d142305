"""Sensitivity to unmeasured confounding, against published values and planted confounders."""

import dataclasses
import math
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.optimize import brentq

import matchwise as mw

METHODS = {
    "default": None,
    "pairs": mw.Nearest(distance="propensity", replace=False, caliper=0.2),
    "entropy": mw.Entropy(),
}
each_method = pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)


def e_value(ratio):
    ratio = max(ratio, 1 / ratio)
    return ratio + math.sqrt(ratio * (ratio - 1))


def codes(result):
    return [finding.code for finding in result.findings]


def residual(values, columns, weights):
    x = np.column_stack([np.ones(len(values)), *columns])
    root = np.sqrt(weights)
    return values - x @ np.linalg.lstsq(x * root[:, None], values * root)[0]


def of_unit_length(values, weights):
    return values / np.sqrt(weights @ values**2)


@pytest.fixture(scope="module")
def design(people):
    return mw.match(people, "treat", ["a", "b", "c", "side"])


@pytest.fixture(scope="module")
def risk_ratio(design):
    return mw.estimate(design, "yes", scale="ratio")


def test_darfur_agrees_with_sensemakr(shared_data):
    data = pl.read_csv(shared_data / "economics" / "darfur.csv.gz")
    # As categories, two villages that differ in one capital letter stay apart, as they do in R.
    data = data.cast({"village": pl.Categorical})
    design = mw.match(data, "directlyharmed", data.columns[2:], method=mw.Unmatched())
    effect = mw.estimate(design, "peacefactor", inference=mw.Regression())
    found = mw.sensitivity(effect, benchmark="female")
    assert found.robustness_value == pytest.approx(0.1387763539, abs=1e-9)
    published = [[0.0092, 0.1246, 0.0752], [0.0183, 0.2493, 0.0529], [0.0275, 0.3741, 0.0304]]
    ours = found.bounds.select("r2_treatment", "r2_outcome", "estimate").to_numpy()
    assert ours == pytest.approx(np.array(published), abs=5e-5)


@pytest.mark.parametrize("scale", ["difference", "ratio"])
def test_catheterisation_e_value(shared_data, scale):
    data = pl.read_csv(shared_data / "clinical" / "rhc.csv.gz", infer_schema_length=None)
    others = ("ptid", "swang1", "dth30", "t3d30", "cat2", "adld3p", "urin1")
    covariates = data.drop(*others, "death", pl.selectors.ends_with("dte")).columns
    design = mw.match(data, "swang1", covariates, treated="RHC", method=METHODS["pairs"])
    effect = mw.estimate(design, "dth30", scale=scale, bias_correction=False)
    assert mw.sensitivity(effect).e_value == pytest.approx(1.65661115440896, abs=1e-9)


@pytest.mark.parametrize(
    ("estimate", "interval", "expected"),
    [
        (3.9, (1.8, 8.7), (7.26, 3.0)),
        (0.8, (0.71, 0.91), (1.81, 1.43)),
        (1.06, (0.93, 1.22), (1.31, 1.0)),
    ],
)
def test_e_values_of_vanderweele_and_dings_examples(risk_ratio, estimate, interval, expected):
    found = mw.sensitivity(replace(risk_ratio, estimate=estimate, interval=interval, basis=None))
    assert (found.e_value, found.e_value_interval) == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize(
    ("scale", "risk", "rare", "ratio"),
    [
        ("odds", 0.1, None, 4),
        ("odds", 0.3, None, 2),
        ("conditional-odds", 0.3, True, 4),
        ("hazard", 0.1, None, 4),
        ("hazard", 0.1, False, 0.75 / (1 - math.sqrt(0.5))),
    ],
)
def test_odds_and_hazards_are_converted_when_common(risk_ratio, scale, risk, rare, ratio):
    effect = replace(
        risk_ratio, scale=scale, estimate=4, interval=(1, 16), mean_treated=risk, mean_control=0.05
    )
    found = mw.sensitivity(effect, rare=rare)
    assert found.e_value == pytest.approx(e_value(ratio))
    assert ("is rare" in found.conversion) == (ratio == 4)


@pytest.mark.parametrize("treated", [True, False])
def test_a_risk_difference_has_the_e_values_of_its_two_by_two_table(treated):
    exposed = np.repeat([True, False], [2000, 6000])
    event = np.concatenate([np.arange(2000) < 60, np.arange(6000) < 48])
    data = pl.DataFrame({"treat": exposed == treated, "x": np.arange(8000) % 2, "y": event})
    found = mw.sensitivity(mw.estimate(mw.match(data, "treat", ["x"], method=mw.Unmatched()), "y"))

    def lower_end(bias):
        variance = 0.03 * 0.97 / 2000 + bias**2 * 0.008 * 0.992 / 6000
        return 0.03 - bias * 0.008 - 1.96 * math.sqrt(variance)

    assert found.e_value == pytest.approx(e_value(0.03 / 0.008))
    assert found.e_value_interval == pytest.approx(e_value(brentq(lower_end, 1, 4)), rel=1e-3)


def test_an_amount_goes_through_its_standardised_difference(people):
    effect = mw.estimate(mw.match(people, "treat", ["c"], method=mw.Unmatched()), "y")
    sd = people.select(pl.col("y") - pl.col("y").mean().over("treat"))["y"].std(ddof=0)
    found = mw.sensitivity(effect)
    assert found.e_value == pytest.approx(e_value(math.exp(0.91 * effect.estimate / sd)))
    lower = effect.interval[0]
    assert found.e_value_interval == pytest.approx(e_value(math.exp(0.91 * lower / sd)))


@each_method
@pytest.mark.parametrize("estimand", ["ATT", "ATC"])
def test_a_planted_confounder_moves_the_estimate_as_stated(people, method, estimand):
    design = mw.match(people, "treat", ["a", "b"], method=method, estimand=estimand)
    effect = mw.estimate(design, "y", bias_correction="linear")
    stated = effect.estimate - mw.sensitivity(effect).adjusted(0.2, 0.3)[0]

    treat, a, b, y, noise = people.select("treat", "a", "b", "y", "earlier").to_numpy().T
    weights = design.weights.copy()
    for arm in (treat == 1, treat == 0):
        weights[arm] *= weights[arm].sum() / (weights[arm] @ weights[arm])
    of_treatment = of_unit_length(residual(treat, [a, b], weights), weights)
    of_outcome = of_unit_length(residual(y, [a, b, treat], weights), weights)
    of_neither = of_unit_length(residual(noise, [a, b, treat, y], weights), weights)
    rest = math.sqrt(0.3) * of_outcome + math.sqrt(0.7) * of_neither
    confounder = math.sqrt(0.2) * of_treatment + math.sqrt(0.8) * rest

    def slope(column, others):
        left = residual(column, others, weights)
        return (weights * left) @ y / (weights @ left**2)

    assert slope(treat, [a, b]) - slope(treat, [a, b, confounder]) == pytest.approx(stated)
    cleaned = people.with_columns(y=y - slope(confounder, [a, b, treat]) * confounder)
    again = mw.match(cleaned, "treat", ["a", "b"], method=method, estimand=estimand)
    moved = effect.estimate - mw.estimate(again, "y", bias_correction="linear").estimate
    assert moved == pytest.approx(stated, rel=0.03)


@each_method
@pytest.mark.parametrize("kind", ["normal", "binary", "skewed"])
def test_omitting_a_twin_of_the_benchmark_gives_the_stated_bias(method, kind):
    rng = np.random.default_rng(1)
    size = 30_000
    other, seen, twin, noise = rng.normal(size=(4, size))
    if kind == "binary":
        seen = 2.0 * (seen > 0.5)
        twin = 2.0 * (twin > 0.5)
    if kind == "skewed":
        # Like earnings: the treated have little, and so vary far less than the controls.
        seen, twin = 1.2 - 2 * rng.exponential(size=(2, size))
    treat = rng.random(size) < 1 / (1 + np.exp(2.5 - 0.8 * other - 0.6 * (seen + twin)))
    y = treat + other + seen + twin + noise
    data = pl.DataFrame({"treat": treat, "other": other, "seen": seen, "y": y})
    effect = mw.estimate(mw.match(data, "treat", ["other", "seen"], method=method), "y")
    left = mw.sensitivity(effect, benchmark="seen").bounds["estimate"][0]
    assert effect.estimate - 1 > 0.4
    assert effect.estimate - left == pytest.approx(effect.estimate - 1, rel=0.15)


@pytest.fixture(scope="module")
def cohort_designs():
    """One that omits `twin`, which is as strong as `seen`, and one that does not."""
    rng = np.random.default_rng(1)
    size = 12_000
    other, seen, twin = rng.normal(size=(3, size))
    treat = rng.random(size) < 1 / (1 + np.exp(1.8 - 0.5 * (other + seen + twin)))
    hazard = 0.1 * np.exp(0.3 * other + 0.4 * (seen + twin + treat))
    time = rng.exponential(1 / hazard)
    followed = rng.uniform(1, 15, size)
    columns = {"treat": treat, "other": other, "seen": seen, "twin": twin, "followed": followed}
    data = pl.DataFrame(columns).with_columns(
        time=np.minimum(time, followed),
        died=time < followed,
        early=time < 4,
        visits=rng.poisson(hazard * followed),
    )
    lists = (["other", "seen"], ["other", "seen", "twin"])
    return [mw.match(data, "treat", covariates, method=mw.Entropy()) for covariates in lists]


@pytest.mark.parametrize(
    ("outcome", "scale"),
    [
        *(
            (mw.Survival("time", "died", horizon=5), scale)
            for scale in ("difference", "ratio", "rmst", "hazard")
        ),
        (mw.Rate("visits", "followed"), "difference"),
        (mw.Rate("visits", "followed"), "ratio"),
        ("early", "odds"),
    ],
)
def test_on_every_scale_the_bound_is_what_measuring_the_twin_gives(cohort_designs, outcome, scale):
    omitting, measuring = (mw.estimate(each, outcome, scale=scale) for each in cohort_designs)
    found = mw.sensitivity(omitting, benchmark="seen")
    moved = omitting.estimate - found.bounds["estimate"][0]
    assert moved == pytest.approx(omitting.estimate - measuring.estimate, rel=0.15)
    assert found.e_value > found.e_value_interval > 1


def test_controls_unlike_any_treated_unit_do_not_change_a_benchmark(people):
    far = people.with_columns(treat=False, b=pl.col("b") + 30, a=pl.col("a") * 20)

    def bounds(data):
        design = mw.match(data, "treat", ["a", "b"], method=mw.Nearest(distance="euclidean"))
        effect = mw.estimate(design, "y", bias_correction=False)
        return mw.sensitivity(effect, benchmark="a").bounds["r2_treatment"][0]

    assert bounds(pl.concat([people, far])) == pytest.approx(bounds(people), rel=0.15)


@pytest.mark.parametrize("estimand", ["ATT", "ATC", "ATE"])
def test_a_ratio_and_a_difference_are_adjusted_alike(people, estimand):
    design = mw.match(people, "treat", ["a", "b"], estimand=estimand)
    difference = mw.sensitivity(mw.estimate(design, "yes"))
    ratio = mw.sensitivity(mw.estimate(design, "yes", scale="ratio"))
    assert ratio.robustness_value == pytest.approx(difference.robustness_value)
    for found, none in ((difference, 0), (ratio, 1)):
        share = found.robustness_value_interval
        assert found.adjusted(share, share)[1] == pytest.approx(none)
    if estimand == "ATT":
        risk = difference.effect.mean_treated
        left = difference.adjusted(0.1, 0.2)[0]
        assert ratio.adjusted(0.1, 0.2)[0] == pytest.approx(risk / (risk - left))


def test_sign_units_and_order_do_not_matter(people):
    def summary(data):
        effect = mw.estimate(mw.match(data, "treat", ["a", "b"]), "y", bias_correction="linear")
        found = mw.sensitivity(effect, benchmark="a")
        return [*found.table.row(0)[2:], *(found.bounds["estimate"] / effect.estimate)]

    changed = people.reverse().with_columns(y=5e150 - 1e150 * pl.col("y"), a=pl.col("a") / 1e9)
    assert summary(changed) == pytest.approx(summary(people))


def test_a_benchmark_takes_every_term_made_from_its_column(people):
    def strengths(data, covariates, benchmark):
        design = mw.match(data, "treat", covariates, method=mw.Entropy())
        bounds = mw.sensitivity(mw.estimate(design, "y"), benchmark=benchmark).bounds
        return bounds.select("r2_treatment", "r2_outcome").to_numpy()

    data = people.with_columns(square=pl.col("c") ** 2, **{"c 2": pl.col("b")})
    by_formula = strengths(data, "a + `c 2` + c + I(c**2)", "c")
    assert by_formula == pytest.approx(strengths(data, ["a", "b", "c", "square"], "c + square"))


def test_a_category_counts_whole_as_a_covariate_or_an_exact_column(people):
    data = people.with_columns(band=(pl.col("a") > -0.5).cast(int) + (pl.col("a") > 0.5))
    data = data.with_columns(pl.format("band {}", "band").alias("band"))
    designs = [
        mw.match(data, "treat", ["b", "band"]),
        mw.match(data, "treat", ["b"], method=mw.Nearest(exact="band")),
    ]
    first, second = (mw.sensitivity(mw.estimate(d, "y"), benchmark="band").bounds for d in designs)
    assert first["r2_treatment"][0] > 0.03
    assert first.row(0)[2:4] == pytest.approx(second.row(0)[2:4], rel=0.1)


def test_several_effects_give_what_each_does_alone(people):
    design = mw.match(people.to_pandas(), "treat", ["a", "b"], method=mw.Nearest(exact="side"))
    effects = mw.estimate(design, ["y", "yes"], by="side")
    found = mw.sensitivity(effects, benchmark=["a", "side"], multiples=0.5)
    alone = mw.sensitivity(effects["yes", "west"], benchmark="a", multiples=0.5)
    assert found["yes", "west"].bounds.equals(alone.bounds)
    assert found.table["e_value"].iloc[-1] == alone.e_value
    assert list(found.bounds["subgroup"]) == ["east", "west"] * 2
    assert codes(found) == ["benchmark_redundant"]
    assert "Robustness" in repr(found)
    assert len(found.plot().axes) == 4


def test_imputations_are_averaged(people):
    rng = np.random.default_rng(2)
    drawn = [
        people.with_columns(m=m, a=pl.col("a") + (pl.col("id") < 30) * rng.normal(size=300))
        for m in (1, 2, 3)
    ]
    design = mw.match(pl.concat(drawn), "treat", ["a", "b"], id="id", imputation="m")
    effect = mw.estimate(design, "y")
    pooled = mw.sensitivity(effect, benchmark="a")
    each = [mw.sensitivity(part, benchmark="a") for part in effect.imputations.values()]
    for name in ("e_value", "robustness_value"):
        mean = np.mean([getattr(part, name) for part in each])
        assert getattr(pooled, name) == pytest.approx(mean, rel=0.01)
    left = np.mean([part.bounds["estimate"][0] for part in each])
    assert pooled.bounds["estimate"][0] == pytest.approx(left, abs=0.01)


def test_a_benchmark_takes_the_indicator_of_its_gaps(people):
    data = people.with_columns(a=pl.when(pl.col("earlier") < 1).then("a"))
    design = mw.match(data, "treat", ["a", "b"], missing="indicator")
    effect = mw.estimate(design, "y")
    alone, both = mw.sensitivity(
        effect, benchmark=["a", "a + a (missing)"], multiples=1
    ).bounds.rows()
    assert alone[1:] == both[1:]


def test_a_loaded_design_gives_the_same(people, tmp_path):
    design = mw.match(people, "treat", ["a", "b"], id="id", method=mw.Nearest(exact="side"))
    loaded = mw.load(design.save(tmp_path / "design.mw")).with_data(people.select("id", "y"))
    first, second = (mw.sensitivity(mw.estimate(d, "y"), benchmark="a") for d in (design, loaded))
    assert first.bounds.equals(second.bounds)


def test_what_cannot_be_found_is_explained(people, design, risk_ratio):
    too_strong = mw.sensitivity(mw.estimate(design, "y"), benchmark="a", multiples=[1, 100])
    assert codes(too_strong) == ["benchmark_too_strong"]
    assert too_strong.bounds["estimate"].is_null().to_list() == [False, True]
    no_estimate = mw.sensitivity(replace(risk_ratio, estimate=math.nan, basis=None), benchmark="a")
    assert codes(no_estimate) == ["no_sensitivity_analysis"]
    assert "is unknown" in repr(no_estimate)
    with pytest.raises(mw.MatchwiseError, match="has no estimate"):
        no_estimate.plot()
    data = people.with_columns(flat=3.0, only=pl.col("treat") & pl.col("yes"))
    flat, only = mw.sensitivity(mw.estimate(mw.match(data, "treat", ["a"]), ["flat", "only"]))
    assert codes(flat) == ["no_e_value", "no_robustness_value"]
    assert codes(only) == ["no_e_value"]


def test_an_unadjusted_estimate_is_not_called_robust():
    data = mw.datasets.lalonde("psid")
    design = mw.match(data, "treat", ["age", "re74", "re75"], method=mw.Unmatched())
    assert codes(mw.sensitivity(mw.estimate(design, "re78"))) == ["measured_confounding"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"benchmark": "earlier"}, "Choose from 'a', 'b', 'c', 'side'"),
        ({"benchmark": "a +"}, "should name covariates"),
        ({"multiples": 2}, "needs a covariate"),
        ({"benchmark": "a", "multiples": [-1]}, "should be a number"),
        ({"benchmark": "a", "multiples": []}, "one or more numbers"),
        ({"rare": True}, "only to odds and hazard ratios"),
    ],
)
def test_options_that_cannot_apply_are_refused(risk_ratio, options, message):
    with pytest.raises(mw.MatchwiseError, match=message):
        mw.sensitivity(risk_ratio, **options)


def test_a_design_is_not_an_effect(design):
    with pytest.raises(mw.MatchwiseError, match="not a Design"):
        mw.sensitivity(design)


def test_the_report_includes_it(design, tmp_path):
    page = mw.report(design, "y", path=tmp_path / "r.html").read_text(encoding="utf-8")
    assert f"{mw.sensitivity(mw.estimate(design, 'y')).robustness_value:.1%}" in page
    assert "introducing the E-value" in page
    with pytest.raises(mw.MatchwiseError, match="Without an outcome, 'benchmark'"):
        mw.report(design, benchmark="a", path=tmp_path / "r.html")


def test_an_open_end_of_an_interval_stays_open():
    design = mw.match(mw.datasets.cohort(500), "statin", ["age"])
    effect = mw.estimate(design, "died", scale="odds")
    found = mw.sensitivity(dataclasses.replace(effect, interval=(0, np.inf)))
    assert found.adjusted(0.99, 0.99)[1:] == (0, np.inf)


def test_a_risk_that_is_certain_but_for_rounding_has_no_robustness_value():
    design = mw.match(mw.datasets.cohort(500), "statin", ["age"])
    effect = mw.estimate(design, mw.Survival("years", "died"))
    found = mw.sensitivity(dataclasses.replace(effect, mean_control=1 - 1e-15))
    assert np.isnan(found.robustness_value)
