"""Optimal, full and greedy matching."""

from functools import partial

import numpy as np

import matchwise as mw
from benchmarks.harness import Case
from benchmarks.r_peers import in_r
from benchmarks.released import released
from benchmarks.tables import SHAPES, covariates, table

SIZES = {2_490: "small", 500_000: "large", 1_000_000: "large"}


def matching(method, **options):
    def run(data):
        return mw.match(
            data, "treat", covariates(data), method=getattr(mw, method)(**options)
        ).weights

    return run


def scipy_dense(data):
    from scipy.optimize import linear_sum_assignment
    from scipy.spatial.distance import cdist

    x, treated = data[covariates(data)].to_numpy(), data["treat"].to_numpy() == 1
    points = x @ np.linalg.cholesky(np.linalg.inv(np.cov(x.T)))
    return linear_sum_assignment(cdist(points[treated], points[~treated]))


def case(method, treated, controls, shape="months", peers=(), target=None, **options):
    settings = ", ".join(f"{name}={value!r}" for name, value in options.items())
    return Case(
        f"{method}({settings}): {shape}, {treated:,} × {controls:,}",
        partial(table, shape, treated, controls),
        matching(method, **options),
        dict(peers),
        target,
        SIZES.get(controls, "usual"),
    )


def beside_released(method, treated, controls, shape="months", target=None, **options):
    return case(method, treated, controls, shape, released(method, **options), target, **options)


SCIPY = {"SciPy dense": scipy_dense}
TIMES_RELEASED = {"hours": 3, "wide": 3}
CASES = [
    case("Optimal", 185, 2_490, peers=SCIPY),
    case("Optimal", 1_000, 5_000, peers=SCIPY | {"optmatch": in_r("optimal")}, target=2),
    case("Optimal", 10_000, 10_000, peers=SCIPY, target=5),
    beside_released("Optimal", 100_000, 1_000_000, target=2),
    case("Optimal", 100_000, 1_000_000, "claims"),
    case("Optimal", 20_000, 10_000),
    case("Optimal", 10_000, 100_000, neighbors=5),
    case("Optimal", 10_000, 100_000, neighbors=2, neighbor_range=(1, 4)),
    case("Optimal", 10_000, 100_000, caliper={"x1": 0.1}),
    case("Optimal", 100_000, 1_000_000, distance="propensity", caliper=0.2, neighbors=3),
    case("Full", 185, 2_490),
    case("Full", 1_000, 5_000, peers={"optmatch": in_r("full")}, target=100),
    case("Full", 1_000, 5_000, max_set_size=4),
    case("Full", 100_000, 10_000),
    case("Full", 100_000, 1_000_000),
    case("Full", 100_000, 1_000_000, distance="propensity"),
    *(
        beside_released(method, 10_000, 100_000, shape, TIMES_RELEASED.get(shape))
        for method in ("Optimal", "Full")
        for shape in SHAPES
    ),
    beside_released("Nearest", 185, 2_490, replace=False),
    beside_released("Nearest", 50_000, 50_000, target=2, replace=False),
    beside_released("Nearest", 50_000, 50_000, "claims", replace=False),
    beside_released("Nearest", 50_000, 50_000, "segments", replace=False),
    case("Nearest", 500_000, 500_000, replace=False),
]
