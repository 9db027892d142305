"""The terms that a selection can choose among, and their values."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from matchwise.arrays import Floats, Ints

# Standardised values this close are one value, and no edge fits between them.
_ROUNDING = 1e-9
_MOST_BINS = 64


class Shape(IntEnum):
    LINE = 0
    STEP_UP = 1
    STEP_DOWN = 2
    HINGE_UP = 3
    HINGE_DOWN = 4


class Factor(NamedTuple):
    """A function of one covariate. It steps or bends just below bin ``knot``."""

    covariate: int
    shape: Shape
    knot: int = 0


# A product of factors, in sorted order. The empty one is the constant.
Term = tuple[Factor, ...]


def times(term: Term, factor: Factor) -> Term:
    return tuple(sorted((*term, factor)))


def without(term: Term, position: int) -> Term:
    return term[:position] + term[position + 1 :]


@dataclass(frozen=True, eq=False)
class Bins:
    """One covariate, cut at its quantiles.

    Parameters
    ----------
    starts
        Where each bin begins: halfway between the values on either side.
    means
        The mean of the values in each bin.
    """

    starts: Floats
    means: Floats
    lowest: float
    highest: float

    @classmethod
    def of(cls, values: Floats) -> "Bins":
        ranked = np.sort(values)
        distinct = ranked[np.append(True, np.diff(ranked) > _ROUNDING)]
        firsts = np.arange(1, len(distinct))
        if len(distinct) > _MOST_BINS:
            quantiles = ranked[np.arange(1, _MOST_BINS) * len(ranked) // _MOST_BINS]
            # A heap at the lowest value, such as no earnings, gets a bin to itself.
            firsts = np.unique(np.searchsorted(distinct, quantiles).clip(1))
        starts = np.append(-np.inf, (distinct[firsts - 1] + distinct[firsts]) / 2)
        first_rows = np.searchsorted(ranked, starts)
        means = np.add.reduceat(ranked, first_rows) / np.diff(first_rows, append=len(ranked))
        return cls(starts, means, ranked[0], ranked[-1])

    def __len__(self) -> int:
        return len(self.starts)

    def codes(self, values: Floats) -> Ints:
        if len(self) == 2:
            return (values >= float(self.starts[1])).astype(np.int64)
        return np.searchsorted(self.starts, values, "right") - 1


def factor_values(factor: Factor, bins: Bins, values: Floats) -> Floats:
    if factor.shape == Shape.LINE:
        return values
    if factor.shape in (Shape.STEP_UP, Shape.STEP_DOWN):
        # A value halfway between two bins is a tie, which rounding must not decide.
        is_above = values >= float(bins.starts[factor.knot]) - 1e-7
        return np.array(is_above == (factor.shape == Shape.STEP_UP), dtype=np.float64)
    past_bend: Floats = values - float(bins.means[factor.knot - 1])
    if factor.shape == Shape.HINGE_DOWN:
        past_bend *= -1
    return past_bend.clip(0, out=past_bend)


def term_values(term: Term, bins: Sequence[Bins], covariates: Sequence[Floats]) -> Floats:
    product = np.ones(len(covariates[0]))
    for factor in term:
        product *= factor_values(factor, bins[factor.covariate], covariates[factor.covariate])
    return product
