"""Values so far out that a mean or a standard deviation would describe them alone."""

import numpy as np

from matchwise.arrays import Bools, Floats
from matchwise.data.covariates import Variable
from matchwise.design.weights import Weights
from matchwise.findings import Finding

# In widths of the middle four fifths, each of which is about 2.5 normal standard deviations.
_FAR = 10
_NOTABLE_GAP = 0.1


def is_far_out(values: Floats, usual: Floats, slack: float = 0.0) -> Bools:
    """Whether each value lies far from the ``usual`` ones; none does if most of those are equal."""
    low, high = np.quantile(usual, [0.1, 0.9])
    if high - low <= slack:
        return np.zeros(len(values), bool)
    margin = _FAR * (high - low)
    is_far: Bools = (values < low - margin) | (values > high + margin)
    return is_far


def balance_by_outliers(variable: Variable, weights: Weights, treated: Bools) -> list[Finding]:
    """A slight weight on a far outlier can equate two means, and leave the other units unlike."""
    values = variable.values
    is_far = is_far_out(values, values[weights.is_target])
    if not is_far.any():
        return []
    means = []
    for in_arm in (treated, ~treated):
        others = weights.total * (in_arm & ~is_far)
        if not others.any():
            return []
        means.append(np.einsum("i,i", others, values) / others.sum())
    gap = float(abs(means[0] - means[1]) / values[weights.is_target & ~is_far].std())
    if gap <= _NOTABLE_GAP:
        return []
    extreme = float(max(values[is_far], key=abs))
    message = (
        f"Column {variable.name!r} is balanced only through outliers such as {extreme:g}: without "
        f"them its means differ by {gap:.2g} standard deviations. If that value marks a missing "
        "one, make it missing. Otherwise transform the column."
    )
    return [Finding("outlying_value", message, {"column": variable.name, "value": extreme})]
