from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment, linprog
from scipy.sparse import coo_array
from scipy.spatial.distance import cdist

from matchwise.search.assignment import Matrix, Points, full, optimal, solver
from matchwise.search.problem import Limits, Units
from tests.search import problems


def random_problem(seed, largest=40, dimensions=(1, 1, 2, 5)):
    """Any mix of ties, zero distances, poor overlap and limits."""
    rng = np.random.default_rng(seed)
    dimensions, kind = rng.choice(dimensions), rng.integers(4)
    strata, windows, avoid, radius = rng.random(4) < [0.3, 0.25, 0.2, 0.4]
    shift = rng.choice([0, 0.7, 3])

    def side(shift):
        size = rng.integers(1, largest)
        points = rng.normal(shift, 1, (size, dimensions))
        return Units(
            [points, points.round(), (points > 0.5) * 1.0, points**5][kind],
            rng.integers(3, size=size) if strata else None,
            rng.integers(6, size=(size, 2)) * 1.0 if windows else None,
            rng.integers(3, size=(size, 1)) if avoid else None,
        )

    reach = rng.choice([0, 0.3, 1, 2]) if radius else np.inf
    return Points(side(shift), side(0), Limits((1.0, 3.0) if windows else (), reach + 1e-12, 1e-12))


def dense(problem):
    return problems.allowed_distances(problem.queries, problem.pool, problem.limits)


def check_optimal(pairs, distances, k, tolerance=1e-12):
    """SciPy's dense solver, with a slot for each match and a stand-in for leaving it empty."""
    size, pool = distances.shape
    penalty = 1 + distances.max(axis=0, where=np.isfinite(distances), initial=0).sum()
    empty = np.full((k * size, k * size), np.inf)
    np.fill_diagonal(empty, penalty * np.repeat(np.arange(k, 0, -1), size))
    slot, donor = linear_sum_assignment(np.hstack([np.tile(distances, (k, 1)), empty]))
    query, donor = slot[donor < pool] % size, donor[donor < pool]

    assert len(set(pairs.donor)) == len(pairs.donor)
    assert pairs.distance == pytest.approx(distances[pairs.query, pairs.donor])
    assert sorted(np.bincount(pairs.query, minlength=size)) == sorted(
        np.bincount(query, minlength=size)
    )
    assert pairs.distance.sum() == pytest.approx(
        distances[query, donor].sum(), rel=1e-9, abs=tolerance
    )


def check_full(pairs, distances):
    """The linear programme for an edge cover, whose optimum is whole on a bipartite graph."""
    size = len(distances)
    query, donor = np.nonzero(np.isfinite(distances))
    ends = np.r_[query, size + donor]
    degree = np.bincount(np.r_[pairs.query, size + pairs.donor], minlength=sum(distances.shape))
    assert set(np.flatnonzero(degree)) == set(ends)
    assert (np.minimum(degree[pairs.query], degree[size + pairs.donor]) == 1).all()
    assert pairs.distance == pytest.approx(distances[pairs.query, pairs.donor])
    if len(ends):
        rows = np.unique(ends, return_inverse=True)[1]
        cover = coo_array((np.ones(len(ends)), (rows, np.tile(np.arange(len(query)), 2))))
        best = linprog(distances[query, donor], -cover, -np.ones(cover.shape[0]))
        assert pairs.distance.sum() == pytest.approx(best.fun, rel=1e-8, abs=1e-7)


def same(one, other):
    return set(zip(one.query, one.donor, strict=True)) == set(
        zip(other.query, other.donor, strict=True)
    )


@pytest.fixture(params=[np.inf, 0, -np.inf], ids=["paths", "both", "auction"])
def route(request, monkeypatch):
    """Small problems would never reach the auction by themselves."""
    monkeypatch.setattr(solver, "_GRACE", request.param)
    monkeypatch.setattr(solver, "_WORK_OF_A_SLOT", 0)


@pytest.mark.parametrize("k", [1, 2, 3])
@pytest.mark.parametrize(("largest", "seeds"), [(40, 120), (300, 15)])
def test_optimal_equals_a_dense_solver(route, k, largest, seeds):
    for seed in range(1000 * k, 1000 * k + seeds):
        problem = random_problem(seed, largest)
        check_optimal(optimal(problem, k), dense(problem), k)


@pytest.mark.parametrize(("largest", "seeds"), [(40, 100), (200, 8)])
def test_full_equals_a_linear_programme(route, largest, seeds):
    for seed in range(seeds):
        problem = random_problem(seed, largest)
        check_full(full(problem), dense(problem))


@pytest.mark.parametrize("seed", range(20))
def test_many_dimensions_give_the_same_optima(route, seed):
    problem = random_problem(seed, 250, dimensions=[20])
    if problem.limits.radius < np.inf:
        problem = replace(problem, limits=replace(problem.limits, radius=6.01))
    distances = dense(problem)
    check_optimal(optimal(problem, 1 + seed % 2), distances, 1 + seed % 2)
    check_full(full(problem), distances)


def test_a_matrix_gives_the_same_optima(route):
    for seed in range(50):
        distances = dense(random_problem(seed, 120 if seed % 5 == 0 else 30))
        check_optimal(optimal(Matrix(distances), 1 + seed % 3), distances, 1 + seed % 3)
        check_full(full(Matrix(distances)), distances)


@pytest.mark.parametrize("never", [1e9, 1e100, np.finfo(float).max])
def test_huge_entries_of_a_matrix_do_not_drown_small_ones(never):
    rng = np.random.default_rng(0)
    distances = np.where(rng.random((60, 90)) < 0.7, np.inf, rng.random((60, 90)))
    matrix = Matrix(np.minimum(distances, never))
    check_optimal(optimal(matrix, 1), distances, 1)
    check_full(full(matrix), distances)


def test_the_route_to_the_optimum_does_not_choose_among_ties(monkeypatch):
    cases = [random_problem(seed, 150) for seed in range(60)]
    by_paths = [(optimal(problem, 2), full(problem)) for problem in cases]
    monkeypatch.setattr(solver, "_GRACE", -np.inf)
    for problem, (pairs, stars) in zip(cases, by_paths, strict=True):
        assert same(optimal(problem, 2), pairs)
        assert same(full(problem), stars)


def test_rounding_does_not_choose_among_ties():
    def moved(units, factor):
        return replace(units, points=(units.points * factor + 0.1) / factor)

    for seed in range(150):
        problem = random_problem(seed, 100)
        one, other = (
            Points(moved(problem.queries, factor), moved(problem.pool, factor), problem.limits)
            for factor in (1, 7.3)
        )
        assert same(optimal(one, 1 + seed % 2), optimal(other, 1 + seed % 2))
        assert same(full(one), full(other))


@pytest.mark.parametrize("scale", [1e-120, 1e120])
def test_any_unit_of_distance_serves(scale):
    rng = np.random.default_rng(0)
    queries, pool = rng.normal(size=(2, 100, 3))
    plain, scaled = (Points(Units(queries * s), Units(pool * s), Limits()) for s in (1, scale))
    assert same(optimal(plain, 1), optimal(scaled, 1))


@pytest.mark.parametrize("shape", ["correlated", "tenths", "near ties", "far clusters", "shifted"])
def test_float32_hides_no_pair(route, shape):
    rng = np.random.default_rng(0)
    for k in [1, 2] * 5:
        problem = Points(*problems.random_problem(rng, shape, *rng.integers(70, 200, 2)))
        check_optimal(
            optimal(problem, k),
            dense(problem),
            k,
            tolerance=1e-3 * (shape == "far clusters") + 1e-7,
        )


def test_a_line_is_paired_in_order():
    problem = Points(Units(np.c_[[2.0, 0, 1]]), Units(np.c_[[5.0, 9, 4, 3]]), Limits())
    assert optimal(problem, 1).donor.tolist() == [0, 3, 2]


def test_identical_units_share_a_full_matching_evenly():
    pairs = full(Points(Units(np.zeros((10, 2))), Units(np.zeros((105, 2))), Limits()))
    assert sorted(np.bincount(pairs.query)) == [10] * 5 + [11] * 5


def test_many_identical_units_are_matched_as_groups():
    rng = np.random.default_rng(0)
    queries, pool = (rng.random((2, 100_000, 2)) < [[[0.7]], [[0.5]]]) * 1.0
    pairs = optimal(Points(Units(queries), Units(pool), Limits()), 1)
    cells = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    counts = [np.bincount((side @ [2, 1]).astype(int)) for side in (queries, pool)]
    sums = np.vstack([np.kron(np.eye(4), np.ones(4)), np.kron(np.ones(4), np.eye(4))])
    best = linprog(cdist(cells, cells).ravel(), A_eq=sums, b_eq=np.concatenate(counts))
    assert len(set(pairs.query)) == len(set(pairs.donor)) == 100_000
    assert pairs.distance.sum() == pytest.approx(best.fun)
