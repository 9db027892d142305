"""Logit and probit by Newton's method, on whitened regressors."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from matchwise.arrays import Bools, Floats
from matchwise.runtime.threads import in_parallel, one_blas_thread

Link = Literal["logit", "probit"]
# The log-likelihood, its gradient, and minus its Hessian.
Derivatives = tuple[float, Floats, Floats]
_MOST_STEPS = 80
_BLOCK = 8192
# Sums are taken over parts of a fixed size, so that the number of threads cannot change them.
_ROWS_PER_TASK = 8 * _BLOCK
_WARM_UP_ROWS = 8192
# A step that promises less log-likelihood than this gains nothing.
_NO_GAIN = 1e-9
# Well above that, so that every unit that such a step still moves counts as saturated.
_SATURATED = 1e-7


@dataclass(frozen=True, eq=False)
class BinaryFit:
    """``coefficients`` start with the intercept.

    When no maximum was found, ``separation`` is the direction in which the likelihood keeps rising.
    """

    coefficients: Floats
    index: Floats
    log_likelihood: float
    separation: Floats | None = None


@one_blas_thread()
def fit_binary(
    points: Floats,
    treated: Bools,
    link: Link = "logit",
    weights: Floats | None = None,
    penalty: float = 0.0,
    start: Floats | None = None,
    over_all_units: Callable[[Floats], Derivatives] | None = None,
) -> BinaryFit:
    """Maximise the likelihood, less ``penalty / 2`` times the squared slopes.

    It is quickest when ``points`` is stored column by column. If they are only a sample,
    ``over_all_units`` gives the `derivatives` of the whole likelihood at some coefficients.
    """
    signs = np.where(treated, 1.0, -1.0)
    weights = np.ones(len(signs)) if weights is None else weights / weights.mean()
    ridge = np.r_[0.0, np.full(points.shape[1], penalty)]
    coefficients = _start(points, treated, link, weights) if start is None else start
    last_step = np.zeros_like(coefficients)
    best = -np.inf
    derivatives_at = over_all_units or partial(derivatives, points, signs, weights, link=link)
    for _ in range(_MOST_STEPS):
        value, gradient, curvature = derivatives_at(coefficients)
        value -= ridge @ coefficients**2 / 2
        if not value >= best - 1e-9 * abs(best):
            last_step /= 2
            coefficients = coefficients - last_step
            continue
        best = value
        curvature += np.diag(ridge + 1e-18 * np.trace(curvature) + 1e-300)
        try:
            last_step = np.linalg.solve(curvature, gradient - ridge * coefficients)
        except np.linalg.LinAlgError:
            break
        coefficients = coefficients + last_step
        # Newton's error squares at each step, so what is left after this one is rounding.
        if np.abs(last_step).max() < 1e-7:
            return BinaryFit(coefficients, _index(points, coefficients), value)
        gains_nothing = not penalty and gradient @ last_step < _NO_GAIN
        if gains_nothing and np.abs(_index(points, last_step)).max() > 0.01:
            break
    return BinaryFit(coefficients, _index(points, coefficients), best, last_step)


def index_derivatives(
    index: Floats, treated: Bools, link: Link, weights: Floats | None
) -> tuple[Floats, Floats]:
    """The slope of each unit's weighted log-likelihood in its index, and minus its curvature."""
    signs = np.where(treated, 1.0, -1.0)
    _, slope, curvature = _LOG_CDF[link](signs * index)
    weights = np.ones(len(signs)) if weights is None else weights / weights.mean()
    return weights * signs * slope, weights * curvature


def is_saturated(index: Floats, treated: Bools, link: Link, weights: Floats | None) -> Bools:
    """Whether each unit's treatment is predicted so surely that it no longer bears on the fit."""
    slope, _ = index_derivatives(index, treated, link, weights)
    saturated: Bools = (abs(slope) < _SATURATED) & ((index > 0) == treated)
    return saturated


def coefficient_influence(
    regressors: Floats,
    treated: Bools,
    index: Floats,
    link: Link,
    weights: Floats | None,
    gradient: Floats,
) -> Floats:
    """Each unit's share of the error in ``gradient @ coefficients``, at the fitted ``index``."""
    slope, curvature = index_derivatives(index, treated, link, weights)
    information = regressors.T @ (regressors * curvature[:, None])
    direction = np.linalg.pinv(information, hermitian=True) @ gradient
    influence: Floats = slope * (regressors @ direction)
    return influence


def log_odds(index: Floats, link: Link) -> Floats:
    if link == "logit":
        return index
    from scipy.special import log_ndtr

    odds: Floats = log_ndtr(index) - log_ndtr(-index)
    return odds


def log_odds_slope(index: Floats, link: Link) -> Floats:
    """The derivative of the log-odds in the index, which stays finite where p rounds to 0 or 1."""
    if link == "logit":
        return np.ones(len(index))
    slope: Floats = _log_normal(index)[1] + _log_normal(-index)[1]
    return slope


def expit(odds: Floats) -> Floats:
    """Log-odds as probabilities. SciPy's would add its import to every score match."""
    probability: Floats = np.exp(-np.logaddexp(0, -odds))
    return probability


def logit(probability: Floats) -> Floats:
    """Probabilities as log-odds, infinite at 0 and 1."""
    with np.errstate(divide="ignore"):
        odds: Floats = np.log(probability) - np.log1p(-probability)
    return odds


def _start(points: Floats, treated: Bools, link: Link, weights: Floats) -> Floats:
    """On large data, the fit to a slice of it, which saves half the passes over the rest."""
    stride = min(len(points) // _WARM_UP_ROWS, 16)
    if stride >= 4 and 0 < treated[::stride].sum() < len(treated[::stride]):
        part = np.asfortranarray(points[::stride])
        return fit_binary(part, treated[::stride], link, weights[::stride], 1.0).coefficients
    share = np.average(treated, weights=weights)
    intercept = np.log(share / (1 - share)) / (1 if link == "logit" else 1.7)
    start: Floats = np.r_[intercept, np.zeros(points.shape[1])]
    return start


def _index(points: Floats, coefficients: Floats) -> Floats:
    index: Floats = points @ coefficients[1:] + coefficients[0]
    return index


def derivatives(
    points: Floats, signs: Floats, weights: Floats, coefficients: Floats, link: Link
) -> Derivatives:

    def of_part(start: int) -> tuple[float, Floats, Floats]:
        part = slice(start, start + _ROWS_PER_TASK)
        return _sum_derivatives(points[part], signs[part], weights[part], coefficients, link)

    parts = in_parallel(of_part, range(0, len(points), _ROWS_PER_TASK))
    values, gradients, curvatures = zip(*parts, strict=True)
    return sum(values), np.sum(gradients, axis=0), np.sum(curvatures, axis=0)


def _sum_derivatives(
    points: Floats, signs: Floats, weights: Floats, coefficients: Floats, link: Link
) -> tuple[float, Floats, Floats]:
    width = len(coefficients)
    # Beside the weighted regressors stand the weights and the slopes, so one product gives all.
    value = 0.0
    intercept = np.zeros(2)
    products = np.zeros((width + 1, width - 1))
    buffer = np.empty((width + 1, min(_BLOCK, len(points))))
    for start in range(0, len(points), _BLOCK):
        part = slice(start, start + _BLOCK)
        block = np.asfortranarray(points[part])
        weighted = buffer[:, : len(block)]
        log_cdf, slope, curvature = _LOG_CDF[link](signs[part] * _index(block, coefficients))
        value += float(log_cdf @ weights[part])
        np.multiply(slope * signs[part], weights[part], out=weighted[0])
        np.multiply(curvature, weights[part], out=weighted[1])
        np.multiply(block.T, weighted[1], out=weighted[2:])
        intercept += weighted[:2].sum(axis=1)
        # Unlike `@`, this lets other threads run during a product with so few entries.
        products += np.dot(weighted, block)
    both = np.column_stack([np.r_[intercept, products[1]], products])
    return value, both[0], both[1:]


def _log_logistic(margin: Floats) -> tuple[Floats, Floats, Floats]:
    small = np.exp(-np.abs(margin))
    larger_side = 1 / (1 + small)
    slope = np.maximum(small, margin <= 0) * larger_side
    return np.minimum(margin, 0) - np.log1p(small), slope, small * larger_side**2


def _log_normal(margin: Floats) -> tuple[Floats, Floats, Floats]:
    from scipy.special import erfcx, log_ndtr

    log_cdf = log_ndtr(margin)
    # The scaled complementary error function stays exact far out in both tails.
    slope = np.sqrt(2 / np.pi) / erfcx(-margin / np.sqrt(2))
    return log_cdf, slope, slope * (slope + margin)


# Each gives log F at a margin, its first derivative, and minus its second.
_LOG_CDF = {"logit": _log_logistic, "probit": _log_normal}
