"""When each unit is treated, from a treatment by period or from a column of start times."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from matchwise.arrays import Bools, Floats, Ints
from matchwise.data.covariates import Variable, require_complete, to_times
from matchwise.data.longitudinal.periods import Periods
from matchwise.data.panel import NEVER, Panel
from matchwise.errors import MatchwiseError
from matchwise.io.parsing import as_numbers

# Periods by units: 1 if treated, 0 if not, and otherwise UNKNOWN.
Status = NDArray[np.int8]
UNKNOWN = -1


class FollowUpTimes(NamedTuple):
    """For each unit, when treatment starts (NaN if never) and follow-up ends, since its entry."""

    start: Floats
    end: Floats


def switches_off(status: Status) -> bool:
    """Whether any unit is untreated after having been treated."""
    return bool((_so_far(status == 1) & (status == 0)).any())


def with_gaps_filled(status: Status) -> Status:
    """Where treatment never ends, a unit was untreated before a 0, and is treated after a 1."""
    filled = status.copy()
    is_gap = status == UNKNOWN
    filled[is_gap & _so_far(status[::-1] == 0)[::-1]] = 0
    filled[is_gap & _so_far(status == 1)] = 1
    return filled


def start_periods(series: pl.Series, periods: Periods, ever_treated: Bools | None) -> Floats:
    """For each row, the period in which its unit starts; infinite if it never does.

    A blank means never. So does 0, as in R's did, unless that is a period.
    """
    is_zero = _is_zero(series)
    zero_is_period = periods.unit == "number" and periods.ticks[0] <= 0 <= periods.ticks[-1]
    if zero_is_period:
        _require_clear_zeros(series, is_zero, ever_treated)
    is_never = np.zeros(len(series), bool) if zero_is_period else is_zero
    positions = periods.positions_of(_of_the_treated(series, is_never, ever_treated))
    _require_starts(series.name, positions, ever_treated)
    return np.where(np.isnan(positions), np.inf, positions)


def follow_up_times(
    start: pl.Series, end: pl.Series, entry: pl.Series | None, ever_treated: Bools | None
) -> FollowUpTimes:
    """From columns that are all numbers, or all dates."""
    _require_clear_zeros(start, _is_zero(start), ever_treated)
    starts = to_times(_of_the_treated(start, np.zeros(len(start), bool), ever_treated))
    _require_starts(start.name, starts.values, ever_treated)
    ends = to_times(end)
    origins = Variable("entry", np.zeros(len(end))) if entry is None else to_times(entry)
    for column, variable in ((start, starts), (end, ends)):
        if variable.kind == "category":
            # This raises, and says which value is no number.
            as_numbers(column)
    if entry is None and "date" in (starts.kind, ends.kind):
        raise MatchwiseError(
            f"{start.name!r} or {end.name!r} holds dates, and units are compared at the same time "
            "since they entered the study. Name the column of entry dates with entry=."
        )
    if not starts.kind == ends.kind == origins.kind:
        raise MatchwiseError(
            "start, end and entry should all be dates, or all be numbers on one clock. For times "
            "that already count from each unit's entry, leave entry out."
        )
    require_complete([ends, origins], "Fill them in, or leave those rows out.")
    times = FollowUpTimes(starts.values - origins.values, ends.values - origins.values)
    for is_wrong, fault in (
        (times.end < 0, f"{end.name!r} comes before the unit's entry"),
        (times.start < 0, f"{start.name!r} comes before the unit's entry"),
        (times.start > times.end, f"{start.name!r} comes after {end.name!r}"),
    ):
        if is_wrong.any():
            raise MatchwiseError(
                f"{fault} for {is_wrong.sum():,} units (first: row {is_wrong.argmax() + 1:,}). "
                "Correct them. A unit that is never treated during follow-up has a blank start."
            )
    return times


def panel_of(observed: Bools, cohort: Ints, last_period: Ints) -> Panel:
    """``cohort`` is each unit's first treated period, or ``NEVER``."""
    return Panel(
        mass=observed,
        treated=cohort != NEVER,
        cohort=cohort,
        untreated_until=cohort,
        treated_from=cohort,
        last_period=last_period,
    )


def _so_far(holds: Bools) -> Bools:
    """Whether it has held in any period up to each. This loop is far quicker than accumulate."""
    for period in range(1, len(holds)):
        holds[period] |= holds[period - 1]
    return holds


def _is_zero(series: pl.Series) -> Bools:
    if series.dtype.is_numeric():
        return (series == 0).fill_null(False).to_numpy()
    if series.dtype == pl.String:
        return series.str.contains(r"^\s*0(\.0+)?\s*$").fill_null(False).to_numpy()
    return np.zeros(len(series), bool)


def _require_clear_zeros(series: pl.Series, is_zero: Bools, ever_treated: Bools | None) -> None:
    """Where other rows are blank, the blanks are the units never treated."""
    has_blanks = series.has_nulls() or (series.dtype.is_float() and not series.is_finite().all())
    if is_zero.any() and ever_treated is None and not has_blanks:
        raise MatchwiseError(
            f"In {series.name!r}, 0 could mean a start at time 0, or no treatment. Leave the start "
            "blank for units never treated, or name a column that says who is ever treated as the "
            "treatment."
        )


def _of_the_treated(series: pl.Series, is_never: Bools, ever_treated: Bools | None) -> pl.Series:
    """The column, blank for the units that are never treated."""
    if ever_treated is not None:
        is_never = is_never | ~ever_treated
    if series.dtype.is_float():
        is_never = is_never | (series == np.inf).fill_null(False).to_numpy()
    if not is_never.any():
        return series
    return series.gather(pl.Series(np.arange(len(series))).scatter(np.flatnonzero(is_never), None))


def _require_starts(name: str, starts: Floats, ever_treated: Bools | None) -> None:
    if ever_treated is not None:
        known = Variable(name, np.where(ever_treated, starts, 0))
        require_complete([known], "Those units are treated, so say when each starts.")
    if np.isnan(starts).all():
        raise MatchwiseError(f"No unit has a start in {name!r}, so none is treated. Check it.")
