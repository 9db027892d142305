"""A plan: what the study could detect, and the evidence that its comparison is fair."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import partial
from typing import Any

import polars as pl

from matchwise.energy.planning.result import Plan
from matchwise.io.frames import Frame, to_polars
from matchwise.reporting.blocks import (
    Block,
    Column,
    Headline,
    Plot,
    Section,
    Table,
    View,
    public_fields,
)
from matchwise.reporting.methods.energy import homes_and_settings
from matchwise.reporting.methods.phrases import changed_options
from matchwise.reporting.numbers import counted, percentage
from matchwise.reporting.tables.energy import of_bills
from matchwise.reporting.views.design import flow_diagram
from matchwise.reporting.views.energy.savings import (
    attrition_of_homes,
    baseline_checks,
    study_settings,
)

_OF_EACH_FUEL = (
    "weights",
    "pairs",
    "by_size",
    "power",
    "balance",
    "attrition",
    "cleaning",
    "dropped",
)
# The names of the plan's tables for export. Those of a second fuel, which is gas, open with that.
TABLES = (*_OF_EACH_FUEL, *(f"gas_{name}" for name in _OF_EACH_FUEL))


def view(plan: Plan) -> View:
    other_fuels = [Section(other.fuel.capitalize(), _blocks(other)) for other in plan.other_fuels]
    return View(
        title="Evaluation plan",
        blocks=[*_blocks(plan), *other_fuels],
        findings=plan.findings,
        assumptions=[
            "Homes' use will vary after enrolment about as much as it did before.",
            "Savings will be the same share of every participant's use, and few homes will leave.",
        ],
        methods=_methods(plan),
        settings=study_settings(plan) | asdict(plan.power_options),
        inputs=plan.inputs,
        tables=_tables(plan),
        table_rows={"pairs": plan.group.links.pair_count},
        record=partial(_record, plan),
    )


def _blocks(plan: Plan) -> list[Block]:
    checks = baseline_checks(plan)
    if len(plan.balance):
        caption = "The gap between the groups' mean use in each month of the baseline."
        checks.append(Plot(partial(plan.plot, "balance"), caption, "balance"))
    return [
        Headline(_headline(plan)),
        Section("Power", _power(plan)),
        Section(
            "Who is in the plan", [attrition_of_homes(plan.attrition), flow_diagram(plan.plot)]
        ),
        Section("Before enrolment", checks),
    ]


def _headline(plan: Plan) -> str:
    text = (
        f"The plan compares {counted(plan.participants, 'participant')} with "
        f"{counted(plan.controls, 'control')}."
    )
    detectable = plan.minimum_detectable_percent
    if detectable is None:
        return text
    return (
        f"{text} Over {counted(plan.power_months, 'month')}, savings of {detectable:.2f}% would "
        "be detected four times in five."
    )


def _power(plan: Plan) -> list[Block]:
    if not plan.power_months:
        return []
    by_size: dict[str, Column | str] = {
        "participants": "Participants",
        "controls": "Controls",
        "percent_std_error": Column("SE %", ".2f"),
        "minimum_detectable_percent": Column("Detectable %", ".2f"),
        "minimum_detectable": Column(f"{plan.unit} a day", ",.3f"),
    }
    power = to_polars(plan.power).unique(maintain_order=True)
    power = power.with_columns(pl.col("percent").cast(pl.String))
    wide = power.pivot("percent", index="participants", values="power")
    chances: dict[str, Column | str] = {"participants": "Participants"}
    for percent in power["percent"].unique(maintain_order=True):
        chances[percent] = Column(f"Saving {float(percent):g}%", ".0%")
    note = f"The chance that the {percentage(plan.options.level)} interval excludes zero."
    return [
        Table(plan.by_size, by_size, note="Detectable savings are found four times in five."),
        Table(wide, chances, note=note),
        Plot(
            plan.plot, "The chance of detecting savings, for programmes of several sizes.", "power"
        ),
    ]


def _methods(plan: Plan) -> str:
    if plan.design == "opt-in":
        group = f"Controls were chosen by {plan.method.description}, on monthly use"
    else:
        group = "Homes were kept as assigned, and the groups' monthly use was compared"
    homes = homes_and_settings(plan.attrition, plan.options.level, changed_options(plan.options))
    text = f"{group} before enrolment. No later use played a part. {homes}"
    if not plan.power_months:
        return text
    return (
        f"{text} Power comes from {len(plan.draws):,} placebo studies of the last "
        f"{counted(plan.power_months, 'month')} before enrolment. Each drew homes like the "
        "participants in size and segment, found their controls on the months before those, and "
        "fitted the planned model. Power is the mean over draws of the normal probability that "
        "the interval excludes zero, given the draw's standard error. It is less if the study's "
        "months prove noisier than those."
    )


def _tables(plan: Plan) -> dict[str, Callable[[], Frame]]:
    tables: dict[str, Callable[[], Frame]] = {}
    for each in plan.fuels.values():
        prefix = "" if each is plan else f"{each.fuel}_"
        for name in _OF_EACH_FUEL:
            if name != "pairs" or plan.design == "opt-in":
                table = {prefix + name: partial(getattr, each, name)}
                tables |= of_bills(table, plan.options.level, each.unit)
    return tables


def _record(plan: Plan) -> Mapping[str, Any]:
    names = ("minimum_detectable_percent", "by_size", "power")
    return {
        **public_fields(plan),
        **{name: getattr(plan, name) for name in names},
        "other_fuels": [_record(other) for other in plan.other_fuels],
    }
