"""Fill the gaps in a baseline from each home's other months."""

import numpy as np

from matchwise.arrays import Bools, Floats

_MOST_HOMES_LEARNT_FROM = 10_000


def fill_gaps(use: Floats, known: Bools) -> None:
    """Set each unknown cell of ``use`` (months by homes) to its best linear prediction.

    The prediction is blind to treatment. A home with no known month gets the monthly means.
    """
    if known.all():
        return
    every = slice(None, None, -(-use.shape[1] // _MOST_HOMES_LEARNT_FROM))
    some, seen = use[:, every] * known[:, every], known[:, every]
    means = some.sum(axis=1) / np.maximum(seen.sum(axis=1), 1)
    levels = ((some - means[:, None]) * seen).sum(axis=0) / np.maximum(seen.sum(axis=0), 1)
    some = np.where(seen, some, means[:, None] + levels)
    _predict(some, seen, *_moments(some))
    _predict(use, known, *_moments(some))


def _moments(use: Floats) -> tuple[Floats, Floats]:
    """The monthly means, and the inverse of a covariance that is shrunk more for fewer homes."""
    months, homes = use.shape
    means = use.mean(axis=1)
    centred = use - means[:, None]
    covariance = centred @ centred.T / homes
    ridge = (np.trace(covariance) / months or 1.0) * (1e-3 + 1 / homes)
    return means, np.linalg.inv(covariance + ridge * np.eye(months))


def _predict(use: Floats, known: Bools, means: Floats, precision: Floats) -> None:
    homes = np.flatnonzero(~known.all(axis=0))
    if not len(homes):
        return
    pattern = np.zeros(len(homes), np.int64)
    for month in known:
        pattern = 2 * pattern + month[homes]
    order = np.argsort(pattern, kind="stable")
    for alike in np.split(homes[order], np.flatnonzero(np.diff(pattern[order])) + 1):
        has = known[:, alike[0]]
        slopes = np.zeros((len(has) - has.sum(), len(has)))
        slopes[:, has] = -np.linalg.solve(precision[~has][:, ~has], precision[~has][:, has])
        predicted = slopes @ use.take(alike, axis=1) + (means[~has] - slopes @ means)[:, None]
        use[np.ix_(~has, alike)] = predicted
