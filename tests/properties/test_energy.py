"""Plans and load impacts do not depend on how the homes and their readings are written down."""

import numpy as np
import polars as pl
import pytest

import matchwise as mw
from tests.properties.seeded import (
    assert_close,
    numbers,
    pick,
    shuffled,
    success_rates,
    unless_refused,
)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

DESIGNS = ("opt-in", "opt-in", "randomized")
# Readings are summed as 32-bit floats.
ROUNDING = 2e-3


def renamed(table, rng):
    """Ids are spelt backwards, and so sort in another order."""
    return shuffled(table.with_columns(pl.col("id").str.reverse()), rng)


def with_gaps(readings, rng):
    return readings.filter(rng.random(len(readings)) >= pick(rng, 0, 0.01, 0.05))


def planned(seed, folder):
    rng = np.random.default_rng([seed, 1])
    sizes = pick(rng, (3, 8), (30, 90), (30, 90), (40, 20))
    data = mw.energy.simulate_bills(*sizes, months_before=pick(rng, 13, 24), seed=seed)
    bills = with_gaps(data.bills, rng)
    design = pick(rng, *DESIGNS)
    options = {"design": design, "sizes": [sizes[0]]}
    plan = unless_refused(mw.energy.plan, bills, data.participants, **options)
    if plan is None:
        return
    expected = mw.energy.savings(bills, data.participants, design=design)

    keeps_ids = seed % 2 == 0
    rewritten = shuffled if keeps_ids else renamed
    bills = rewritten(bills, rng).with_columns(pl.col("kwh") * 3)
    homes = rewritten(data.participants, rng)
    other = mw.energy.plan(bills, homes, **options)
    assert (other.participants, other.controls) == (plan.participants, plan.controls)
    if keeps_ids:
        # Other ids draw other placebo studies, as another seed does.
        assert_close(other.minimum_detectable_percent, plan.minimum_detectable_percent)
    loaded = mw.load(other.save(folder / f"{seed}.mw"))
    result = mw.energy.savings(bills, homes, design=design, plan=loaded)
    assert_close(np.array(result.interval) / 3, expected.interval)
    yield "compared"


def test_a_plan_ignores_order_spelling_and_unit_and_survives_saving(tmp_path):
    assert success_rates(lambda seed: planned(seed, tmp_path), 2)["compared"] >= 0.8


def load_impacts(seed):
    rng = np.random.default_rng([seed, 2])
    sizes = pick(rng, (2, 5), (15, 40), (15, 40), (20, 10))
    data = mw.energy.simulate_tariff(*sizes, days=56, waves=pick(rng, 1, 2), seed=seed)
    intervals = with_gaps(data.intervals, rng)
    options = {
        "design": pick(rng, *DESIGNS),
        "timezone": data.timezone,
        "periods": {"peak": data.peak},
    }
    expected = unless_refused(mw.energy.load_impacts, intervals, data.participants, **options)
    if expected is None:
        return
    intervals = renamed(intervals, rng).select(
        "id", pl.col("start").dt.convert_time_zone("UTC"), wh=pl.col("kwh") * 1000
    )
    result = mw.energy.load_impacts(intervals, renamed(data.participants, rng), **options)
    figures = ("estimate", "std_error", "p_value")
    actual, wanted = (numbers(mw.table(each).table, *figures) for each in (result, expected))
    assert np.isfinite(wanted[:, 0]).all()
    assert_close(actual, wanted, ROUNDING)
    yield "compared"


def test_load_impacts_ignore_order_spelling_unit_and_clock():
    assert success_rates(load_impacts, 4)["compared"] >= 0.7
