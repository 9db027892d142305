"""The whole `match` call with `Nearest`, beside libraries that only search for neighbours."""

from functools import partial

import numpy as np

import matchwise as mw
from benchmarks.harness import Case
from benchmarks.r_peers import in_r
from benchmarks.tables import covariates, table


def ours(data, **options):
    return mw.match(data, "treat", covariates(data), method=mw.Nearest(**options))


def arms(data, distance):
    """The treated and the controls as points, whitened for Mahalanobis distance."""
    points = data[covariates(data)].to_numpy()
    if distance == "mahalanobis":
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(points.T)))
        points = (points - points.mean(axis=0)) @ (axes / np.sqrt(variances))
    treated = data["treat"].to_numpy() == 1
    return np.ascontiguousarray(points[treated]), np.ascontiguousarray(points[~treated])


def pykdtree(queries, pool, k):
    from pykdtree.kdtree import KDTree

    return KDTree(pool).query(queries, k=k)


def scipy(queries, pool, k):
    from scipy.spatial import cKDTree

    return cKDTree(pool).query(queries, k=k, workers=-1)


def faiss(queries, pool, k):
    from faiss import IndexFlatL2

    index = IndexFlatL2(pool.shape[1])
    index.add(pool.astype(np.float32))
    return index.search(queries.astype(np.float32), k)


def peer(search, distance, k, data):
    return search(*arms(data, distance), k)


def name(shape, treated, controls, detail):
    return f"Nearest, {shape}, {treated:,} × {controls:,}, {detail}"


def size(controls):
    return {2_500: "small", 1_000_000: "large", 10_000_000: "huge"}.get(controls, "usual")


def beside_peers(
    shape,
    treated=10_000,
    controls=100_000,
    distance="mahalanobis",
    k=1,
    target=None,
    peers=(pykdtree, scipy, faiss),
):
    return Case(
        name(shape, treated, controls, distance + (f", {k} neighbours" if k > 1 else "")),
        partial(table, shape, treated, controls),
        partial(ours, distance=distance, neighbors=k),
        {search.__name__: partial(peer, search, distance, k) for search in peers},
        target,
        size(controls),
    )


def with_zones(shape, treated, controls):
    data = table(shape, treated, controls)
    return data.assign(zone=np.random.default_rng(1).integers(0, 5_000, len(data)))


def beside_plain(detail, treated=10_000, controls=100_000, shape="months", target=None, **options):
    """A variant that the peers lack, beside our own unconstrained match with replacement."""
    return Case(
        name(shape, treated, controls, detail),
        partial(with_zones, shape, treated, controls),
        partial(ours, **options),
        {"plain match": ours},
        target,
        size(controls),
    )


def on_a_tenth(data, **options):
    return ours(data.iloc[: len(data) // 10], **options)


def beside_a_tenth(detail, treated, controls, **options):
    """Heavy ties under a rule: ten times the rows should cost under 15 times as much."""
    return Case(
        name("binary", treated, controls, detail),
        partial(with_zones, "binary", treated, controls),
        partial(ours, **options),
        {"a tenth of the rows": partial(on_a_tenth, **options)},
        1 / 15,
        size(controls),
    )


def beside_r(package, job, detail, treated, controls, target=None, **options):
    return Case(
        name("months", treated, controls, detail),
        partial(table, "months", treated, controls),
        partial(ours, **options),
        {package: in_r(job)},
        target,
        size(controls),
    )


BY_SCORE = {"distance": "propensity", "replace": False, "caliper": 0.2}
RULES = {"caliper": {"caliper": mw.Caliper(0.2, on="y")}, "anti-exact": {"anti_exact": "zone"}}

# A peer is left out where it is known to take many minutes.
CASES = [
    *(beside_peers(shape, 185, 2_500) for shape in ("survey", "months", "wide", "claims")),
    beside_peers("months", target=12),
    beside_peers("months", distance="euclidean"),
    beside_peers("months", 100_000, 1_000_000, target=22, peers=[pykdtree, faiss]),
    beside_peers("months", 1_000_000, 10_000_000, peers=[]),
    beside_peers("survey"),
    beside_peers("survey", 100_000, 1_000_000, peers=[pykdtree, scipy]),
    beside_peers("hours", distance="euclidean"),
    beside_peers("hours", target=3, peers=[faiss]),
    beside_peers("hours", 100_000, 1_000_000, target=3, peers=[faiss]),
    beside_peers("wide", target=3, peers=[faiss]),
    beside_peers("wide", 100_000, 1_000_000, target=3, peers=[faiss]),
    beside_peers("single", target=2, peers=[pykdtree, scipy]),
    beside_peers("single", 100_000, 1_000_000, target=2, peers=[pykdtree, scipy]),
    beside_peers("binary", target=2),
    beside_peers("binary", 100_000, 1_000_000, target=2, peers=[pykdtree, scipy]),
    beside_peers("claims"),
    beside_peers("claims", 100_000, 1_000_000, peers=[faiss]),
    beside_peers("segments"),
    beside_peers("segments", 100_000, 1_000_000, peers=[faiss]),
    beside_peers("heavy"),
    beside_peers("apart"),
    beside_peers("months", 100_000, 10_000),
    beside_peers("months", k=100),
    beside_plain("5,000 exact strata", exact="zone"),
    beside_plain("tight caliper", caliper=mw.Caliper(0.001, on="y")),
    beside_plain("greedy", replace=False),
    beside_plain("greedy", shape="apart", replace=False),
    beside_plain("greedy", shape="binary", replace=False),
    *(
        beside_a_tenth(f"{detail}{manner}", treated, 10 * treated, replace=replace, **rule)
        for detail, rule in RULES.items()
        for manner, replace in [("", True), (", greedy", False)]
        for treated in (10_000, 100_000)
    ),
    beside_r("MatchIt", "score", "logit, greedy, caliper", 10_000, 100_000, 10, **BY_SCORE),
    beside_r("MatchIt", "score", "logit, greedy, caliper", 100_000, 1_000_000, 10, **BY_SCORE),
    beside_r("Matching", "matching", "beside R", 10_000, 100_000),
]
