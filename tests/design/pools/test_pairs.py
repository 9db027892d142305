"""A pool that stays in its files gives the pairs that it gives in memory."""

import numpy as np
import polars as pl
import pytest

import matchwise as mw
from tests.design.pools.tables import X, assert_same_pairs, patients, saved

NUMBERS = X[:4]
SCORE = mw.Propensity(covariates=NUMBERS)
METHODS = {
    "mahalanobis": mw.Nearest(),
    "four": mw.Nearest(neighbors=4),
    "auto": mw.Nearest(neighbors="auto"),
    "scaled": mw.Nearest(distance="scaled", neighbors=2),
    "euclidean": mw.Nearest(distance="euclidean", caliper=2.5),
    "rank": mw.Nearest(distance="rank", neighbors=2),
    "tolerance": mw.Nearest(tie_tolerance=0.2),
    "logit": mw.Nearest(distance=SCORE, caliper=0.001, tie_tolerance=1e-7),
    "separated": mw.Nearest(distance="propensity"),
    "probit": mw.Nearest(distance=mw.Propensity(model="probit", covariates="age * smoker")),
    "penalty": mw.Nearest(distance=mw.Propensity(penalty=30, scale="probability")),
    "supplied": mw.Nearest(distance=mw.Propensity(scores="risk"), caliper=0.0005),
    "score caliper": mw.Nearest(caliper=mw.Caliper(0.01, mw.Propensity(), sd=True)),
    "rules": mw.Nearest(
        caliper=mw.Caliper(0.01, "age", sd=True), exact="region", anti_exact="smoker", neighbors=2
    ),
    "greedy": mw.Nearest(replace=False, exact="region", neighbors=3),
    "greedy score": mw.Nearest(replace=False, exact="region", distance=SCORE, caliper=0.01),
    "random order": mw.Nearest(max_reuse=2, exact="region", order="random"),
    "optimal": mw.Optimal(exact="region", neighbors=2),
    "variable": mw.Optimal(exact="region", neighbors=2, neighbor_range=(1, 3)),
    "full": mw.Full(exact="region"),
    "k to k": mw.Coarsened(bins={"age": "q3", "income": 2, "visits": 2}, k_to_k=True),
}


@pytest.fixture(scope="module")
def table():
    return patients()


@pytest.fixture(scope="module")
def folder(table, tmp_path_factory):
    return saved(table, tmp_path_factory.mktemp("pool") / "files")


@pytest.mark.parametrize("name", METHODS)
def test_pairs_and_counts_are_those_in_memory(table, folder, name):
    options = {"id": "id", "method": METHODS[name]}
    expected = mw.match(table, "treat", X, **options)
    design = mw.match(folder, "treat", X, in_memory=False, **options)
    assert design.sample.pool is not None
    assert_same_pairs(design, expected)
    assert design.estimand == expected.estimand
    assert design.attrition.total(False) == 6_000
    assert design.attrition.counts(False).get(SEPARATED) == expected.attrition.counts(False).get(
        SEPARATED
    )
    if name != "rules":
        assert design.dropped.filter("treated").equals(expected.dropped.filter("treated"))


SEPARATED = "its score is exactly 0 or 1, so the other group has no unit like it"


def test_mahalanobis_pairs_are_those_of_brute_force(table, folder):
    design = mw.match(folder, "treat", NUMBERS, id="id", in_memory=False)
    assert len(design.sample) < 1_000
    treated, controls = (table.filter(treat=arm) for arm in (1, 0))
    inverse = np.linalg.inv(np.cov(table[NUMBERS].to_numpy().T))
    gaps = treated[NUMBERS].to_numpy()[:, None] - controls[NUMBERS].to_numpy()
    nearest = np.einsum("ijk,kl,ijl->ij", gaps, inverse, gaps).argmin(axis=1)
    expected = dict(zip(treated["id"], controls["id"].gather(nearest), strict=True))
    assert dict(design.pairs.select("unit", "match").rows()) == expected


@pytest.mark.parametrize("method", [mw.Nearest(neighbors=2), mw.Entropy(), mw.Coarsened(bins=2)])
def test_neither_the_split_nor_the_order_matters(table, tmp_path, method):
    layouts = [
        saved(table, tmp_path / "one", 1),
        saved(table.sort("treat", "age"), tmp_path / "sorted", 9),
        saved(table.sort("plan", "id"), tmp_path / "text", 4, "csv"),
    ]
    first, *others = (
        mw.match(each, "treat", X, id="id", method=method, in_memory=False) for each in layouts
    )
    for design in others:
        assert design.sample.data["id"].sort().equals(first.sample.data["id"].sort())
        effect, expected = (mw.estimate(each, "y") for each in (design, first))
        assert effect.interval == pytest.approx(expected.interval, rel=1e-6)


@pytest.mark.parametrize("ids", ["id", None])
def test_the_lottery_between_identical_controls_is_the_same(table, folder, ids):
    options = {"id": ids, "method": mw.Nearest(replace=False, exact="region"), "seed": 3}
    covariates = ["visits", "smoker"]
    design = mw.match(folder, "treat", covariates, in_memory=False, **options)
    assert_same_pairs(design, mw.match(table, "treat", covariates, **options))


def test_heavy_ties_within_a_caliper_are_all_kept(table, folder):
    options = {"id": "id", "method": mw.Nearest(caliper={"age": 3})}
    design = mw.match(folder, "treat", ["smoker", "plan"], in_memory=False, **options)
    assert_same_pairs(design, mw.match(table, "treat", ["smoker", "plan"], **options))


@pytest.mark.parametrize("seed", range(6))
def test_untidy_pools_give_the_pairs_of_their_stack(tmp_path, seed):
    """Gaps, other arms, weights, a formula, and spellings that differ from file to file."""
    rng = np.random.default_rng(seed)
    table = patients(seed, 60, 3_000).sort(["id", "plan", "age"][seed % 3])
    late = pl.int_range(pl.len()) > 1_800
    sometimes = [pl.Series(rng.random(len(table)) < 0.03) for _ in range(3)]
    arm = pl.col("treat").replace_strict({1: "drug", 0: "placebo"})
    table = table.with_columns(
        treat=pl.when(sometimes[0]).then(pl.lit("other")).otherwise(arm),
        income=pl.when(~sometimes[1]).then("income"),
        mass=pl.when(sometimes[2]).then(0.0).otherwise("mass"),
        plan=pl.when(late & (pl.col("plan") == "silver")).then(pl.lit("Silver ")).otherwise("plan"),
    )
    folder = saved(table, tmp_path / "pool", 2 + seed, ["csv", "parquet"][seed % 2])
    method = mw.Nearest(neighbors=1 + seed % 3, distance=["mahalanobis", "propensity"][seed // 3])
    options = {"treated": "drug", "control": "placebo", "missing": "drop", "weights": "mass"}
    options |= {"method": method, "id": ["id", None][seed % 2]}
    formula = "log(income) + I(age**2) + plan + C(visits > 2)"
    expected = mw.match(mw.read(folder), "treat", formula, **options)
    design = mw.match(folder, "treat", formula, in_memory=False, **options)
    assert_same_pairs(design, expected)
    for arms in ((), (True,), (False,)):
        assert design.attrition.counts(*arms) == expected.attrition.counts(*arms)


def test_a_condition_that_few_files_meet_names_the_treated(table, tmp_path):
    folder = saved(table.sort("visits"), tmp_path / "pool")
    condition = "visits >= 6 and plan != 'legacy'"
    design = mw.match(folder, condition, ["age", "income"], id="id", in_memory=False)
    assert_same_pairs(design, mw.match(table, condition, ["age", "income"], id="id"))


def test_folder_names_serve_as_columns(table, tmp_path):
    table.write_parquet(tmp_path / "pool", partition_by="region")
    options = {"id": "id", "method": mw.Nearest(exact="region")}
    design = mw.match(tmp_path / "pool", "treat", X, in_memory=False, **options)
    assert_same_pairs(design, mw.match(table, "treat", X, **options))
