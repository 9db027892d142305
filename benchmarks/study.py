"""A whole study (match, balance, estimate), also on shapes that nothing was tuned to."""

from functools import partial

import matchwise as mw
from benchmarks.harness import Case
from benchmarks.nearest import peer, pykdtree, size, with_zones
from benchmarks.tables import covariates


def study(data, **options):
    design = mw.match(data, "treat", covariates(data), method=mw.Nearest(**options))
    return mw.balance(design).table, mw.estimate(design, "y")


def case(shape, treated=10_000, controls=100_000, detail="", peers=(), target=None, **options):
    return Case(
        f"Whole study, {shape}, {treated:,} × {controls:,}{detail and ', '}{detail}",
        partial(with_zones, shape, treated, controls),
        partial(study, **options),
        {search.__name__: partial(peer, search, "mahalanobis", 1) for search in peers},
        target,
        size(controls),
    )


CASES = [
    case("survey", 185, 2_500),
    case("months"),
    case("months", 100_000, 1_000_000, peers=[pykdtree], target=5),
    case("months", 1_000_000, 10_000_000),
    *(case(shape, 100_000, 1_000_000) for shape in ("survey", "single", "binary", "heavy")),
    *(case(shape) for shape in ("wide", "apart")),
    case("months", 100_000, 10_000),
    case("months", detail="100 neighbours", neighbors=100),
    case("months", detail="5,000 exact strata", exact="zone"),
]
