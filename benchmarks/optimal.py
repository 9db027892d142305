"""Optimal and full matching."""

from functools import partial

import numpy as np

import matchwise as mw
from benchmarks.harness import Case
from benchmarks.r_peers import in_r
from benchmarks.tables import SHAPES, covariates, table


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


def case(method, treated, controls, size="usual", shape="months", peers=(), target=None, **options):
    settings = ", ".join(f"{name}={value!r}" for name, value in options.items())
    return Case(
        f"{method}({settings}): {shape}, {treated:,} × {controls:,}",
        partial(table, shape, treated, controls),
        matching(method, **options),
        dict(peers),
        target,
        size,
    )


SCIPY = {"SciPy dense": scipy_dense}
CASES = [
    case("Optimal", 185, 2_490, "small", peers=SCIPY),
    case("Optimal", 1_000, 5_000, peers=SCIPY | {"optmatch": in_r("optimal")}, target=2),
    case("Optimal", 10_000, 10_000, peers=SCIPY, target=5),
    case("Optimal", 10_000, 100_000, peers={"our Nearest": matching("Nearest")}, target=1 / 20),
    case("Optimal", 100_000, 1_000_000, "large"),
    case("Optimal", 20_000, 10_000),
    case("Optimal", 10_000, 100_000, neighbors=5),
    case("Optimal", 10_000, 100_000, caliper={"x1": 0.1}),
    case("Optimal", 100_000, 1_000_000, "large", distance="propensity", caliper=0.2, neighbors=3),
    case("Full", 185, 2_490, "small"),
    case("Full", 1_000, 5_000, peers={"optmatch": in_r("full")}, target=100),
    case("Full", 10_000, 100_000),
    case("Full", 100_000, 1_000_000, "large", distance="propensity"),
    *(
        case(method, 10_000, 100_000, shape=shape)
        for method in ("Optimal", "Full")
        for shape in SHAPES
        if shape != "months"
    ),
]
