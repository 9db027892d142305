"""A table of results as it is printed."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import polars as pl

from matchwise.diagnostics.characteristics.summaries import ARMS
from matchwise.effects.effect import Effect, Effects
from matchwise.effects.panel.result import EventStudy
from matchwise.io.exports.page import Heading, PageRow, PageTable
from matchwise.reporting import effect_words
from matchwise.reporting.methods.phrases import horizon_span
from matchwise.reporting.numbers import MISSING, decimals_for, p_value, percentage, to_decimals
from matchwise.reporting.tables.frames import Tables, interval_cell, with_pages
from matchwise.studies.specifications import Entry, Specification, without_balance

if TYPE_CHECKING:
    # It would load all of the energy package, which showing one effect does not need.
    from matchwise.studies.effect_table import EffectTable

_STAR_LEVELS = (0.05, 0.01, 0.001)
_LEAST_RATIO_DECIMALS = 2


class _Quantity(NamedTuple):
    """Estimates share rows only if they agree in all of this."""

    outcome: str
    event: str | None = None
    scale: str = ""


def lay_out(table: "EffectTable") -> PageTable:
    columns = table.specifications
    # From each quantity and part of it, to its entry in each column.
    found: dict[_Quantity, dict[str | None, dict[str, Entry]]] = {}
    for name, column in columns.items():
        for entry in column.entries:
            parts = found.setdefault(_quantity(entry, table.labels), {None: {}})
            parts.setdefault(entry.part, {})[name] = entry
    sizes = {name: _common_sizes(column) for name, column in columns.items()}
    rows: list[PageRow] = []
    for quantity, parts in found.items():
        entries = [entry for by_column in parts.values() for entry in by_column.values()]
        decimals = _decimals(entries) if table.decimals is None else table.decimals
        for part in _in_order(parts):
            label = _label(
                table.labels, quantity, next(iter(parts[part].values()), entries[0]), part
            )
            stacks = [
                _lines(table, parts[part].get(name), decimals, sizes[name]) for name in columns
            ]
            rows += _rows(label, stacks, is_indented=part is not None)
    rows += _closing_rows(list(columns.values()), list(sizes.values()))
    headings = [Heading("Outcome", is_numeric=False), *map(Heading, columns)]
    return PageTable(headings, rows, " ".join(_notes(table, sizes)))


def with_rows_of(result: Effect | Effects | EventStudy, tables: Tables) -> Tables:
    """Tables with a row for each of the result's effects, which a document words as `lay_out`."""
    return with_pages(tables, partial(_one_result, result))


def _one_result(
    result: Effect | Effects | EventStudy, frame: pl.DataFrame, labels: Mapping[str, str]
) -> PageTable:
    column = without_balance(result)
    holm = {}
    if isinstance(result, Effects) and "p_holm" in frame.columns:
        holm = {effect.label: p for effect, p in zip(result, frame["p_holm"], strict=True)}
    effects = [
        (each, each.effect) for each in column.entries if each.effect and each.horizon is None
    ]
    found: dict[_Quantity, list[tuple[Entry, Effect]]] = {}
    for entry, effect in effects:
        found.setdefault(_quantity(entry, labels), []).append((entry, effect))
    rows = []
    for quantity, own in found.items():
        decimals = _decimals([entry for entry, _ in own])
        for entry, effect in own:
            cells = [
                _label(labels, quantity, entry, entry.part),
                *_figures(entry, effect, decimals),
            ]
            if holm:
                cells.append(p_value(holm.get(effect.label)))
            rows.append(PageRow(cells, is_indented=entry.part is not None))
    interval = f"{percentage(column.level)} interval"
    texts = ["Treated", "Controls", "Estimate", interval, "Std. error", "p"]
    if holm:
        texts.append("Holm p")
    notes = [f"Estimand: {column.estimand}.", *_horizon_notes({"": column})]
    with_events = [effect for _, effect in effects if "counts" in effect.tables]
    if with_events:
        counted = effect_words.how_counted(with_events[0])
        notes.append(f"Pairs of counts are events / units, as observed, with {counted}.")
    if effect_words.has_outside_matches(effect for _, effect in effects):
        notes.append("A subgroup's counts include matches from outside it.")
    if any(effect.is_ratio for _, effect in effects):
        notes.append("A ratio's standard error is that of its logarithm.")
    if holm:
        notes.append("Holm's p-value allows for making every test.")
    notes.append(f"Method: {column.description}.")
    headings = [Heading("Outcome", is_numeric=False), *map(Heading, texts)]
    return PageTable(headings, rows, " ".join(notes))


def _figures(entry: Entry, effect: Effect, decimals: int) -> list[str]:
    sizes = [to_decimals(entry.treated, 0), to_decimals(entry.controls, 0)]
    if "counts" in effect.tables:
        observed = {name: to_decimals(count, 0) for name, count in effect.observed.items()}
        sizes = [f"{observed[f'{arm}_events']}\xa0/ {observed[f'{arm}_units']}" for arm in ARMS]
    estimate, lower, upper, std_error = (
        to_decimals(_factor(entry) * value, decimals)
        for value in (entry.estimate, entry.lower, entry.upper, entry.std_error)
    )
    return [*sizes, estimate, interval_cell(lower, upper), std_error, p_value(entry.p_value)]


def _quantity(entry: Entry, labels: Mapping[str, str]) -> _Quantity:
    effect = entry.effect
    if effect is None:
        return _Quantity(entry.outcome)
    scale = effect_words.scale_name(effect)
    if effect.horizon is not None:
        scale += f" by {effect_words.time_span(effect, effect.horizon, labels)}"
    if effect_words.in_points(effect):
        scale += " (%\xa0points)"
    elif unit := effect_words.unit_name(effect, labels):
        scale += f" ({unit})"
    # A plain difference goes without saying.
    return _Quantity(entry.outcome, effect.event, "" if scale == "difference" else scale)


def _in_order(parts: Mapping[str | None, Mapping[str, Entry]]) -> list[str | None]:
    """Horizons run in order of time, even if a later column brings earlier ones."""

    def horizon(part: str | None) -> float:
        known = (entry.horizon for entry in parts[part].values() if entry.horizon is not None)
        return next(known, -math.inf)

    return sorted(parts, key=horizon)


def _label(labels: Mapping[str, str], quantity: _Quantity, entry: Entry, part: str | None) -> str:
    if part is not None:
        usual = part
        if entry.effect is not None and entry.effect.by is not None:
            usual = f"{labels.get(entry.effect.by, entry.effect.by)}: {entry.effect.subgroup}"
        return labels.get(part, usual)
    if entry.effect is None:
        return labels.get(quantity.outcome, quantity.outcome)
    label = effect_words.event_label(entry.effect, labels)
    return f"{label}, {quantity.scale}" if quantity.scale else label


def _factor(entry: Entry) -> int:
    return 100 if entry.effect and effect_words.in_points(entry.effect) else 1


def _is_ratio(entry: Entry) -> bool:
    return entry.effect is not None and entry.effect.is_ratio


def _decimals(entries: Sequence[Entry]) -> int:
    errors = [_factor(entry) * entry.std_error for entry in entries]
    if not any(error > 0 for error in errors):
        errors = [_factor(entry) * entry.estimate for entry in entries]
    if _is_ratio(entries[0]):
        return max(decimals_for(errors, digits=1), _LEAST_RATIO_DECIMALS)
    return decimals_for(errors, digits=2)


def _common_sizes(column: Specification) -> tuple[int | None, int | None]:
    """Those of the whole of each outcome, if the outcomes agree."""
    sizes = {(entry.treated, entry.controls) for entry in column.entries if entry.part is None}
    return sizes.pop() if len(sizes) == 1 else (None, None)


def _has_own_sizes(entry: Entry, common: tuple[int | None, int | None]) -> bool:
    return entry.treated is not None and (entry.treated, entry.controls) != common


def _lines(
    table: "EffectTable", entry: Entry | None, decimals: int, sizes: tuple[int | None, int | None]
) -> dict[str, str]:
    """What stands in one column for one estimate, from top to bottom."""
    if entry is None:
        return {}
    if entry.is_base:
        return {"estimate": "base"}

    def written(value: float) -> str:
        return to_decimals(_factor(entry) * value, decimals)

    lines = {"estimate": written(entry.estimate)}
    if table.stars:
        lines["estimate"] += "*" * sum(entry.p_value < level for level in _STAR_LEVELS)
    if table.uncertainty != "interval":
        lines["std_error"] = f"({written(entry.std_error)})"
    if table.uncertainty != "std_error":
        lines["interval"] = f"[{written(entry.lower)}, {written(entry.upper)}]"
    if _has_own_sizes(entry, sizes):
        lines["sizes"] = f"{entry.treated:,} / {entry.controls:,}"
    return lines


def _rows(label: str, stacks: Sequence[Mapping[str, str]], is_indented: bool) -> Iterator[PageRow]:
    yield PageRow([label, *(stack.get("estimate", "") for stack in stacks)], is_indented)
    for line in ("std_error", "interval", "sizes"):
        if any(line in stack for stack in stacks):
            yield PageRow(["", *(stack.get(line, "") for stack in stacks)], continues=True)


def _closing_rows(
    columns: Sequence[Specification], sizes: Sequence[tuple[int | None, int | None]]
) -> list[PageRow]:
    lines = {
        "Treated units": [to_decimals(treated, 0) for treated, _ in sizes],
        "Controls": [to_decimals(controls, 0) for _, controls in sizes],
        "Estimand": [column.estimand or MISSING for column in columns],
        "Design": [column.design for column in columns],
        "Largest SMD": [to_decimals(column.largest_smd, 3) for column in columns],
        "Pre-trend p": [p_value(column.pretrend_p) for column in columns],
    }
    if len({column.level for column in columns}) > 1:
        lines["Interval level"] = [percentage(column.level) for column in columns]
    known = [[label, *cells] for label, cells in lines.items() if set(cells) != {MISSING}]
    return [
        PageRow(cells, has_rule_above=position == 0, continues=position > 0)
        for position, cells in enumerate(known)
    ]


def _notes(
    table: "EffectTable", sizes: Mapping[str, tuple[int | None, int | None]]
) -> Iterator[str]:
    columns = table.specifications
    entries = [(name, entry) for name, column in columns.items() for entry in column.entries]
    if table.uncertainty != "interval":
        has_ratios = any(_is_ratio(entry) for _, entry in entries)
        of_ratios = "; for a ratio, that of its logarithm" if has_ratios else ""
        yield f"Standard errors are in parentheses{of_ratios}."
    if table.uncertainty != "std_error":
        levels = {f"{percentage(column.level)} " for column in columns.values()}
        yield f"Brackets hold {levels.pop() if len(levels) == 1 else ''}confidence intervals."
    if table.stars:
        marks = (f"{'*' * count} p < {level}" for count, level in enumerate(_STAR_LEVELS, start=1))
        yield f"Stars: {', '.join(marks)}."
    if any(_has_own_sizes(entry, sizes[name]) for name, entry in entries):
        yield "Counts under an estimate are its treated units / controls."
    yield from _horizon_notes(columns)
    yield "A control counts once, however often it is used."
    if not all(math.isnan(column.largest_smd) for column in columns.values()):
        yield "Largest SMD is the worst standardised mean difference that the design leaves."
    by_description: dict[str, list[str]] = {}
    for name, column in columns.items():
        by_description.setdefault(column.description, []).append(name)
    for description, names in by_description.items():
        yield f"{', '.join(names)}: {description}."


def _horizon_notes(columns: Mapping[str, Specification]) -> Iterator[str]:
    by_span: dict[str, list[str]] = {}
    for name, column in columns.items():
        horizons = (entry.horizon for entry in column.entries if entry.horizon is not None)
        if averaged := [horizon for horizon in horizons if horizon >= 0]:
            by_span.setdefault(horizon_span(averaged), []).append(name)
    spans = list(by_span)
    if len(spans) > 1:
        spans = [f"{span} in {', '.join(names)}" for span, names in by_span.items()]
    if spans:
        yield (
            "Horizon 0 is the first treated period; the outcome's own row is the mean over "
            f"{', and over '.join(spans)}."
        )
