"""Heavily tied data under calipers and anti-exact columns, against brute force."""

from dataclasses import replace

import numpy as np
import pytest

from matchwise.search.assignment import Points, full, optimal, refinement
from matchwise.search.cells import grouping
from matchwise.search.cells.nearest import nearest_groups
from matchwise.search.problem import Limits, Units
from tests.search.problems import allowed_distances
from tests.search.test_assignment import check_full, check_optimal
from tests.search.test_greedy import assert_greedy


@pytest.fixture(autouse=True)
def always_use_cells(monkeypatch):
    monkeypatch.setattr(grouping, "FEW_TIES", 0)
    monkeypatch.setattr(refinement, "FEW_TIES", 0)


def tied_problem(rng, largest):
    """Any mix of calipers, families, strata and poor overlap, on points that are mostly tied."""
    calipers, family_columns = rng.permutation([rng.integers(1, 3), rng.integers(0, 3)])
    dimensions = rng.choice([1, 2, 5])
    family_count = rng.choice([2, 5, largest // 4])
    has_strata, is_mixed, is_discrete = rng.random(3) < 0.3

    def side(shift):
        size = rng.integers(1, largest)
        points = (rng.random((size, dimensions)) < 0.5 + shift / 4) * 1.0
        if is_mixed:
            points[:, 0] *= rng.exponential(size=size)
        values = rng.normal(shift, 1, (size, calipers))
        families = np.minimum(*rng.integers(family_count, size=(2, size, family_columns)))
        return Units(
            points,
            rng.integers(2, size=size) if has_strata else None,
            (values.round() if is_discrete else values) if calipers else None,
            families * 2**40 if family_columns else None,
        )

    widths = tuple(rng.choice([0, 0.1, 0.5, 1, 1, np.inf], calipers))
    limits = Limits(widths, rng.choice([1.2, np.inf, np.inf]), 1e-12)
    return Points(side(rng.choice([0, 1])), side(0), limits)


def table_of(problem):
    return allowed_distances(problem.queries, problem.pool, problem.limits)


@pytest.mark.parametrize("seed", range(60))
def test_nested_neighbours_equal_brute_force(seed):
    rng = np.random.default_rng(seed)
    problem = tied_problem(rng, 300)
    limits = replace(problem.limits, tolerance=rng.choice([0, 0, 0.3]))
    k = rng.choice([1, 3, 40])
    counts = rng.integers(1, 3, len(problem.pool))
    bounds = rng.choice([0, 1, 1.3, np.inf], len(problem.queries)) if seed % 2 else None
    found, parent = nearest_groups(problem.queries, problem.pool, k, limits, counts, bounds=bounds)

    holds = np.eye(len(parent), len(problem.pool))
    for group in np.flatnonzero(parent >= 0):
        holds[parent[group]] += holds[group]
    for query, gaps in enumerate(table_of(problem)):
        kth = np.sort(np.repeat(gaps, counts))[:k][-1]
        if bounds is not None:
            kth = min(kth, bounds[query])
        expected = np.isfinite(gaps) & (gaps**2 <= (kth + limits.slack) ** 2 + limits.tolerance)
        mine = slice(*found.starts[query : query + 2])
        assert np.array_equal(holds[found.index[mine]].sum(axis=0), expected)
        assert np.array_equal(
            (found.distance[mine] @ holds[found.index[mine]])[expected], gaps[expected]
        )


@pytest.mark.parametrize("closest_first", [False, True])
@pytest.mark.parametrize("seed", range(40))
def test_greedy_equals_brute_force(seed, closest_first):
    rng = np.random.default_rng([seed, closest_first])
    problem = tied_problem(rng, 150)
    wanted = rng.integers(1, rng.choice([2, 4]), len(problem.queries))
    capacity = rng.choice([1, 1, 3])
    assert_greedy(problem.queries, problem.pool, wanted, problem.limits, capacity, closest_first)


@pytest.mark.parametrize("seed", range(60))
def test_optimal_and_full_equal_dense_solvers(seed):
    rng = np.random.default_rng(seed)
    problem = tied_problem(rng, 120)
    k = rng.choice([1, 1, 2, 3])
    check_optimal(optimal(problem, k), table_of(problem), k)
    check_full(full(problem), table_of(problem))
