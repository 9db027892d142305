"""Seeded, awkward search problems, and their answers by brute force."""

import numpy as np

from matchwise.search.problem import Limits, Units


def correlated(rng, size, dimensions):
    return rng.normal(size=(size, dimensions)).cumsum(axis=1) + 3 * rng.normal(size=(size, 1))


def near_ties(rng, size, dimensions):
    """A lattice, disturbed by less than float32 can see."""
    lattice = rng.integers(0, 4, (size, dimensions)).cumsum(axis=1)
    return lattice + 1e-9 * rng.normal(size=lattice.shape)


def far_clusters(rng, size, dimensions):
    return rng.normal(size=(size, dimensions)) + 1e8 * rng.integers(-1, 2, (size, 1))


SHAPES = {
    "normal": lambda rng, *shape: rng.normal(size=shape),
    "correlated": correlated,
    "binary": lambda rng, *shape: rng.integers(0, 2, shape).astype(float),
    "tenths": lambda rng, *shape: rng.integers(0, 12, shape) / 10,
    "near ties": near_ties,
    "heavy": lambda rng, *shape: rng.standard_t(0.5, shape),
    "far clusters": far_clusters,
    "huge": lambda rng, *shape: 1e60 * correlated(rng, *shape),
    "tiny": lambda rng, *shape: 1e-60 * correlated(rng, *shape),
    "shifted": lambda rng, *shape: 1e12 + correlated(rng, *shape),
    "constant": lambda rng, *shape: np.ones(shape),
    "geometric": lambda rng, *shape: 2.0 ** rng.integers(-90, 90, shape),
}


def random_problem(rng, shape, queries, pool, dimensions=None):
    """Two sides and limits, with each kind of constraint present about a third of the time."""
    size = queries + pool
    points = SHAPES[shape](rng, size, dimensions or rng.choice([1, 1, 2, 3, 7, 12, 17, 40]))
    if rng.random() < 0.2:
        points = points[rng.integers(0, 1 + size // 10, size)]
    if rng.random() < 0.2:
        points[:queries] += 5 * points.std()
    strata = windows = avoid = None
    widths, radius = (), np.inf
    if rng.random() < 0.3:
        strata = rng.integers(0, rng.choice([2, 10, size]), size)
    if rng.random() < 0.3:
        windows = np.column_stack([rng.integers(0, 30, size) / 10, points[:, 0]])
        widths = (rng.choice([0, 0.1, 0.3, np.inf]), rng.choice([0.02, 1]) * points[:, 0].std())
    if rng.random() < 0.3:
        avoid = rng.integers(0, 3, (size, rng.integers(1, 3))) + rng.choice([0, 2**40])
    typical = distances(points[0], points)
    if rng.random() < 0.3:
        radius = np.sort(typical)[size // 10]
    units = Units(points, strata, windows, avoid)
    return (
        units.take(np.arange(queries)),
        units.take(np.arange(queries, size)),
        Limits(widths, radius),
    )


def distances(point, points):
    """Squares are added column by column, which fixes the rounding."""
    return np.sqrt(((points - point) ** 2).cumsum(axis=1)[:, -1])


def allowed_distances(queries, pool, limits):
    """Every pair's distance, and infinity where the pair is not allowed."""
    table = np.empty((len(queries), len(pool)))
    for q, point in enumerate(queries.points):
        gaps = distances(point, pool.points)
        allowed = gaps <= limits.radius
        if pool.strata is not None:
            allowed &= pool.strata == queries.strata[q]
        if pool.caliper_values is not None:
            allowed &= (abs(pool.caliper_values - queries.caliper_values[q]) <= limits.widths).all(
                axis=1
            )
        if pool.anti_exact is not None:
            allowed &= (pool.anti_exact != queries.anti_exact[q]).all(axis=1)
        table[q] = np.where(allowed, gaps, np.inf)
    return table
