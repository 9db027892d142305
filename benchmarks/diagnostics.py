"""Balance, the frontier and compare: against MatchIt's summary, and against one match."""

import time
from dataclasses import replace
from functools import partial

import matchwise as mw
from benchmarks.harness import Case, Seconds
from benchmarks.r_peers import in_r
from benchmarks.tables import covariates, table

SIZES = {"usual": (10_000, 100_000), "large": (100_000, 1_000_000)}


def call(function, data, **options):
    return function(data, "treat", covariates(data), **options)


def after_match(job, data):
    """Time `job` on a fresh design, without the match that makes it."""
    design = call(mw.match, data)
    start = time.perf_counter()
    job(design)
    return Seconds(time.perf_counter() - start)


def ami_and_l1(design):
    balance = mw.balance(design)
    return balance.ami, balance.l1


def cases(size):
    treated, controls = SIZES[size]
    one_match = {"our match": partial(call, mw.match)}
    is_usual = size == "usual"

    def case(name, ours, peers=None, target=None, shape="months"):
        return Case(
            f"{name}, {shape}, {treated:,} × {controls:,}",
            partial(table, shape, treated, controls),
            ours,
            peers or {},
            target if is_usual else None,
            size,
        )

    summary = {"MatchIt's summary": in_r("summary")} if is_usual else None
    imbalance = partial(after_match, lambda design: mw.balance(design).imbalance)
    overall = case("AMI and L1 before and after, beside chance", imbalance, one_match)
    return [
        case("Balance table", partial(after_match, mw.balance), summary, 20),
        case("Balance table", partial(after_match, mw.balance), shape="binary"),
        case("Balance and Table 1", partial(after_match, lambda d: mw.balance(d).table_one())),
        case("AMI and L1 after matching", partial(after_match, ami_and_l1), one_match),
        replace(overall, target=None if is_usual else 1),
        case("Mahalanobis frontier", partial(call, mw.frontier), one_match, 1 / 2),
        case("L1 frontier", partial(call, mw.frontier, metric="l1")),
        case("compare", partial(call, mw.compare), one_match, 1 / 20),
        case("Feasible split", partial(after_match, lambda d: mw.feasible_split(d, "y", split=1))),
    ]


CASES = [case for size in SIZES for case in cases(size)]
