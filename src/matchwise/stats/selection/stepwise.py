"""Stepwise regression on cross products, by the sweep operator (Goodnight 1979)."""

from typing import NamedTuple

import numpy as np

from matchwise.arrays import Bools, Floats
from matchwise.runtime.kernels import lean_kernel, subroutine

# A column joins only if those already chosen leave this share of its sum of squares.
_LEAST_NEW_SHARE = 1e-4
_MOST_MOVES = 400


class StepwiseFit(NamedTuple):
    """``squared_t`` is each column's statistic: in the model if chosen, or else on joining it."""

    chosen: Bools
    slopes: Floats
    squared_t: Floats
    residual_variance: float


def stepwise(
    products: Floats,
    squares: Floats,
    thresholds: Floats,
    start: int,
    degrees_of_freedom: float,
    most: int,
) -> StepwiseFit:
    """Add and drop columns until just those with a squared t above their threshold remain.

    Parameters
    ----------
    products
        Cross products of the columns and, last, the outcome. They are overwritten.
    squares
        The same columns' sums of squares before anything was partialled out of them.
    start, most
        How many of the first columns to begin with, and how many columns to allow.
    """
    chosen = np.zeros(len(thresholds), bool)
    least_variance = 1e-12 * squares[-1] / degrees_of_freedom
    _search(products, squares, thresholds, start, degrees_of_freedom, least_variance, most, chosen)
    variance = max(products[-1, -1] / max(degrees_of_freedom - chosen.sum(), 1), least_variance)
    with_outcome = products[:-1, -1]
    pivots = np.abs(products.diagonal()[:-1])
    pivots[~chosen & (pivots <= _LEAST_NEW_SHARE * squares[:-1])] = np.inf
    return StepwiseFit(chosen, with_outcome * chosen, with_outcome**2 / pivots / variance, variance)


@subroutine
def _sweep(products: Floats, pivot: int, sign: float) -> None:
    """Bring a column into the regression (``sign`` 1), or take it out again (-1)."""
    size = len(products)
    diagonal = products[pivot, pivot]
    for row in range(size):
        if row != pivot:
            factor = products[row, pivot] / diagonal
            for column in range(size):
                products[row, column] -= factor * products[pivot, column]
    for row in range(size):
        products[pivot, row] *= sign / diagonal
        products[row, pivot] = products[pivot, row]
    products[pivot, pivot] = -1 / diagonal


@lean_kernel
def _search(
    products: Floats,
    squares: Floats,
    thresholds: Floats,
    start: int,
    degrees_of_freedom: float,
    least_variance: float,
    most: int,
    chosen: Bools,
) -> None:
    outcome = len(chosen)
    count = 0
    for column in range(start):
        if products[column, column] > 0.1 * _LEAST_NEW_SHARE * squares[column]:
            _sweep(products, column, 1.0)
            chosen[column] = True
            count += 1
    for _ in range(_MOST_MOVES):
        left = products[outcome, outcome]
        best = -1
        best_margin = 0.0
        for column in range(outcome):
            if chosen[column]:
                variance = max(left / max(degrees_of_freedom - count, 1), least_variance)
                rise = products[column, outcome] ** 2 / -products[column, column]
                # Leaving takes a little less than joining, so no column goes back and forth.
                margin = 0.99 * thresholds[column] - rise / variance
                if margin > best_margin + 1e-5:
                    best = column
                    best_margin = margin
        if best >= 0:
            _sweep(products, best, -1.0)
            chosen[best] = False
            count -= 1
            continue
        for column in range(outcome):
            is_new = products[column, column] > _LEAST_NEW_SHARE * squares[column]
            if is_new and count < most and not chosen[column]:
                fall = products[column, outcome] ** 2 / products[column, column]
                after = (left - fall) / max(degrees_of_freedom - count - 1, 1)
                margin = fall / max(after, least_variance) - thresholds[column]
                # Of equivalent columns, the first must win despite rounding.
                if margin > best_margin * (1 + 1e-6) + 1e-5:
                    best = column
                    best_margin = margin
        if best < 0:
            return
        _sweep(products, best, 1.0)
        chosen[best] = True
        count += 1
