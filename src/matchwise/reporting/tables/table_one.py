"""Table 1 as it is printed."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from matchwise.design.design import Design
from matchwise.design.panel.design import PanelDesign
from matchwise.diagnostics.balance.terms import is_yes
from matchwise.diagnostics.characteristics.summaries import ARMS
from matchwise.diagnostics.characteristics.table_one import TableOne
from matchwise.io.exports.page import Heading, PageRow, PageTable
from matchwise.io.frames import to_polars
from matchwise.reporting.labels import labelled
from matchwise.reporting.numbers import MISSING, counted, decimals_for, is_year, to_decimals
from matchwise.reporting.tables.balance import DENOMINATORS

Record = Mapping[str, Any]

_GROUP_NAMES = {"treated": "Treated", "control": "Controls"}
_SUMMARY_NAMES = {
    "mean": "mean (SD)",
    "median": "median [IQR]",
    "count": "n (%)",
    "category": "n (%)",
}
_ROW_KEYS = ("covariate", "lag", "level", "summary")


def compared_stages(design: Design | PanelDesign) -> list[str]:
    """Without matching, the second stage would only repeat the first."""
    is_trimmed = isinstance(design, Design) and design.untrimmed is not None
    return ["before", "after"] if design.method.adjusts or is_trimmed else ["before"]


def lay_out(one: TableOne) -> PageTable:
    stages = compared_stages(one.design)
    records = [row for row in to_polars(one.table).to_dicts() if row["stage"] in stages]
    sizes = {(row["stage"], row["group"]): row for row in to_polars(one.sizes).to_dicts()}
    sizes = {(stage, group): sizes[stage, group] for stage in stages for group in ARMS}
    weighted = {key for key, row in sizes.items() if row["effective_size"] < row["units"] - 1e-6}
    headings = [Heading("Characteristic", is_numeric=False)]
    for stage in stages:
        title = f"{stage.capitalize()} {_adjustment(one)}" if len(stages) > 1 else ""
        for group, usual in _GROUP_NAMES.items():
            headings.append(Heading(one.group_labels.get(group, usual), title))
        headings.append(Heading("SMD", title))

    def size_row(label: str, name: str) -> PageRow:
        cells = [label]
        for stage in stages:
            cells += [*(f"{sizes[stage, group][name]:,.0f}" for group in ARMS), ""]
        return PageRow(cells)

    rows = [size_row("Units", "units")]
    if _repeats_units(one):
        rows = [size_row("Units", "distinct_units"), size_row("Observations", "units")]
    if weighted:
        rows.append(size_row("Effective sample size", "effective_size"))
    by_row = groupby(records, lambda each: [each.get(key) for key in _ROW_KEYS])
    for _, by_stage in by_row:
        row = _row(one, list(by_stage), weighted)
        # A page may break between a category's levels, but not before the first.
        rows.append(replace(row, continues=row.is_indented and not rows[-1].is_indented))
    return PageTable(headings, rows, " ".join(_notes(one, records, bool(weighted))))


def _repeats_units(one: TableOne) -> bool:
    return isinstance(one.design, PanelDesign) and one.design.table.layout.status is not None


def _adjustment(one: TableOne) -> str:
    return "weighting" if one.design.structure == "weights" else "matching"


def _row(one: TableOne, by_stage: Sequence[Record], weighted: set[tuple[str, str]]) -> PageRow:
    first = by_stage[0]
    # One row has the same decimals throughout: those that suit its spread before matching.
    spreads = [first[f"sd_{group}"] for group in ARMS]
    if first["summary"] == "median":
        spreads = [(first[f"q3_{g}"] or 0) - (first[f"q1_{g}"] or 0) for g in ARMS]
    centres = [first[f"{name}_{group}"] for name in ("mean", "median") for group in ARMS]
    decimals = decimals_for(spreads if any(spreads) else centres, digits=2)
    is_in_years = is_year(max(each or 0 for each in centres), max(each or 0 for each in spreads))
    cells = [_label(one, first)]
    for record in by_stage:
        for group in ARMS:
            is_fractional = (record["stage"], group) in weighted or one.imputations > 1
            own = {key.removesuffix(f"_{group}"): value for key, value in record.items()}
            is_date = first["covariate"] in one.date_columns
            cells.append(_cell(own, decimals, is_fractional, is_date, is_in_years))
        cells.append(to_decimals(record["smd"], 3))
    return PageRow(cells, is_indented=first["summary"] in ("level", "missing"))


def _label(one: TableOne, record: Record) -> str:
    name = record["covariate"]
    level = record["level"]
    if record["summary"] == "missing":
        return "Missing"
    if record["summary"] == "level":
        return str(one.labels.get(f"{name}={level}", level))
    label = str(one.labels.get(name, name))
    if level is not None:
        label = one.labels.get(f"{name}={level}", label if is_yes(level) else f"{label}: {level}")
    if record.get("lag") is not None:
        label += f" (lag {record['lag']})"
    return f"{label}, {_SUMMARY_NAMES[record['summary']]}"


def _cell(
    numbers: Record, decimals: int, is_fractional: bool, is_date: bool, is_in_years: bool
) -> str:
    def value(name: str) -> str:
        if is_date and name != "sd":
            return str(np.datetime64(math.floor(numbers[name]), "D"))
        text = to_decimals(numbers[name], decimals)
        return text.replace(",", "") if is_in_years else text

    if numbers["summary"] == "category":
        return ""
    if numbers["mean"] is not None:
        return f"{value('mean')} ({value('sd')})"
    if numbers["median"] is not None:
        return f"{value('median')} [{value('q1')}, {value('q3')}]"
    if numbers["count"] is not None:
        return f"{to_decimals(numbers['count'], int(is_fractional))} ({numbers['percent']:.1f})"
    return MISSING


def _exclusions(one: TableOne) -> Iterator[str]:
    """Even the columns from before matching lack those who were not eligible."""
    if isinstance(one.design, PanelDesign):
        if one.design.table.columns.missing == "drop":
            yield "Every column leaves out a unit from the cohorts in which it lacks a covariate."
        return
    counts = one.design.before.attrition.counts(True, False)
    reasons = [f"{labelled(why, one.labels)} ({count:,})" for why, count in counts.items() if count]
    if reasons:
        excluded = counted(sum(counts.values()), "excluded unit")
        yield f"Every column leaves out {excluded}: {'; '.join(reasons)}."


def _notes(one: TableOne, records: Sequence[Record], is_weighted: bool) -> Iterator[str]:
    summaries = {record["summary"] for record in records}
    when = f" before {_adjustment(one)}" if len(compared_stages(one.design)) > 1 else ""
    yield (
        "SMD is the standardised mean difference: treated less controls, over "
        f"{DENOMINATORS[one.denominator]} standard deviation{when}."
    )
    if "category" in summaries:
        yield "For a whole category it is that of Yang and Dalton (2012), which is always pooled."
    yield from _exclusions(one)
    if not isinstance(one.design, PanelDesign) and one.design.sample.pool is not None:
        yield (
            f"For the controls{when}, these are estimated from a random sample: medians, columns "
            "that the design did not use, and exact columns of many levels."
        )
    if _repeats_units(one):
        yield (
            "Units counts each unit once in its group. The other figures are of observations: a "
            "unit gives one for each cohort in which it takes part. A lag counts periods before "
            "the start of treatment."
        )
    elif is_weighted:
        yield "Units counts each unit once."
    if is_weighted:
        yield (
            "Where the effective sample size is smaller, figures are weighted, and n is scaled to "
            f"add up to the {'observations' if _repeats_units(one) else 'units'}."
        )
    if "missing" in summaries:
        yield (
            "Missing gives n (%). Numbers are described by their observed values, and a "
            "category's percentages include its missing ones."
        )
    if one.date_columns:
        yield "The SD of a date is in days."
    if one.imputations > 1:
        yield f"Figures are means over {one.imputations:,} imputations."
