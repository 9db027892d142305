"""What an effect on an event, a rate or a time to an event adds: counts, measures and curves."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import polars as pl

from matchwise.effects.effect import Effect
from matchwise.effects.outcomes.missing import gap_findings
from matchwise.effects.pooling import PooledEffect
from matchwise.io.exports.page import PageTable
from matchwise.io.frames import column_names, to_polars
from matchwise.reporting import effect_words as words
from matchwise.reporting.blocks import Block, Column, Plot, Table
from matchwise.reporting.numbers import MISSING, p_value, percentage
from matchwise.reporting.tables import frames
from matchwise.reporting.tables.frames import PagedTable, Tables

_CENSORING = (
    "Within each group, those who are censored have the same outlook as those who are still "
    "followed."
)
_MISSING_AT_RANDOM = (
    "Given the covariates, whether an outcome is missing does not depend on its value."
)


def outcome_blocks(effect: Effect) -> list[Block]:
    blocks: list[Block] = []
    if "counts" in effect.tables:
        blocks.append(_counts(effect))
    if "measures" in effect.tables:
        blocks.append(_measures(effect))
    return [*blocks, *curves(effect)]


def tables(effect: Effect) -> Tables:
    """The effect's further tables. A document gets the counts and measures as they print."""
    printed = {"counts": _counts, "measures": _measures}

    def page(name: str, frame: pl.DataFrame, labels: Mapping[str, str]) -> PageTable:
        subject = words.outcome_phrase(effect, labels)
        if name in printed:
            return frames.as_printed(printed[name](effect), f"For {subject}.")
        note = f"The effect is the {words.scale_name(effect)} for {subject}"
        note += ", as a proportion." if words.in_points(effect) else "."
        if name == "survival":
            note = f"Weighted curves for {words.event_label(effect, labels)}, with no correction."
        return replace(frames.readable(frame, labels, effect.level), note=note)

    return {name: PagedTable(make, partial(page, name)) for name, make in effect.tables.items()}


def curves(effect: Effect) -> list[Block]:
    if "survival" not in effect.tables:
        return []
    caption = (
        f"Weighted curves for {words.event_name(effect)}, with pointwise "
        f"{percentage(effect.level)} bands and the number of units at risk. They have no bias "
        "correction."
    )
    return [Plot(partial(effect.plot, "survival"), caption, "survival")]


def assumptions(effects: Sequence[Effect]) -> list[str]:
    """What these outcomes need, beyond what every design does."""
    needed = []
    if any(effect.outcome_kind == "survival" for effect in effects):
        needed.append(_CENSORING)
    if any(gap_findings(effect.findings) for effect in effects):
        needed.append(_MISSING_AT_RANDOM)
    return needed


def _counts(effect: Effect) -> Table:
    if words.is_association(effect):
        label = "Share"
    elif words.has_risks(effect):
        label = "Risk"
    else:
        label = "Rate" if effect.outcome_kind == "rate" else "Restricted mean"
    headings: dict[str, Column | str] = {
        "group": "Group",
        "units": "Units",
        "events": "Events",
        "competing": "Competing",
        "person_time": "Time at risk",
        "estimate": Column(label, partial(words.mean, effect)),
    }
    counts = effect.counts
    note = f"Counts are as observed, with {words.how_counted(effect)}. The last column is weighted"
    is_corrected = effect.bias_correction != "none" and "risks_at" not in effect.details
    note += " and corrected." if is_corrected else "."
    if isinstance(effect, PooledEffect):
        note += " All are means over the imputations."
    shown = {name: headings[name] for name in column_names(counts)}
    return Table(counts, shown, note=note)


def _measures(effect: Effect) -> Table:
    rows = to_polars(effect.measures).to_dicts()
    table: dict[str, list[object]] = {"Measure": [], "Estimate": [], "interval": [], "p": []}
    for row in rows:
        scale = row["scale"]
        if words.is_association(effect) and "odds" not in scale:
            continue
        estimate, lower, upper = (
            words.on_scale(effect, scale, row[name], row["std_error"])
            for name in ("estimate", "lower", "upper")
        )
        name = words.scale_name(effect, scale).capitalize()
        table["Measure"].append(f"{name}, points" if words.in_points(effect, scale) else name)
        table["Estimate"].append(estimate)
        table["interval"].append(MISSING if lower == MISSING else f"{lower} to {upper}")
        table["p"].append(p_value(row["p_value"]))
    headings = {name: name for name in table} | {"interval": f"{percentage(effect.level)} interval"}
    return Table(table, headings)
