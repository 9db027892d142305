"""Plots of balance: standardised differences, scores and distributions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from matplotlib.ticker import MaxNLocator, PercentFormatter

from matchwise.arrays import Floats
from matchwise.data.covariates import Variable, name_list
from matchwise.diagnostics.balance.balance import Balance
from matchwise.diagnostics.balance.differences import row_names
from matchwise.diagnostics.balance.verdict import BALANCED
from matchwise.diagnostics.balance.weighting import Weighting
from matchwise.errors import MatchwiseError
from matchwise.io.frames import Frame, resolve, to_polars
from matchwise.reporting.plots.canvas import Canvas
from matchwise.reporting.plots.style import (
    AFTER,
    BEFORE,
    CONTROL,
    GUIDE,
    SHADE,
    TREATED,
    literal,
)
from matchwise.reporting.tables.balance import each_fact_once
from matchwise.reporting.views.balance import shown_stages, stage_title

Names = str | Sequence[str] | None

_MOST_ROWS = 50
_USUAL_PANELS = 4
_MOST_PANELS = 40
_MOST_LEVELS = 8
_BINS = 30
_STAGE_MARKS = {
    "before": {"color": BEFORE, "markerfacecolor": "white"},
    "after": {"color": AFTER, "markerfacecolor": AFTER},
}


def love(canvas: Canvas, balance: Balance, covariates: Names = None, pooled: Frame = None) -> None:
    """A table ``pooled`` over imputations takes the place of the balance's own."""
    table = each_fact_once(to_polars(balance.table if pooled is None else pooled))
    stages = shown_stages(balance)
    if covariates is not None:
        names = [name for variable in _named(balance, covariates) for name in row_names(variable)]
        table = table.filter(pl.col("covariate").is_in(names))
    gaps = {stage: table.filter(stage=stage)["smd"].to_numpy() for stage in stages}
    # Keep the least balanced at the end, and show them in order of their imbalance at the start.
    rows = np.argsort(-abs(gaps[stages[-1]]), kind="stable")[:_MOST_ROWS]
    rows = rows[np.argsort(abs(gaps["before"][rows]), kind="stable")]
    axes = canvas.subplots(height=1.3 + 0.24 * len(rows))
    places = np.arange(len(rows))
    axes.axvspan(-BALANCED, BALANCED, color=SHADE, zorder=0)
    axes.axvline(0, color=GUIDE, linewidth=0.8)
    axes.hlines(places, gaps["before"][rows], gaps[stages[-1]][rows], color=BEFORE, linewidth=0.6)
    for stage in stages:
        axes.plot(gaps[stage][rows], places, "o", label=stage.capitalize(), **_STAGE_MARKS[stage])
        if pooled is not None:
            low, high = table.filter(stage=stage)[rows].select("smd_min", "smd_max")
            axes.hlines(
                places, low, high, color=_STAGE_MARKS[stage]["color"], linewidth=2.5, alpha=0.45
            )
    axes.set_yticks(places, [canvas.label(name) for name in table["covariate"].gather(rows)])
    axes.set_ylim(-0.6, len(rows) - 0.4)
    over = "" if pooled is None else "\n(mean and range over imputations)"
    axes.set_xlabel(f"Standardised mean difference, treated less controls{over}")
    if len(rows) < len(gaps["before"]):
        axes.set_title(f"The {len(rows)} least balanced of {len(gaps['before']):,}", fontsize=10)
    if len(stages) > 1:
        canvas.legend(columns=2)


def overlap(canvas: Canvas, balance: Balance) -> None:
    stages = shown_stages(balance)
    scores = balance.scores
    edges = np.histogram_bin_edges(scores.round(9), _BINS)
    grid = canvas.subplots(1, len(stages), height=3, sharey=True, squeeze=False)
    for axes, stage in zip(grid[0], stages, strict=True):
        heights = _histograms(scores, edges, balance.stages[stage])
        # The controls hang below the axis.
        for (label, colour), height, sign in zip(_arms(canvas), heights, (1, -1), strict=True):
            axes.stairs(sign * height, edges, fill=True, color=colour, alpha=0.8, label=label)
        axes.set_xlabel("Probability of treatment")
        # A rare treatment's probabilities have many digits.
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_formatter(lambda share, _: f"{abs(share) * 100:.3g}%")
    grid[0, 0].set_ylabel("Share of the group")
    _add_titles(canvas, grid[0], balance)


def distributions(canvas: Canvas, balance: Balance, covariates: Names = None) -> None:
    stages = shown_stages(balance)
    variables = _least_balanced(balance) if covariates is None else _named(balance, covariates)
    if len(variables) > _MOST_PANELS:
        raise MatchwiseError(f"At most {_MOST_PANELS} distributions fit in a plot. Name fewer.")
    grid = canvas.subplots(
        len(variables), len(stages), height=0.6 + 1.5 * len(variables), sharey="row", squeeze=False
    )
    for variable, row in zip(variables, grid, strict=True):
        is_discrete = variable.levels or (variable.is_binary and variable.kind != "date")
        draw_panel = _bars if is_discrete else _steps
        for axes, stage in zip(row, stages, strict=True):
            draw_panel(canvas, axes, variable, balance.stages[stage].observing(variable))
            axes.set_xlabel(canvas.label(variable.name))
            axes.yaxis.set_major_formatter(PercentFormatter(1))
    _add_titles(canvas, grid[0], balance)


def _steps(canvas: Canvas, axes: Any, variable: Variable, weighting: Weighting) -> None:
    """The outer bins take in the far tails, which would otherwise squeeze the rest."""
    low, high = np.nanquantile(variable.observed, [0.002, 0.998], method="nearest")
    if low == high:
        low, high = variable.bounds
    if (variable.values == variable.values.round()).all():
        # Bins that held unequal counts of whole numbers would show false peaks.
        width = max((high - low) // _BINS, 1)
        edges = np.arange(low - 0.5, high + width, width)
    else:
        edges = np.linspace(low, high, _BINS + 1)
    heights = _histograms(variable.values, edges, weighting)
    for (label, colour), height in zip(_arms(canvas), heights, strict=True):
        axes.stairs(height, edges, color=colour, linewidth=1.4, label=label)
    axes.xaxis.set_major_locator(MaxNLocator(3 if variable.kind == "date" else 5))
    if variable.kind == "date":
        axes.xaxis.set_major_formatter(lambda day, _: str(np.datetime64(round(day), "D")))


def _bars(canvas: Canvas, axes: Any, variable: Variable, weighting: Weighting) -> None:
    levels = np.arange(len(variable.levels)) if variable.levels else np.unique(variable.bounds)
    names = variable.levels or [f"{level:g}" for level in levels]
    codes = np.searchsorted(levels, variable.values)
    commonest = np.sort(np.argsort(-np.bincount(codes), kind="stable")[:_MOST_LEVELS])
    places = np.arange(len(commonest))
    for (label, colour), arm, side in zip(_arms(canvas), weighting.arms, (-0.2, 0.2), strict=True):
        shares = np.bincount(codes[arm.rows], arm.shares, len(levels))
        axes.bar(places + side, shares[commonest], 0.38, color=colour, label=label)
    labels = [literal(names[code][:16]) for code in commonest]
    slanted = {"rotation": 30, "ha": "right"} if len("".join(labels)) > 24 else {}
    axes.set_xticks(places, labels, **slanted)


def _histograms(values: Floats, edges: Floats, weighting: Weighting) -> list[Floats]:
    return [
        np.histogram(values[arm.rows].clip(edges[0], edges[-1]), edges, weights=arm.shares)[0]
        for arm in weighting.arms
    ]


def _add_titles(canvas: Canvas, top_row: Any, balance: Balance) -> None:
    for axes, stage in zip(top_row, shown_stages(balance), strict=True):
        axes.set_title(stage_title(balance, stage), fontsize=10)
    canvas.legend(top_row[0].get_legend_handles_labels()[0])


def _arms(canvas: Canvas) -> list[tuple[str, str]]:
    """Each group's name and colour."""
    return [
        (canvas.group("treated", "Treated"), TREATED),
        (canvas.group("control", "Controls"), CONTROL),
    ]


def _variables(balance: Balance) -> list[Variable]:
    return list({term.first.key: term.first for term in balance.terms}.values())


def _named(balance: Balance, covariates: Names) -> list[Variable]:
    variables = _variables(balance)
    names = name_list(covariates, "covariates")
    if not names:
        raise MatchwiseError("covariates is empty. Name some, or leave it out.")
    known = list(dict.fromkeys(variable.name for variable in variables))
    wanted = [resolve(name, known, "covariate") for name in names]
    # A column checked both as amounts and as categories is two variables of one name.
    return [variable for name in wanted for variable in variables if variable.name == name]


def _least_balanced(balance: Balance) -> list[Variable]:
    after = to_polars(balance.table).filter(stage="after")
    distance = dict(after.select("covariate", pl.col("ks").fill_null(0)).iter_rows())
    variables = _variables(balance)
    variables.sort(key=lambda variable: -max(distance[name] for name in row_names(variable)))
    return variables[:_USUAL_PANELS]
