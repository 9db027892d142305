"""Exact nearest neighbours, ties included."""

from collections.abc import Callable

import numpy as np

from matchwise.arrays import Ints
from matchwise.search.problem import Limits, Neighbors, Units


def nearest(
    queries: Units,
    pool: Units,
    k: int,
    limits: Limits = Limits(),  # noqa: B008
    *,
    counts: Ints | None = None,
    progress: Callable[[float], None] | None = None,
) -> Neighbors:
    """Find each query's ``k`` nearest allowed units, and every unit tied with the last.

    Pool row ``j`` stands for ``counts[j]`` identical units. A query with fewer than ``k``
    allowed units gets them all.
    """
    counts = np.ones(len(pool), np.int64) if counts is None else counts
    index, distance = [], []
    for q, point in enumerate(queries.points):
        gaps = np.sqrt(((pool.points - point) ** 2).sum(1))
        allowed = gaps <= limits.radius
        if pool.strata is not None and queries.strata is not None:
            allowed &= pool.strata == queries.strata[q]
        if pool.windows is not None and queries.windows is not None:
            allowed &= (abs(pool.windows - queries.windows[q]) <= limits.widths).all(1)
        if pool.avoid is not None and queries.avoid is not None:
            allowed &= (pool.avoid != queries.avoid[q]).all(1)
        rows = np.flatnonzero(allowed)
        rows = rows[np.argsort(gaps[rows], kind="stable")]
        last = np.searchsorted(counts[rows].cumsum(), k)
        if last < len(rows):
            rows = rows[
                gaps[rows] ** 2 <= (gaps[rows[last]] + limits.slack) ** 2 + limits.tolerance
            ]
        index.append(rows)
        distance.append(gaps[rows])
    starts = np.cumsum([0, *map(len, index)])
    return Neighbors(starts, np.concatenate(index), np.concatenate(distance))
