from dataclasses import replace

import numba
import numpy as np
import pytest

from matchwise.search import lanes
from matchwise.search.lanes import WIDE
from matchwise.search.neighbors import nearest as neighbors
from matchwise.search.neighbors.nearest import nearest
from matchwise.search.neighbors.screen import fill_screen, screen_leaf, screen_limit, screen_size
from matchwise.search.problem import Limits, Units
from tests.search.problems import SHAPES, allowed_distances, correlated, random_problem


def assert_exact(queries, pool, k, limits=Limits(), counts=None):  # noqa: B008
    found = nearest(queries, pool, k, limits, counts=counts)
    counts = np.ones(len(pool), int) if counts is None else counts
    assert len(found.starts) == len(queries) + 1
    for q, gaps in enumerate(allowed_distances(queries, pool, limits)):
        rows = np.argsort(gaps, kind="stable")[: np.isfinite(gaps).sum()]
        last = np.searchsorted(counts[rows].cumsum(), k)
        if last < len(rows):
            reach = gaps[rows[last]] + limits.slack
            rows = rows[gaps[rows] ** 2 <= reach * reach + limits.tolerance]
        mine = slice(*found.starts[q : q + 2])
        assert np.array_equal(found.index[mine], rows)
        assert np.array_equal(found.distance[mine], gaps[rows])


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("seed", range(12))
def test_equals_brute_force(shape, seed):
    rng = np.random.default_rng([seed, *shape.encode()])
    sizes = rng.choice([1, 30, 150]), rng.choice([1, 40, 65, 700, 2500])
    queries, pool, limits = random_problem(rng, shape, *sizes)
    limits = replace(limits, slack=rng.choice([0, 1e-12, 0.01]), tolerance=rng.choice([0, 0, 1e-5]))
    counts = rng.integers(1, 5, len(pool)) if rng.random() < 0.3 else None
    assert_exact(queries, pool, rng.choice([1, 1, 2, 5, 100, 1500]), limits, counts)


@pytest.mark.parametrize("shape", ["normal", "tenths", "near ties", "heavy"])
@pytest.mark.parametrize("seed", range(6))
def test_a_bound_leaves_out_only_what_lies_beyond_its_ties(shape, seed):
    rng = np.random.default_rng([seed, *shape.encode()])
    queries, pool, limits = random_problem(rng, shape, 100, 900)
    limits = replace(limits, slack=1e-7, tolerance=rng.choice([0, 0.01]))
    k = rng.choice([1, 4])
    table = np.sort(allowed_distances(queries, pool, limits))
    bounds = table[np.arange(100), rng.integers(0, 6, 100)] * rng.choice([0.1, 0.9, 1, 1], 100)
    unbounded = nearest(queries, pool, k, limits)
    found = nearest(queries, pool, k, limits, bounds=bounds)
    farthest = (bounds[unbounded.query] + limits.slack) ** 2 + limits.tolerance
    kept = unbounded.distance**2 <= farthest * (1 + 2e-15)
    assert np.array_equal(found.query, unbounded.query[kept])
    assert np.array_equal(found.index, unbounded.index[kept])


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("seed", range(4))
def test_screened_leaves_lose_no_neighbour(shape, seed):
    """Pools with enough leaves and dimensions that most of the search goes through screens."""
    rng = np.random.default_rng([seed, *shape.encode()])
    queries, pool, limits = random_problem(rng, shape, 70, 6000, rng.choice([5, 12, 31]))
    limits = replace(limits, slack=rng.choice([0, 1e-12]), tolerance=rng.choice([0, 0, 1e-5]))
    assert_exact(queries, pool, rng.choice([1, 1, 3, 10]), limits)


@pytest.mark.parametrize("dimensions", [5, 6, 48, 301])
@pytest.mark.parametrize("size", [1e-30, 1e-12, 1, 1e14])
@pytest.mark.parametrize("gap", [0, 1e-6, 1e-3, 1, 1e3])
def test_a_screen_passes_a_unit_that_lies_on_the_bound(dimensions, size, gap):
    """Also when every coordinate is almost half a step off, in the direction that parts the two."""
    rng = np.random.default_rng(dimensions)
    queries = rng.normal(size=(dimensions, WIDE))
    queries[:, ::4] *= rng.random((dimensions, 1)) ** 20
    units = queries + gap * abs(rng.normal(size=queries.shape))
    for rows, off in [(queries, 0.49), (units, -0.49)]:
        steps = np.linalg.norm(rows, axis=0) / 32_000
        worst = (np.round(rows / steps) + off) * steps
        worst[0] = np.sqrt(np.maximum((32_000 * steps) ** 2 - (worst[1:] ** 2).sum(axis=0), 0))
        rows[:, 1::2] = worst[:, 1::2]
    queries, units = (
        (size * rows).clip(-1e15, 1e15).astype(np.float32) for rows in (queries, units)
    )
    bounds = ((queries.astype(float) - units) ** 2).sum(axis=0)
    screens = np.zeros((2, 1, screen_size(dimensions)), np.float32)
    assert lanes_that_pass_their_own_unit(queries, units, bounds, screens) == WIDE


@numba.njit
def lanes_that_pass_their_own_unit(queries, units, bounds, screens):
    fill_screen(screens[0], 0, queries, 0, WIDE, len(queries))
    fill_screen(screens[1], 0, units, 0, WIDE, len(queries))
    limits = np.empty(WIDE, np.float32)
    for lane in range(WIDE):
        limits[lane] = screen_limit(screens[0], lane, bounds[lane], len(queries))
    count = 0
    for lane in range(WIDE):
        count += (screen_leaf(screens[0], limits, -1, screens[1], 0, 1 << lane, 0) >> lane) & 1
    return count


@pytest.mark.parametrize("is_x86", [True, False])
def test_pair_products_are_exact_in_both_spellings(is_x86, monkeypatch):
    monkeypatch.setattr(lanes, "_IS_X86", is_x86)

    @numba.njit
    def add_products(total, a, b):
        start = lanes.load_wide(total, 0)
        lanes.store(total, 0, lanes.add_pair_products(start, lanes.load_wide(a, 0), b[0]))

    a, b = np.random.default_rng(0).integers(-32_001, 32_002, (2, WIDE, 2), np.int16)
    total = np.arange(WIDE, dtype=np.int32)
    add_products(*(values.view(np.float32).ravel() for values in (total, a, b)))
    assert np.array_equal(total, np.arange(WIDE) + a.astype(int) @ b[0])


@pytest.mark.parametrize("threads", [1, 7])
def test_any_number_of_threads_is_exact(threads, monkeypatch):
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
    points = correlated(np.random.default_rng(0), 25_000, 3).round(1)
    assert_exact(Units(points[:300]), Units(points), 3)


def test_more_dimensions_than_a_vector_holds():
    points = correlated(np.random.default_rng(1), 1500, 130)
    assert_exact(Units(points[:70]), Units(points[70:]), 2)


@pytest.mark.parametrize("shift", [0, 100, 10_000])
@pytest.mark.parametrize("shifted", [1, 24])
def test_neighbours_closer_together_than_float32_can_tell(shift, shifted):
    """Each query has three units almost equally near, in a crowd far from the pool's middle."""
    rng = np.random.default_rng(shift)
    crowd = 0.3 * rng.normal(size=(6000, 24))
    crowd[:, :shifted] += shift * rng.choice([-1, 1], (len(crowd), 1))
    queries, steps = crowd[:256], rng.normal(size=(256, 3, 24))
    steps /= np.linalg.norm(steps, axis=2, keepdims=True) * (1 + 1e-9 * rng.random((256, 3, 1)))
    pool = np.vstack([crowd[256:], *(queries[:, None] + steps)])
    assert_exact(Units(queries), Units(pool), 1)


@pytest.mark.parametrize("k", [1, 3, 250])
def test_units_too_far_for_float32_are_ranked_exactly(k):
    rng = np.random.default_rng(k)
    points = correlated(rng, 300, 3)
    points[::4] *= 10.0 ** rng.integers(10, 100, (75, 3))
    assert_exact(Units(points[:60]), Units(points[60:]), k)


def test_the_sides_must_have_the_same_columns():
    points = np.zeros((3, 2))
    with pytest.raises(ValueError, match="same columns"):
        nearest(Units(points), Units(points, caliper_values=points), 1, Limits((1, 1)))


def test_more_queries_than_points():
    points = np.random.default_rng(2).normal(size=(5000, 4))
    assert_exact(Units(points[100:]), Units(points[:100]), 1)


@pytest.mark.parametrize(("queries", "pool"), [(0, 5), (5, 0), (0, 0)])
def test_empty_sides(queries, pool):
    found = nearest(Units(np.zeros((queries, 2))), Units(np.zeros((pool, 2))), 1)
    assert found.starts.tolist() == [0] * (queries + 1)
    assert len(found.index) == len(found.distance) == 0


def test_without_coordinates_every_allowed_unit_ties():
    strata = np.arange(300) % 3
    found = nearest(Units(np.zeros((1, 0)), strata[1:2]), Units(np.zeros((300, 0)), strata), 1)
    assert found.index.tolist() == list(range(1, 300, 3))


def test_layout_and_type_of_the_arrays_do_not_matter():
    points = np.asfortranarray(np.random.default_rng(3).integers(0, 50, (400, 6)))
    strata = (np.arange(400) % 2).astype(np.int8)
    assert_exact(Units(points[:50, ::2], strata[:50]), Units(points[:, ::2], strata), 2)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_coordinates_must_be_finite(value):
    points = np.random.default_rng(4).normal(size=(200, 3))
    points[150, 1] = value
    with pytest.raises(ValueError, match="finite"):
        nearest(Units(points[:5]), Units(points), 1)


def test_an_absurd_answer_is_refused(monkeypatch):
    monkeypatch.setattr(neighbors, "available", lambda: 1e9)
    everyone = Units(np.zeros((100_000, 1)))
    with pytest.raises(MemoryError, match="pairs"):
        nearest(everyone, everyone, 1)


def test_progress_rises_to_one():
    points = Units(np.random.default_rng(5).normal(size=(20_000, 2)))
    shares = []
    nearest(points, points, 1, progress=shares.append)
    assert shares == sorted(shares)
    assert shares[-1] == 1
