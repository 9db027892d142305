"""Turn a column of any type into numbers, dates, times, flags or ids, or say why not."""

from typing import Literal

import polars as pl


def as_numbers(series: pl.Series) -> pl.Series:
    return series if series.dtype.is_numeric() else series.cast(pl.Float64)


def as_dates(series: pl.Series) -> pl.Series:
    return (
        series.cast(pl.Date) if series.dtype.is_temporal() else series.cast(pl.String).str.to_date()
    )


def as_datetimes(series: pl.Series) -> pl.Series:
    if series.dtype == pl.Date:
        return series.cast(pl.Datetime)
    return series if series.dtype.is_temporal() else series.str.to_datetime()


def as_flags(series: pl.Series) -> pl.Series:
    return series.cast(pl.Boolean)


def as_ids(series: pl.Series) -> pl.Series:
    return series.cast(pl.String)


def looks_like(series: pl.Series) -> Literal["numbers", "dates"] | None:
    return None
