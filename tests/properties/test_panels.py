"""Event studies and risk sets on random panels, both ordinary and awkward."""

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
from tests.properties.test_awkward_tables import COLUMNS, any_method

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

FIGURES = ("estimate", "std_error", "lower", "upper", "p_value", "treated", "controls")
OUTCOMES = ("y", "y", mw.Survival("year", "died", horizon=2))
METHODS = (
    mw.Nearest(),
    mw.Nearest(neighbors=3, exact="site"),
    mw.Optimal(),
    mw.Coarsened(bins=3, exact="site"),
    mw.InverseProbability(),
    mw.Entropy(),
    mw.Unmatched(),
)


@dataclass(frozen=True)
class PanelStudy:
    data: pl.DataFrame
    matching: dict
    outcome: object
    estimation: dict

    def design(self):
        return mw.match_panel(self.data, "treat", unit="id", time="year", **self.matching)

    def figures(self, design=None):
        result = mw.estimate(design or self.design(), self.outcome, **self.estimation)
        return numbers(mw.table(result).table, *FIGURES)


def long_table(rng, unit_count, period_count):
    """Units start in one of two periods or never, may die, and lack a few rows."""
    period, unit = np.indices((period_count, unit_count))
    size = rng.normal(size=unit_count) + 0.3 * rng.normal(size=period.shape)
    starts = rng.choice(
        [period_count // 2, period_count // 2 + 1, 99], unit_count, p=[0.2, 0.2, 0.6]
    )
    treat = period >= starts
    death = rng.geometric(0.12, unit_count) + period_count // 3
    columns = {
        "id": unit,
        "year": 2010 + period,
        "treat": treat,
        "size": size,
        "site": unit % 2,
        "family": unit // 4,
        "age": 20 + unit % 10,
        "mass": np.broadcast_to(rng.uniform(0.5, 2, unit_count), period.shape),
        "y": size * period + treat + rng.normal(size=period.shape),
        "died": period == death,
    }
    table = pl.DataFrame({name: values.ravel() for name, values in columns.items()})
    is_seen = (period <= death) & (rng.random(period.shape) > pick(rng, 0, 0.04))
    return table.filter(is_seen.ravel())


def any_panel(rng, outcomes=OUTCOMES):
    matching = {
        "covariates": ["size"],
        "method": pick(rng, *METHODS),
        "lags": pick(rng, 1, 2),
        "controls": pick(rng, "not-yet", "never"),
        "weights": pick(rng, None, None, "mass"),
        "cluster": pick(rng, None, None, "family"),
    }
    estimation = {"bias_correction": pick(rng, None, "linear", False)}
    return PanelStudy(long_table(rng, 120, 7), matching, pick(rng, *outcomes), estimation)


def disguised(seed, folder):
    rng = np.random.default_rng([seed, 1])
    study = any_panel(rng)
    expected = unless_refused(study.figures)
    if expected is None:
        return
    data = shuffled(study.data, rng).with_columns(
        respelt("id"),
        respelt("family"),
        pl.col("year") - 2000,
        pl.col("size") * 1e6 + 1e9,
        pl.col("mass") / 1000,
    )
    other = replace(study, data=pick(rng, data, data.to_pandas()))
    design = other.design()
    assert_close(other.figures(design), expected)
    loaded = mw.load(design.save(folder / f"{seed}.mw")).with_data(shuffled(data, rng))
    assert_close(other.figures(loaded), expected)
    yield "compared"


def test_order_spelling_units_and_saving_do_not_matter(tmp_path):
    assert success_rates(lambda seed: disguised(seed, tmp_path), 12)["compared"] >= 0.8


def shifted(seed):
    rng = np.random.default_rng([seed, 2])
    study = any_panel(rng, ["y"])
    before = unless_refused(study.figures)
    if before is None:
        return
    of_unit_and_period = 50 * pl.col("id").sin() + pl.col("year") ** 2 / 1000
    data = study.data.with_columns(pl.col("y") + 7 * pl.col("treat").cast(int) + of_unit_and_period)
    moved = replace(study, data=data).figures() - before
    horizons = mw.estimate(study.design(), "y", **study.estimation).table["horizon"]
    assert_close(moved[:, 0], [7, *(7 * (horizons.to_numpy() >= 0))])
    assert_close(np.nan_to_num(moved[:, 1]), 0)
    yield "compared"


def test_only_what_is_added_to_treated_periods_moves_an_event_study():
    assert success_rates(shifted, 10)["compared"] >= 0.8


def awkward(seed):
    rng = np.random.default_rng([seed, 3])
    data = long_table(rng, pick(rng, 4, 12, 40, 40), pick(rng, 3, 5, 8))
    treat = data["treat"].to_numpy()
    kinds = rng.choice(list(COLUMNS), pick(rng, 1, 2))
    covariates = {f"{kind} {j}": COLUMNS[kind](rng, treat) for j, kind in enumerate(kinds)}
    outcome = COLUMNS[pick(rng, "normal", "normal", "binary", "heavy", "huge", "tiny", "gappy")]
    data = data.with_columns(**covariates, y=outcome(rng, treat))
    if rng.random() < 0.2:
        data = data.with_columns(treat=rng.random(len(data)) < 0.2)
    design = unless_refused(
        mw.match_panel,
        data,
        "treat",
        list(covariates),
        unit="id",
        time="year",
        method=pick(rng, mw.Nearest(), unless_refused(any_method, rng)),
        weights=pick(rng, None, None, "mass"),
        cluster=pick(rng, None, None, "family"),
        missing=pick(rng, "drop", "indicator"),
    )
    if design is None:
        return
    yield "design"
    assert "nan" not in repr(mw.balance(design).table_one()).split()
    result = unless_refused(mw.estimate, design, pick(rng, "y", "y", mw.Survival("year", "died")))
    if result is None:
        return
    yield "estimate"
    assert "nan" not in repr(result).split()
    table = mw.table(result).table
    assert np.isfinite(numbers(table, "estimate")).all()
    for row in table.drop_nulls("lower").to_dicts():
        assert row["lower"] <= row["estimate"] <= row["upper"]
    if table["std_error"][0] is None:
        assert any(finding.severity == "warning" for finding in result.findings)
    assert repr(mw.sensitivity(getattr(result, "overall", result)))


def test_an_awkward_panel_gives_finite_numbers_or_a_refusal():
    successes = success_rates(awkward, 50)
    assert successes["design"] >= 0.6
    assert successes["estimate"] >= 0.6 * successes["design"]
