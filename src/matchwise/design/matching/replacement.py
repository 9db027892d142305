"""Nearest neighbours with replacement: all ties are kept, so no order can matter."""

from dataclasses import replace

import numpy as np

from matchwise.arrays import Floats, Ints
from matchwise.design.estimand import TARGET_ARMS, Estimand
from matchwise.design.links import Links
from matchwise.design.matching.matrix import nearest_in_matrix
from matchwise.distances.space import Space
from matchwise.errors import MatchwiseError
from matchwise.runtime.progress import tracker
from matchwise.search.cells.nearest import nearest_groups
from matchwise.search.duplicates import Groups
from matchwise.search.problem import Limits, Neighbors, Units


def match_with_replacement(
    space: Space,
    target: Estimand,
    neighbors: int,
    tie_tolerance: float = 0.0,
    *,
    controls: Ints | None = None,
    bounds: Floats | None = None,
) -> Links:
    """For the ATT, the search may be among some ``controls``, within each target's ``bounds``."""
    sample = space.sample
    rows = {True: sample.treated_rows, False: sample.control_rows if controls is None else controls}
    if space.embedding.has_far_outliers and not space.rules:
        # Every target will be matched, and one that is too far out would tie with the whole pool.
        space.refuse_unresolved(np.isin(sample.treated, TARGET_ARMS[target]))
    limits = replace(space.limits, tolerance=tie_tolerance * space.embedding.tie_unit)
    # A supplied matrix can tell identical units apart.
    group_rows = space.groups if space.metric.matrix is None else _one_group_each
    groups = {arm: group_rows(rows[arm]) for arm in (True, False)}
    units = {arm: space.units(groups[arm].first) for arm in (True, False)}
    if bounds is not None:
        bounds = bounds[np.searchsorted(rows[True], groups[True].first)]

    # The treated arm's groups come first, then the controls', then any that nest others.
    first_group = {True: 0, False: len(groups[True].first)}
    group_of = np.full(len(sample), -1)
    for arm in (True, False):
        group_of[rows[arm]] = groups[arm].of + first_group[arm]
    parent = np.full(first_group[False] + len(groups[False].first), -1)

    sources = []
    donors = []
    distances = []
    for arm in TARGET_ARMS[target]:
        pool = groups[not arm]
        costs = space.supplied_costs(groups[arm].first, pool.first)
        if costs is None:
            found, nesting = _search(
                units[arm], units[not arm], neighbors, limits, pool.counts, bounds
            )
        else:
            found = nearest_in_matrix(costs, neighbors, limits)
            nesting = None
        number = first_group[not arm] + np.arange(len(pool.first))
        if nesting is not None:
            outer_groups = len(parent) + np.arange(len(nesting) - len(number))
            number = np.concatenate([number, outer_groups])
            parent = np.concatenate([parent, outer_groups])
            parent[number] = np.where(nesting < 0, -1, number[nesting])
        sources.append(found.query + first_group[arm])
        donors.append(number[found.index])
        distances.append(found.distance)
    return Links(
        group_of,
        np.concatenate(sources),
        np.concatenate(donors),
        np.concatenate(distances),
        sample.weights,
        parent if (parent >= 0).any() else None,
    )


def _search(
    queries: Units, pool: Units, neighbors: int, limits: Limits, counts: Ints, bounds: Floats | None
) -> tuple[Neighbors, Ints | None]:
    try:
        return nearest_groups(
            queries, pool, neighbors, limits, counts, tracker("Matching"), bounds=bounds
        )
    except MemoryError as error:
        raise MatchwiseError(
            f"The matches would not fit in memory ({error}). "
            "Ask for fewer neighbours, or a smaller tie_tolerance."
        ) from error


def _one_group_each(rows: Ints) -> Groups:
    return Groups(np.arange(len(rows)), rows, np.ones(len(rows), np.int64))
