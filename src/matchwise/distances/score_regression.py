"""A score's logit or probit, including when the likelihood has only a limit and no maximum."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from matchwise.arrays import Bools, Floats
from matchwise.data.pool import Moments
from matchwise.distances.embedding import Embedding, moments, whitened, whitening
from matchwise.stats.binary_regression import BinaryFit, Link, fit_binary, is_saturated

# As a share of a unit's distance from the middle. Less than this is rounding in redundant columns.
_OUTSIDE_THE_SPAN = 1e-4


@dataclass(frozen=True, eq=False)
class ScoreRegression:
    """A ``fit`` to the points of ``regressors``.

    ``separated`` marks the units whose probability tends to exactly 0 or 1 as the likelihood
    rises. If there are any, the fit to use is the one to the others alone.
    """

    regressors: Embedding
    fit: BinaryFit
    separated: Bools


def regress_treatment(
    columns: Sequence[Floats],
    treated: Bools,
    weights: Floats | None,
    link: Link = "logit",
    penalty: float = 0.0,
) -> ScoreRegression:
    """Fit the model, and tell the units that are separated from those that are merely far out.

    Both kinds are predicted so well that they have no say, so the others are fitted without them.
    A separated unit differs in a direction that those others leave free, as a level of its own
    does. An outlier lies in a direction that they settle, and gets a finite score from their fit.
    """
    regressors = whitened(columns)
    fit = fit_binary(regressors.points(by_column=True), treated, link, weights, penalty)
    whole = ScoreRegression(regressors, fit, np.zeros(len(treated), bool))
    has_outliers = len(regressors.columns_set_by_outliers()) > 0
    if penalty or (fit.separation is None and not has_outliers):
        return whole
    saturated = is_saturated(fit.index, treated, link, weights)
    if not saturated.any():
        return whole
    others = np.flatnonzero(~saturated)
    if treated[others].all() or not treated[others].any():
        return replace(whole, separated=np.ones(len(treated), bool))

    other_weights = None if weights is None else weights[others]
    without = regress_treatment([c[others] for c in columns], treated[others], other_weights, link)
    settled = others[~without.separated]
    if not len(settled):
        return replace(whole, separated=np.ones(len(treated), bool))
    separated = np.ones(len(treated), bool)
    separated[settled] = False
    spanned = moments([column[settled] for column in columns])
    separated[separated] = outside_span(spanned, [column[separated] for column in columns])
    if separated.any():
        return replace(whole, separated=separated)

    # Scaled by the other units, the columns keep the precision that the outliers took from them.
    regressors = replace(without.regressors, columns=columns)
    points = regressors.points(by_column=True)
    start = without.fit.coefficients
    if ((points @ start[1:] + start[0] > 0) != treated)[saturated].any():
        # An outlier goes against the others' slope, and so holds it at nearly zero.
        return whole
    return ScoreRegression(
        regressors, fit_binary(points, treated, link, weights, start=start), separated
    )


def outside_span(found: Moments, columns: Sequence[Floats]) -> Bools:
    """Whether each unit breaks a linear relation that holds among those with these moments."""
    values = np.column_stack(columns)
    is_constant = np.diag(found.correlation) == 0
    differs = ~np.isclose(values[:, is_constant], found.mean[is_constant], rtol=1e-12, atol=0)
    standard = np.where(is_constant, 0.0, (values - found.mean) / found.sd)
    axes = whitening(found.correlation)
    axes /= np.linalg.norm(axes, axis=0)
    leftover = standard - standard @ axes @ axes.T
    allowed = _OUTSIDE_THE_SPAN * (1 + abs(standard).max(axis=1))
    outside: Bools = differs.any(axis=1) | (abs(leftover).max(axis=1) > allowed)
    return outside
