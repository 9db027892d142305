"""The tables of a filing: savings by fuel, for a whole year, and by programme year."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from matchwise.arrays import Bools
from matchwise.energy.efficiency.adjustments import DAYS_A_YEAR
from matchwise.energy.efficiency.analysis import Analysis
from matchwise.energy.efficiency.impact import Impact, summarize_impact
from matchwise.energy.efficiency.tables.breakdowns import table_of
from matchwise.energy.efficiency.tables.claims import Claims, on_withheld
from matchwise.energy.efficiency.tables.years import (
    WholeYear,
    Window,
    added,
    scaled,
    split,
    whole_years,
)
from matchwise.energy.inputs.bills.months import month_of
from matchwise.energy.inputs.units import conversion
from matchwise.findings import Finding

ALL = "all"
_JOINT_UNIT = "MMBtu"
# Enrolment in more months than this is rolling, and its waves are calendar years.
_MOST_MONTHLY_WAVES = 6
_LEAST_SHARE_IN_A_RATE = 0.8
_LABELS = {"fuel": pl.String, "wave": pl.String, "unit": pl.String}
_MEASURED = {
    "year": pl.Int64,
    "first_month": pl.String,
    "last_month": pl.String,
    **dict.fromkeys(("measured", "measured_low", "measured_high"), pl.Float64),
}
_WHOLE_YEAR = {
    "participants": pl.Int64,
    **dict.fromkeys(("per_home", "low", "high"), pl.Float64),
    **dict.fromkeys(("percent", "percent_low", "percent_high"), pl.Float64),
    **dict.fromkeys(("total", "total_low", "total_high"), pl.Float64),
    "homes_with_claims": pl.Int64,
    "claimed_per_home": pl.Float64,
    **dict.fromkeys(("realisation_rate", "realisation_low", "realisation_high"), pl.Float64),
    "weather": pl.String,
    "withheld": pl.String,
}


class FuelStudy(NamedTuple):
    fuel: str
    unit: str
    analysis: Analysis
    claims: Claims | None


class Realisation(NamedTuple):
    """A year's savings over those claimed. They are NaN if the rate is ``withheld``."""

    rate: float = math.nan
    interval: tuple[float, float] = (math.nan, math.nan)
    homes: int | None = None
    claimed_per_home: float = math.nan
    withheld: str | None = None


class _Figures(NamedTuple):
    """What one row says of a fuel and a wave."""

    study: FuelStudy
    window: Window
    measured: Impact | None
    year: WholeYear
    realisation: Realisation | None


def by_fuel(studies: Sequence[FuelStudy]) -> pl.DataFrame:
    """Each fuel's headline in its own unit, and then all of them in MMBtu."""
    rows = []
    days = np.zeros(len(studies[0].analysis.homes))
    for study in studies:
        analysis = study.analysis
        rows.append(({"fuel": study.fuel, "unit": study.unit}, analysis.summarize(analysis.impact)))
        # A day counts once, however many of the home's fuels it has bills for.
        own = np.bincount(analysis.members.units, analysis.totals.days, len(days))
        days = np.maximum(days, own)
    # The fuels' bills may cover different days. Their daily savings add up, and so do their totals.
    impacts = [study.analysis.impact for study in studies]
    over_all_days = [
        scaled(impact, float(days[impact.participants].sum()) / impact.days, impact.days)
        for impact in impacts
    ]
    joint = scaled(_in_mmbtu(studies, over_all_days), 1.0, float(days.sum()))
    estimate = summarize_impact(joint, studies[0].analysis.options.level)
    total = float(_in_mmbtu(studies, impacts).saved.value)
    rows.append(({"fuel": ALL, "unit": _JOINT_UNIT}, replace(estimate, total=total)))
    return table_of(rows)


def annual(studies: Sequence[FuelStudy]) -> pl.DataFrame:
    """A row for each wave and fuel, from all the years that were measured."""
    waves = _waves(studies[0].analysis)
    figures = [_by_wave(study, Window.measured(study.analysis), waves) for study in studies]
    rows = []
    for wave in figures[0]:
        rows += [{"wave": wave, **row} for row in _rows([fuel[wave] for fuel in figures])]
    return pl.DataFrame(rows, _LABELS | _WHOLE_YEAR).fill_nan(None)


def by_year(studies: Sequence[FuelStudy]) -> pl.DataFrame:
    """A row for each wave, fuel and year, counted from each home's first month of savings."""
    waves = _waves(studies[0].analysis)
    by_year: dict[int, list[dict[str, _Figures]]] = defaultdict(list)
    for study in studies:
        analysis = study.analysis
        measured = Window.measured(analysis)
        start = analysis.monthly.panel.treated_from
        longest = int((measured.stop - start)[measured.homes].max())
        windows = [
            measured.between(start + months, start + months + 12)
            for months in range(0, longest, 12)
        ]
        impacts = split(analysis, measured, windows, analysis.impact)
        for year, (window, impact) in enumerate(zip(windows, impacts, strict=True), start=1):
            if impact.days:
                by_year[year].append(_by_wave(study, window, waves, impact))
    rows = []
    for wave in _labels(waves):
        for year, figures in sorted(by_year.items()):
            for row in _rows([fuel[wave] for fuel in figures]):
                rows.append({"wave": wave, "year": year, **row})
    return pl.DataFrame(rows, _LABELS | _MEASURED | _WHOLE_YEAR).fill_nan(None)


def overall_realisation(study: FuelStudy) -> Realisation | None:
    """None if nothing is claimed."""
    if study.claims is None:
        return None
    return _by_wave(study, Window.measured(study.analysis), _waves(study.analysis))[ALL].realisation


def on_realisation(found: Realisation | None, participants: int) -> list[Finding]:
    """Why there is no rate, or a warning if it leaves out much of the programme."""
    if found is None or found.homes is None:
        reason = found.withheld if found else None
        return on_withheld("realisation_withheld", "No realisation rate is", reason)
    if found.homes >= _LEAST_SHARE_IN_A_RATE * participants:
        return []
    message = (
        f"The realisation rate is for only {found.homes:,} of the {participants:,} participants: "
        "those with a claim and a whole year of savings. The others may have saved more or less, "
        "so do not apply it to all the programme's claims."
    )
    return [Finding("realisation_partial", message, {"homes": found.homes, "of": participants})]


def _by_wave(
    study: FuelStudy, window: Window, waves: Mapping[str, Bools], measured: Impact | None = None
) -> dict[str, _Figures]:
    """The figures of each wave and of their sum, with its part of any ``measured`` savings."""
    analysis = study.analysis
    groups = list(waves.values())
    windows = [window.of(homes) for homes in groups]
    parts: Sequence[Impact | None] = [None] * len(groups)
    if measured is not None:
        parts = split(analysis, window, windows, measured)
    years = whole_years(analysis, window, groups)
    claimed_years = years
    if study.claims is not None and study.claims.amounts is not None:
        has_claim = ~np.isnan(study.claims.amounts)
        if not has_claim[window.homes].all():
            claimed_years = whole_years(analysis, window.of(has_claim), groups)

    rows = list(zip(windows, parts, years, claimed_years, strict=True))
    if len(rows) > 1:
        rows.append((window, measured, added(years), added(claimed_years)))
    return {
        label: _Figures(study, own, part, year, _realisation(study, own, claimed))
        for label, (own, part, year, claimed) in zip(_labels(waves), rows, strict=True)
    }


def _realisation(study: FuelStudy, window: Window, year: WholeYear) -> Realisation | None:
    """``year`` is that of the homes in the ``window`` that have claims."""
    claims = study.claims
    if claims is None:
        return None
    if claims.amounts is None:
        return Realisation(withheld=claims.withheld)
    if np.isnan(claims.amounts[window.homes]).all():
        return Realisation(withheld="None of these participants has a claim.")
    if year.impact is None or year.weights is None:
        return Realisation(withheld=year.withheld)

    claimed = float(np.average(np.nan_to_num(claims.amounts), weights=year.weights))
    estimate = study.analysis.summarize(year.impact)
    if estimate is None or not claimed:
        return Realisation(withheld="The claims add up to zero.")
    low, high = sorted(end * DAYS_A_YEAR / claimed for end in estimate.interval)
    rate = estimate.per_day * DAYS_A_YEAR / claimed
    return Realisation(rate, (low, high), estimate.participants, claimed)


def _waves(analysis: Analysis) -> dict[str, Bools]:
    """Each wave's homes."""
    homes = analysis.homes
    participants = homes.dated_participants
    if homes.wave_labels is not None:
        labels = homes.wave_labels.filter(participants).to_numpy()
    else:
        months = month_of(homes.enrolled[participants]).astype("datetime64[M]")
        is_rolling = len(np.unique(months)) > _MOST_MONTHLY_WAVES
        labels = months.astype("datetime64[Y]") if is_rolling else months
    waves = {}
    for wave in np.unique(labels):
        chosen = participants.copy()
        chosen[participants] = labels == wave
        waves[str(wave)] = chosen
    return waves


def _labels(waves: Mapping[str, Bools]) -> list[str]:
    """A lone wave is the whole programme. One that the user called "all" is told from that."""
    if len(waves) == 1:
        return [ALL]
    return [*(repr(wave) if wave == ALL else wave for wave in waves), ALL]


def _rows(fuels: Sequence[_Figures]) -> Iterator[dict[str, Any]]:
    """A row for each fuel that has savings in its window, and of two fuels one for both."""
    present = []
    for figures in fuels:
        study, window, measured, year, realisation = figures
        if not window.homes.any() or (measured is not None and not measured.days):
            continue
        row: dict[str, Any] = {"fuel": study.fuel, "unit": study.unit}
        if measured is not None:
            row["first_month"] = study.analysis.monthly.label(window.months[0])
            row["last_month"] = study.analysis.monthly.label(window.months[-1])
            row |= _measured_cells(study.analysis, measured)
        # If both are withheld, the lack of a year is the reason that explains the whole row.
        yield row | _realisation_cells(realisation) | _year_cells(study.analysis, year)
        present.append(figures)
    if len(present) > 1:
        studies = [figures.study for figures in present]
        analysis = studies[0].analysis
        row = {"fuel": ALL, "unit": _JOINT_UNIT}
        impacts = [figures.measured for figures in present if figures.measured is not None]
        if impacts:
            row |= _measured_cells(analysis, _in_mmbtu(studies, impacts))
        years = [figures.year for figures in present]
        yield row | _year_cells(analysis, _joint_year(studies, years))


def _in_mmbtu(studies: Sequence[FuelStudy], impacts: Sequence[Impact]) -> Impact:
    """Each home's influence adds across fuels, so the interval allows for their correlation."""
    first, *others = [
        scaled(impact, conversion(study.unit, _JOINT_UNIT), impact.days)
        for study, impact in zip(studies, impacts, strict=True)
    ]
    return sum(others, first)


def _joint_year(studies: Sequence[FuelStudy], years: Sequence[WholeYear]) -> WholeYear:
    impacts = [year.impact for year in years if year.impact is not None]
    if len(impacts) < len(years):
        return WholeYear(withheld="One of the fuels has no whole year.")
    joint = _in_mmbtu(studies, impacts)
    return WholeYear(scaled(joint, 1.0, DAYS_A_YEAR * int(joint.participants.sum())))


def _measured_cells(analysis: Analysis, impact: Impact) -> dict[str, Any]:
    estimate = summarize_impact(impact, analysis.options.level)
    low, high = estimate.total_interval
    return {"measured": estimate.total, "measured_low": low, "measured_high": high}


def _year_cells(analysis: Analysis, year: WholeYear) -> dict[str, Any]:
    if year.impact is None:
        return {"withheld": year.withheld}
    estimate = summarize_impact(year.impact, analysis.options.level)
    low, high = estimate.interval
    total_low, total_high = estimate.total_interval
    is_typical = analysis.climate is not None and analysis.climate.typical is not None
    shared = {name: cell for name, cell in estimate.row().items() if name in _WHOLE_YEAR}
    return shared | {
        "per_home": estimate.per_day * DAYS_A_YEAR,
        "low": low * DAYS_A_YEAR,
        "high": high * DAYS_A_YEAR,
        "total_low": total_low,
        "total_high": total_high,
        "weather": "typical" if is_typical else "actual",
    }


def _realisation_cells(found: Realisation | None) -> dict[str, Any]:
    if found is None:
        return {}
    if found.withheld is not None:
        return {"withheld": found.withheld}
    low, high = found.interval
    return {
        "homes_with_claims": found.homes,
        "claimed_per_home": found.claimed_per_home,
        "realisation_rate": found.rate,
        "realisation_low": low,
        "realisation_high": high,
    }
