"""Any method on any table gives a valid study or a MatchwiseError, and never an unexplained NaN."""

import numpy as np
import polars as pl
import pytest

import matchwise as mw
from matchwise.design.registry import METHODS
from matchwise.effects.registry import INFERENCES
from tests.design.studies import assert_valid
from tests.properties.seeded import pick, success_rates, unless_refused

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

COLUMNS = {
    "normal": lambda rng, treat: rng.normal(0.5 * treat),
    "binary": lambda rng, treat: rng.random(len(treat)) < 0.4,
    "rare": lambda rng, treat: np.arange(len(treat)) == 0,
    "counts": lambda rng, treat: rng.integers(0, 4, len(treat)),
    "constant": lambda rng, treat: np.full(len(treat), 0.1),
    "heavy": lambda rng, treat: rng.standard_cauchy(len(treat)) ** 3,
    "huge": lambda rng, treat: rng.normal(size=len(treat)) * 1e100,
    "tiny": lambda rng, treat: rng.normal(size=len(treat)) * 1e-100,
    "stamps": lambda rng, treat: 1.7e9 + rng.integers(0, 50, len(treat)),
    "apart": lambda rng, treat: rng.normal(20 * treat),
    "text": lambda rng, treat: rng.choice(["a", "b", "c"], len(treat)),
    "dates": lambda rng, treat: rng.integers(0, 900, len(treat)).astype("datetime64[D]"),
    "gappy": lambda rng, treat: np.where(rng.random(len(treat)) < 0.1, np.nan, rng.normal(treat)),
}
QUICK_INFERENCES = {"honest": {"lipschitz": 0.1}, "bootstrap": {"draws": 99}}


def awkward_table(rng):
    treat = rng.permutation(np.repeat([1, 0], rng.choice([1, 2, 3, 8, 25, 60, 60], 2)))
    size = len(treat)
    kinds = rng.choice(list(COLUMNS), pick(rng, 1, 2, 3, 6))
    covariates = {f"{kind} {j}": COLUMNS[kind](rng, treat) for j, kind in enumerate(kinds)}
    outcome = COLUMNS[pick(rng, "normal", "normal", "binary", "constant", "heavy", "huge", "tiny")]
    others = {
        "id": [f"u{row}" for row in range(size)],
        "treat": treat,
        "y": outcome(rng, treat),
        "site": rng.integers(0, pick(rng, 1, 2, size), size),
        "family": rng.integers(0, pick(rng, 2, 5), size),
        "age": rng.integers(20, 30, size),
        "mass": rng.lognormal(size=size),
    }
    return pl.DataFrame(others | covariates), list(covariates)


def any_method(rng):
    exact = pick(rng, None, None, "site")
    rules = {
        "exact": exact,
        "anti_exact": pick(rng, None, None, None, "family"),
        "caliper": pick(rng, None, None, {"age": 1}, {"age": 0}, 0.5),
    }
    probit = mw.Propensity(model="probit", scale="probability")
    scores = ("propensity", probit, mw.Propensity(penalty=1), mw.Propensity(model="stepwise"))
    distance = pick(rng, *["mahalanobis", "scaled", "euclidean", "rank"] * 2, *scores)
    neighbors = pick(rng, 1, 1, 2, 70)
    span = (1, 4) if neighbors == 2 else None
    cap = None if neighbors == 1 else neighbors + 1
    order = pick(rng, "closest", "score", "random", "data")
    return pick(
        rng,
        lambda: mw.Nearest(distance=distance, neighbors=neighbors, **rules),
        lambda: mw.Nearest(distance=distance, neighbors="auto"),
        lambda: mw.Nearest(distance=distance, neighbors=neighbors, replace=False, **rules),
        lambda: mw.Nearest(distance=distance, max_reuse=2, order=order, **rules),
        lambda: mw.Optimal(distance=distance, neighbors=neighbors, neighbor_range=span, **rules),
        lambda: mw.Full(distance=distance, max_set_size=cap, **rules),
        lambda: mw.Exact(),
        lambda: mw.Coarsened(bins=pick(rng, "cem", 2, "q3"), k_to_k=neighbors == 2, exact=exact),
        lambda: mw.Subclass(blocks=pick(rng, "adaptive", 4), distance=pick(rng, *scores)),
        lambda: mw.Genetic(population=3, generations=2, replace=neighbors == 1, **rules),
        lambda: mw.Cardinality(tolerance=0.3, neighbors=neighbors, exact=exact, time_limit=2),
        lambda: mw.InverseProbability(),
        lambda: mw.Entropy(moments=neighbors, tolerance=pick(rng, 0, 0.2)),
        lambda: mw.Kernel(shape=pick(rng, "epanechnikov", "uniform")),
        lambda: mw.Unmatched(),
    )()


def awkward_study(seed):
    rng = np.random.default_rng(seed)
    data, covariates = awkward_table(rng)
    weights = pick(rng, None, None, None, "mass")
    method = unless_refused(any_method, rng)
    design = method and unless_refused(
        mw.match,
        data,
        "treat",
        covariates,
        method=method,
        estimand=pick(rng, "ATT", "ATT", "ATC", "ATE"),
        trim=pick(rng, *[None] * 8, "crump", "common"),
        weights=weights,
        id="id",
        missing="drop",
    )
    if design is None:
        return
    yield "design"
    yield method.name
    mass = data["mass"].to_numpy() if weights else None
    if design.links is not None:
        assert_valid(design, data, mass)
    else:
        treated = data["treat"].to_numpy() == 1
        assert design.weights.min() >= 0
        assert design.weights[treated].sum() == pytest.approx(design.weights[~treated].sum())
    table = mw.balance(design).table
    assert len(table) > 0
    assert np.isfinite(table.select("mean_treated", "mean_control", "ks").to_numpy()).all()
    effect = unless_refused(mw.estimate, design, "y")
    if effect is None:
        return
    yield "estimate"
    assert np.isfinite(effect.estimate)
    if np.isnan(effect.std_error):
        assert any(finding.severity == "warning" for finding in effect.findings)
        return
    yield "interval"
    assert effect.std_error > 0
    assert effect.interval[0] <= effect.estimate <= effect.interval[1]


def test_studies_are_valid_and_at_least_half_succeed():
    successes = success_rates(awkward_study, 300)
    assert successes["design"] >= 0.5
    assert successes["estimate"] >= 0.95 * successes["design"]
    assert successes["interval"] >= 0.6 * successes["estimate"]
    assert successes.keys() >= METHODS.keys()


def awkward_events(seed):
    rng = np.random.default_rng([seed, 1])
    data, covariates = awkward_table(rng)
    size = len(data)
    chance = pick(rng, 0.03, 0.3, 0.3, 0.9)
    status = (rng.random(size) < chance) * rng.integers(1, pick(rng, 2, 3), size)
    data = data.with_columns(
        status=np.where(rng.random(size) < pick(rng, 0, 0, 0.2), np.nan, status),
        time=pick(rng, rng.exponential(4, size), rng.integers(0, 5, size), np.full(size, 3)),
    ).with_columns(happened=pl.col("status").clip(0, 1))
    method = unless_refused(any_method, rng)
    design = method and unless_refused(
        mw.match,
        data,
        "treat",
        covariates,
        method=method,
        estimand=pick(rng, "ATT", "ATT", "ATC", "ATE"),
        weights=pick(rng, None, None, None, "mass"),
        cluster=pick(rng, None, None, None, "age"),
        missing="indicator",
    )
    if design is None:
        return
    timed = mw.Survival("time", "status", horizon=pick(rng, None, 2, 3))
    outcome = pick(rng, "happened", timed, timed, mw.Rate("status", "time"))
    options = {"missing": pick(rng, "drop", "weight"), "by": pick(rng, None, None, "family")}
    result = unless_refused(mw.estimate, design, outcome, **options)
    if result is None:
        return
    yield "estimate"
    assert repr(result)
    assert repr(mw.sensitivity(result))
    for effect in result if options["by"] else [result]:
        if np.isnan(effect.estimate):
            assert "not_estimable" in [finding.code for finding in effect.findings]
            continue
        if effect.outcome_kind == "amount":
            assert data["happened"].drop_nans().n_unique() == 1 or effect.estimate == 0
            continue
        if effect.outcome_kind != "rate" and options["missing"] == "drop":
            assert -1e-9 <= effect.mean_treated <= 1 + 1e-9
            assert -1e-9 <= effect.mean_control <= 1 + 1e-9
        for row in effect.measures.drop_nulls("lower").to_dicts():
            yield "interval"
            assert row["lower"] <= row["estimate"] <= row["upper"]
            no_effect = 0 if row["scale"] in ("difference", "rmst") else 1
            assert (row["lower"] <= no_effect <= row["upper"]) == (row["p_value"] >= 0.05)


def test_effects_on_events_are_in_range_and_agree_with_their_tests():
    successes = success_rates(awkward_events, 300)
    assert successes["estimate"] >= 0.25
    assert successes["interval"] >= successes["estimate"]


def imputed_twice(data, rng):
    """With other values in each imputation for the gaps, or else for the first covariate."""
    gappy = [name for name in data.columns if name.startswith("gappy")]
    copies = (
        data.with_columns(
            *(pl.col(name).fill_nan(pl.Series(rng.normal(size=len(data)))) for name in gappy),
            m=number,
        )
        for number in (1, 2)
    )
    return pl.concat(copies)


def awkward_outputs(seed, folder):
    rng = np.random.default_rng([seed, 2])
    data, covariates = awkward_table(rng)
    data = data.with_columns(
        status=rng.integers(0, pick(rng, 2, 3), len(data)), time=rng.exponential(4, len(data))
    )
    gaps = pick(rng, {"missing": "drop"}, {"missing": "indicator"}, {"imputation": "m"})
    if "imputation" in gaps:
        data = imputed_twice(data, rng)
    clusters = pick(rng, {}, {}, {"cluster": "age"})
    if rng.random() < 0.15:
        data = data.with_columns(school=2 * pl.col("age") + pl.col("treat"))
        clusters = {"cluster": "school", "whole_clusters": True}
    method = pick(rng, mw.Nearest(), unless_refused(any_method, rng))
    options = {"method": method, "id": "id", "weights": pick(rng, None, None, "mass")}
    design = unless_refused(mw.match, data, "treat", covariates, **options, **gaps, **clusters)
    if design is None:
        return
    yield "design"
    one = mw.balance(design).table_one(extra=["y", "site"], median=pick(rng, None, "y"))
    assert "nan" not in repr(one).split()
    loaded = mw.load(design.save(folder / f"{seed}.mw")).with_data(data)

    outcome = pick(rng, "y", "y", mw.Survival("time", "status"), mw.Rate("status", "time"))
    options = {"by": pick(rng, None, None, "family"), "level": 0.9}
    result = unless_refused(mw.estimate, design, outcome, **options)
    if result is None:
        return
    yield "estimate"
    table = mw.table(result, stars=True, uncertainty="both")
    assert "nan" not in repr(table).split()
    assert table.table.equals(mw.table(mw.estimate(loaded, outcome, **options)).table)
    for row in table.table.drop_nulls("lower").to_dicts():
        assert row["lower"] <= row["estimate"] <= row["upper"]
    found = unless_refused(mw.sensitivity, result, benchmark=covariates[:1])
    if found is None:
        return
    yield "sensitivity"
    for row in found.table.drop_nulls(["e_value", "e_value_interval"]).to_dicts():
        assert 1 <= row["e_value_interval"] <= row["e_value"]
    assert found.table["robustness_value"].drop_nulls().is_between(0, 1).all()


def test_imputed_and_saved_designs_give_tables_and_sensitivity(tmp_path):
    successes = success_rates(lambda seed: awkward_outputs(seed, tmp_path), 40)
    assert successes["design"] >= 0.5
    assert successes["estimate"] >= 0.7 * successes["design"]
    assert successes["sensitivity"] >= 0.5 * successes["estimate"]


def awkward_inferences(seed):
    rng = np.random.default_rng([seed, 3])
    data, covariates = awkward_table(rng)
    data = data.with_columns(happened=rng.random(len(data)) < pick(rng, 0.05, 0.3, 0.9))
    # Between them, these suit every inference.
    usual = (
        mw.Nearest(distance="propensity"),
        mw.Optimal(),
        mw.Unmatched(),
        mw.InverseProbability(),
    )
    method = pick(rng, *usual, unless_refused(any_method, rng))
    cluster = pick(rng, None, None, None, "age")
    options = {"method": method, "cluster": cluster, "missing": "drop"}
    design = unless_refused(mw.match, data, "treat", covariates, **options)
    if design is None:
        return
    scale = pick(rng, None, None, "ratio", "odds")
    for name, inference in INFERENCES.items():
        chosen = inference(**QUICK_INFERENCES.get(name, {}))
        effect = unless_refused(mw.estimate, design, "happened", inference=chosen, scale=scale)
        if effect is None:
            continue
        yield name
        assert np.isfinite(effect.estimate)
        lower, upper = effect.interval
        if np.isnan(lower):
            assert any(finding.severity == "warning" for finding in effect.findings)
        else:
            assert lower <= upper
            assert 0 <= effect.p_value <= 1


def test_every_inference_on_an_event_gives_numbers_or_a_reason():
    assert success_rates(awkward_inferences, 40).keys() == INFERENCES.keys()
