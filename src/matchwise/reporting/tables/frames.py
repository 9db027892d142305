"""Any frame as a table for a page, with a result's column names turned into headings."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from matchwise.io.exports.columns import distinct_names
from matchwise.io.exports.page import Heading, PageRow, PageTable
from matchwise.io.frames import Frame
from matchwise.reporting.blocks import Column, Table
from matchwise.reporting.cells import cells_of
from matchwise.reporting.labels import labelled
from matchwise.reporting.numbers import MISSING, decimals_for, p_value, percentage, to_decimals
from matchwise.reporting.tables import balance

_HEADINGS = {
    "p_value": "p",
    "p_holm": "Holm p",
    "ks_p_value": "KS p",
    "kw_p_value": "kW p",
    "kwh_p_value": "kWh p",
    "percent_p_value": "Percent p",
    "std_error": "Std. error",
    "low": "Lower",
    "high": "Upper",
    "mean_treated": "Treated",
    "mean_control": "Controls",
    "smd_worst": "Worst SMD",
    "sd_of": "SD of",
    "per_day": "A day",
    "per_home": "A home",
    "e_value": "E-value",
}
_WORDS = {
    **{word: word.upper() for word in ("smd", "sd", "ks", "ami", "l1", "mw", "id", "r2", "iqr")},
    **{word: word.upper() for word in ("satt", "fsatt", "nfsatt", "rmse", "cv")},
    "kw": "kW",
    "kwh": "kWh",
    "mwh": "MWh",
    "ecdf": "eCDF",
}
# Columns such as kw, kw_low and kw_high stand under one heading.
_ENDINGS = {
    "std_error": "Std. error",
    **dict.fromkeys(["low", "lower"], "Lower"),
    **dict.fromkeys(["high", "upper"], "Upper"),
    **{f"p{percent}": f"{percent}th percentile" for percent in range(10, 100, 10)},
}
_WITHOUT_SEPARATORS = ("id", "unit", "match", "participant", "control", "year", "cohort", "start")
_COUNTS = ("homes", "hours", "days", "units", "events", "dispatched", "home_hours")
# A table with one of these has rows in different units, so no decimals suit a whole column.
_MIXED_UNITS = {"covariate", "outcome", "term", "scale", "fuel"}
_LABELLED_VALUES = ("covariate", "outcome", "term", "subgroup")
_LAST_KEY_COLUMN = 4


Tables = Mapping[str, Callable[[], Frame]]
PageMaker = Callable[[pl.DataFrame, Mapping[str, str]], PageTable]


@dataclass(frozen=True)
class PagedTable:
    """One of a view's tables, whose ``page`` sets its frame out for a document, given the labels.

    A frame alone does not say its units, its scale or the level of its intervals.
    """

    make: Callable[[], Frame]
    page: PageMaker

    def __call__(self) -> Frame:
        return self.make()


def with_pages(tables: Tables, page: PageMaker) -> Tables:
    return {name: PagedTable(make, page) for name, make in tables.items()}


def explained(
    tables: Tables, level: float, notes: Mapping[str, str] = {}, headings: Mapping[str, str] = {}
) -> Tables:
    """Tables that a document gets as `readable` sets them out with these options."""
    return with_pages(tables, partial(readable, level=level, notes=notes, headings=headings))


def as_it_stands(frame: pl.DataFrame, labels: Mapping[str, str]) -> PageTable:
    """For the user's own columns, whose names change only for their ``labels``."""
    # Whole numbers may be ids or years, which take no separators.
    formats = {name: "d" if kind.is_integer() else None for name, kind in frame.schema.items()}
    return _page(frame, [Heading(labels.get(name, name)) for name in frame.columns], formats)


def with_headings(frame: pl.DataFrame, labels: Mapping[str, str]) -> pl.DataFrame:
    """A result's own table with readable names, for a spreadsheet that keeps its numbers."""
    headings = [heading.in_full for heading in _headings(frame.columns)]
    names = dict(zip(frame.columns, distinct_names(headings), strict=True))
    return _with_labelled_rows(frame, labels).rename(names)


def readable(
    frame: pl.DataFrame,
    labels: Mapping[str, str],
    level: float | None = None,
    notes: Mapping[str, str] = {},
    headings: Mapping[str, str] = {},
) -> PageTable:
    """For a result's own table. Columns that hold nothing are left out.

    With the ``level`` of its intervals, each takes one column. ``notes`` and ``headings`` are by
    column, and apply to those that the table has.
    """
    if balance.is_balance(frame):
        return balance.lay_out(frame, _row_labels(frame["covariate"], labels))
    filled = [column for column in frame if column.count() or frame.is_empty()]
    frame = _with_labelled_rows(pl.DataFrame(filled), labels)
    has_mixed_units = any(frame[name].n_unique() > 1 for name in _MIXED_UNITS & set(frame.columns))
    formats = {column.name: _format(column, has_mixed_units) for column in frame}
    formats |= {name: formats[own] for name, own in _estimates_of(frame.columns).items()}
    page = _page(frame, _headings(frame.columns, headings), formats)
    note = " ".join(text for name, text in notes.items() if name in frame.columns)
    page = replace(page, keys=_keys(frame), note=note)
    return page if level is None else _with_intervals(page, level)


def as_printed(table: Table, subject: str) -> PageTable:
    """A view's own table. Its note opens with the ``subject``, which a printout says above it."""
    cells = cells_of(table)
    headings = [Heading(text, is_numeric=column > 0) for column, text in enumerate(cells.labels)]
    return PageTable(headings, list(map(PageRow, cells.rows)), f"{subject} {cells.note}".strip())


def interval_cell(lower: str, upper: str) -> str:
    """A narrow column breaks it after "to"."""
    return MISSING if lower == upper == MISSING else f"{lower}\xa0to {upper}"


def _with_intervals(page: PageTable, level: float) -> PageTable:
    """Join each column headed Lower to the Upper that follows it."""
    texts = [heading.text for heading in page.headings]
    lowers = [column for column, pair in enumerate(pairwise(texts)) if pair == ("Lower", "Upper")]
    headings = list(page.headings)
    for column in lowers:
        headings[column] = replace(headings[column], text=f"{percentage(level)} interval")
    rows = []
    for row in page.rows:
        cells = list(row.cells)
        for column in lowers:
            cells[column] = interval_cell(cells[column], cells[column + 1])
        rows.append(PageRow(cells))
    kept = [column for column in range(len(texts)) if column - 1 not in lowers]
    keys = [kept.index(key) for key in page.keys if key in kept]
    return PageTable(headings, rows, page.note, keys).select(kept)


def _headings(names: list[str], own: Mapping[str, str] = {}) -> list[Heading]:
    """An estimate stands under one heading with its error, its interval and its percentiles."""
    words = {name: own.get(name, _words(name)) for name in names}
    headings = {name: Heading(words[name]) for name in names}
    for name, estimate in _estimates_of(names).items():
        if estimate != "estimate":
            headings[estimate] = Heading("Estimate", words[estimate])
        headings[name] = Heading(_ENDINGS[str(_ending(name))], headings[estimate].group)
    return list(headings.values())


def _estimates_of(names: list[str]) -> dict[str, str]:
    """From ``kw_low`` to ``kw``, and from a plain ``low`` to the estimate that it follows."""
    estimates = {}
    latest = ""
    for name in names:
        ending = _ending(name)
        if ending is None:
            latest = name
            continue
        stem = name.removesuffix(ending).rstrip("_")
        if stem in names:
            estimates[name] = stem
        elif latest and latest.startswith(stem):
            estimates[name] = latest
    return estimates


def _ending(name: str) -> str | None:
    return next((each for each in _ENDINGS if f"_{name}".endswith(f"_{each}")), None)


def _with_labelled_rows(frame: pl.DataFrame, labels: Mapping[str, str]) -> pl.DataFrame:
    names = [name for name in _LABELLED_VALUES if frame.schema.get(name) == pl.String]
    return frame.with_columns(
        pl.col(name).replace(_row_labels(frame[name], labels)) for name in names
    )


def _row_labels(names: pl.Series, labels: Mapping[str, str]) -> dict[str, str]:
    return {name: labelled(name, labels) for name in names.drop_nulls().unique()}


def _words(name: str) -> str:
    if name in _HEADINGS:
        return _HEADINGS[name]
    first, *others = name.split("_")
    # A name with capitals or spaces came from the user.
    if not name.isidentifier() or not name.islower():
        return name
    return " ".join([_WORDS.get(first, first.capitalize()), *(_WORDS.get(w, w) for w in others)])


def _format(column: pl.Series, has_mixed_units: bool) -> str | Callable[[Any], str] | None:
    name = column.name
    if column.dtype.is_integer():
        return "d" if name in _WITHOUT_SEPARATORS else None
    if not column.dtype.is_float():
        return None
    if name.endswith("p_value") or name == "p_holm":
        return p_value
    if name.startswith("realisation_"):
        return ".0%"
    if "smd" in name.split("_") or name == "ks":
        return ".3f"
    # An estimate that happens to be whole must not take the decimals from its error.
    if name in _COUNTS and (column == column.round()).all():
        return ",.0f"
    if has_mixed_units or not (column != 0).any():
        return None
    typical = column.filter(column != 0).abs().to_numpy()
    return partial(to_decimals, decimals=decimals_for([float(np.median(typical))], digits=3))


def _keys(frame: pl.DataFrame) -> list[int]:
    """The first column, and those soon after it that help to tell the rows apart."""
    keys = [0]
    for column in range(1, min(frame.width, _LAST_KEY_COLUMN)):
        is_label = not frame.dtypes[column].is_float()
        if is_label and frame[:, [*keys, column]].n_unique() > frame[:, keys].n_unique():
            keys.append(column)
    return keys


def _page(frame: pl.DataFrame, headings: list[Heading], formats: Mapping[str, Any]) -> PageTable:
    columns = {name: Column(name, formats[name]) for name in frame.columns}
    cells = cells_of(Table(frame, columns, max_rows=len(frame)))
    aligned = [
        replace(heading, is_numeric=is_numeric)
        for heading, is_numeric in zip(headings, cells.numeric, strict=True)
    ]
    return PageTable(aligned, [PageRow(row) for row in cells.rows])
