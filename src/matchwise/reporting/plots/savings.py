"""Plots of a savings study."""

from typing import Any

import numpy as np
import polars as pl
from matplotlib.ticker import FuncFormatter, MaxNLocator

from matchwise.energy.efficiency.result import Savings
from matchwise.io.frames import to_polars
from matchwise.reporting.plots.canvas import Canvas
from matchwise.reporting.plots.style import CONTROL, GUIDE, TREATED

_MOST_WAVES = 6
_SINCE = "months_since_enrolment"


def gap(canvas: Canvas, result: Savings) -> None:
    table = to_polars(result.gap)
    axes = canvas.subplots(height=3.2)
    before = table.filter(pl.col(_SINCE) < 0)
    after = table.filter(pl.col(_SINCE) >= 0)
    _intervals(axes, before[_SINCE], before["adjusted_gap"], before, CONTROL, "Before enrolment")
    _intervals(axes, after[_SINCE], after["adjusted_gap"], after, TREATED, "After")
    axes.plot(table[_SINCE], table["gap"], "x", color=GUIDE, markersize=4, label="Unadjusted")
    _time_axis(axes, table)
    axes.set_ylabel(f"Participants less controls\n({result.unit} a day)")
    canvas.legend()


def means(canvas: Canvas, result: Savings) -> None:
    gaps = to_polars(result.gap_by_wave)
    waves = gaps["wave"].unique(maintain_order=True).to_list()
    has_waves = len(waves) > 1
    if len(waves) > _MOST_WAVES:
        canvas.footnote([f"These are the first {_MOST_WAVES} of {len(waves):,} waves."])
        gaps = gaps.filter(pl.col("wave").is_in(waves[:_MOST_WAVES]))
    tables = {}
    for (wave, matched), table in gaps.group_by("wave", "matched", maintain_order=True):
        title = "After matching" if matched else "Before matching"
        tables[f"{title}: wave {wave}" if has_waves else title] = table
    tables = tables or {"Too few participants to draw": gaps}
    grid = canvas.subplots(
        len(tables),
        height=0.6 + 2.1 * len(tables),
        sharex=not has_waves,
        sharey=True,
        squeeze=False,
    )
    controls = canvas.group("control", "Controls")
    participants = canvas.group("treated", "Participants")
    for axes, (title, table) in zip(grid[:, 0], tables.items(), strict=True):
        axes.plot(
            table[_SINCE], table["control_use"], "s-", color=CONTROL, markersize=3, label=controls
        )
        axes.plot(
            table[_SINCE],
            table["participant_use"],
            "o--",
            color=TREATED,
            markersize=3,
            label=participants,
        )
        axes.set_title(title, loc="left", fontsize=10)
        axes.set_ylabel(f"{result.unit} a day")
        _time_axis(axes, table)
        if not has_waves:
            axes.label_outer()
    canvas.legend()


def savings(canvas: Canvas, result: Savings) -> None:
    table = to_polars(result.by_month)
    axes = canvas.subplots(height=3.0)
    months = table["month"].to_numpy().astype("datetime64[M]").astype(int)
    _intervals(axes, months, table["per_day"], table, TREATED, "Each month")
    axes.axhline(result.per_day, color=TREATED, linestyle="--", linewidth=1, label="Overall")
    _name_months(axes, 0)
    axes.set_ylabel(f"Savings ({result.unit} a day)")
    canvas.legend()


def _intervals(
    axes: Any, x: Any, y: pl.Series, table: pl.DataFrame, colour: str, label: str
) -> None:
    """Draw points with the intervals in the table's ``low`` and ``high``."""
    axes.axhline(0, color=GUIDE, linewidth=0.8)
    axes.vlines(x, table["low"].to_numpy(), table["high"].to_numpy(), color=colour, linewidth=1.2)
    axes.plot(x, y, "o", color=colour, markersize=4, label=label)


def _time_axis(axes: Any, table: pl.DataFrame) -> None:
    """Calendar months for a single cohort, else months since enrolment."""
    axes.axvline(-0.5, color=GUIDE, linewidth=0.8, linestyle=":")
    if table.is_empty() or table["month"].has_nulls():
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.set_xlabel("Months since enrolment")
    else:
        first_month = int(np.datetime64(table["month"][0]).astype(int))
        _name_months(axes, first_month - table[_SINCE][0])


def _name_months(axes: Any, origin: int) -> None:
    """Label an axis whose 0 is ``origin`` months after January 1970."""
    axes.xaxis.set_major_locator(MaxNLocator(7, integer=True, steps=[1, 2, 3, 6], min_n_ticks=1))
    name = FuncFormatter(
        lambda x, _: np.datetime64(origin + round(x), "M").item().strftime("%b\n%Y")
    )
    axes.xaxis.set_major_formatter(name)
