"""Load impacts: the answer by period and season, who is behind it, and the checks."""

import math
from functools import partial
from typing import Any

from matchwise.energy.load_shapes.result import LoadImpacts
from matchwise.io.frames import Frame, to_polars
from matchwise.reporting.blocks import Block, Column, Headline, Plot, Section, Table, Text, View
from matchwise.reporting.methods.energy import homes_and_settings
from matchwise.reporting.numbers import counted, number, percentage
from matchwise.reporting.tables.energy import of_loads
from matchwise.reporting.views.design import flow_diagram
from matchwise.reporting.views.energy.common import (
    attrition_steps,
    cleaning_table,
    columns_table,
    overall_reduction,
    reduction,
    reduction_headings,
    time_of_day,
)

# The names of the result's tables, for export.
TABLES = (
    "hourly",
    "by_period",
    "by_season",
    "by_day_type",
    "by_month",
    "placebo",
    "balance",
    "attrition",
    "cleaning",
    "matches",
)
_MOST_PERIODS_IN_HEADLINE = 3


def view(result: LoadImpacts) -> View:
    return View(
        title="Load impacts",
        blocks=[
            Headline(_headline(result)),
            Text(_energy_saved(result)),
            Section(
                "Who is in the estimate",
                [attrition_steps(result.attrition), flow_diagram(result.plot)],
            ),
            Section("Impacts", partial(_impacts, result)),
            Section("Hour by hour", partial(_hours, result), report_only=True),
            Section("Placebo check", partial(_placebo, result)),
            Section("Balance", partial(_balance, result), report_only=True),
            Section(
                "Readings",
                [columns_table(result.columns), cleaning_table(result.cleaning)],
                report_only=True,
            ),
        ],
        findings=result.findings,
        assumptions=_assumptions(result),
        methods=_methods(result),
        settings={name: value for name, value in result.settings.items() if value is not None},
        inputs=result.inputs,
        tables=of_loads({name: partial(getattr, result, name) for name in TABLES}, result.level),
    )


def _is_opt_in(result: LoadImpacts) -> bool:
    return result.settings["design"] == "opt-in"


def _headline(result: LoadImpacts) -> str:
    periods = to_polars(result.by_period).drop_nulls("kw").head(_MOST_PERIODS_IN_HEADLINE)
    sentences = [
        f"In {row['period']!r}, the estimated reduction is {reduction(row, result.level)}"
        for row in periods.iter_rows(named=True)
    ]
    overall = f"Over all hours, the estimated reduction is {overall_reduction(result)}"
    return " ".join([*sentences, overall])


def _energy_saved(result: LoadImpacts) -> str:
    text = (
        f"In the hours measured, {counted(result.participants, 'participant')} saved an estimated "
        f"{result.kwh:,.0f} kWh"
    )
    if not math.isnan(result.kwh_std_error):
        low, high = result.kwh_interval
        text += (
            f" ({percentage(result.level)} interval {low:,.0f} to {high:,.0f}, clustered by home)"
        )
    return f"{text}, which is {number(24 * result.kw, 3)} kWh a day for each."


def _reductions(table: Frame, label: str, heading: str, **options: Any) -> Table:
    headings = {
        label: heading,
        "reference_kw": Column("Reference", ",.3f"),
        **reduction_headings(has_percent=not to_polars(table)["percent"].is_null().all()),
        "kwh": Column("kWh", ",.0f"),
    }
    return Table(table, headings, **options)


def _impacts(result: LoadImpacts) -> list[Block]:
    level = percentage(result.level)
    blocks: list[Block] = []
    for day_type in to_polars(result.by_day_type)["day_type"]:
        caption = f"The mean {day_type} of each season. The band is the {level} interval."
        blocks.append(Plot(partial(result.plot, day_type=day_type), caption, day_type))
    if len(result.by_period):
        blocks.append(_reductions(result.by_period, "period", "Period"))
    note = (
        "Reductions are positive. kW are for each home, and kWh for all together. Low to high is "
        f"the {level} interval. Holidays count as weekends."
    )
    return [
        *blocks,
        _reductions(result.by_season, "season", "Season"),
        _reductions(result.by_day_type, "day_type", "Day type"),
        Plot(
            partial(result.plot, "months"),
            f"Each month's reduction, with its {level} interval.",
            "months",
        ),
        _reductions(result.by_month, "month", "Month", report_only=True),
        Text(note),
    ]


def _hours(result: LoadImpacts) -> list[Block]:
    headings: dict[str, Column | str] = {
        "hour": Column("From", time_of_day),
        "reference_kw": Column("Reference", ",.3f"),
        "observed_kw": Column("Observed", ",.3f"),
        "kw": Column("Reduction", ",.3f"),
        "kw_low": Column("Low", ",.3f"),
        "kw_high": Column("High", ",.3f"),
    }
    return [
        Table(day, headings, f"{day['day_type'][0].capitalize()}s in {day['season'][0]}, in kW")
        for day in to_polars(result.hourly).partition_by("season", "day_type")
    ]


def _placebo(result: LoadImpacts) -> list[Block]:
    if not len(result.placebo):
        return []
    text = (
        "The study was run again as though everyone had enrolled up to three months sooner, and "
        "stopped at enrolment. These reductions should be near zero."
    )
    return [Text(text), _reductions(result.placebo, "period", "Period")]


def _balance(result: LoadImpacts) -> list[Block]:
    if not len(result.balance):
        return []
    headings: dict[str, Column | str] = {
        "term": "Before enrolment",
        "participants_kw": Column("Participants", ",.3f"),
    }
    if _is_opt_in(result):
        headings["gap_before"] = Column("Gap before", ",.3f")
        headings["smd_before"] = Column("SMD before", ".2f")
    headings["gap_after"] = Column("Gap", ",.3f")
    headings["smd_after"] = Column("SMD", ".2f")
    note = (
        "Mean kW in the four hours from the one named. A gap is the participants' mean less the "
        "controls', and SMD is the gap over the participants' standard deviation."
    )
    return [Table(result.balance, headings, note=note)]


def _assumptions(result: LoadImpacts) -> list[str]:
    comparable = "Homes were assigned at random, and the programme did not decide who left."
    if _is_opt_in(result):
        comparable = (
            "Without the programme, participants' load would have moved as that of controls with "
            "the same baseline did. Matching cannot remove a change that came with enrolment, such "
            "as a new electric car or heat pump."
        )
    return [
        comparable,
        "Controls did not respond to the programme.",
        "Impacts are for the weather of the days measured, and are not normalised.",
        f"Times are {result.settings['timezone']} time. Homes vary independently of each other.",
    ]


def _methods(result: LoadImpacts) -> str:
    design = "Everyone assigned to the programme was compared with the controls."
    if _is_opt_in(result):
        design = (
            f"Each cohort of participants was matched to controls by {result.settings['method']}, "
            "on up to a year before enrolment: mean load in four-hour parts of each season's "
            "weekdays and weekends, recent load, and the slope of daily load against the pool's."
        )
    return (
        f"{design} For each month, day type and hour after enrolment, the controls' load was "
        "regressed on their baseline load at that hour, their recent load, their response to "
        "weather and their size, with loads divided and weighted by size. The fit gave the "
        "participants' reference load, and the reduction is reference less "
        "observed load. Standard errors are clustered by home across hours, months and cohorts, "
        "and allow for leverage. "
        f"{homes_and_settings(result.attrition, result.level, result.settings)}"
    )
