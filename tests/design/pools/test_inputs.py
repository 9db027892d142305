"""When a pool stays in its files, what is refused, and where the work is done."""

import polars as pl
import pytest

import matchwise as mw
from matchwise.cli import main
from matchwise.design.pools import scope
from matchwise.runtime import memory
from tests.design.pools.tables import X, assert_same_pairs, patients, saved


@pytest.fixture(scope="module")
def table():
    return patients(treated=40, controls=3_000)


@pytest.fixture
def folder(table, tmp_path):
    return saved(table, tmp_path / "pool")


def test_small_files_are_read_whole_for_any_design(table, folder):
    options = {"id": "id", "method": mw.Optimal(), "estimand": "ATT", "trim": "common"}
    expected = mw.match(table, "treat", X[:4], **options)
    for source in (folder, str(folder / "*.parquet"), sorted(folder.iterdir())):
        assert_same_pairs(mw.match(source, "treat", X[:4], **options), expected)


def test_large_files_are_left_alone_if_the_design_allows(folder, monkeypatch):
    monkeypatch.setattr(scope, "MOST_CELLS_READ_WHOLE", 30_000)
    assert mw.match(folder, "treat", X).sample.pool is not None
    assert mw.match(folder, "treat", X, in_memory=True).sample.pool is None
    assert mw.match(folder, "treat", X, method=mw.Optimal()).sample.pool is None
    monkeypatch.setattr(scope, "_BYTES_PER_CELL", 1e6)
    monkeypatch.setattr(memory, "available", lambda: 1e9)
    with pytest.raises(mw.MatchwiseError, match=r"must hold the whole pool.*with exact="):
        mw.match(folder, "treat", X, method=mw.Optimal())


def test_a_pool_no_larger_than_the_random_sample_is_held(table, tmp_path):
    folder = saved(table.head(500), tmp_path / "small")
    design = mw.match(folder, "treat", X, in_memory=False)
    expected = mw.match(table.head(500), "treat", X)
    assert mw.estimate(design, "y").interval == mw.estimate(expected, "y").interval


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"estimand": "ATE"}, "Estimate the ATT"),
        ({"trim": "crump"}, "caliper"),
        ({"missing": "indicator"}, "missing='drop'"),
        ({"method": mw.Optimal()}, "exact="),
        ({"method": mw.Nearest(replace=False)}, "exact="),
        ({"method": mw.InverseProbability()}, "Entropy"),
        ({"method": mw.Subclass(exact="region")}, "blocks="),
        ({"method": mw.Nearest(distance=mw.Propensity(model="forest"))}, "scores="),
        ({"covariates": "poly(age, 2)"}, r"I\(age\*\*2\)"),
        ({"treatment": "scale(age) > 2"}, "Write its terms out"),
    ],
)
def test_other_designs_are_refused_with_a_way_forward(folder, options, remedy):
    arguments = {"treatment": "treat", "covariates": X, **options}
    with pytest.raises(mw.MatchwiseError, match=f"needs the whole pool in memory.*{remedy}"):
        mw.match(folder, in_memory=False, **arguments)


@pytest.mark.parametrize("option", [{"client": "tcp://127.0.0.1:1"}, {"in_memory": False}])
def test_options_on_files_are_refused_for_a_frame(table, option):
    with pytest.raises(mw.MatchwiseError, match="applies to files"):
        mw.match(table, "treat", X, **option)


def test_a_gap_is_placed_in_its_file(table, folder):
    path = folder / "part-003.parquet"
    rows = pl.read_parquet(path)
    rows.with_columns(rows["age"].scatter(17, None)).write_parquet(path)
    with pytest.raises(mw.MatchwiseError, match=r"'age' \(1, first in row 18 of 'part-003"):
        mw.match(folder, "treat", X, in_memory=False)


def test_a_file_that_is_there_twice_is_refused(folder):
    (folder / "part-009.parquet").write_bytes((folder / "part-001.parquet").read_bytes())
    with pytest.raises(mw.MatchwiseError, match="The id 'id' repeats"):
        mw.match(folder, "treat", X, id="id", in_memory=False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("treated", X), "Did you mean 'treat'"),
        (("treat", ["agee"]), "Did you mean 'age'"),
        (("visits > 99", ["age"]), "holds for no row"),
        (("visits >= 0", ["age"]), "holds for every row"),
        (("plan", ["age"]), "Say which to compare"),
    ],
)
def test_the_usual_checks_apply(folder, arguments, message):
    with pytest.raises(mw.MatchwiseError, match=message):
        mw.match(folder, *arguments, in_memory=False)


@pytest.mark.parametrize("method", [mw.Nearest(distance="rank"), mw.Optimal(exact="region")])
def test_a_cluster_gives_the_same_design(folder, method):
    distributed = pytest.importorskip("distributed")
    options = {"id": "id", "method": method}
    cluster = distributed.LocalCluster(n_workers=2, processes=False, dashboard_address=None)
    with cluster, distributed.Client(cluster) as client:
        design = mw.match(folder, "treat", X, client=client, **options)
    expected = mw.match(folder, "treat", X, in_memory=False, **options)
    assert design.sample.data.equals(expected.sample.data)
    assert_same_pairs(design, expected)


@pytest.mark.parametrize("ids", [[], ["--id", "id"]])
def test_the_command_filters_and_takes_the_treated_from_their_own_file(table, tmp_path, ids):
    table.filter(treat=1).drop("treat").write_csv(tmp_path / "treated.csv")
    folder = saved(table.filter(treat=0).drop("treat"), tmp_path / "pool", suffix="csv")
    line = ["match", str(folder), "--treated-file", str(tmp_path / "treated.csv"), *ids]
    line += [
        "--covariates",
        "age,inc*",
        "--where",
        "plan != 'legacy' and age > 30",
        "--outcome",
        "y",
    ]
    for name in ("in-memory", "no-in-memory"):
        assert main([*line, f"--{name}", "--out", f"pairs={tmp_path / name}.csv"]) == 0
    held, left = (pl.read_csv(tmp_path / f"{name}.csv") for name in ("in-memory", "no-in-memory"))
    assert held[:, :2].equals(left[:, :2])


def test_a_fill_code_that_unsettles_a_score_is_named(table, tmp_path):
    first_treated = table["treat"].arg_max()
    spoiled = table.with_columns(table["income"].clone().scatter(first_treated, 1e12))
    folder = saved(spoiled, tmp_path / "spoiled")
    with pytest.raises(mw.MatchwiseError, match=r"'income' holds 1e\+12"):
        mw.match(folder, "treat", X[:4], method=mw.Nearest(distance="propensity"), in_memory=False)
