from dataclasses import replace

import numpy as np
import pytest

from matchwise.search.greedy import rounds, supply
from matchwise.search.greedy.rounds import greedy
from matchwise.search.problem import Limits, Units
from tests.search.problems import SHAPES, allowed_distances, random_problem


def by_brute_force(table, wanted, capacity, closest_first, slack):
    """Each query's matches, and how many times it had a tie among its nearest."""
    table = table.copy()
    matches, uses, ties = [[] for _ in table], np.zeros(table.shape[1], int), 0
    for done in range(wanted.max()):
        waiting = list(np.flatnonzero(wanted > done))
        while waiting:
            choosing = waiting if closest_first else waiting[:1]
            gaps = table[choosing]
            if np.isinf(gaps.min()):
                del waiting[: len(choosing)]
                continue
            tied = np.argwhere((gaps <= gaps.min() + slack).T)
            unit, query = tied[0, 0], waiting.pop(tied[0, 1])
            ties += len(tied) > 1
            matches[query].append(unit)
            uses[unit] += 1
            table[query if uses[unit] < capacity else slice(None), unit] = np.inf
    return matches, ties


def assert_greedy(queries, pool, wanted, limits, capacity, closest_first):
    found, ties = greedy(
        queries, pool, wanted, limits, capacity=capacity, closest_first=closest_first
    )
    table = allowed_distances(queries, pool, limits)
    matches, true_ties = by_brute_force(table, wanted, capacity, closest_first, limits.slack)
    assert [list(part) for part in np.split(found.index, found.starts[1:-1])] == matches
    assert np.array_equal(found.distance, table[found.query, found.index])
    assert closest_first or ties == true_ties


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("closest_first", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_equals_brute_force(shape, closest_first, seed):
    rng = np.random.default_rng([seed, closest_first, *shape.encode()])
    sizes = rng.choice([1, 30, 200]), rng.choice([1, 40, 200, 600])
    queries, pool, limits = random_problem(rng, shape, *sizes)
    if shape == "tenths":
        limits = replace(limits, slack=1e-12)
    wanted = rng.integers(0, rng.choice([2, 5]), len(queries)) + rng.integers(2)
    assert_greedy(queries, pool, wanted, limits, rng.choice([1, 1, 2, 10]), closest_first)


@pytest.mark.parametrize("seed", range(30))
def test_a_single_score_equals_brute_force(seed):
    rng = np.random.default_rng(seed)
    has_strata = seed % 3 == 0

    def side(size, shift):
        points = rng.normal(shift, 1, (size, 1)).round(rng.choice([1, 8]))
        return Units(points, rng.integers(4, size=size) if has_strata else None)

    queries = side(rng.choice([1, 40, 150]), rng.choice([0, 2]))
    pool = side(rng.choice([1, 50, 300]), 0)
    limits = Limits(radius=rng.choice([0.1 + 1e-12, np.inf]), slack=1e-12)
    wanted = rng.integers(0, 4, len(queries))
    assert_greedy(queries, pool, wanted, limits, 1, False)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("closest_first", [False, True])
def test_putting_off_chains_and_rebuilding_trees_changes_no_pair(shape, closest_first, monkeypatch):
    monkeypatch.setattr(rounds, "_FEWEST_TO_PUT_OFF", 0)
    monkeypatch.setattr(rounds, "_BATCH_GAIN", 200)
    monkeypatch.setattr(rounds, "_STEPS_PER_CALL", 7)
    monkeypatch.setattr(supply, "_FEWEST_TO_REBUILD", 0)
    rng = np.random.default_rng([closest_first, *shape.encode()])
    for pool_size, most_wanted, capacity in [(200, 1, 1), (150, 3, 2)]:
        queries, pool, limits = random_problem(rng, shape, 200, pool_size)
        if shape == "tenths":
            limits = replace(limits, slack=1e-12)
        wanted = 1 + rng.integers(most_wanted, size=len(queries))
        assert_greedy(queries, pool, wanted, limits, capacity, closest_first)


@pytest.mark.parametrize("closest_first", [False, True])
def test_a_large_pool_in_many_dimensions_is_used_up_as_by_sorting(closest_first):
    size = 1500
    points = np.random.default_rng(4).normal(size=(2 * size, 8))
    queries = Units(points[:size] + 0.2)
    pool = Units(points[size:])
    found, _ = greedy(queries, pool, np.ones(size, int), Limits(), closest_first=closest_first)

    table = allowed_distances(queries, pool, Limits())
    in_turn = table.argsort(axis=1) + size * np.arange(size)[:, None]
    expected = {}
    used = set()
    for place in (table.argsort(axis=None) if closest_first else in_turn.ravel()).tolist():
        query, unit = divmod(place, size)
        if query not in expected and unit not in used:
            expected[query] = unit
            used.add(unit)
    assert dict(zip(found.query, found.index, strict=True)) == expected


@pytest.mark.parametrize("closest_first", [False, True])
def test_distant_groups_that_exhaust_the_pool(closest_first):
    points = np.random.default_rng(0).normal(size=(1300, 3))
    queries, pool = Units(points[:700] + 10), Units(points[700:])
    assert_greedy(queries, pool, np.ones(700, int), Limits(), 1, closest_first)


@pytest.mark.parametrize("closest_first", [False, True])
def test_identical_units_pair_up_in_row_order(closest_first):
    size = 200_000
    units = Units(np.zeros((size, 2)))
    found, ties = greedy(units, units, np.ones(size, int), Limits(), closest_first=closest_first)
    assert np.array_equal(found.index, np.arange(size))
    assert ties == size - 1


def test_ties_that_overlap_still_give_a_full_matching():
    points = np.random.default_rng(1).normal(size=(1000, 2))
    queries, pool = Units(points[:500]), Units(points[500:])
    found, _ = greedy(queries, pool, np.ones(500, int), Limits(slack=0.2), closest_first=True)
    assert sorted(found.index) == list(range(500))
    gaps = np.linalg.norm(queries.points - pool.points[found.index], axis=1)
    assert found.distance == pytest.approx(gaps)


def test_distinct_distances_leave_nothing_to_ties():
    points = np.random.default_rng(2).normal(size=(900, 2))
    wanted = np.full(300, 2)
    assert (
        greedy(Units(points[:300]), Units(points[300:]), wanted, Limits(), closest_first=True)[1]
        == 0
    )


@pytest.mark.parametrize(("queries", "pool"), [(0, 5), (5, 0)])
def test_empty_sides(queries, pool):
    sides = Units(np.zeros((queries, 2))), Units(np.zeros((pool, 2)))
    found, ties = greedy(*sides, np.ones(queries, int), Limits())
    assert (found.starts.tolist(), ties) == ([0] * (queries + 1), 0)
