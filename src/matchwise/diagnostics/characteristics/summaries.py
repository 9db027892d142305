"""The numbers of Table 1 for one variable, as means over any imputations."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from matchwise.arrays import Bools, Floats
from matchwise.data.covariates import MISSING_LEVEL, Variable
from matchwise.diagnostics.balance.categories import whole_difference
from matchwise.diagnostics.balance.differences import standardised_gaps
from matchwise.diagnostics.balance.terms import telling_level
from matchwise.diagnostics.balance.weighting import WeightedArm, Weighting

ARMS = {"treated": True, "control": False}
_QUARTILES = {"q1": 0.25, "median": 0.5, "q3": 0.75}
# A cumulative weight this close to a quartile is on it, but for rounding.
_TIE = 1e-11
# The start of a level such as "20-50", "<=20", "(0, 5]" or "over $1,000".
_RANGE = re.compile(
    r"(?:(?P<below>[<≤]|under|less than|up to)|(?P<above>[>≥]|over|more than))?[=\s(\[$£€]*"
    r"(?P<number>-inf|-?\d+(?:,\d{3}(?!\d))*(?:\.\d+)?)",
    re.IGNORECASE,
)


class Weighted(NamedTuple):
    """A completed variable, with each stage's weights."""

    variable: Variable
    stages: Mapping[str, Weighting]


def summary_rows(
    imputations: Sequence[Weighted], target: str, as_median: bool
) -> Iterator[dict[str, Any]]:
    """A row for each level, if it has any, and stage. ``target`` chooses the denominator."""
    variables = [each.variable for each in imputations]
    if variables[0].kind == "category":
        yield from _category_rows(imputations, target)
        return
    values = _at_most_two_values(variables)
    if as_median or variables[0].kind == "date" or not values:
        yield from _rows(imputations, target, "median" if as_median else "mean")
    else:
        # Any other pair of numbers than 0 and 1 has to say which of them is counted.
        counted = 1.0 if values <= {0, 1} else max(values)
        level = None if values <= {0, 1} else f"{counted:g}"
        indicators = [_with_values(each, each.variable.values == counted) for each in imputations]
        yield from _rows(indicators, target, "count", level)
    if any(variable.filled is not None for variable in variables):
        gaps = [
            Weighted(Variable(variable.name, np.isnan(variable.observed).astype(float)), stages)
            for variable, stages in imputations
        ]
        yield from _rows(gaps, target, "missing")


def weighted_quantiles(values: Floats, weights: Floats, probabilities: Floats) -> Floats:
    """The values at which the weight reaches each probability, or the midpoint of two that tie.

    With whole weights they are the quantiles of the repeated values, as Stata and SAS define them.
    """
    order = np.argsort(values)
    reached = np.cumsum(weights[order]) / weights.sum()
    around = np.searchsorted(reached, [probabilities - _TIE, probabilities + _TIE])
    quantiles: Floats = values[order[around]].mean(axis=0)
    return quantiles


def _at_most_two_values(variables: Sequence[Variable]) -> set[float]:
    """The observed values of a yes/no variable; none for any other."""
    values: set[float] = set()
    for variable in variables:
        known = Variable(variable.name, variable.observed[~np.isnan(variable.observed)])
        if len(known.values) and not known.is_binary:
            return set()
        values.update(known.bounds if len(known.values) else ())
    return values if len(values) == 2 or values <= {0, 1} else set()


def _with_values(weighted: Weighted, is_counted: Bools) -> Weighted:
    variable = weighted.variable
    indicator = replace(variable, values=is_counted.astype(float), kind="number", levels=())
    return Weighted(indicator, weighted.stages)


def _category_rows(imputations: Sequence[Weighted], target: str) -> Iterator[dict[str, Any]]:
    # An imputation may lack a rare level.
    fullest_first = sorted((each.variable.levels for each in imputations), key=len, reverse=True)
    levels = list(dict.fromkeys(level for own in fullest_first for level in own))
    summary = "level"
    if len(levels) <= 2 and MISSING_LEVEL not in levels:
        levels = [telling_level(levels)]
        summary = "count"
    else:
        levels = _ranges_in_order(levels)
        for stage in imputations[0].stages:
            smd = np.mean([whole_difference(*each, stage) for each in imputations])
            yield {"summary": "category", "stage": stage, "smd": smd}
    for level in levels:
        indicators = []
        for each in imputations:
            own = each.variable.levels
            code = own.index(level) if level in own else -1
            indicators.append(_with_values(each, each.variable.values == code))
        if level == MISSING_LEVEL:
            yield from _rows(indicators, target, "missing")
        else:
            yield from _rows(indicators, target, summary, level)


def _ranges_in_order(levels: list[str]) -> list[str]:
    """Sort ranges by their numbers. An order other than the alphabet's is the user's, and stays."""
    known = [level for level in levels if level != MISSING_LEVEL]
    if known != sorted(known):
        return levels
    starts = {}
    for level in known:
        if found := _RANGE.match(level):
            side = bool(found["above"]) - bool(found["below"])
            starts[level] = (float(found["number"].replace(",", "")), side)
    if len(starts) < 2:
        return levels
    # Levels such as "unknown" come last.
    return sorted(levels, key=lambda level: starts.get(level, (np.inf, 0)))


def _rows(
    imputations: Sequence[Weighted], target: str, summary: str, level: str | None = None
) -> Iterator[dict[str, Any]]:
    for stage in imputations[0].stages:
        each = [_statistics(weighted, stage, target, summary) for weighted in imputations]
        means = {name: np.mean([own.get(name, np.nan) for own in each]) for name in each[0]}
        yield {"level": level, "summary": summary, "stage": stage, **means}


def _statistics(weighted: Weighted, stage: str, target: str, summary: str) -> dict[str, float]:
    variable, stages = weighted
    weighting = stages[stage]
    [smd] = standardised_gaps(variable, stages["before"], weighting, target)
    statistics = {"smd": smd}
    for group, is_treated in ARMS.items():
        everyone = weighting.arm(is_treated)
        observed = weighting.observing(variable).arm(is_treated)
        if not len(observed.rows):
            continue
        if summary in ("mean", "median"):
            own = _spread(variable.values[observed.rows], observed, summary)
        else:
            counted = (variable.observed[everyone.rows] == 1) @ everyone.shares
            percent = 100 * variable.values[observed.rows] @ observed.shares
            own = {"count": counted * everyone.size, "percent": float(percent)}
        statistics |= {f"{name}_{group}": value for name, value in own.items()}
    return statistics


def _spread(values: Floats, arm: WeightedArm, summary: str) -> dict[str, float]:
    if summary == "median":
        quartiles = weighted_quantiles(values, arm.shares, np.array(list(_QUARTILES.values())))
        return dict(zip(_QUARTILES, quartiles.tolist(), strict=True))
    mean = float(values @ arm.shares)
    size = arm.effective_size
    variance = (values - mean) ** 2 @ arm.shares * size / (size - 1) if size > 1 else np.nan
    return {"mean": mean, "sd": float(np.sqrt(variance))}
