"""The weather that a forecast is for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from numbers import Real

import numpy as np
import polars as pl

from matchwise.arrays import Floats
from matchwise.energy.inputs.intervals.times import to_dates
from matchwise.energy.inputs.weather import Unit, convert, read_weather, weather_header
from matchwise.errors import MatchwiseError
from matchwise.findings import Finding
from matchwise.io.frames import Frame, listing
from matchwise.io.options import ReadOptions
from matchwise.io.parsing import as_ids
from matchwise.io.reader import FilePath, load
from matchwise.io.reading import Decision, decisions_of, findings_of
from matchwise.io.roles import ColumnRoles, bare_name
from matchwise.options import require_number

ScenarioSource = FilePath | Frame | Mapping[str, float] | list[float] | float

_ROLES = {
    "scenario": ("name", "weather_year"),
    "hour": ("he", "hour_ending"),
}
_MOST_SCENARIOS = 2_000


@dataclass(frozen=True)
class Scenarios:
    """Days of weather, each with a name and a mean temperature in the unit of the study's own."""

    names: list[str]
    temperatures: Floats
    reading: tuple[Decision, ...]
    findings: tuple[Finding, ...]


def read_scenarios(
    source: ScenarioSource,
    unit: Unit | None,
    zone: str,
    columns: Mapping[str, str],
    options: ReadOptions,
    *,
    shares_columns: bool,
) -> Scenarios:
    """Each scenario, each date, or each pair of the two is one day. Its hours are averaged.

    If it ``shares_columns`` with a study, the name for temperatures may be meant for the study's
    own weather alone.
    """
    table = _as_table(source, options)
    decisions = decisions_of(table)
    scenario_column = {role: name for role, name in columns.items() if role == "scenario"}
    header = ColumnRoles("forecast's weather", table.columns, _ROLES, scenario_column)
    given = {}
    if "temperature" in columns:
        is_here = bare_name(columns["temperature"]) in map(bare_name, table.columns)
        if is_here or not shares_columns:
            given["temperature"] = columns["temperature"]
    own_header = weather_header(table, given, header.table)
    own_header.need("temperature")
    date_column = own_header.find("date")
    has_dates = date_column is not None
    # The reader of weather takes the scenarios for stations, which may all be on one day.
    if not has_dates or header.find("scenario"):
        given["station"] = header.need("scenario")
        _require_one_day_each(table, header, date_column)
    if not has_dates:
        table = table.with_columns(date=date(2000, 1, 1))
    weather = read_weather(table, zone=zone, columns=given, options=options, role="forecast")

    stations, days = np.nonzero(~np.isnan(weather.temperatures))
    if len(days) > _MOST_SCENARIOS:
        raise MatchwiseError(
            f"The forecast's weather has {len(days):,} days; a forecast takes at most "
            f"{_MOST_SCENARIOS:,}. Keep the days on which events might be called."
        )
    if "station" in given:
        _require_temperatures(as_ids(table[given["station"]]), weather.stations)
    temperatures = weather.temperatures[stations, days]
    # The reader's advice on units names an option of savings.
    decided = [each for each in weather.reading if each.code != "temperature_unit"]
    if unit is not None and weather.unit is not None and weather.unit != unit:
        temperatures = convert(temperatures, weather.unit, unit)
        decided.append(_converted(weather.unit, unit))
    parts = []
    if weather.stations:
        parts.append([weather.stations[station] for station in stations])
    if has_dates:
        parts.append([str(day) for day in to_dates(weather.first_day + days)])
    names = [" ".join(name) for name in zip(*parts, strict=True)]
    order = np.lexsort((temperatures, days))
    reading = (*decided, *(each for each in decisions if each not in decided))
    findings = findings_of(reading, weather.columns)
    return Scenarios([names[row] for row in order], temperatures[order], reading, findings)


def _converted(written: Unit, unit: Unit) -> Decision:
    message = (
        f"The forecast's temperatures were read as °{written}, and converted to the study's "
        f"°{unit}. A header such as 'temperature_{unit.lower()}' says otherwise."
    )
    data = {"from": written, "to": unit}
    return Decision(code="temperatures_converted", message=message, changes_values=True, data=data)


def _as_table(source: ScenarioSource, options: ReadOptions) -> pl.DataFrame:
    if isinstance(source, Real):
        source = {str(source): source}
    elif isinstance(source, list | tuple):
        source = {str(temperature): temperature for temperature in source}
    if not isinstance(source, Mapping):
        return load(source, options, text=["scenario", *_ROLES["scenario"]])
    if not source:
        raise MatchwiseError("The forecast's weather is empty. Give at least one temperature.")
    for name, temperature in source.items():
        require_number(f"The temperature of {name!r}", temperature, -100, 150)
    return pl.DataFrame(
        {"scenario": list(map(str, source)), "temperature": list(map(float, source.values()))}
    )


def _require_temperatures(names: pl.Series, known: Sequence[str]) -> None:
    folded = [name.lower() for name in known]
    lacking = names.filter(~names.str.to_lowercase().is_in(folded)).unique().sort()
    if len(lacking):
        raise MatchwiseError(
            f"The forecast's weather has no temperature for {listing(lacking)}. Fill it in, or "
            "remove those rows."
        )


def _require_one_day_each(table: pl.DataFrame, header: ColumnRoles, dates: str | None) -> None:
    names = as_ids(table[header.need("scenario")])
    if names.has_nulls():
        raise MatchwiseError(f"Some rows of the forecast's weather have no {names.name!r}.")
    keys = [name for name in (*map(header.find, _ROLES), dates) if name is not None]
    repeated = names.filter(table.select(keys).is_duplicated()).unique().sort()
    if len(repeated):
        raise MatchwiseError(
            f"The forecast's weather has several temperatures for {listing(repeated)}. Give each "
            "row its own name, or tell the rows apart with a 'date' or an 'hour' column."
        )
