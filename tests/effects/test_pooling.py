"""Effects pooled over imputations."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import matchwise as mw
from benchmarks import missing_covariates
from matchwise.stats.imputations import pooled_p_value
from tests.design.studies import codes, imputed_people

PAIRS = mw.Nearest(distance="propensity", replace=False, caliper=0.2)


@pytest.fixture(scope="module")
def long():
    return imputed_people(4).filter(pl.col("m") > 0)


def run(data, method=None):
    return mw.match(data, "treat", ["age", "income"], method=method, id="id", imputation="m")


@pytest.mark.parametrize("method", [None, PAIRS, mw.Entropy()])
@pytest.mark.parametrize("scale", ["difference", "ratio"])
def test_rubins_rules_by_hand(long, method, scale):
    design = run(long, method)
    pooled = mw.estimate(design, "y", scale=scale, level=0.9)
    each = [mw.estimate(own, "y", scale=scale) for own in design.designs.values()]
    values = np.array([effect.estimate for effect in each])
    errors = np.array([effect.std_error for effect in each])
    if scale == "ratio":
        errors /= values
        values = np.log(values)
    added = 1.25 * values.var(ddof=1)
    total = np.mean(errors**2) + added
    complete = min(1e12, *(effect.degrees_of_freedom for effect in each))
    large = 3 * (total / added) ** 2
    observed = (complete + 1) / (complete + 3) * complete * (1 - added / total)
    freedom = large * observed / (large + observed)
    interval = stats.t.interval(0.9, freedom, values.mean(), np.sqrt(total))
    assert pooled.interval == pytest.approx(np.exp(interval) if scale == "ratio" else interval)
    assert pooled.p_value == pytest.approx(2 * stats.t.sf(abs(values.mean()) / total**0.5, freedom))
    increase = added / (total - added)
    assert pooled.missing_information == pytest.approx(
        (increase + 2 / (freedom + 3)) / (increase + 1)
    )


def test_identical_imputations_give_the_ordinary_effect(long):
    one = long.filter(m=1)
    pooled = mw.estimate(run(pl.concat([one, one.with_columns(m=2)])), "y", by="group")
    alone = mw.estimate(mw.match(one, "treat", ["age", "income"]), "y", by="group")
    for name in ("estimate", "std_error"):
        np.testing.assert_allclose(pooled.table[name], alone.table[name])
    assert pooled.heterogeneity == pytest.approx(alone.heterogeneity)


def test_an_imputed_outcome_adds_its_own_doubt(long):
    shifted = long.with_columns(y=pl.col("y") + pl.col("treat") * (pl.col("m") - 2.5))
    effects = [mw.estimate(run(data), "y") for data in (long, shifted)]
    assert effects[1].estimate == pytest.approx(effects[0].estimate)
    assert effects[0].missing_information < 0.5 < 0.9 < effects[1].missing_information


def test_the_pooled_test_of_interaction_keeps_its_level():
    rng = np.random.default_rng(0)
    # A third of the information is missing: the observed data stray by 1.5, and draws by 0.5.
    gaps = rng.normal(0, 1.5**0.5, (2000, 1, 2)) + rng.normal(0, 0.5**0.5, (2000, 10, 2))
    tests = stats.chi2.sf((gaps**2).sum(axis=2), 2)
    assert (tests < 0.05).mean() > 0.15
    assert 0.03 < np.mean([pooled_p_value(each, 2) < 0.05 for each in tests]) < 0.08


def test_subgroups_and_placebos_are_pooled(long):
    north = pl.col("treat") * (pl.col("group") == "north")
    data = long.with_columns(y=pl.col("y") + 5 * north, leak=pl.col("noise") + 3 * pl.col("treat"))
    design = run(data)
    effects = mw.estimate(design, "y", by="group", placebo="leak")
    each = [mw.estimate(own, "y", by="group") for own in design.designs.values()]
    means = np.mean([own.table["estimate"] for own in each], axis=0)
    np.testing.assert_allclose(effects.table["estimate"], means)
    assert effects.heterogeneity["y"] < 0.001
    assert effects.placebos[0].interval == mw.estimate(design, "leak").interval
    assert [finding.code for finding in effects.findings].count("placebo_failed") == 1
    assert "fraction of missing information" in " ".join(str(effects).split())


def test_a_subgroup_that_some_imputations_lack_is_not_pooled(long):
    odd = (pl.col("m") == 1) & (pl.col("family") == 0)
    data = long.with_columns(group=pl.when(odd).then(pl.lit("odd")).otherwise("group"))
    effects = mw.estimate(run(data), "y", by="group")
    assert effects.table["subgroup"].to_list() == ["north", "south", "west"]
    assert "subgroups_not_pooled" in codes(effects)


def test_an_imputation_without_an_error_leaves_no_interval(long):
    effect = mw.estimate(run(long.with_columns(y=pl.col("y") * (pl.col("m") > 1))), "y")
    assert np.isnan(effect.interval).all()
    assert "not_pooled" in codes(effect)


def test_a_regressions_coefficients_are_pooled(long):
    effect = mw.estimate(run(long, PAIRS), "y", inference=mw.Regression())
    assert effect.coefficients.row(0) == pytest.approx(("treat", effect.estimate, effect.std_error))


@pytest.fixture(scope="module")
def cohort(long):
    rng = np.random.default_rng(3)
    return long.with_columns(
        days=np.tile(rng.integers(1, 400, 120), 4), died=np.tile(rng.random(120) < 0.6, 4)
    )


@pytest.mark.parametrize(
    "outcome",
    [
        "died",
        mw.Rate("died", "days"),
        mw.Survival("days", "died", horizon=200),
        mw.Survival("days", "died"),
    ],
)
def test_every_measure_and_count_of_an_event_is_pooled(cohort, outcome, tmp_path):
    design = run(cohort, PAIRS)
    effect = mw.estimate(design, outcome, exact_tests=False)
    for row in effect.measures.drop_nulls().to_dicts():
        alone = mw.estimate(design, outcome, scale=row["scale"], exact_tests=False)
        assert (row["estimate"], row["std_error"]) == pytest.approx(
            (alone.estimate, alone.std_error)
        )
    events = np.mean([each.counts["events"] for each in effect.imputations.values()], axis=0)
    np.testing.assert_allclose(effect.counts["events"], events, atol=0.5)
    effects = mw.estimate(design, outcome, by="group", exact_tests=False)
    assert effects.overall[effect.outcome].interval == pytest.approx(effect.interval)
    for result in (effect, effects):
        assert "pooled over 4" in mw.report(result, path=tmp_path / "report.html").read_text()


def test_each_measure_is_widened_for_its_own_few_events(long):
    rng = np.random.default_rng(0)
    days = np.tile(rng.integers(1, 400, 120), 4)
    design = run(long.with_columns(days=days, died=np.tile(rng.random(120) < 0.6, 4)), mw.Optimal())
    outcome = mw.Survival("days", "died")
    rows = mw.estimate(design, outcome).measures.drop_nulls().rows()
    is_widened = set()
    for scale, *numbers in rows:
        alone = mw.estimate(design, outcome, scale=scale)
        is_widened.add("few_events" in codes(alone))
        expected = [alone.estimate, alone.std_error, *alone.interval, alone.p_value]
        assert numbers == pytest.approx(expected)
    assert is_widened == {True, False}


def test_survival_curves_are_pooled_at_every_time(cohort):
    design = run(cohort, PAIRS)
    effect = mw.estimate(design, mw.Survival("days", "died", horizon=200), bias_correction=False)

    def by_the_horizon(effect):
        return effect.survival.filter(pl.col("time") <= 200, group="control").row(-1, named=True)

    pooled = by_the_horizon(effect)
    each = pl.DataFrame(list(map(by_the_horizon, effect.imputations.values())))
    assert pooled["risk"] == pytest.approx(effect.mean_control)
    variance = (each["std_error"] ** 2).mean() + 1.25 * each["risk"].var()
    assert pooled["std_error"] ** 2 == pytest.approx(variance)
    first = effect.survival.filter(group="control")["at_risk"][0]
    assert first == effect.counts["units"][1]


@pytest.mark.parametrize("scale", ["difference", "ratio"])
def test_exact_intervals_for_few_events_stay_as_wide(long, scale):
    one = long.filter(m=1).with_columns(rare=pl.col("noise") > 1)
    options = {"scale": scale, "bias_correction": False}
    pooled = mw.estimate(run(pl.concat([one, one.with_columns(m=2)])), "rare", **options)
    alone = mw.estimate(mw.match(one, "treat", ["age", "income"]), "rare", **options)
    assert "few_events" in codes(pooled)
    assert (*pooled.interval, pooled.p_value) == pytest.approx((*alone.interval, alone.p_value))


def test_the_coverage_study_runs():
    table = missing_covariates.study(missing_covariates.POPULATIONS[:1], range(3), count=3)
    assert table.filter(pl.col("analysis").str.starts_with("Pooled"))["bias"].abs().max() < 0.4


def test_nhefs_agrees_with_r(shared_data):
    long = mw.read(shared_data / "clinical" / "nhefs_imputed.csv.gz")
    formula = (
        "sex + race + age + C(education) + smokeintensity + smokeyrs + C(exercise) + C(active) "
        "+ wt71 + income + cholesterol + alcoholhowmuch"
    )
    design = mw.match(long, "qsmk", formula, method=PAIRS, id="seqn", imputation=".imp")
    effect = mw.estimate(design, "death", bias_correction=False)
    assert effect.estimate == pytest.approx(0.00524663516939817, abs=1e-9)
    assert effect.std_error == pytest.approx(0.0334659556975712, rel=0.01)
