"""How fitting the propensity score changes the variance (Abadie and Imbens 2016)."""

import numpy as np

from matchwise.arrays import Floats, Ints
from matchwise.design.design import Design
from matchwise.distances.space import Space
from matchwise.effects.contrast import Contrast
from matchwise.effects.local import Neighborhoods, covariate_space, matched_space
from matchwise.stats.binary_regression import log_odds_slope


def is_adjustable(design: Design) -> bool:
    """Whether all targets were matched, with free reuse, on a maximum-likelihood score alone."""
    space = design.space
    return (
        space is not None
        and design.sample.pool is None
        and space.metric.score is not None
        and space.metric.score.regressors is not None
        and design.neighbor_rule is not None
        and space.strata is None
        and not space.anti_exact
        and not space.calipers
        and bool(design.unit_weights.is_target.sum() == _targets_in_sample(design))
    )


def score_adjustment(contrast: Contrast, size: int, distance: str) -> float:
    """What to add to the known-score variance. Local moments use ``size`` units of an arm."""
    design = contrast.design
    outcome = contrast.outcome
    sample = design.sample
    space = matched_space(design)
    score = design.score
    assert score is not None and score.regressors is not None
    assert score.index is not None and score.link is not None
    assert design.neighbor_rule is not None
    everyone = np.arange(len(sample))
    y = outcome.values
    regressors = np.column_stack([np.ones(len(sample)), score.regressors.points()])
    probability = {True: score.probability, False: np.exp(-np.logaddexp(0, score.log_odds))}
    slope = log_odds_slope(score.index, score.link)
    density = slope * probability[True] * probability[False]
    information = regressors.T @ (regressors * (slope * density)[:, None])
    pools = {arm: sample.arm(arm)[outcome.known[sample.arm(arm)]] for arm in (True, False)}

    def covariances(arm: bool, weights: Floats) -> Floats:
        near = Neighborhoods(space, everyone, pools[arm], size)
        return np.array([weights @ near.covariance(column, y) for column in regressors.T])

    def quadratic(vector: Floats) -> float:
        return float(vector @ np.linalg.pinv(information, hermitian=True) @ vector)

    # Fitting the score takes out the error that its regressors explain: the paper's c.
    if design.target == "ATE":
        explained = sum(covariances(arm, slope * probability[not arm]) for arm in (True, False))
        return -quadratic(np.asarray(explained) / contrast.total)
    own = design.target == "ATT"
    effect = contrast.difference if own else -contrast.difference
    means = {arm: _means_of_others(space, y, pools[arm], size) for arm in (True, False)}
    explained = (density * (means[own] - means[not own] - effect)) @ regressors
    explained += covariances(own, density) + covariances(not own, slope * probability[own] ** 2)
    # It also moves the estimand, which is an average over one arm: the paper's derivative term.
    by_covariates = covariate_space(design, distance)
    neighbors = design.neighbor_rule.count
    imputed = {}
    for arm, pool in pools.items():
        others = np.setdiff1d(everyone, pool, assume_unique=True)
        imputed[arm] = y.copy()
        imputed[arm][others] = Neighborhoods(by_covariates, others, pool, neighbors).mean(y)
    derivative = (density * (imputed[own] - imputed[not own] - effect)) @ regressors
    return quadratic(derivative / contrast.total) - quadratic(explained / contrast.total)


def _targets_in_sample(design: Design) -> int:
    sample = design.sample
    return len(sample) if design.target == "ATE" else len(sample.arm(design.target == "ATT"))


def _means_of_others(space: Space, values: Floats, pool: Ints, size: int) -> Floats:
    """For every unit, the mean over the ``size`` nearest of ``pool``, itself left out."""
    means = np.empty(len(values))
    outside = np.setdiff1d(np.arange(len(values)), pool, assume_unique=True)
    means[outside] = Neighborhoods(space, outside, pool, size).mean(values)
    near = Neighborhoods(space, pool, pool, size + 1)
    means[pool] = (near.mean(values) * near.counts - values[pool]) / np.maximum(near.counts - 1, 1)
    return means
