"""Whole numbers that may be codes, such as hospitals 1 to 12, whose mean says nothing.

Groups can agree in such a mean and still differ at every value. So each value is checked too.
"""

from collections.abc import Sequence

import numpy as np

from matchwise.arrays import Floats
from matchwise.data.covariates import Variable
from matchwise.diagnostics.balance.differences import standardised_gaps
from matchwise.diagnostics.balance.weighting import Weighting
from matchwise.findings import Finding
from matchwise.io.frames import listing

_MOST_CODES = 60
# At most this share of well-balanced designs raise the finding, over all their columns and values.
_FALSE_ALARMS = 0.01
_FIRST_LOOK = 256


def unbalanced_codes(
    variables: Sequence[Variable], before: Weighting, after: Weighting, target: str, limit: float
) -> list[Finding]:
    """A finding for each variable at some of whose values the groups differ beyond chance.

    ``limit`` is the standardised difference that counts as balanced.
    """
    findings = []
    for variable, suspects in _levels_beyond_chance(variables, after).items():
        as_levels = _as_levels(variable)
        if as_levels is None:
            continue
        gaps = standardised_gaps(as_levels, before, after, target)
        smds = zip(as_levels.levels, gaps, strict=True)
        unbalanced = {level: smd for level, smd in smds if level in suspects and abs(smd) > limit}
        mean_shows_it = abs(standardised_gaps(variable, before, after, target)[0]) > limit
        # Amounts that are just larger in one group turn from too few to too many once.
        turns = np.count_nonzero(np.diff(np.sign(list(unbalanced.values()))))
        if unbalanced and (turns > 1 or not mean_shows_it):
            findings.append(_finding(variable, unbalanced))
    return findings


def _levels_beyond_chance(
    variables: Sequence[Variable], weighting: Weighting
) -> dict[Variable, set[str]]:
    """This looks only at the units in use, which are often far fewer than the sample's."""
    categories = {variable.name for variable in variables if variable.kind == "category"}
    amounts = [
        variable
        for variable in variables
        if variable.kind == "number" and variable.name not in categories and not variable.is_binary
    ]
    if not amounts:
        return {}
    rows = np.concatenate([arm.rows for arm in weighting.arms])
    in_use = weighting.among(rows)
    p_values = {}
    for variable in amounts:
        as_levels = _as_levels(variable.take(rows))
        if as_levels is not None and in_use.observing(as_levels).has_both_arms:
            observing = in_use.observing(as_levels)
            by_level = zip(as_levels.levels, _p_values(as_levels, observing), strict=True)
            p_values[variable] = dict(by_level)
    tests = sum(map(len, p_values.values()))
    suspects = {
        variable: {level for level, p_value in by_level.items() if p_value < _FALSE_ALARMS / tests}
        for variable, by_level in p_values.items()
    }
    return {variable: levels for variable, levels in suspects.items() if levels}


def _as_levels(variable: Variable) -> Variable | None:
    """The variable as categories, if it holds three or more whole numbers, but not many."""
    # A look at the first few values rules out most measurements.
    observed = variable.values if variable.filled is None else variable.values[~variable.filled]
    for values in (observed[:_FIRST_LOOK], observed):
        if (values != np.floor(values)).any():
            return None
        distinct = np.unique(values)
        if len(distinct) > _MOST_CODES:
            return None
    if len(distinct) < 3:
        return None
    codes = np.searchsorted(distinct, variable.values).clip(max=len(distinct) - 1).astype(float)
    levels = tuple(f"{value:.0f}" for value in distinct)
    return Variable(variable.name, codes, "category", levels, filled=variable.filled)


def _p_values(variable: Variable, weighting: Weighting) -> Floats:
    """The two-sided binomial test of how a value's units divide between the groups.

    It uses effective counts, and unlike a t-test it holds for rare values.
    """
    from scipy.special import betainc

    treated_size, control_size = (arm.effective_size for arm in weighting.arms)
    codes = variable.values.astype(np.int64)
    treated, controls = (
        np.bincount(codes[arm.rows], arm.shares, len(variable.levels)) * arm.effective_size
        for arm in weighting.arms
    )
    chance = treated_size / (treated_size + control_size)
    as_many_treated = np.where(treated > 0, betainc(treated, controls + 1, chance), 1)
    as_many_controls = np.where(controls > 0, betainc(controls, treated + 1, 1 - chance), 1)
    return 2 * np.minimum(as_many_treated, as_many_controls)


def _finding(variable: Variable, smd_by_level: dict[str, float]) -> Finding:
    name = variable.name
    levels = sorted(smd_by_level, key=lambda level: -abs(smd_by_level[level]))
    largest = float(abs(smd_by_level[levels[0]]))
    term = f"C({name})" if name.isidentifier() else f"C(`{name}`)"
    message = (
        f"{name!r} was treated as an amount, but the groups differ in how often it is "
        f"{listing(map(int, levels), 4)}, by up to {largest:.2f} standard deviations. If its "
        f"values are codes, write {term} in a formula, or match on it with exact=."
    )
    data = {"column": name, "levels": levels, "largest_smd": largest}
    return Finding("codes_as_amounts", message, data)
