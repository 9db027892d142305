"""Event impacts: the answer, who is behind it, and how well the controls stood the test."""

import math
from collections.abc import Callable, Mapping
from functools import partial

import polars as pl

from matchwise.citations import cite
from matchwise.energy.response.estimation.models import MODELS
from matchwise.energy.response.result import EventImpacts
from matchwise.io.frames import Frame, to_polars
from matchwise.reporting.blocks import (
    Block,
    Column,
    Headline,
    Plot,
    Section,
    Table,
    Text,
    View,
    public_fields,
)
from matchwise.reporting.methods.energy import homes_and_settings
from matchwise.reporting.numbers import counted, number, percentage
from matchwise.reporting.tables.energy import of_loads
from matchwise.reporting.views.design import flow_diagram
from matchwise.reporting.views.energy import event_forecast
from matchwise.reporting.views.energy.common import (
    attrition_steps,
    cleaning_table,
    columns_table,
    overall_reduction,
    reduction,
    reduction_headings,
    time_of_day,
)

# The names of the result's tables, for export. Not every study has them all.
TABLES = (
    "hourly",
    "by_event",
    "by_type",
    "average_event",
    "energy",
    "energy_by_type",
    "energy_by_event",
    "forecast",
    "forecast_hourly",
    "by_segment",
    "segment_by_event",
    "segment_hourly",
    "segment_average_event",
    "segment_energy",
    "specifications",
    "validation",
    "placebos",
    "days",
    "attrition",
    "cleaning",
    "balance",
    "pairs",
)
_MOST_TYPES_IN_HEADLINE = 3
_MOST_EVENTS_IN_TERMINAL = 20
_MOST_EVENTS_IN_REPORT = 400
_MOST_EVENTS_DRAWN = 8
_MOST_AVERAGES_LISTED = 4
_MOST_PERIODS_IN_A_DAY = 96
# The MW of all who were dispatched is mentioned if it differs from the measured MW by this share.
_NOTABLE_DIFFERENCE = 0.02

_Headings = dict[str, Column | str]


def view(result: EventImpacts) -> View:
    return View(
        title="Demand-response impacts",
        blocks=[
            Headline(_headline(result)),
            Text(f"{_coverage(result)} {_total_reduction(result)}"),
            Section("Who is in the estimate", partial(_attrition, result)),
            Section("Impacts", partial(_impacts, result)),
            Section("Pre-cooling, snapback and net energy", partial(_energy, result)),
            Section("Forecast", partial(_forecast, result)),
            Section("Hour by hour", partial(_hours, result), report_only=True),
            Section("Validation", partial(_validation, result)),
            Section("Balance", partial(_balance, result), report_only=True),
            Section("Columns", [columns_table(result.columns)], report_only=True),
        ],
        findings=result.findings,
        alternatives=[Section("Models", [_models(result)])],
        assumptions=_assumptions(result),
        methods=_methods(result),
        settings={name: value for name, value in result.settings.items() if value is not None},
        inputs=result.inputs,
        tables=of_loads(_tables(result), result.level),
        table_rows={"pairs": result.design.require_links("A study of events").pair_count},
        record=partial(_record, result),
    )


def _record(result: EventImpacts) -> Mapping[str, object]:
    fields = public_fields(result)
    del fields["design"], fields["segments"]
    return fields


def _tables(result: EventImpacts) -> dict[str, Callable[[], Frame]]:
    def of_segments(table: str) -> pl.DataFrame:
        return pl.concat(
            to_polars(getattr(impacts, table)).select(pl.lit(name).alias("segment"), pl.all())
            for name, impacts in result.segments.items()
        )

    not_fields: dict[str, Callable[[], Frame]] = {
        "segment_by_event": lambda: of_segments("by_event"),
        "segment_hourly": lambda: of_segments("hourly"),
        "segment_average_event": lambda: of_segments("average_event"),
        "segment_energy": lambda: of_segments("energy"),
        "validation": lambda: result.validation.loads,
        "placebos": lambda: result.validation.placebos,
        "balance": lambda: result.balance_by_hour,
        "pairs": lambda: result.design.pairs,
    }
    names = [name for name in TABLES if result.segments or "segment" not in name]
    if result.energy is None:
        names = [name for name in names if "energy" not in name]
    if result.scenarios is None:
        names = [name for name in names if "forecast" not in name]
    else:
        not_fields |= event_forecast.tables(result.scenarios)
    if _is_randomized(result):
        names.remove("pairs")
    return {name: not_fields.get(name, partial(getattr, result, name)) for name in names}


def _is_randomized(result: EventImpacts) -> bool:
    return result.settings["design"] == "randomized"


def _headline(result: EventImpacts) -> str:
    sentences = []
    if any(finding.code == "simulated" for finding in result.findings):
        sentences.append("Simulated data.")
    types = to_polars(result.by_type).drop_nulls("kw")
    if 1 < len(types) <= _MOST_TYPES_IN_HEADLINE:
        sentences += [
            f"In {row['type']} events, the estimated reduction is {reduction(row, result.level)}"
            for row in types.iter_rows(named=True)
        ]
    else:
        sentences.append(f"Estimated reduction in load {overall_reduction(result)}")
    return " ".join(sentences)


def _coverage(result: EventImpacts) -> str:
    events = counted(result.event_count, "event")
    text = f"The study covers {events} and {result.event_hours:,g} hours."
    if 1 < len(to_polars(result.by_type).drop_nulls("kw")) <= _MOST_TYPES_IN_HEADLINE:
        text += f" Over them all, the estimated reduction is {overall_reduction(result)}"
    for error, unit in ((result.percent_std_error, "points"), (result.kw_std_error, "kW")):
        if error > 0:
            return f"{text} The standard error is {number(error, 2)} {unit}, clustered by home."
    return text


def _total_reduction(result: EventImpacts) -> str:
    text = f"In the mean hour, {result.homes:,.0f} homes give {number(result.mw, 3)} MW"
    if abs(result.mw_dispatched - result.mw) > _NOTABLE_DIFFERENCE * abs(result.mw):
        text += f", or {number(result.mw_dispatched, 3)} MW if all who were dispatched did likewise"
    return f"{text}."


def _attrition(result: EventImpacts) -> list[Block]:
    controls = "Controls"
    text = (
        f"The controls' effective sample size is {result.effective_controls:,.0f}, "
        f"and none serves more than {counted(result.most_uses, 'participant')}."
    )
    if _is_randomized(result):
        controls = "Held out"
        text = (
            "Each event's controls are all the homes that it did not dispatch: those held out, "
            "and participants in other groups. All are taken to have been assigned at random."
        )
    return [
        attrition_steps(result.attrition, controls),
        flow_diagram(result.plot),
        Text(text),
        cleaning_table(result.cleaning),
    ]


def _models(result: EventImpacts) -> Table:
    models = to_polars(result.specifications).with_columns(pl.col("model").replace(MODELS))
    return Table(models, {"model": "Model", **reduction_headings(not math.isnan(result.percent))})


def _impacts(result: EventImpacts) -> list[Block]:
    level = percentage(result.level)
    has_types = len(result.by_type) > 1
    type_heading: _Headings = {"type": "Type"} if has_types else {}
    figures: _Headings = {
        "homes": Column("Homes", ",.0f"),
        **reduction_headings(not math.isnan(result.percent)),
        "mw": Column("MW", ",.3f"),
    }

    caption = "The average event, with event hours shaded"
    if to_polars(result.average_event)["event_share"].is_between(0, 1, closed="none").any():
        caption += ": the darker, the more of the events ran in that hour"
    blocks: list[Block] = [
        Plot(result.plot, f"{caption}. The band is the {level} interval.", "loads")
    ]
    if has_types:
        blocks.append(Table(result.by_type, {"type": "Type", "events": "Events", **figures}))
    if result.segments:
        blocks.append(Table(result.by_segment, {"segment": "Segment", **type_heading, **figures}))

    labels: _Headings = {"event": "Event", **type_heading}
    if result.settings["weather"]:
        labels["temperature"] = Column("Temp", ".1f")
    note = (
        f"Reductions are positive, and kW are for each home. Low to high is the {level} interval."
    )
    is_long = len(result.by_event) > _MOST_EVENTS_IN_TERMINAL
    if is_long:
        note += " The table by_event has every event."
    return [
        *blocks,
        Plot(
            partial(result.plot, "events"),
            f"Each event's reduction, with its {level} interval.",
            "events",
        ),
        Table(
            result.by_event, labels | figures, max_rows=_MOST_EVENTS_IN_REPORT, report_only=is_long
        ),
        Text(note),
    ]


def _energy(result: EventImpacts) -> list[Block]:
    if result.energy is None:
        return []
    figures: _Headings = {
        "phase": Column("Phase", str.capitalize),
        "hours": Column("Hours", ".3g"),
        "kwh": Column("kWh", ",.3f"),
        "kwh_low": Column("Low", ",.3f"),
        "kwh_high": Column("High", ",.3f"),
        "mwh": Column("MWh", ",.3f"),
    }
    note = (
        "Energy saved in the mean event: kWh for each home, and MWh for all. Pre-cooling and "
        f"snapback are negative. Low to high is the {percentage(result.level)} interval."
    )
    blocks: list[Block] = [Table(result.energy, figures, note=note)]
    if len(result.by_type) > 1:
        blocks.append(Table(result.energy_by_type, {"type": "Type", **figures}))
    by_event = Table(
        result.energy_by_event,
        {"event": "Event", **figures},
        max_rows=_MOST_EVENTS_IN_REPORT,
        report_only=True,
    )
    caption = f"Each event's energy by phase, with {percentage(result.level)} intervals."
    return [*blocks, Plot(partial(result.plot, "energy"), caption, "energy"), by_event]


def _forecast(result: EventImpacts) -> list[Block]:
    return [] if result.scenarios is None else event_forecast.blocks(result.scenarios)


def _hours(result: EventImpacts) -> list[Block]:
    headings: _Headings = {
        "hour": Column("From", time_of_day),
        "event_share": Column("In event", ".0%"),
        "reference_kw": Column("Reference", ",.3f"),
        "observed_kw": Column("Observed", ",.3f"),
        "kw": Column("Reduction", ",.3f"),
        "kw_p10": Column("10th", ",.3f"),
        "kw_p90": Column("90th", ",.3f"),
    }
    note = "Loads, the reduction and its percentiles are in kW for each home."
    blocks: list[Block] = []
    averages = to_polars(result.average_event).partition_by("type")
    for average in averages[:_MOST_AVERAGES_LISTED]:
        title = "The average event"
        if len(averages) > 1:
            title += f": {average['type'][0]}"
        blocks.append(Table(average, headings, title, note, max_rows=_MOST_PERIODS_IN_A_DAY))

    names = to_polars(result.by_event)["event"]
    if 1 < len(names) <= _MOST_EVENTS_DRAWN:
        for position, name in enumerate(names, start=1):
            caption = f"The event of {name}, with {percentage(result.level)} intervals."
            blocks.append(Plot(partial(result.plot, event=position), caption, f"event-{position}"))
    return blocks


def _validation(result: EventImpacts) -> list[Block]:
    checked = result.validation
    if math.isnan(checked.slope):
        return []
    verdict = {True: "passes", False: "fails"}
    blocks: list[Block] = [
        Text(
            f"On {counted(checked.days, 'ordinary day')} not matched on, controls differed from "
            f"participants by {checked.bias_percent:+.1f}%. The slope, {checked.slope:.3f}, "
            f"{verdict[checked.slope_passes]} CAISO's mark, and the CV(RMSE), "
            f"{checked.cv_rmse_percent:.1f}%, {verdict[checked.precision_passes]}."
        )
    ]
    if not math.isnan(checked.placebo_coverage):
        text = (
            f"Of the placebo events staged on those days, {checked.placebo_coverage:.0%} have "
            f"{percentage(result.level)} intervals that hold zero."
        )
        if not math.isnan(checked.placebo_percent):
            text += (
                f" Together they show a reduction of {checked.placebo_percent:.2f}% (standard "
                f"error {checked.placebo_std_error:.2f})."
            )
        blocks.append(Text(text))
    caption = "Mean load on the validation days, and the reductions found in placebo events."
    return [*blocks, Plot(partial(result.plot, "validation"), caption, "validation")]


def _balance(result: EventImpacts) -> list[Block]:
    headings: _Headings = {
        "stage": Column("Matching", str.capitalize),
        "mean_treated": Column("Participants", ",.3f"),
        "mean_control": Column("Controls", ",.3f"),
        "gap": Column("Gap", ",.3f"),
        "smd": Column("Largest SMD", ".3f"),
    }
    note = (
        "Mean kW on the matching days. SMD is one hour's gap over the participants' standard "
        "deviation; the table balance has every hour."
    )
    summary = to_polars(result.balance_summary)
    if _is_randomized(result):
        summary = summary.head(1)
        del headings["stage"]
        note += " The groups are those of the first event that has controls."
    return [Table(summary, headings, note=note)]


def _assumptions(result: EventImpacts) -> list[str]:
    if _is_randomized(result):
        comparable = "Chance alone decided which homes each event dispatched."
    else:
        unseen = "a stronger response to extreme heat"
        if result.settings["model"] == "weather":
            unseen = "cooling that runs in extreme heat alone"
        comparable = (
            "Without an event, participants' load would have changed from the proxy days as their "
            "controls' did. Matching cannot remove a difference that shows only on event days, "
            f"such as {unseen}."
        )
    assumptions = [
        comparable,
        "Controls did not respond to the events.",
        "Impacts are additional to any everyday effect of the programme on the proxy days.",
        f"Times are {result.settings['timezone']} time. Homes vary independently of each other.",
    ]
    if result.scenarios is not None:
        assumptions.append(event_forecast.ASSUMPTION)
    return assumptions


def _methods(result: EventImpacts) -> str:
    settings = result.settings
    matching_days = counted(len(to_polars(result.days).filter(role="matching")), "proxy day")
    likeness = "date and temperature" if settings["weather"] else "date"
    weather = "temperature" if settings["weather"] else "the mean home's load"
    slope = f"the slope of each home's daily load against {weather}"
    difference = "the controls' change from those days less the participants'"
    reductions = {
        "weather": f"{difference}, adjusted by regression for the remaining gaps in load shape "
        f"and in {slope}. That slope was instrumented by the same slope on other days "
        f"{cite('fuller1977')}",
        "adjusted": f"{difference}, adjusted by regression for the remaining gap in load shape "
        f"{cite('abadie2011')}",
        "difference": difference,
        "ratio": "the participants' load on those days, scaled as the controls' load was, less "
        "their observed load",
    }
    if _is_randomized(result):
        comparison = (
            "The homes dispatched in each event were compared with all those that were not."
        )
    else:
        also = f" and {slope}" if settings["model"] == "weather" else ""
        comparison = (
            f"Participants were matched to controls {cite('wayland')} on mean hourly load{also} "
            f"over {matching_days}, by {settings['method']}."
        )
    sentences = [
        comparison,
        f"Each event day was compared with up to {settings['baseline_days']} other days of the "
        f"same type, nearest in {likeness}, without events or holidays.",
        f"The reduction in each period is {reductions[str(settings['model'])]}.",
        "Reference load is observed load plus the reduction. Standard errors are clustered by "
        "household across hours and events.",
    ]
    if settings["before"] or settings["after"]:
        sentences.append(
            f"Net energy covers each event, {settings['before']:g} hours before it and "
            f"{settings['after']:g} after, with no hour counted twice."
        )
    if result.scenarios is not None:
        sentences.append(event_forecast.METHOD)
    sentences.append(homes_and_settings(result.attrition, result.level, settings))
    return " ".join(sentences)
