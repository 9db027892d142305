"""What several energy studies show in the same way."""

import math
from collections.abc import Mapping
from typing import Any

import polars as pl

from matchwise.io.frames import Frame, to_polars
from matchwise.reporting.blocks import Column, Table
from matchwise.reporting.numbers import number, percentage


def cleaning_table(cleaning: Frame) -> Table:
    rules = to_polars(cleaning).filter(pl.col("participants") + pl.col("controls") > 0)
    headings: dict[str, Column | str] = {
        "rule": "Readings on the days in use",
        "participants": "Participants",
        "controls": "Controls",
        "participants_energy": Column("Participants' kWh", ",.0f"),
        "controls_energy": Column("Controls' kWh", ",.0f"),
    }
    return Table(rules, headings, report_only=True)


def reduction(figures: Mapping[str, Any], level: float) -> str:
    """A row's ``percent`` and ``kw``, with the interval of the first that is known."""
    kw = f"{number(figures['kw'], 3)} kW"
    if _is_known(figures["percent"]):
        main = f"{figures['percent']:.1f}%"
        ends = [
            f"{figures[end]:.1f}%"
            for end in ("percent_low", "percent_high")
            if _is_known(figures[end])
        ]
        also = f", or {kw}"
    else:
        main = kw
        ends = [number(figures[end], 3) for end in ("kw_low", "kw_high") if _is_known(figures[end])]
        also = ""
    interval = f" ({percentage(level)} interval {' to '.join(ends)})" if ends else ""
    is_null = _is_known(figures["kw_low"]) and figures["kw_low"] <= 0 <= figures["kw_high"]
    verdict = " The data are compatible with no reduction." if is_null else ""
    return f"{main}{interval}{also} for each participant.{verdict}"


def overall_reduction(result: Any) -> str:
    """The `reduction` over the whole of a study of events or of load impacts."""
    figures = {"percent": result.percent, "kw": result.kw}
    figures["percent_low"], figures["percent_high"] = result.percent_interval
    figures["kw_low"], figures["kw_high"] = result.kw_interval
    return reduction(figures, result.level)


def _is_known(value: float | None) -> bool:
    return value is not None and not math.isnan(value)


def columns_table(columns: Mapping[str, str]) -> Table:
    return Table({"Role": list(columns), "Column": list(columns.values())})


def reduction_headings(has_percent: bool) -> dict[str, Column | str]:
    """The reduction with its interval, which is in percent unless there is no percentage."""
    headings: dict[str, Column | str] = {"kw": Column("kW", ",.3f")}
    if not has_percent:
        headings["kw_low"] = Column("Low", ",.3f")
        headings["kw_high"] = Column("High", ",.3f")
    else:
        headings["percent"] = Column("Percent", ",.1f")
        headings["percent_low"] = Column("Low", ",.1f")
        headings["percent_high"] = Column("High", ",.1f")
    return headings


def time_of_day(hours: float) -> str:
    hour, minute = divmod(round(hours * 60), 60)
    return f"{hour:02}:{minute:02}"


def attrition_steps(attrition: Frame, controls: str = "Controls") -> Table:
    steps = to_polars(attrition).filter(pl.col("participants") + pl.col("controls") > 0)
    return Table(steps, {"step": "Homes", "participants": "Participants", "controls": controls})
