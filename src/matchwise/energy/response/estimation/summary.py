"""Turn sums into the columns of the result's tables: kW, percentages and their uncertainty."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from matchwise.arrays import Floats, Ints
from matchwise.energy.inputs.intervals.times import local_times
from matchwise.energy.response.estimation.loads import row_products
from matchwise.energy.response.estimation.models import LEAST_NET_SHARE, EventModel
from matchwise.energy.response.estimation.sums import LoadSums
from matchwise.stats.estimate import Estimate, quantile

# Some rows of a table, column by column. NaN is an unknown number.
Summary = Mapping[str, NDArray[Any]]

PERCENTILES = (10, 30, 50, 70, 90)
KW_PER_MW = 1000


@np.errstate(invalid="ignore", divide="ignore")
def summarise(
    sums: LoadSums, model: EventModel, level: float, labels: Mapping[str, ArrayLike]
) -> Summary:
    """A row for each row of ``sums``. Each of ``labels`` has one value, or one for each row."""
    reduction, observed = _estimates(sums, model)
    reference = reduction + observed
    kw = _unknown_if_too_few(reduction / sums.participants, sums)
    share = _unknown_if_too_few(reduction / reference, sums)
    has_percent = reference.value > LEAST_NET_SHARE * sums.gross
    percent = share * np.where(has_percent, 100, np.nan)

    homes = sums.participants / sums.periods
    dispatched = sums.dispatched / sums.periods
    return {
        **{name: np.full(len(sums), label) for name, label in labels.items()},
        "homes": np.nan_to_num(homes),
        "reference_kw": reference.value / sums.participants,
        "observed_kw": sums.observed / sums.participants,
        **with_uncertainty("kw", kw, level),
        **with_uncertainty("percent", percent, level),
        "mw": kw.value * homes / KW_PER_MW,
        "dispatched": dispatched,
        "mw_dispatched": kw.value * dispatched / KW_PER_MW,
        **{f"kw_p{percentile}": _percentile(kw, percentile) for percentile in PERCENTILES},
    }


def stack_summaries(summaries: Sequence[Summary], zone: str = "UTC") -> pl.DataFrame:
    """Stack the rows. NaN becomes null, and ``start`` and ``end`` become times in ``zone``."""
    columns = []
    for name in summaries[0]:
        values = np.concatenate([summary[name] for summary in summaries])
        if name in ("start", "end"):
            columns.append(local_times(values, zone).alias(name))
        else:
            columns.append(pl.Series(name, values, nan_to_null=True))
    return pl.DataFrame(columns)


def _estimates(sums: LoadSums, model: EventModel) -> tuple[Estimate, Estimate]:
    """The sums of the participants' reduction and of their observed load."""
    participant_count = sums.observed_influence.shape[1]
    of_participants = sums.reduction_influence[:, :participant_count]
    of_controls = sums.reduction_influence[:, participant_count:]
    participant_variance = row_products(of_participants, of_participants)
    control_variance = row_products(of_controls, of_controls)

    # Satterthwaite's degrees of freedom, for the sum of the two variances.
    denominator = participant_variance**2 / _homes_less_one(of_participants)
    denominator += control_variance**2 / _homes_less_one(of_controls)
    variance = participant_variance + control_variance
    degrees_of_freedom = np.where(denominator > 0, variance**2 / denominator, np.inf)
    if model == "weather":
        # Where a few large homes make most of the variance, it is known only as well as theirs.
        squares = sums.reduction_influence**2
        of_largest = 2 * variance**2 / row_products(squares, squares)
        degrees_of_freedom = np.fmin(degrees_of_freedom, of_largest)

    # Controls influence nothing but the reduction, so one column with the same sum of squares can
    # stand for them all. That spares most of the work, as they outnumber the participants.
    reduction_influence = np.column_stack([of_participants, np.sqrt(control_variance)])
    observed_influence = np.column_stack([sums.observed_influence, np.zeros(len(sums))])
    return (
        Estimate(sums.reduction, reduction_influence, degrees_of_freedom),
        Estimate(sums.observed, observed_influence),
    )


def _homes_less_one(influence: Floats) -> Ints:
    """The degrees of freedom of one group's variance."""
    return np.asarray(np.maximum(np.count_nonzero(influence, axis=1) - 1, 1))


def _unknown_if_too_few(estimate: Estimate, sums: LoadSums) -> Estimate:
    variance = np.where(sums.has_several_homes, estimate.variance, np.nan)
    return replace(estimate, stated_variance=variance)


def with_uncertainty(name: str, estimate: Estimate, level: float) -> dict[str, Floats]:
    low, high = estimate.interval(level)
    return {
        name: estimate.value,
        f"{name}_std_error": estimate.std_error,
        f"{name}_low": low,
        f"{name}_high": high,
        f"{name}_p_value": np.where(estimate.std_error > 0, estimate.p_value, np.nan),
    }


def _percentile(estimate: Estimate, percentile: int) -> Floats:
    std_errors = quantile(percentile / 100, estimate.degrees_of_freedom)
    return np.asarray(estimate.value + std_errors * estimate.std_error)
