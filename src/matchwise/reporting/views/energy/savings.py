"""Savings: the answer, who is behind it, and the evidence that the comparison is fair."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict
from functools import partial
from typing import Any

import polars as pl

from matchwise.energy.efficiency.impact import SavingsEstimate
from matchwise.energy.efficiency.options import LAGGED_MODELS, MODELS
from matchwise.energy.efficiency.result import Savings
from matchwise.energy.planning.result import Plan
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
from matchwise.reporting.numbers import counted, number, p_value, percentage
from matchwise.reporting.tables.energy import of_bills
from matchwise.reporting.views.design import flow_diagram
from matchwise.reporting.views.energy import savings_filing
from matchwise.reporting.views.energy.common import columns_table
from matchwise.reporting.views.energy.savings_filing import Headings
from matchwise.reporting.views.energy.savings_methods import assumptions, methods

# The names of the result's tables, as its attributes and for export.
TABLES = (
    "by_month",
    "by_cohort",
    "by_segment",
    "by_fuel",
    "annual",
    "by_year",
    "specifications",
    "comparison",
    "feasible",
    "gap",
    "balance",
    "attrition",
    "cleaning",
    "dropped",
    "pairs",
    "weights",
    "monthly_use",
    "regression_rows",
    "plan_changes",
)
_NEED_MATCHES = ("comparison", "feasible", "pairs")

# Bills that are read through the month reach into a thirteenth.
_MONTHS_OF_A_FIRST_YEAR = 13


def view(result: Savings) -> View:
    level = percentage(result.level)
    return View(
        title="Energy savings",
        blocks=[
            Headline(_headline(result)),
            *map(Text, _lead(result, level)),
            Section("By fuel", partial(savings_filing.by_fuel, result)),
            Section("Who is in the estimate", partial(_attrition, result)),
            Section("Changes since the plan", partial(_plan_changes, result), report_only=True),
            Section("Before enrolment", partial(_balance, result, level)),
            Section("Savings in detail", partial(_detail, result, level)),
            *(section for other in result.other_fuels for section in _other_fuel(other, level)),
            Section("A whole year", partial(savings_filing.annual, result)),
            Section(
                "By programme year",
                partial(savings_filing.by_year, result),
                report_only=len(result.by_month) <= _MONTHS_OF_A_FIRST_YEAR,
            ),
            Section("Columns in use", [columns_table(result.columns)], report_only=True),
        ],
        findings=result.findings,
        alternatives=[
            Section("Models", partial(_specifications, result)),
            Section(
                "Ways of matching",
                partial(_comparison, result),
                report_only=not result.options.compare,
            ),
        ],
        assumptions=assumptions(result),
        methods=methods(result),
        settings=study_settings(result),
        inputs=result.inputs,
        tables=of_bills(_tables(result), result.level, result.unit),
        table_rows=result.table_lengths,
        record=partial(_record, result),
    )


def _other_fuel(result: Savings, level: str) -> list[Section]:
    parts = {
        "who is in the estimate": partial(_attrition, result),
        "before enrolment": partial(_balance, result, level),
        "savings in detail": partial(_detail, result, level),
    }
    fuel = result.fuel.capitalize()
    return [Section(f"{fuel}: {name}", blocks, report_only=True) for name, blocks in parts.items()]


def _plan_changes(result: Savings) -> list[Block]:
    if result.plan_changes is None or not len(result.plan_changes):
        return []
    counts = to_polars(result.plan_changes).group_by("change", maintain_order=True).len()
    return [Table(counts, {"change": "Change", "len": "Homes"})]


def study_settings(result: Savings | Plan) -> dict[str, Any]:
    settings = {"design": result.design, "method": result.method.description}
    for name, value in asdict(result.options).items():
        if value not in (None, ()):
            settings[name] = value
    return settings


def _tables(result: Savings) -> dict[str, Callable[[], Frame]]:
    names = [name for name in TABLES if name not in _NEED_MATCHES or result.matched is not None]
    if result.plan_changes is None:
        names.remove("plan_changes")
    return {name: partial(getattr, result, name) for name in names}


def _record(result: Savings) -> Mapping[str, Any]:
    names = ["matched", "placebo", "by_month", "by_cohort", "by_segment", "specifications", "gap"]
    names += ["by_fuel", "annual", "by_year", "realisation_rate", "realisation_interval"]
    names.append("realisation_homes")
    if result.matched is not None:
        names += ["control_use", "feasible"]
        if result.options.compare:
            names.append("comparison")
    computed = {name: getattr(result, name) for name in names}
    computed["other_fuels"] = result.other_fuels
    return {**public_fields(result), **computed, "findings": result.findings}


def _headline(result: Savings) -> str:
    who = "participant" if result.design == "opt-in" else "home assigned to the programme"
    if result.estimand == "FSATT":
        who = f"of the {counted(result.participants, 'participant')} that could be matched"
    figures = _amount(result, result.unit, f"{percentage(result.level)} interval ")
    if result.percent_interval is not None and not math.isnan(result.std_error):
        figures += f", or {number(result.per_day, 3)} {result.unit} a day"
    sentences = [f"Estimated savings {figures} for each {who} ({result.estimand})."]
    if result.per_day < 0:
        sentences.append("Negative savings are a rise in use.")
    if result.other_fuels:
        sentences.insert(0, f"{result.fuel.capitalize()}:")
    if any(finding.code == "simulated" for finding in result.findings):
        sentences.insert(0, "Simulated data.")
    if not result.p_value < 1 - result.level:
        sentences.append("The data are compatible with no savings.")
    for other in result.other_fuels:
        sentences.append(f"{other.fuel.capitalize()}: {_headline(other)}")
    return " ".join(sentences)


def _amount(estimate: SavingsEstimate, unit: str, prefix: str = "") -> str:
    """Savings with their interval, as a percentage where there is one."""
    if estimate.percent_interval is not None and not math.isnan(estimate.std_error):
        low, high = estimate.percent_interval
        return f"{estimate.percent:.2f}% ({prefix}{low:.2f}% to {high:.2f}%)"
    return f"{number(estimate.per_day, 3)} {unit} a day ({prefix}{_span(estimate.interval)})"


def _span(interval: tuple[float, float]) -> str:
    return " to ".join(number(end, 3, beside=max(map(abs, interval))) for end in interval)


def _lead(result: Savings, level: str) -> Iterator[str]:
    unit = result.unit
    months = to_polars(result.by_month)["month"]
    yield (
        f"In all that is {number(result.total, 3)} {unit} ({level} interval "
        f"{_span(result.total_interval)}) over "
        f"{result.participant_days:,.0f} participant-days from {months[0]} to {months[-1]}."
    )
    if result.std_error > 0:
        detectable = f"{number(result.minimum_detectable, 3)} {unit} a day"
        if result.minimum_detectable_percent:
            detectable = f"{result.minimum_detectable_percent:.2f}%"
        yield (
            f"The standard error is {number(result.std_error, 3)} {unit} a day, clustered by home. "
            f"Relative precision is ±{result.relative_precision:.0%}, and the minimum detectable "
            f"effect is {detectable}."
        )
    yield from savings_filing.realisation_sentences(result)
    restated = {
        "Among homes that took the programme up": result.among_treated,
        "Net of what other programmes claim": result.net_of_others,
        "In typical weather": result.normalised,
        "After matching": result.matched if result.design == "randomized" else None,
    }
    for words, estimate in restated.items():
        if estimate is not None:
            yield f"{words}, estimated savings are {_amount(estimate, unit)}."


def attrition_of_homes(attrition: Frame) -> Table:
    homes = to_polars(attrition)
    removed_any = pl.col("participants_removed") + pl.col("controls_removed") > 0
    is_shown = removed_any | (pl.col("rule") == "Listed")
    columns: Headings = {
        "rule": "Homes",
        "participants_removed": "Participants removed",
        "participants_left": "Left",
        "controls_removed": "Controls removed",
        "controls_left": "Left",
    }
    return Table(homes.filter(is_shown), columns)


def _attrition(result: Savings) -> list[Block]:
    bills = to_polars(result.cleaning).filter(pl.any_horizontal(pl.exclude("rule") > 0))
    by_group: Headings = {
        "rule": "Bills",
        "participants": "Participants",
        "participants_energy": Column(result.unit, ",.0f"),
        "controls": "Controls",
        "controls_energy": Column(result.unit, ",.0f"),
    }
    blocks: list[Block] = [
        attrition_of_homes(result.attrition),
        flow_diagram(result.plot),
        Table(bills, by_group, report_only=True),
    ]
    if result.design == "opt-in":
        use = result.control_use
        text = (
            f"Matching chose {counted(int(use['distinct']), 'distinct control')}, with an "
            f"effective sample size of {use['effective']:,.0f}. None serves more than "
            f"{counted(int(use['most_uses']), 'participant')}."
        )
        blocks.append(Text(text))
        if "NFSATT" in to_polars(result.feasible)["estimand"]:
            note = (
                "NFSATT is extrapolated from a model of the controls. SATT adds the two in energy. "
                "Participants who lack the bills for a comparison are in no row."
            )
            blocks.append(_estimates(result, result.feasible, {"estimand": "Estimand"}, note=note))
    return blocks


def baseline_checks(result: Savings | Plan) -> list[Block]:
    """The balance table and the placebo."""
    columns: Headings = {
        "months_since_enrolment": "Month",
        "participants": "Participants",
        "participant_use": Column("Their use", ",.2f"),
        "gap_before": Column("Gap", ",.3f"),
        "smd_before": Column("SMD", ".3f"),
    }
    if result.design == "opt-in":
        columns |= {
            "gap_after": Column("Gap, matched", ",.3f"),
            "smd_after": Column("SMD, matched", ".3f"),
        }
    note = (
        f"Months count from enrolment. Use is in {result.unit} a day, a gap is participants less "
        "controls, and SMD is the gap over participants' standard deviation."
    )
    blocks: list[Block] = []
    if len(result.balance):
        blocks.append(Table(result.balance, columns, note=note))
    placebo = result.placebo
    if placebo is not None:
        text = (
            "A placebo, which withholds the last months of the baseline and treats them as the "
            f"programme, finds savings of {_amount(placebo, result.unit)}; p is "
            f"{p_value(placebo.p_value)}."
        )
        blocks.append(Text(text))
    return blocks


def _balance(result: Savings, level: str) -> list[Block]:
    return [
        *baseline_checks(result),
        Plot(
            partial(result.plot, "means"),
            "Mean use of both groups. The dotted line is enrolment.",
            "means",
        ),
        Plot(
            result.plot,
            f"The gap between the groups at equal baseline use, with {level} intervals.",
            "gap",
        ),
    ]


def _detail(result: Savings, level: str) -> list[Block]:
    note = f"Savings are in {result.unit}, for each home and day and in total."
    if result.model not in LAGGED_MODELS:
        note += " Each month has its own regression, so the months need not add up to the total."
    blocks: list[Block] = [
        Plot(
            partial(result.plot, "savings"), f"Savings by month, with {level} intervals.", "savings"
        ),
        _estimates(result, result.by_month, {"month": "Month"}, note=note),
    ]
    for name, table in (("cohort", result.by_cohort), ("segment", result.by_segment)):
        if len(table) > 1:
            blocks.append(_estimates(result, table, {name: name.title()}))
    return blocks


def _estimates(result: Savings, table: Frame, names: Headings, note: str = "") -> Table:
    columns: Headings = {**names, "participants": "Homes", "per_day": Column("A day", ",.3f")}
    if result.percent is None:
        columns["low"] = Column("Low", ",.2f")
        columns["high"] = Column("High", ",.2f")
    else:
        columns["percent"] = Column("Percent", ".2f")
        columns["percent_low"] = Column("Low", ",.2f")
        columns["percent_high"] = Column("High", ",.2f")
    columns["total"] = Column("Total", ",.0f")
    return Table(table, columns, note=note)


def _specifications(result: Savings) -> list[Block]:
    name = pl.col("model").replace({key: text.capitalize() for key, text in MODELS.items()})
    side = pl.when("matched").then(pl.lit(", matched")).otherwise(pl.lit(", unmatched"))
    table = to_polars(result.specifications).with_columns(name + side)
    return [_estimates(result, table, {"model": "Model"}, note="The first row is the headline.")]


def _comparison(result: Savings) -> list[Block]:
    if result.matched is None or not len(result.comparison):
        return []
    columns: Headings = {
        "design": "Design",
        "participants": "Treated",
        "controls": "Controls",
        "l1": Column("L1", ".2f"),
        "mean_difference": Column("Gap", ",.3f"),
        "percent": Column("Saved %", ".2f"),
        "percent_std_error": Column("SE", ".2f"),
        "satt_percent": Column("SATT %", ".2f"),
    }
    note = (
        "L1 is the median L1 distance between the groups' baselines, and the gap their mean "
        f"difference in {result.unit} a day. Savings are those of the participants kept; SATT adds "
        "the others by extrapolation."
    )
    return [Table(result.comparison, columns, note=note)]
