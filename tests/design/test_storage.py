"""A saved design opens whole, and takes outcomes that came later."""

import json
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.linear_model import LogisticRegression

import matchwise as mw
from matchwise.design.registry import METHODS
from tests.design.studies import COVARIATES, codes, people
from tests.design.test_invariants import SETTINGS

STORED = Path(__file__).parent / "designs-1"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "design.mw"


def saved_and_loaded(design, path):
    return mw.load(design.save(path))


def assert_same_study(design, loaded, data, **options):
    np.testing.assert_array_equal(loaded.weights, design.weights)
    np.testing.assert_array_equal(loaded.sets, design.sets)
    np.testing.assert_array_equal(loaded.scores, design.scores)
    assert loaded.dropped.equals(design.dropped)
    assert str(loaded) == str(design)
    assert mw.balance(loaded).table.equals(mw.balance(design).table)
    for correction in (None, False):
        effects = [
            mw.estimate(design, "y", bias_correction=correction, **options),
            mw.estimate(loaded, "y", bias_correction=correction, data=data, **options),
        ]
        numbers = [(effect.estimate, effect.std_error, *effect.interval) for effect in effects]
        np.testing.assert_allclose(*numbers, rtol=1e-12)
        assert effects[0].inference == effects[1].inference


@pytest.mark.parametrize("setting", SETTINGS)
def test_every_method_comes_back_the_same(setting, path):
    name, options = SETTINGS[setting]
    method = METHODS[name](**options)
    data = people(60, 140, seed=7)
    data = data.with_columns(age=pl.when(pl.int_range(200) % 23 > 0).then("age"))
    design = mw.match(
        data, "treat", COVARIATES, method=method, id="id", trim=(0.15, 0.9), missing="drop", seed=3
    )
    loaded = saved_and_loaded(design, path)
    assert loaded.method == method
    assert loaded.details == design.details
    assert_same_study(design, loaded, data.select("y", "id").reverse())
    if design.links is not None:
        assert_frame_equal(loaded.pairs, design.pairs)


def test_formulas_sampling_weights_and_the_score_bootstrap_survive(path):
    data = people(50, 90, seed=1).with_columns(mass=pl.col("noise").exp())
    weighted = mw.match(data, "treat", "log(age) + C(group)", weights="mass", estimand="ATE")
    assert_same_study(weighted, saved_and_loaded(weighted, path), data)
    score = mw.Propensity(model="probit", covariates="age + I(score**2)")
    design = mw.match(data, "treat", COVARIATES, method=mw.Nearest(distance=score), id="id")
    loaded = saved_and_loaded(design, path)
    assert_same_study(design, loaded, data)
    errors = [
        mw.estimate(each, "y", data=data, inference=mw.ScoreBootstrap(draws=19)).std_error
        for each in (design, loaded)
    ]
    assert errors[0] == pytest.approx(errors[1])


@pytest.mark.parametrize(
    "distance",
    [
        mw.Propensity(model=LogisticRegression()),
        mw.Propensity(scores=np.linspace(0.1, 0.9, 140)),
        mw.DistanceMatrix(np.random.default_rng(0).random((50, 90))),
        mw.WeightMatrix(np.eye(2)),
    ],
    ids=lambda distance: type(distance).__name__,
)
def test_settings_that_json_cannot_hold_are_named_and_not_needed(distance, path):
    data = people(50, 90, seed=2)
    design = mw.match(data, "treat", ["age", "income"], method=mw.Nearest(distance=distance))
    loaded = saved_and_loaded(design, path)
    assert_same_study(design, loaded, data)
    assert loaded.method.citations == design.method.citations
    again = saved_and_loaded(loaded, path.with_name("again.mw"))
    assert again.method == loaded.method


def test_the_file_holds_no_other_column_and_no_pickle(path):
    data = people(40, 90, seed=3).with_columns(secret=pl.lit("confidential"))
    method = mw.Nearest(exact="group", caliper={"score": 5})
    mw.match(data, "treat", ["age"], method=method, id="id").save(path)
    with zipfile.ZipFile(path) as archive:
        record, *tables = archive.namelist()
        assert json.loads(archive.read(record))["version"] == 3
        assert b"secret" not in archive.read(record)
        tables = {name: pl.read_parquet(archive.read(name)) for name in tables}
    assert tables.pop("data.parquet").columns == ["id", "treat", "age", "group", "score"]
    outcome = data["y"].to_numpy()
    for table in tables.values():
        assert not any(np.array_equal(column.to_numpy(), outcome) for column in table)


def test_saving_twice_gives_the_same_bytes(path):
    design = mw.match(people(40, 90, seed=3), "treat", COVARIATES)
    assert design.save(path).read_bytes() == design.save(path.with_name("b.mw")).read_bytes()


def test_any_damage_is_refused_or_harmless(path):
    design = mw.match(people(20, 30, seed=4), "treat", COVARIATES)
    whole = design.save(path).read_bytes()
    rng = np.random.default_rng(0)
    refusals = 0
    for place in rng.integers(len(whole), size=150):
        flipped = whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :]
        for damaged in (flipped, whole[:place]):
            path.write_bytes(damaged)
            try:
                loaded = mw.load(path)
            except mw.MatchwiseError:
                refusals += 1
            else:
                assert_frame_equal(loaded.pairs, design.pairs)
    assert refusals > 280


def test_a_newer_file_another_file_and_no_file_are_explained(path):
    with pytest.raises(mw.MatchwiseError, match="Could not open"):
        mw.load(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("design.json", json.dumps({"format": "matchwise design", "version": 99}))
    with pytest.raises(mw.MatchwiseError, match=r"newer matchwise.*Upgrade"):
        mw.load(path)
    path.write_text("id,y\n1,2\n")
    with pytest.raises(mw.MatchwiseError, match="not a design"):
        mw.load(path)


@pytest.mark.parametrize("levels", [["id"], ["group", "id"]])
def test_a_pandas_index_names_the_units(levels, path):
    data = people(40, 90, seed=5).to_pandas().set_index(levels)
    design = mw.match(data, "treat", ["age", "income"])
    loaded = saved_and_loaded(design, path)
    assert loaded.pairs.equals(design.pairs)
    assert_same_study(design, loaded, data[["y"]].sample(frac=1, random_state=0))


class TestLaterData:
    data = people(40, 90, seed=6).with_columns(id=pl.int_range(130) * 7)
    design = mw.match(data.drop("y"), "treat", COVARIATES, id="id")
    expected = mw.estimate(mw.match(data, "treat", COVARIATES, id="id"), "y").estimate

    @pytest.mark.parametrize("id_type", [pl.Int32, pl.Float64, pl.String])
    def test_it_joins_by_id_in_any_order_and_type(self, id_type):
        later = self.data.select(pl.col("id").cast(id_type), "y").sample(fraction=1, shuffle=True)
        for table in (later, later.to_pandas()):
            assert mw.estimate(self.design, "y", data=table).estimate == self.expected

    def test_a_corrected_outcome_replaces_the_old_one(self):
        stale = mw.match(self.data.with_columns(y=0.0), "treat", COVARIATES, id="id")
        assert mw.estimate(stale, "y", data=self.data).estimate == self.expected

    def test_the_designs_own_columns_stay_and_the_effect_says_so(self):
        later = self.data.with_columns(pl.col("age") + 2)
        effect = mw.estimate(self.design, "y", data=later)
        assert effect.estimate == self.expected
        assert "later_values_ignored" in codes(effect)

    def test_strangers_are_counted(self):
        later = pl.concat([self.data, self.data.head(3).with_columns(pl.col("id") + 1)])
        effect = mw.estimate(self.design, "y", data=later)
        assert effect.estimate == self.expected
        (finding,) = (f for f in effect.findings if f.code == "later_data_joined")
        assert finding.data == {"joined": 130, "absent": 0, "left_out": 3}

    def test_a_missing_outcome_points_to_data(self):
        with pytest.raises(mw.MatchwiseError, match="data="):
            mw.estimate(self.design, "y")

    @pytest.mark.parametrize(
        ("change", "message"),
        [
            (lambda data: data.drop("id"), "id 'id' is not in"),
            (lambda data: pl.concat([data, data.head(1)]), "repeats"),
            (lambda data: data.with_columns(pl.col("id") + 1), "No row"),
            (lambda data: data.filter(pl.col("treat") == 0), "missing for 40"),
        ],
    )
    def test_doubt_is_refused(self, change, message):
        with pytest.raises(mw.MatchwiseError, match=message):
            mw.estimate(self.design, "y", data=change(self.data))

    def test_without_an_id_only_the_same_table_will_do(self):
        design = mw.match(self.data.drop("y"), "treat", COVARIATES)
        assert mw.estimate(design, "y", data=self.data).estimate == pytest.approx(self.expected)
        for other in (self.data.reverse(), self.data.select("y"), self.data.head(100)):
            with pytest.raises(mw.MatchwiseError, match="Match with id="):
                mw.estimate(design, "y", data=other)

    def test_an_index_that_only_counts_rows_is_not_trusted(self):
        filtered = self.data.to_pandas().iloc[1:]
        design = mw.match(filtered.drop(columns="y"), "treat", COVARIATES)
        with pytest.raises(mw.MatchwiseError, match="Match with id="):
            mw.estimate(design, "y", data=filtered.reset_index(drop=True))


def test_added_columns_that_clash_are_named_on_the_design_and_in_a_finding():
    data = people(40, 90, seed=6).with_columns(Weight=pl.col("age") * 2)
    design = mw.match(data, "treat", COVARIATES, method=mw.Nearest(replace=False))
    assert design.added_columns == {"weight": "match_weight", "set": "set"}
    assert (design.matched()["match_weight"] == 1).all()
    (finding,) = (f for f in design.findings if f.code == "columns_renamed")
    assert "'match_weight'" in finding.message


@pytest.mark.parametrize(
    ("name", "estimate"), json.loads((STORED / "differences.json").read_text()).items()
)
def test_designs_of_the_first_format_still_open(name, estimate):
    design = mw.load(STORED / f"{name}.mw")
    effect = mw.estimate(design, "y", data=people(), bias_correction=False)
    assert effect.estimate == pytest.approx(estimate)
    assert effect.std_error > 0
    assert design.sample.cluster == "family"
