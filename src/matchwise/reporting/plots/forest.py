"""Estimates with their intervals, beside their counts and their numbers."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from matchwise.effects.effect import Effect, Effects, heterogeneity_key
from matchwise.reporting import effect_words as words
from matchwise.reporting.numbers import p_is, percentage
from matchwise.reporting.plots.canvas import Canvas
from matchwise.reporting.plots.style import AFTER, GUIDE, escaped

_MOST_PANELS = 12
_TEXT = {"fontsize": 8.5, "va": "center"}
# Round ratios to mark, by how many tenfold steps the axis spans at most.
_RATIO_MARKS = (
    (0.45, (1, 1.25, 1.5, 2, 4, 5, 6, 8)),
    (0.75, (1, 1.5, 2, 3, 5, 7)),
    (2.2, (1, 2, 5)),
    (math.inf, (1,)),
)


class _Row(NamedTuple):
    """An effect, or the heading over a column's subgroups, with their test as its ``remark``."""

    label: str
    effect: Effect | None = None
    remark: str = ""


def forest(canvas: Canvas, result: Effect | Effects) -> None:
    """A panel for each outcome, as their units may differ, with a row for each subgroup."""
    estimated = [result] if isinstance(result, Effect) else [*result, *result.overall.values()]
    effects = [*estimated, *result.placebos]
    outcomes = list(dict.fromkeys(effect.outcome for effect in effects))
    drawn = outcomes[:_MOST_PANELS]
    panels = [[effect for effect in effects if effect.outcome == name] for name in drawn]
    rows_of_panels = [list(_rows(canvas, result, panel)) for panel in panels]
    heights = [len(rows) + 1 for rows in rows_of_panels]
    has_counts = any("counts" in effect.tables for effect in effects)
    notes = list(_notes(effects, has_counts))
    if len(drawn) < len(outcomes):
        notes.append(f"Only the first {len(drawn)} of {len(outcomes):,} outcomes are drawn.")
    grid = canvas.subplots(
        len(panels),
        3,
        width=7.4,
        height=sum(0.85 + 0.27 * rows for rows in heights) + 0.15 * len(notes),
        squeeze=False,
        height_ratios=heights,
        width_ratios=[1.8 if has_counts else 0.6, 2.6, 1.7],
    )
    for (left, middle, right), panel, rows in zip(grid, panels, rows_of_panels, strict=True):
        for axes in (left, middle, right):
            axes.set_ylim(len(rows) - 0.5, -1.5)
        _counts(canvas, left, rows, panel[0])
        _intervals(canvas, middle, rows, panel)
        _numbers(right, rows, panel)
        title = canvas.label(words.event_name(panel[0]))
        if panel[0] in result.placebos:
            title += " (placebo)"
        left.set_title(title, loc="left", fontsize=10, fontweight="bold")
    canvas.footnote(notes)


def _rows(canvas: Canvas, result: Effect | Effects, panel: Sequence[Effect]) -> Iterator[_Row]:
    for by, members in groupby(panel, attrgetter("by")):
        effects = list(members)
        if by is None:
            name = "Overall" if len(panel) > 1 else effects[0].estimand
            yield from (_Row(name, effect) for effect in effects)
            continue
        equal_p = math.nan
        if isinstance(result, Effects):
            equal_p = result.heterogeneity[heterogeneity_key(result.by, effects[0])]
        remark = f"Interaction: {p_is(equal_p)}" if math.isfinite(equal_p) else ""
        yield _Row(canvas.label(by), remark=remark)
        yield from (_Row(canvas.level(by, str(effect.subgroup)), effect) for effect in effects)


def _notes(effects: Sequence[Effect], has_counts: bool) -> Iterator[str]:
    if has_counts and words.has_outside_matches(effects):
        yield "A subgroup's counts include its matches, some of which lie outside it."
    if any(effect.subgroup and effect.bias_correction != "none" for effect in effects):
        yield "Each row has its own bias correction, so the overall one need not be their mean."


def _intervals(canvas: Canvas, axes: Axes, rows: Sequence[_Row], panel: Sequence[Effect]) -> None:
    first = panel[0]
    factor = 100 if words.in_points(first) else 1
    ends = factor * np.array([[each.estimate, *each.interval] for each in panel])
    if first.is_ratio:
        _log_axis(axes, ends[np.isfinite(ends) & (ends > 0)])
    else:
        axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.axvline(first.no_effect, color=GUIDE, linewidth=0.8)
    places = [place for place, row in enumerate(rows) if row.effect is not None]
    for place, effect, (estimate, lower, upper) in zip(places, panel, ends, strict=True):
        is_overall = effect.subgroup is None and len(panel) > 1
        colour = "black" if is_overall else AFTER
        axes.plot([lower, upper], [place, place], color=colour, linewidth=1.6)
        axes.plot(estimate, place, "D" if is_overall else "o", color=colour)
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)
    name = words.scale_name(first).capitalize()
    time = words.time_column(first)
    unit = words.unit_name(first, {time: canvas.name(time)})
    axes.set_xlabel(escaped(f"{name}, {unit}" if unit else name), fontsize=9)


def _log_axis(axes: Axes, ratios: np.ndarray) -> None:
    low = ratios.min(initial=0.8) / 1.1
    high = ratios.max(initial=1.25) * 1.1
    marks = next(marks for span, marks in _RATIO_MARKS if math.log10(high / low) <= span)
    axes.set_xscale("log")
    axes.set_xlim(low, high)
    axes.xaxis.set_major_locator(LogLocator(subs=marks, numticks=7))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda ratio, _: f"{ratio:g}"))
    axes.xaxis.set_minor_locator(NullLocator())


def _counts(canvas: Canvas, axes: Axes, rows: Sequence[_Row], first: Effect) -> None:
    _as_table(axes)
    axes.set_yticks(range(len(rows)), [row.label for row in rows])
    for text, row in zip(axes.get_yticklabels(), rows, strict=True):
        if row.effect is None or row.effect.subgroup is None:
            text.set_fontweight("bold")
    if "counts" not in first.tables:
        _column(axes, 0.9, "Units", [f"{row.effect.units:,}" if row.effect else "" for row in rows])
        return
    for place, group, heading in ((0.45, "treated", "Treated"), (1.0, "control", "Controls")):
        cells = [_events(row.effect, group) for row in rows]
        _column(axes, place, f"{canvas.group(group, heading)}\nevents/units", cells)


def _events(effect: Effect | None, group: str) -> str:
    if effect is None or "counts" not in effect.tables:
        return ""
    counts = effect.observed
    return f"{counts[f'{group}_events']:,.0f}/{counts[f'{group}_units']:,}"


def _numbers(axes: Axes, rows: Sequence[_Row], panel: Sequence[Effect]) -> None:
    _as_table(axes)
    axes.set_yticks([])
    spread = np.nanmin([math.inf, *(effect.std_error for effect in panel)])
    cells = [row.remark if row.effect is None else _figures(row.effect, spread) for row in rows]
    _column(axes, 1.0, f"Estimate ({percentage(panel[0].level)} interval)", cells)


def _figures(effect: Effect, spread: float) -> str:
    if not math.isfinite(effect.estimate):
        return "not estimable"
    estimate, lower, upper = (
        words.on_scale(effect, effect.scale, value, spread)
        for value in (effect.estimate, *effect.interval)
    )
    return f"{estimate} ({lower} to {upper})"


def _as_table(axes: Axes) -> None:
    axes.set_xticks([])
    axes.grid(False)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def _column(axes: Axes, right_edge: float, heading: str, cells: Sequence[str]) -> None:
    axes.text(right_edge, -1.1, heading, _TEXT, ha="right", color=GUIDE)
    for row, cell in enumerate(cells):
        axes.text(right_edge, row, cell, _TEXT, ha="right")
