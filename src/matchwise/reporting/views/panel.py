"""A panel design, its balance, its event study, and the three as one."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import polars as pl

from matchwise.citations import cite
from matchwise.design.panel.design import PanelDesign
from matchwise.design.panel.starts import count_by_reason
from matchwise.diagnostics.panel_balance import PanelBalance
from matchwise.effects.panel.result import EventStudy
from matchwise.effects.several import effect_table
from matchwise.io.exports.page import PageTable
from matchwise.io.frames import Frame, to_polars
from matchwise.reporting.blocks import Block, Column, Headline, Plot, Section, Table, Text, View
from matchwise.reporting.effect_words import treatment_name
from matchwise.reporting.labels import labelled
from matchwise.reporting.methods.design import PANEL_CONTROLS, design_methods
from matchwise.reporting.methods.effect import study_methods
from matchwise.reporting.methods.phrases import horizon_span
from matchwise.reporting.numbers import counted, number, p_value, percentage
from matchwise.reporting.tables.balance import with_plain_names
from matchwise.reporting.tables.effects import with_rows_of
from matchwise.reporting.tables.frames import Tables, readable, with_pages
from matchwise.reporting.views.design import KEPT, flow_diagram
from matchwise.reporting.views.effects import effect as effect_views
from matchwise.reporting.views.matching_study import lead_and_sections, with_flow_to_analysis
from matchwise.reporting.views.table_one import with_table_one
from matchwise.studies.panel_study import PanelStudy

# A longer table of cohorts is left to the report.
_MOST_PRINTED_COHORTS = 12
_PARALLEL_TRENDS = (
    "Parallel trends: without treatment, the treated units' outcome would have changed as that of "
    "controls with the same covariates did. The periods before the start can cast doubt on this, "
    "but cannot confirm it.",
    "Treatment has no effect in the base period or before it.",
    "A unit's leaving the data, or a control's starting treatment, says nothing of how its "
    "outcome would have changed, beyond what its covariates say.",
    "One unit's treatment does not affect another's outcome.",
)
_CENSORING = (
    "A control is censored when it is itself treated. Those who are treated must be no likelier, "
    "and no less likely, to have had the event than the controls who go on waiting."
)


def design_view(design: PanelDesign) -> View:
    tables: dict[str, Callable[[], Frame]] = {"matched": design.matched}
    pair_count = sum(layer.links.pair_count for layer in design.stack.layers)
    # Within a stratum everyone pairs with everyone, which the matched rows say in brief.
    if design.structure in ("reuse", "sets"):
        tables["pairs"] = lambda: design.pairs
    tables["dropped"] = lambda: design.dropped
    tables["cohorts"] = lambda: design.cohorts
    picture = Plot(
        design.plot, "Who is treated when. Units are ordered by their first start.", "treatment"
    )
    return View(
        title="Panel design",
        blocks=[
            Headline(_summary(design)),
            Text(_method_line(design)),
            Section(KEPT, [*_kept_and_dropped(design), picture, flow_diagram(design.plot)]),
        ],
        findings=design.findings,
        assumptions=() if design.table.layout.status is None else _PARALLEL_TRENDS,
        methods=design_methods(design),
        settings={**design.arguments, "method": design.method, "seed": design.seed},
        inputs={"data": design.table.data},
        tables=tables,
        table_rows={"pairs": pair_count},
        record=lambda: {
            "method": design.method.description,
            "estimand": design.estimand,
            "targets_kept": design.targets_kept,
            "targets_total": design.targets_total,
            "cohorts": design.cohorts,
            "findings": design.findings,
        },
    )


def balance_view(balance: PanelBalance) -> View:
    table = to_polars(balance.table)
    blocks: list[Block] = [Text("The design has no covariates.")]
    methods = ""
    if len(table):
        before = with_plain_names(table.filter(stage="before"))
        sides = before.with_columns(after=table.filter(stage="after")["smd"])
        columns: dict[str, Column | str] = {"covariate": "Covariate"}
        if sides["lag"].count():
            columns["lag"] = "Lag"
        columns["smd"] = Column("SMD before", ".3f")
        columns["after"] = Column("SMD after", ".3f")
        note = (
            "Standardised mean differences: treated less controls within each cohort, in standard "
            "deviations of the treated. A lag counts periods before the start."
        )
        methods = (
            "Balance was judged by differences in means within each cohort, divided by the "
            "treated units' standard deviation."
        )
        blocks = [
            Table(sides, columns, note=note),
            Plot(balance.plot, "Balance, lag by lag.", "love"),
        ]
    return View(
        title="Balance",
        blocks=blocks,
        findings=balance.findings,
        methods=methods,
        tables={"balance": lambda: balance.table},
    )


def event_study_view(study: EventStudy) -> View:
    overall = effect_views.view(study.overall)
    answer, _ = lead_and_sections(overall.blocks)
    table = to_polars(study.table)
    span = horizon_span(table.filter(role="effect")["horizon"].to_list())
    horizons = horizon_span(table["horizon"].to_list())
    scope = f"That is the mean over {span}, where 0 is the first treated period."
    if study.switches_off:
        scope += " It is the effect of starting treatment, whether or not it later stops."
    level = percentage(study.overall.level)
    amount = partial(number, digits=3, beside=study.overall.std_error)
    figures: dict[str, Column | str] = {
        "estimate": Column("Estimate", amount),
        "std_error": Column("Std. error", amount),
        "lower": Column("Lower", amount),
        "upper": Column("Upper", amount),
        "treated": "Treated",
    }
    by_horizon: list[Block] = [
        Plot(
            study.plot,
            f"The effect by horizon, with {level} intervals and a simultaneous band.",
            "horizons",
        ),
        Table(
            table,
            {"horizon": "Horizon", **figures, "cohorts": "Cohorts", "role": "Role"},
            note=f"{level} intervals. Each effect is a change from the base period.",
        ),
    ]
    cohorts = _with_text(study.by_cohort, "cohort")
    note = f"Each is the mean over those of {span} that the cohort reaches."
    return View(
        title="Event study",
        blocks=[
            *answer,
            Text(f"{scope} {_pretrend(study, table)}"),
            Section("By horizon", by_horizon),
            Section(
                "By cohort",
                [Table(cohorts, {"cohort": "Cohort", **figures}, note=note)],
                report_only=len(cohorts) > _MOST_PRINTED_COHORTS,
            ),
        ],
        findings=study.findings,
        assumptions=_PARALLEL_TRENDS,
        methods=study_methods(
            study.overall,
            "Treated units' change in the outcome from the base period was "
            f"compared with their controls' change at {horizons}, and cohorts were "
            f"weighted by their treated units {cite('callaway2021')}. The overall effect is the "
            f"mean over {span}. Each unit's influence was summed over all its cohorts and roles.",
        ),
        settings=overall.settings,
        tables=_event_study_tables(study, note),
    )


def _event_study_tables(study: EventStudy, on_cohorts: str) -> Tables:
    def page(frame: pl.DataFrame, labels: Mapping[str, str]) -> PageTable:
        outcome = labelled(study.overall.outcome, labels)
        notes = {
            "estimate": f"Estimates are differences in differences in {outcome}.",
            "horizon": "Horizon 0 is the first treated period.",
            "band_lower": "The band holds for all horizons at once, at the same level.",
            "controls": "A control counts once for each cohort that it serves.",
            "cohort": on_cohorts,
        }
        return readable(frame, labels, study.overall.level, notes)

    tables = {"horizons": lambda: study.table, "by_cohort": lambda: study.by_cohort}
    overall = {"effect": lambda: effect_table([study.overall])}
    return {**with_pages(tables, page), **with_rows_of(study, overall)}


def study_view(study: PanelStudy) -> View:
    design = design_view(study.design)
    balance = balance_view(study.balance)
    whole = replace(
        design,
        title="Panel study",
        blocks=[*design.blocks, Section("Balance", balance.blocks)],
        findings=study.findings,
        tables={**design.tables, **balance.tables},
        record=lambda: {
            "effect": study.effect,
            "design": study.design,
            "balance": study.balance,
            "findings": study.findings,
        },
    )
    whole = with_table_one(whole, study.table_one)
    if study.effect is None:
        return whole
    if isinstance(study.effect, EventStudy):
        part = event_study_view(study.effect)
        overall = study.effect.overall
    else:
        part = effect_views.view(study.effect)
        part = replace(part, assumptions=[*part.assumptions, _CENSORING])
        overall = study.effect
    treatment = treatment_name(overall)
    answer, details = lead_and_sections(part.blocks)
    sections = with_flow_to_analysis(whole.blocks, [overall])
    return replace(
        whole,
        title=f"The estimated effect of {treatment} on {overall.outcome}",
        blocks=[*answer, Text(_method_line(study.design)), *details, *sections],
        assumptions=part.assumptions,
        methods=part.methods,
        settings={
            **whole.settings,
            **part.settings,
            **study.estimation,
            "outcome": overall.outcome,
        },
        tables={**part.tables, **whole.tables},
    )


def _summary(design: PanelDesign) -> str:
    kept = design.targets_kept
    total = design.targets_total
    share = f"All {total:,}" if kept == total else f"{kept:,} of {total:,}"
    cohorts = counted(len({layer.cohort[0] for layer in design.stack.layers}), "cohort")
    is_matched = design.method.adjusts and design.method.makes_links
    verb = "matched to" if is_matched else "compared with"
    return (
        f"{share} starts of treatment, in {cohorts}, are {verb} {PANEL_CONTROLS[design.controls]}."
    )


def _method_line(design: PanelDesign) -> str:
    return (
        f"Method: {design.method.description}, within each cohort. Controls: "
        f"{PANEL_CONTROLS[design.controls]}. Estimand: {design.estimand}."
    )


def _kept_and_dropped(design: PanelDesign) -> list[Block]:
    cohorts = _with_text(design.cohorts, "start")
    columns = {"start": "Start", "treated": "Treated", "matched": "Kept", "controls": "Controls"}
    is_long = len(cohorts) > _MOST_PRINTED_COHORTS
    blocks: list[Block] = [Table(cohorts, columns, report_only=is_long)]
    counts = count_by_reason(design.lost)
    if counts:
        reasons = {"Reason for dropping": list(counts), "Starts": list(counts.values())}
        blocks.append(Table(reasons, max_rows=20))
    return blocks


def _with_text(table: Frame, period: str) -> pl.DataFrame:
    """A period is a label, which takes no thousands separator."""
    label = pl.col(period).cast(pl.String).str.replace(r"(\.0| 00:00:00\.0+)$", "")
    return to_polars(table).with_columns(label)


def _pretrend(study: EventStudy, table: pl.DataFrame) -> str:
    if math.isnan(study.pretrend_p):
        return "There is no test of parallel trends before the start."
    tested = table.filter(role="pre-trend").drop_nulls("band_lower")
    return (
        f"A test of parallel trends at {counted(len(tested), 'earlier horizon')} has a p-value "
        f"of {p_value(study.pretrend_p)}."
    )
