"""Savings as sums that add up across months and cohorts, and as an estimate for a reader."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from matchwise.arrays import Bools, Floats

# A percentage means little once exports cancel this much of the participants' use.
_LEAST_NET_SHARE = 0.2
_POWER = 0.8


@dataclass(eq=False)
class Impact:
    """Totals over active participant-days.

    Parameters
    ----------
    influence
        Each home's contribution to the error of ``saved``. Adding these home by home makes a
        control that several cohorts share one cluster.
    reference, gross
        What participants would have used, and their use with exports counted as positive.
    participants, controls
        The homes that took part in each role.
    """

    influence: Floats
    participants: Bools
    controls: Bools
    saved: float = 0.0
    reference: float = 0.0
    gross: float = 0.0
    days: float = 0.0

    @classmethod
    def empty(cls, homes: int) -> "Impact":
        return cls(np.zeros(homes), np.zeros(homes, bool), np.zeros(homes, bool))

    def __add__(self, other: "Impact") -> "Impact":
        return Impact(*(value + vars(other)[name] for name, value in vars(self).items()))


@dataclass(frozen=True, kw_only=True, eq=False)
class Estimate:
    """Savings, positive when use fell, in the bills' unit.

    Parameters
    ----------
    per_day
        Savings for each home and day. ``std_error`` and ``interval`` go with it.
    percent
        Savings as a percentage of what would have been used. None when that is near zero.
    total
        ``per_day`` times ``participant_days``.
    relative_precision
        Half the interval's width, as a share of the savings.
    minimum_detectable
        The least savings a day that a two-sided test at ``level`` would find four times in five.
    """

    per_day: float
    std_error: float
    interval: tuple[float, float]
    p_value: float
    percent: float | None
    percent_std_error: float | None
    percent_interval: tuple[float, float] | None
    total: float
    total_interval: tuple[float, float]
    reference_per_day: float
    relative_precision: float
    minimum_detectable: float
    minimum_detectable_percent: float | None
    participants: int
    controls: int
    participant_days: float
    level: float

    def row(self) -> dict[str, Any]:
        """The estimate as one row of a table."""
        percent_low, percent_high = self.percent_interval or (None, None)
        return {
            "participants": self.participants,
            "controls": self.controls,
            "per_day": self.per_day,
            "std_error": self.std_error,
            "low": self.interval[0],
            "high": self.interval[1],
            "percent": self.percent,
            "percent_std_error": self.percent_std_error,
            "percent_low": percent_low,
            "percent_high": percent_high,
            "total": self.total,
            "participant_days": self.participant_days,
        }


def summarise(impact: Impact, level: float) -> Estimate:
    from scipy.special import stdtr, stdtrit

    treated, controls = (int(np.count_nonzero(a)) for a in (impact.participants, impact.controls))
    # The smaller group limits what is known about the variance.
    freedom = min(treated, controls) - 1
    per_day, reference = impact.saved / impact.days, impact.reference / impact.days
    error = float(np.linalg.norm(impact.influence)) / impact.days if freedom else math.nan
    margin = float(stdtrit(freedom, (1 + level) / 2)) * error
    detectable = margin + float(stdtrit(freedom, _POWER)) * error
    low, high = per_day - margin, per_day + margin
    scale = 100 / reference if impact.reference > _LEAST_NET_SHARE * impact.gross else None
    return Estimate(
        per_day=per_day,
        std_error=error,
        interval=(low, high),
        p_value=2 * float(stdtr(freedom, -abs(per_day) / error)) if error else math.nan,
        percent=scale and per_day * scale,
        percent_std_error=scale and error * scale,
        percent_interval=None if scale is None else (low * scale, high * scale),
        total=impact.saved,
        total_interval=(low * impact.days, high * impact.days),
        reference_per_day=reference,
        relative_precision=margin / abs(per_day) if per_day else math.inf,
        minimum_detectable=detectable,
        minimum_detectable_percent=scale and detectable * scale,
        participants=treated,
        controls=controls,
        participant_days=impact.days,
        level=level,
    )
