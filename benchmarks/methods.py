"""The methods that are neither nearest-neighbour nor optimal matching."""

from dataclasses import replace
from functools import partial

import numpy as np

import matchwise as mw
from benchmarks.harness import Case
from benchmarks.r_peers import in_r
from benchmarks.tables import covariates, table

SIZES = {"small": (185, 2_490), "usual": (10_000, 100_000), "large": (100_000, 1_000_000)}
TENTHS = {"small": (185, 2_490), "usual": (1_000, 5_000), "large": (10_000, 50_000)}


def cases(name, method, shape="months", sizes=SIZES, peers=(), target=None, **options):
    def ours(data):
        return mw.match(data, "treat", covariates(data), method=method(), **options).weights

    for size, (treated, controls) in sizes.items():
        yield Case(
            f"{name}: {shape}, {treated:,} × {controls:,}",
            partial(table, shape, treated, controls),
            ours,
            {peer: in_r(job) for peer, job, at in peers if size in at},
            target if size != "small" else None,
            size,
        )


def by_score(model):
    return lambda: mw.Nearest(distance=mw.Propensity(model=model))


def five_forests(data):
    """What a forest score asks of scikit-learn, with nothing around it."""
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.model_selection import cross_val_predict

    forest = RandomForestClassifier(200, min_samples_leaf=10, n_jobs=-1)
    x = data[covariates(data)].to_numpy()
    return cross_val_predict(forest, x, data["treat"], cv=5, method="predict_proba")


def forest_cases():
    for case in cases("Forest score", by_score("forest"), sizes=TENTHS):
        if case.size == "small":
            yield replace(case, peers={"scikit-learn": five_forests}, target=1 / 1.1)
        else:
            yield case


def many_covariates(rows):
    """Groups that differ a little in each of 58 columns, so that no quick design balances all."""
    data = table("wide", rows * 3 // 10, rows * 7 // 10)
    kept = covariates(data)[:58]
    data[kept] = data[kept].add(0.15 * data["treat"], axis=0)
    return data[["treat", "y", *kept]]


def compare_case(rows, size, target=None):
    def match_and_estimate(data):
        return mw.estimate(mw.match(data, "treat", covariates(data)), "y")

    return Case(
        f"compare: {rows:,} rows and 58 covariates",
        partial(many_covariates, rows),
        lambda data: mw.compare(data, "treat", covariates(data)),
        {"our match and estimate": match_and_estimate},
        target,
        size,
    )


def entropy_by_newton(data):
    """Entropy balancing as one would write it in NumPy, to the same precision."""
    x = data[covariates(data)].to_numpy()
    treated = data["treat"].to_numpy() == 1
    gaps = (x[~treated] - x[treated].mean(axis=0)) / x[treated].std(axis=0)
    coefficients = np.zeros(x.shape[1])
    while True:
        weights = np.exp(gaps @ coefficients)
        weights /= weights.sum()
        means = weights @ gaps
        if np.abs(means).max() < 1e-9:
            return weights
        covariance = (gaps.T * weights) @ gaps - np.outer(means, means)
        coefficients -= np.linalg.solve(covariance, means)


def entropy_cases():
    for case in cases("Entropy", lambda: mw.Entropy()):
        target = 2 if case.size == "large" else None
        yield replace(case, peers={"Newton in NumPy": entropy_by_newton}, target=target)


CASES = [
    *cases("Coarsened", lambda: mw.Coarsened(), peers=[("MatchIt", "coarsened", SIZES)], target=10),
    *cases("Coarsened, k to k", lambda: mw.Coarsened(k_to_k=True)),
    *cases("Exact", lambda: mw.Exact(), "survey"),
    *cases("Subclass, 5", lambda: mw.Subclass(blocks=5), peers=[("MatchIt", "subclass", SIZES)]),
    *cases("Subclass, adaptive, trimmed", lambda: mw.Subclass(), trim="crump"),
    *cases(
        "Genetic, 100 candidates for 5 generations",
        lambda: mw.Genetic(population=100, generations=5, patience=5),
        sizes=TENTHS,
        peers=[("GenMatch", "genetic", ["usual"])],
        target=20,
    ),
    *cases("Cardinality", lambda: mw.Cardinality(), sizes=TENTHS),
    *cases("Cardinality by swaps", lambda: mw.Cardinality(solver="swaps"), "claims", TENTHS),
    *entropy_cases(),
    *cases("Kernel", lambda: mw.Kernel()),
    *cases("Rank distance", lambda: mw.Nearest(distance="rank"), "survey"),
    *cases("Probit score", by_score("probit")),
    *cases("Stepwise score", by_score("stepwise"), "survey", TENTHS),
    *cases("Boosted score", by_score("boosted"), sizes=TENTHS),
    *forest_cases(),
    compare_case(500, "small", target=1 / 30),
    compare_case(5_000, "usual"),
]
