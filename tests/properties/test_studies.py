"""What must not change the answer of any design with any outcome, and what must change it."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import pytest

import matchwise as mw
from tests.properties.seeded import (
    assert_close,
    numbers,
    pick,
    respelt,
    shuffled,
    success_rates,
    unless_refused,
)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

COVARIATES = ["age", "height", "income", "region"]
METHODS = (
    mw.Nearest(),
    mw.Nearest(distance="propensity", neighbors=3, caliper=0.3),
    mw.Nearest(replace=False),
    mw.Optimal(),
    mw.Full(),
    mw.Subclass(blocks=3),
    mw.InverseProbability(),
    mw.Entropy(),
    mw.Kernel(),
    mw.Unmatched(),
)
# Each outcome, with the scales that it can be put on.
OUTCOMES = (
    ("amount", ("difference", "ratio")),
    ("died", ("difference", "ratio", "odds")),
    (mw.Rate("visits", "years"), ("difference", "ratio")),
    (mw.Survival("years", "died"), ("hazard",)),
    (mw.Survival("years", "cause", horizon=2), ("difference", "ratio", "rmst", "cause-specific")),
)
FIGURES = ("estimate", "std_error", "lower", "upper", "p_value")
MIRRORED = {"ATT": "ATC", "ATC": "ATT", "ATE": "ATE", "ATO": "ATO"}


def patients(rng):
    """Age and height are always known, so that no two distances or sums of them tie."""
    size = pick(rng, 90, 200)
    clinic = rng.integers(0, size // 4, size)
    age = rng.normal(60, 10, size)
    income = rng.lognormal(0, 0.5, size)
    treated = rng.random(size) < 1 / (1 + np.exp(0.5 - (age - 60) / 20))
    risk = np.exp((age - 60) / 20 - 0.3 * treated)
    exits = rng.exponential([np.full(size, 6), pick(rng, 3, 20) / risk, 10 / risk])
    years = np.ceil(12 * exits.min(axis=0)) / 12
    columns = {
        "id": np.arange(size),
        "clinic": clinic,
        "arm": np.where(treated, "drug", rng.choice(["usual", "other"], size, p=[0.9, 0.1])),
        "age": age,
        "height": rng.normal(170, 10, size),
        "income": income,
        "region": rng.choice(["north", "south", "west"], size),
        "smokes": rng.random(size) < 0.5,
        "mass": rng.uniform(0.5, 2, size),
        "amount": 20 + age / 10 + income**2 + treated + rng.normal(size=size),
        "years": years,
        "cause": exits.argmin(axis=0),
        "died": exits.argmin(axis=0) == 1,
        "visits": rng.poisson(2 * risk * years),
    }
    return pl.DataFrame(columns)


def with_gaps(data, rng, *names):
    is_known = pl.Series(rng.random(len(data)) > 0.12)
    return data.with_columns(pl.when(is_known).then(name).alias(name) for name in names)


def imputed(data, rng):
    drawn = (pl.Series(rng.lognormal(0, 0.5, len(data))) for _ in range(2))
    return pl.concat(
        data.with_columns(pl.col("income").fill_null(values), m=number)
        for number, values in enumerate(drawn, start=1)
    )


@dataclass(frozen=True)
class Study:
    data: pl.DataFrame
    matching: dict
    outcome: object
    estimation: dict

    def design(self):
        return mw.match(self.data, "arm", COVARIATES, id="id", **self.matching)

    def effect(self, design=None):
        return mw.estimate(design or self.design(), self.outcome, **self.estimation)


def any_study(rng, outcomes=OUTCOMES, methods=METHODS):
    data = patients(rng)
    method = pick(rng, *methods)
    estimands = ["ATT", "ATT", "ATC"]
    if not isinstance(method, mw.Optimal) and getattr(method, "replace", True):
        estimands.append("ATO" if isinstance(method, mw.InverseProbability) else "ATE")
    matching = {
        "method": method,
        "estimand": pick(rng, *estimands),
        "treated": "drug",
        "control": pick(rng, "usual", ["usual", "other"]),
        "weights": pick(rng, None, None, "mass"),
        "cluster": pick(rng, None, None, "clinic"),
    }
    outcome, scales = pick(rng, *outcomes)
    estimation = {
        "scale": pick(rng, *scales),
        "by": pick(rng, None, None, "smokes"),
        "bias_correction": pick(rng, None, None, "linear", False),
        "missing": pick(rng, "error", "error", "drop", "weight"),
    }
    if estimation["missing"] != "error":
        data = with_gaps(data, rng, "amount", "died", "cause", "visits")
    gaps = pick(rng, None, None, "drop", "indicator", "imputed")
    if gaps is not None:
        data = with_gaps(data, rng, "income")
    if gaps == "imputed":
        data = imputed(data, rng)
        matching["imputation"] = "m"
    elif gaps is not None:
        matching["missing"] = gaps
    return Study(data, matching, outcome, estimation)


def figures(effect):
    """A row for the whole, and one for each subgroup."""
    return numbers(mw.table(effect).table, *FIGURES)


def everything(design, effect):
    """The effects, the sizes and balance beside them, their sensitivity, and Table 1."""
    sensitivity = mw.sensitivity(effect).table
    one = mw.balance(design).table_one(extra="smokes").table
    parts = (
        numbers(mw.table(effect).table, *FIGURES, "treated", "controls", "largest_smd"),
        numbers(sensitivity, "e_value", "e_value_interval", "robustness_value"),
        numbers(one, "smd", "percent_treated", "percent_control"),
    )
    return np.concatenate([part.ravel() for part in parts])


def disguised(seed):
    rng = np.random.default_rng([seed, 1])
    study = any_study(rng)
    effect = unless_refused(study.effect)
    if effect is None:
        return
    data = shuffled(study.data, rng).with_columns(
        respelt("id"),
        respelt("clinic"),
        pl.col("age") * 365 + 7e5,
        pl.col("income") * 1e-6,
        pl.col("mass") * 1000,
    )
    other = replace(study, data=pick(rng, data, data.to_pandas()))
    design = other.design()
    assert_close(everything(design, other.effect(design)), everything(study.design(), effect))
    yield "compared"


def test_order_spelling_units_and_kind_of_frame_do_not_matter():
    assert success_rates(disguised, 20)["compared"] >= 0.8


def swapped(seed):
    rng = np.random.default_rng([seed, 2])
    # A unit on the edge of two subclasses joins the one with higher scores, as in MatchIt.
    study = any_study(rng, methods=[each for each in METHODS if each.name != "subclass"])
    effect = unless_refused(study.effect)
    if effect is None:
        return
    matching = study.matching
    mirror = {
        "treated": matching["control"],
        "control": matching["treated"],
        "estimand": MIRRORED[matching["estimand"]],
    }
    estimate, std_error, lower, upper, p_value = figures(
        replace(study, matching=matching | mirror).effect()
    ).T
    with np.errstate(divide="ignore"):
        is_ratio = study.estimation["scale"] not in ("difference", "rmst")
        ends = np.array([estimate, upper, lower])
        estimate, lower, upper = 1 / ends if is_ratio else -ends
    assert_close(np.column_stack([estimate, std_error, lower, upper, p_value]), figures(effect))
    yield "compared"


def test_swapping_the_arms_mirrors_the_effect():
    assert success_rates(swapped, 25)["compared"] >= 0.8


def shifted(seed):
    rng = np.random.default_rng([seed, 3])
    study = any_study(rng, [("amount", ["difference"])])
    effect = unless_refused(study.effect)
    if effect is None:
        return
    amount = 1000 * (pl.col("amount") + 7 * (pl.col("arm") == "drug")) - 1e6
    moved = figures(replace(study, data=study.data.with_columns(amount=amount)).effect())
    assert_close(moved[:, :4] / 1000, figures(effect)[:, :4] + [7, 0, 7, 7])
    yield "compared"


def test_an_amount_added_to_the_treated_moves_the_effect_by_as_much():
    assert success_rates(shifted, 20)["compared"] >= 0.8


def in_months(seed):
    rng = np.random.default_rng([seed, 4])
    study = any_study(rng, OUTCOMES[2:])
    effect = unless_refused(study.effect)
    if effect is None:
        return
    outcome = study.outcome
    if isinstance(outcome, mw.Rate):
        outcome = replace(outcome, per=12)
    elif outcome.horizon is not None:
        outcome = replace(outcome, horizon=12 * outcome.horizon)
    data = study.data.with_columns(years=(12 * pl.col("years")).round())
    actual = figures(replace(study, data=data, outcome=outcome).effect())
    if study.estimation["scale"] == "rmst":
        actual[:, :4] /= 12
    assert_close(actual, figures(effect))
    yield "compared"


def test_the_unit_of_time_does_not_matter():
    assert success_rates(in_months, 15)["compared"] >= 0.8


def reloaded(seed, folder):
    rng = np.random.default_rng([seed, 5])
    study = any_study(rng)
    effect = unless_refused(study.effect)
    if effect is None:
        return
    design = study.design()
    later = shuffled(study.data, rng)
    loaded = mw.load(design.save(folder / f"{seed}.mw")).with_data(later)
    assert_close(everything(loaded, study.effect(loaded)), everything(design, effect), 1e-9)
    yield "compared"


def test_a_saved_design_gives_the_same_with_outcomes_that_come_later(tmp_path):
    assert success_rates(lambda seed: reloaded(seed, tmp_path), 15)["compared"] >= 0.8
