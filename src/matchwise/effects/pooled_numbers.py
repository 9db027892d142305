"""Rubin's rules applied to the numbers and the tables of each imputation's effect."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from matchwise.arrays import Floats
from matchwise.effects.effect import Effect, measures_table
from matchwise.effects.outcomes.curves import survival_band
from matchwise.effects.outcomes.endpoint import ARM_NAMES
from matchwise.io.frames import Frame, like, to_polars
from matchwise.stats.estimate import critical_value
from matchwise.stats.imputations import added_variance, rubins_rules


def pooled_numbers(effects: Sequence[Effect]) -> dict[str, Any]:
    """The fields of an effect that Rubin's rules give."""
    first = effects[0]
    numbers = np.array([(effect.estimate, *effect.interval) for effect in effects])
    errors = np.array([effect.std_error for effect in effects])
    if first.is_ratio:
        errors /= numbers[:, 0]
        with np.errstate(divide="ignore"):
            numbers = np.log(numbers)
    values, lowers, uppers = numbers.T
    freedom = min(effect.degrees_of_freedom for effect in effects)
    pooled, missing_information = rubins_rules(values, errors, freedom)
    below = above = pooled.margin(first.level)
    p_value = pooled.p_value
    if any(finding.code == "few_events" for effect in effects for finding in effect.findings):
        # Standard errors do not show how far exact tests widened the imputations' intervals.
        below = np.fmax(below, _pooled_margin(values, values - lowers, first.level))
        above = np.fmax(above, _pooled_margin(values, uppers - values, first.level))
        p_value = np.fmax(p_value, np.mean([effect.p_value for effect in effects]))
    results = np.array([pooled.value, pooled.value - below, pooled.value + above])
    with np.errstate(over="ignore"):
        value, lower, upper = (np.exp(results) if first.is_ratio else results).tolist()
    error = float(pooled.std_error)
    return {
        "estimate": value,
        "std_error": value * error if first.is_ratio else error,
        "log_std_error": error if first.is_ratio else math.nan,
        "interval": (lower, upper),
        "p_value": float(p_value),
        "degrees_of_freedom": pooled.degrees_of_freedom,
        "missing_information": missing_information,
    }


def pooled_tables(effects: Sequence[Effect]) -> dict[str, Callable[[], Frame]]:
    """The tables whose rows mean the same in every imputation. Those of strata do not."""
    rules = {
        "coefficients": _coefficients,
        "counts": _counts,
        "survival": _survival,
        "measures": _measures,
    }

    def pooled(name: str) -> Frame:
        tables = [effect.tables[name]() for effect in effects]
        table = rules[name]([to_polars(each) for each in tables], effects)
        return like(table.fill_nan(None), tables[0])

    shared = [name for name in rules if all(name in effect.tables for effect in effects)]
    return {name: partial(pooled, name) for name in shared}


def _pooled_margin(values: Floats, margins: Floats, level: float) -> float:
    """The rule for variances, applied to the distances from the estimates to one end."""
    between = critical_value(level) ** 2 * added_variance(values)
    return float(np.sqrt(np.mean(margins**2) + between))


def _coefficients(tables: Sequence[pl.DataFrame], _: Sequence[Effect]) -> pl.DataFrame:
    rows = []
    for (term,), own in pl.concat(tables).group_by("term", maintain_order=True):
        if len(own) == len(tables):
            values, errors = own.select("estimate", "std_error").to_numpy().T
            pooled = rubins_rules(values, errors, math.inf).estimate
            rows.append({"term": term, "estimate": pooled.value, "std_error": pooled.std_error})
    return pl.DataFrame(rows)


def _counts(tables: Sequence[pl.DataFrame], _: Sequence[Effect]) -> pl.DataFrame:
    """Means over the imputations, with whole numbers rounded to stay so."""
    rows = pl.concat(tables, how="diagonal_relaxed")
    # A mean skips nulls, but an estimate that one imputation lacks has none.
    rows = rows.with_columns(pl.col("estimate").cast(pl.Float64).fill_null(math.nan))
    means = rows.group_by("group", maintain_order=True).mean()
    whole = [name for name, kind in rows.schema.items() if kind.is_integer()]
    return means.with_columns(pl.col(whole).round().cast(pl.Int64))


def _measures(_: Sequence[pl.DataFrame], effects: Sequence[Effect]) -> pl.DataFrame:
    """Each scale is pooled as if it had been the one asked for."""
    by_scale: dict[str, list[Effect]] = {}
    for effect in effects:
        assert effect.basis is not None and effect.basis.on_every_scale is not None
        for on_scale in effect.basis.on_every_scale():
            by_scale.setdefault(on_scale.scale, []).append(on_scale)
    pooled = []
    for own in by_scale.values():
        if len(own) == len(effects):
            numbers = pooled_numbers(own)
            del numbers["missing_information"]
            pooled.append(replace(own[0], **numbers))
    return measures_table(pooled)


def _survival(tables: Sequence[pl.DataFrame], effects: Sequence[Effect]) -> pl.DataFrame:
    """The mean of the curves, at every time at which one of them has a row."""
    curves = []
    for group in ARM_NAMES:
        own = [table.filter(group=group) for table in tables]
        times = pl.concat(own).select("group", "time").unique().sort("time")
        at_times = [_curve_at(times, curve) for curve in own]
        risks = np.array([curve["risk"] for curve in at_times])
        errors = np.array([curve["std_error"] for curve in at_times])
        risk = risks.mean(axis=0)
        std_error = np.sqrt(np.mean(errors**2, axis=0) + added_variance(risks))
        lower, upper = survival_band(1 - risk, std_error, effects[0].level)
        means = pl.concat(at_times).group_by("group", "time", maintain_order=True).mean()
        curves.append(
            means.with_columns(
                pl.col("at_risk").round().cast(pl.Int64),
                survival=1 - risk,
                std_error=std_error,
                lower=lower,
                upper=upper,
            )
        )
    return pl.concat(curves).select(tables[0].columns)


def _curve_at(times: pl.DataFrame, curve: pl.DataFrame) -> pl.DataFrame:
    """Between a curve's own times nobody leaves, and its risk stays as it was."""
    known = curve.with_columns(pl.col("std_error").fill_null(math.nan))
    return times.join(known, on=["group", "time"], how="left", maintain_order="left").select(
        "group",
        "time",
        pl.col("at_risk").backward_fill().fill_null(0),
        pl.col("events", "competing", "censored").fill_null(0),
        pl.col("risk", "std_error").forward_fill().fill_null(0),
    )
