"""Weighted least squares with absorbed fixed effects and cluster-robust errors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from matchwise.arrays import Bools, Floats, Ints
from matchwise.effects.fixed_effects import FixedEffects

# A column is redundant when what precedes it leaves less than this share of its sum of squares.
_COLLINEAR = 1e-11
_ABSORBED = 1e-20


@dataclass(frozen=True)
class Fit:
    """A fitted regression.

    Parameters
    ----------
    coefficients
        One for each column; NaN for a column that earlier ones or the fixed effects explain.
    influence
        Row ``c`` is cluster ``c``'s contribution to the error of each coefficient. Estimates from
        fits that share clusters are combined by adding their influences, cluster by cluster.
    residuals
        One for each row, unweighted.
    clusters
        How many clusters took part. The degrees of freedom are one fewer.
    correction
        The small-sample factor of fixest and Stata's reghdfe, which ``influence`` leaves out.
        NaN when there are too few rows or clusters to estimate a variance.
    """

    coefficients: Floats
    influence: Floats
    residuals: Floats
    clusters: int
    correction: float

    @property
    def kept(self) -> Bools:
        kept: Bools = ~np.isnan(self.coefficients)
        return kept

    @property
    def covariance(self) -> Floats:
        covariance: Floats = self.correction * (self.influence.T @ self.influence)
        return np.where(np.outer(self.kept, self.kept), covariance, np.nan)

    @property
    def std_errors(self) -> Floats:
        return np.sqrt(np.diag(self.covariance))


def regress(
    y: ArrayLike,
    x: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    absorb: Sequence[Ints] = (),
    clusters: Ints | None = None,
) -> Fit:
    """Regress ``y`` on a constant, the fixed effects and the columns of ``x``.

    Parameters
    ----------
    x
        Rows by columns, without a constant. Of collinear columns the earliest is kept.
    weights
        Not negative. Rows of weight zero take no part.
    absorb
        For each fixed effect, every row's level, numbered from 0. Numbers may be skipped.
    clusters
        Every row's cluster, numbered likewise. By default each row is its own, which gives HC1.
    """
    outcome = np.asarray(y, dtype=np.float64)
    rows = len(outcome)
    weight = np.ones(rows) if weights is None else np.asarray(weights, dtype=np.float64)
    cluster = np.arange(rows) if clusters is None else clusters
    effects = FixedEffects(absorb, weight)

    given = np.asarray(x).reshape(rows, -1).T
    columns = np.empty(given.shape)
    sizes = np.empty(len(given))
    for j, column in enumerate(given):
        # Centring first keeps the precision of columns that lie far from zero.
        centred = column - np.average(column, weights=weight)
        sizes[j] = (centred * weight) @ centred
        columns[j] = effects.remove(centred)
    outcome = effects.remove(outcome - np.average(outcome, weights=weight))

    weighted = columns * weight
    bread, kept = _inverse_of_independent(weighted @ columns.T, sizes)
    coefficients = bread @ (weighted @ outcome)
    # One step of refinement wins back the precision that the normal equations lose.
    coefficients += bread @ (weighted @ (outcome - coefficients @ columns))
    residuals = outcome - coefficients @ columns

    scores = np.empty((len(columns), int(cluster.max()) + 1))
    for j, column in enumerate(weighted):
        scores[j] = np.bincount(cluster, column * residuals)
    counted, absorbed, groups = effects.census(cluster)
    parameters = int(kept.sum()) + absorbed
    correction = np.nan
    if groups > 1 and counted > parameters:
        correction = groups / (groups - 1) * (counted - 1) / (counted - parameters)
    return Fit(
        np.where(kept, coefficients, np.nan), (bread @ scores).T, residuals, groups, correction
    )


def _inverse_of_independent(gram: Floats, sizes: Floats) -> tuple[Floats, Bools]:
    """Sweep the columns in order, passing over redundant ones, whose rows come back as zero."""
    squares = np.diag(gram)
    kept = squares > _ABSORBED * sizes
    scale = np.sqrt(np.where(kept, squares, 1.0))
    swept = gram / np.outer(scale, scale)
    for j in np.flatnonzero(kept):
        pivot = swept[j, j]
        if pivot < _COLLINEAR:
            kept[j] = False
            continue
        line = swept[j] / pivot
        swept -= np.outer(swept[j], line)
        swept[j] = swept[:, j] = line
        swept[j, j] = -1 / pivot
    return np.where(np.outer(kept, kept), -swept / np.outer(scale, scale), 0.0), kept
