"""The regressions that turn matched homes into savings."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from matchwise.arrays import Bools, Floats, Ints
from matchwise.design.panel.matching import MatchedRiskSet
from matchwise.design.panel.members import CrossSection, Members
from matchwise.design.stack import Stack
from matchwise.effects.panel.event_study import first_coefficient
from matchwise.energy.efficiency.impact import Impact
from matchwise.energy.efficiency.options import LAGGED_MODELS, Model
from matchwise.energy.efficiency.usage.climate import Climate
from matchwise.energy.efficiency.usage.monthly import MonthlyUse
from matchwise.runtime import memory
from matchwise.runtime.progress import tracker
from matchwise.stats.estimate import Estimate
from matchwise.stats.jackknife import jackknifed_coefficient
from matchwise.stats.least_squares import Fit, regress

# A risk set with fewer participants shares a regression, as its own would understate the error.
FEWEST_ALONE = 30
_ROWS_FOR_EACH_REGRESSOR = 8
# Controls that outweigh participants this much set the slopes alone.
_DOMINANT_WEIGHT = 1e6
_BYTES_A_ROW = 200
_BYTES_A_KEPT_MEMBER = 9
_MOST_KEPT_BYTES = 200e6
# The summaries of the baseline that a month's regression adjusts for, the most telling first.
_LAGS = ("mean", "same_month", "last_month", "peak")
_RELATIVE_LAGS = (*_LAGS, "last_quarter", "seasonality", "log_size", "inverse_size")
# The last bills are one more term.
HOMES_FOR_ALL_TERMS = _ROWS_FOR_EACH_REGRESSOR * (len(_RELATIVE_LAGS) + 1)


def stack_of(results: Sequence[MatchedRiskSet], home_count: int) -> Stack[Members]:
    """A layer for each regression: one for each large risk set, and one for all the small."""
    layers = [result.members for result in results if result.members is not None]
    large = [layer for layer in layers if layer.treated.sum() >= FEWEST_ALONE]
    small = [layer for layer in layers if layer.treated.sum() < FEWEST_ALONE]
    return Stack([*large, Members.joined(small)] if small else large, home_count)


class _MonthImpact(NamedTuple):
    """One layer's part in an `Impact`, in one month.

    ``change`` is that in use a day, and ``has_weight`` marks the members behind it.
    """

    change: Estimate
    days: float
    reference: float
    gross: float
    has_weight: Bools


class MonthlyFits:
    """The lagged regressions on one set of matches, kept for the many tables that repeat them.

    A month's regression depends only on the bills, its layer, and the participants that count.
    """

    def __init__(self) -> None:
        self._kept: dict[Hashable, _MonthImpact | None] = {}
        self._bytes = 0

    def of(
        self, members: Members, month: int, monthly: MonthlyUse, model: Model
    ) -> _MonthImpact | None:
        participants = members.units[members.treated]
        is_counted = members.followed_in(month)[members.treated]
        key = (monthly, model, month, participants.tobytes(), is_counted.tobytes())
        if key in self._kept:
            return self._kept[key]
        impact = _lagged_impact(members, month, monthly, model, extrapolate=False)
        self._bytes += _BYTES_A_KEPT_MEMBER * (len(members.units) + len(participants))
        if self._bytes <= _MOST_KEPT_BYTES:
            self._kept[key] = impact
        return impact


def estimate_impact(
    stack: Stack[Members],
    monthly: MonthlyUse,
    model: Model,
    climate: Climate | None = None,
    *,
    month: int | None = None,
    extrapolate: bool = False,
    fits: MonthlyFits | None = None,
) -> Impact:
    """Estimate savings in each layer, in all its months or in one, and add them up.

    To ``extrapolate`` is to predict participants' use from a lagged model of controls alone.
    """
    tally = _UseTally(monthly.panel.unit_count)
    advance = tracker("Estimating")

    def month_impacts(members: Members) -> Iterator[_MonthImpact | None]:
        if model not in LAGGED_MODELS:
            weather = climate if model == "degree-days" else None
            yield from _fixed_effects_impacts(members, month, monthly, weather)
            return
        follow_up = range(members.follow_up_start.min(), members.follow_up_stop.max())
        for period in follow_up:
            if month not in (None, period):
                continue
            if fits is None:
                yield _lagged_impact(members, period, monthly, model, extrapolate=extrapolate)
            else:
                yield fits.of(members, period, monthly, model)

    def energy_saved(members: Members) -> Estimate:
        saved = Estimate(0.0, np.zeros(len(members.clusters.units)))
        for impact in filter(None, month_impacts(members)):
            tally.add(members, impact)
            saved += impact.change * -impact.days
        advance((stack.layers.index(members) + 1) / len(stack.layers))
        return saved

    saved = stack.estimate(energy_saved)
    return Impact(
        saved=saved,
        days=tally.days,
        reference=tally.reference,
        gross=tally.gross,
        participants=tally.participants,
        controls=tally.controls,
    )


def dose(rows: CrossSection, monthly: MonthlyUse) -> Floats:
    """The treatment regressor in a month after enrolment."""
    return np.where(rows.treated, _mean_exposure(rows.treated_only(), monthly), 0.0)


def active_participants(members: Members, month: int, monthly: MonthlyUse) -> tuple[Ints, Ints]:
    """The members whose savings count in a month, and their active days."""
    active = np.flatnonzero(members.treated & members.followed_in(month))
    return active, monthly.active_days(month, members.units[active])


@dataclass(frozen=True, eq=False, kw_only=True)
class LaggedMonth:
    """One month's rows as a lagged model sees them.

    The proportional model divides each home's use by its ``size``, and weighs it by as much. Large
    and small homes then tell of the same slopes, while every unit of energy still counts once. Its
    dose is divided by the participants' mean size, so that its coefficient stays energy a day.
    """

    size: Floats
    use: Floats
    weight: Floats
    dose: Floats
    baseline: dict[str, Floats]

    @classmethod
    def of(
        cls, members: Members, rows: CrossSection, monthly: MonthlyUse, model: Model
    ) -> "LaggedMonth":
        if model == "proportional":
            size = members.covariates["size"].take(rows.member)
            baseline = _baseline_regressors(members, rows, _RELATIVE_LAGS, prefix="relative_")
            cohort = members.cohort.take(rows.member)
            last_bills = monthly.last_bills.relative(cohort, rows.unit, size)
            # A placebo's months come before enrolment, and so may be those of these very bills.
            is_known = ~np.isnan(last_bills) & (cohort <= rows.period)
            baseline["last_bills"] = np.where(is_known, last_bills, baseline["last_month"])
        else:
            size = np.ones(len(rows.member))
            baseline = _baseline_regressors(members, rows, _LAGS)
        mean_size = np.average(size, weights=rows.weight * rows.treated)
        return cls(
            size=size,
            use=rows.values(monthly.use) / size,
            weight=rows.weight * size,
            dose=dose(rows, monthly) / mean_size,
            baseline=baseline,
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class FixedEffectsTable:
    """Baseline and follow-up rows together, for models with an effect for each member and period.

    A month is one period for cohorts still in their baseline and another for those past it, so
    earlier participants never stand in as controls for later ones.

    Parameters
    ----------
    baseline_rows
        How many rows, at the top, come from the baseline.
    degrees
        Heating and cooling degrees by rows; empty without weather.
    """

    member: Ints
    period: Ints
    baseline_rows: int
    use: Floats
    weight: Floats
    dose: Floats
    degrees: Floats

    @classmethod
    def of(
        cls,
        members: Members,
        follow_up: Sequence[CrossSection],
        monthly: MonthlyUse,
        climate: Climate | None,
    ) -> "FixedEffectsTable":
        baseline = list(members.baseline(monthly.panel))
        months = [*baseline, *follow_up]
        sizes = [len(rows.member) for rows in months]
        baseline_rows = sum(sizes[: len(baseline)])
        memory.require(
            _BYTES_A_ROW * sum(sizes),
            f"A fixed-effects regression on {sum(sizes):,} rows",
            "Use the default model, or fewer months.",
        )
        degrees = np.empty((0, sum(sizes)))
        if climate is not None:
            degrees = np.hstack([climate.degrees(rows.period, rows.unit) for rows in months])
        doses = [dose(rows, monthly) for rows in follow_up]
        return cls(
            member=np.concatenate([rows.member for rows in months]),
            period=np.repeat(np.arange(len(months)), sizes),
            baseline_rows=baseline_rows,
            use=np.concatenate([rows.values(monthly.use) for rows in months]),
            weight=np.concatenate([rows.weight for rows in months]),
            dose=np.concatenate([np.zeros(baseline_rows), *doses]),
            degrees=degrees,
        )

    def fit(self, columns: Sequence[Floats], cluster_of_member: Ints) -> Fit:
        return regress(
            self.use,
            np.array(columns).T,
            weights=self.weight,
            absorb=[self.member, self.period],
            clusters=cluster_of_member[self.member],
        )


class _UseTally:
    """Adds up the days, use and homes behind an `Impact`, month by month."""

    def __init__(self, home_count: int) -> None:
        self.days = 0.0
        self.reference = 0.0
        self.gross = 0.0
        self.participants = np.zeros(home_count, bool)
        self.controls = np.zeros(home_count, bool)

    def add(self, members: Members, impact: _MonthImpact) -> None:
        self.days += impact.days
        self.reference += impact.reference
        self.gross += impact.gross
        self.participants[members.units[impact.has_weight & members.treated]] = True
        self.controls[members.units[impact.has_weight & ~members.treated]] = True


def _lagged_impact(
    members: Members, month: int, monthly: MonthlyUse, model: Model, *, extrapolate: bool
) -> _MonthImpact | None:
    rows = next(members.follow_up(monthly.panel, only=month), None)
    if rows is None:
        return None
    change = _lagged_change(members, rows, monthly, model, extrapolate)
    return _month_impact(members, rows, monthly, change)


def _fixed_effects_impacts(
    members: Members, only: int | None, monthly: MonthlyUse, climate: Climate | None
) -> list[_MonthImpact | None]:
    """One regression gives the change in all the months."""
    months = list(members.follow_up(monthly.panel, only=only))
    if not months:
        return []
    table = FixedEffectsTable.of(members, months, monthly, climate)
    fit = table.fit([table.dose, *table.degrees], members.clusters.of_member)
    change = first_coefficient(fit, len(members.clusters.units))
    return [_month_impact(members, rows, monthly, change) for rows in months]


def _month_impact(
    members: Members, rows: CrossSection, monthly: MonthlyUse, change: Estimate
) -> _MonthImpact | None:
    """None if the regression could not tell the ``change``."""
    if np.isnan(change.value):
        return None
    _, active_days = active_participants(members, rows.period, monthly)
    days = float(active_days.sum())
    participants = rows.treated_only()
    use = participants.values(monthly.use)
    without_programme = use - change.value * _mean_exposure(participants, monthly)
    has_weight = np.zeros(len(members.units), bool)
    has_weight[rows.member] = True
    return _MonthImpact(
        change=change,
        days=days,
        reference=days * float(np.average(without_programme, weights=participants.weight)),
        gross=days * float(np.average(np.abs(use), weights=participants.weight)),
        has_weight=has_weight,
    )


def _mean_exposure(participants: CrossSection, monthly: MonthlyUse) -> float:
    """Each home's own would be a poor regressor: like its use, it depends on the read cycle."""
    exposure = monthly.exposure(participants.period, participants.unit)
    return float(np.average(exposure, weights=participants.weight))


def _baseline_regressors(
    members: Members, rows: CrossSection, names: Sequence[str], prefix: str = ""
) -> dict[str, Floats]:
    lags = {name: members.covariates[prefix + name] for name in names}
    lags["same_month"] = lags["same_month"][rows.period % 12]
    return {name: values.take(rows.member) for name, values in lags.items()}


def _lagged_change(
    members: Members, rows: CrossSection, monthly: MonthlyUse, model: Model, extrapolate: bool
) -> Estimate:
    month = LaggedMonth.of(members, rows, monthly, model)
    affordable = len(rows.member) // _ROWS_FOR_EACH_REGRESSOR
    baseline = list(month.baseline.values())[:affordable]
    weights = month.weight
    if extrapolate:
        weights = np.where(rows.treated, weights, weights * _DOMINANT_WEIGHT)
    columns = np.array([month.dose, *baseline])
    clusters = members.clusters.of_member[rows.member]
    home_count = len(members.clusters.units)
    if model == "proportional":
        return jackknifed_coefficient(month.use, columns, weights, clusters, home_count)
    fit = regress(month.use, columns.T, weights=weights, clusters=clusters)
    return first_coefficient(fit, home_count)
