"""Plots of a frontier, and of the effects along it."""

from typing import Any

import numpy as np
import polars as pl
from matplotlib.ticker import MaxNLocator

from matchwise.diagnostics.frontier.frontier import Frontier
from matchwise.effects.along_frontier import FrontierEffects
from matchwise.io.frames import to_polars
from matchwise.reporting.numbers import percentage
from matchwise.reporting.plots.canvas import Canvas
from matchwise.reporting.plots.style import AFTER, GUIDE, TREATED
from matchwise.reporting.views.frontier import MEASURES, pruned

_MOST_POINTS = 1_500


def curve(canvas: Canvas, frontier: Frontier) -> None:
    axes = canvas.subplots()
    _draw_curve(axes, to_polars(frontier.table))
    axes.set(xlabel=f"{pruned(frontier).capitalize()} dropped", ylabel=MEASURES[frontier.metric])


def effects(canvas: Canvas, along: FrontierEffects) -> None:
    frontier = along.frontier
    table = to_polars(along.table)
    (top, middle, bottom) = canvas.subplots(3, height=6, sharex=True, height_ratios=[2, 3, 2])
    dropped = table["dropped"]
    _draw_curve(top, to_polars(frontier.table).filter(pl.col("dropped") <= dropped[-1]))
    top.set_ylabel("AMI" if frontier.metric == "mahalanobis" else "L1")
    middle.axhline(0, color=GUIDE, linewidth=0.8)
    middle.fill_between(dropped, table["lower"], table["upper"], color=TREATED, alpha=0.18, lw=0)
    middle.plot(dropped, table["estimate"], "o-", color=TREATED, markersize=3.5)
    middle.set_ylabel(
        f"Effect on {canvas.label(along.outcome)}\n{percentage(along.level)} interval"
    )
    bottom.plot(dropped, table["model_dependence"], "o-", color=GUIDE, markersize=3.5)
    bottom.set_ylim(bottom=0)
    bottom.set(xlabel=f"{pruned(frontier).capitalize()} dropped", ylabel="Model\ndependence")
    canvas.figure.align_ylabels([top, middle, bottom])


def thinned(table: pl.DataFrame) -> pl.DataFrame:
    """As many rows as a page can show, closest together at the ends, where the curve bends."""
    if len(table) <= _MOST_POINTS:
        return table
    places = (1 - np.cos(np.linspace(0, np.pi, _MOST_POINTS))) / 2
    return table[np.unique((places * (len(table) - 1)).round().astype(int))]


def count_axis(axis: Any) -> None:
    axis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    axis.set_major_formatter("{x:,.0f}")


def _draw_curve(axes: Any, table: pl.DataFrame) -> None:
    table = thinned(table)
    axes.plot(table["dropped"], table["imbalance"], ".-" if len(table) < 30 else "-", color=AFTER)
    axes.set_ylim(bottom=0)
    count_axis(axes.xaxis)
