"""Matching within each imputation of a long table."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from polars.testing import assert_frame_equal

import matchwise as mw
from tests.design.studies import codes, finding, imputed_people, people

X = ["age", "income"]
STORED = Path(__file__).parent / "designs-2"


@pytest.fixture
def long():
    return imputed_people()


@pytest.fixture
def imputed(long):
    return long.filter(pl.col("m") > 0)


def run(data, imputation="m", **options):
    return mw.match(data, "treat", X, **{"id": "id", **options}, imputation=imputation)


def estimate_of(design, **options):
    return mw.estimate(design, "y", bias_correction=False, **options).estimate


def test_each_imputation_is_matched_as_a_table_of_its_own(imputed):
    method = mw.Nearest(distance="propensity", replace=False, caliper=0.05)
    design = run(imputed.sample(fraction=1, shuffle=True, seed=1), method=method)
    assert list(design.designs) == [1, 2, 3]
    for m in design.designs:
        alone = mw.match(imputed.filter(m=m), "treat", X, id="id", method=method)
        for name in ("pairs", "dropped"):
            stacked = getattr(design, name).filter(imputation=m).drop("imputation")
            assert_frame_equal(stacked, getattr(alone, name), check_row_order=False)
        assert set(design.matched().filter(m=m)["id"]) == set(alone.matched()["id"])
    assert design.estimand == "Feasible ATT"
    assert finding(design, "units_dropped").message.startswith("In imputation 1, and similarly")


@pytest.mark.parametrize("name", [".imp", "_mi_m", "Imputation_", "m"])
@pytest.mark.parametrize("as_frame", [pl.DataFrame, pl.DataFrame.to_pandas])
def test_original_rows_are_set_aside_in_the_open(long, imputed, name, as_frame):
    design = run(as_frame(long.rename({"m": name})), name)
    assert list(design.designs) == [1, 2, 3]
    assert estimate_of(design) == pytest.approx(estimate_of(run(imputed)))
    assert [each.data["rows"] for each in design.reading if each.code == "original_rows"] == [120]
    assert "original_rows" in codes(design)
    assert type(design.pairs) is type(design.matched()) is type(as_frame(long))


def test_a_factor_numbers_imputations_too(long):
    factor = long.with_columns(pl.col("m").cast(pl.String).cast(pl.Categorical))
    assert list(run(factor, missing="indicator").designs) == [1, 2, 3]


def test_imputations_may_be_numbered_from_zero_or_named(imputed):
    assert list(run(imputed.with_columns(pl.col("m") - 1)).designs) == [0, 1, 2]
    named = run(imputed.with_columns(m=pl.format("draw {}", "m")))
    assert named.pairs["imputation"].unique().sort().to_list() == ["draw 1", "draw 2", "draw 3"]


def test_spss_and_stata_files_are_read_as_they_come(long, imputed, tmp_path):
    expected = estimate_of(run(imputed))
    spss = long.rename({"m": "Imputation_"}).drop("id").to_pandas()
    labels = {"Imputation_": {0: "Original data"}}
    pyreadstat.write_sav(spss, tmp_path / "long.sav", variable_value_labels=labels)
    design = run(mw.read(tmp_path / "long.sav"), "Imputation_", id=None)
    assert estimate_of(design) == pytest.approx(expected)

    # In the mlong style, imputations repeat only the incomplete units.
    incomplete = pl.col("age").is_null().any().over("id")
    stata = long.filter(incomplete | (pl.col("m") == 0)).rename({"m": "_mi_m", "id": "_mi_id"})
    stata.to_pandas().to_stata(tmp_path / "long.dta", write_index=False)
    design = run(mw.read(tmp_path / "long.dta"), "_mi_m", id=None)
    assert design.targets_total == 40
    assert estimate_of(design) == pytest.approx(expected)
    assert design.matched()["_mi_m"].unique().sort().to_list() == [1, 2, 3]
    with pytest.raises(mw.MatchwiseError, match="original rows hold 120 units"):
        run(stata.rename({"_mi_m": "m", "_mi_id": "id"}))


def test_without_ids_units_go_by_their_place(imputed):
    design = run(imputed.to_pandas(), id=None)
    assert estimate_of(design) == pytest.approx(estimate_of(run(imputed)))
    assert design.pairs["unit"].max() < 120
    with pytest.raises(mw.MatchwiseError, match="name the units with id="):
        run(imputed.sample(fraction=1, shuffle=True, seed=1), id=None)


def changed(name, value, row):
    return lambda data: data.with_columns(data[name].clone().scatter(row, value))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data.filter(m=1), "at least 2 imputations"),
        (lambda data: data.head(0), "no rows"),
        (lambda data: data.head(359), "Imputations 1 and 3 do not hold the same units: 1 "),
        (lambda data: data.with_columns(treat=pl.col("age") > 25), "disagree on the treatment"),
        (changed("age", None, 130), r"In imputation 2: .* 'age' \(1, first in row 131\)"),
        (changed("m", None, 5), "Say which imputation"),
        (lambda data: pl.concat([data, data.tail(1)]), "In imputation 3: The id 'id' repeats"),
        (lambda data: data.with_columns(m=pl.col("noise")), "holds fractions"),
    ],
)
def test_faulty_imputations_are_refused(imputed, spoil, message):
    with pytest.raises(mw.MatchwiseError, match=message):
        run(spoil(imputed))


@pytest.mark.parametrize("function", [mw.match, mw.balance, mw.compare, mw.frontier])
@pytest.mark.parametrize("name", [".imp", "_mi_m", "Imputation_", "imputation", "imp"])
def test_a_long_table_does_not_pass_as_one_sample(imputed, function, name):
    with pytest.raises(mw.MatchwiseError, match=f"match with imputation='{name}'"):
        function(imputed.rename({"m": name}), "treat", X)


def test_a_column_that_only_sounds_like_imputations_passes():
    assert mw.match(people().rename({"family": "imp"}), "treat", X).targets_kept == 30


def test_later_outcomes_join_by_id_and_by_any_imputation(long, imputed, tmp_path):
    design = run(imputed.drop("y"))
    once = long.filter(m=0).select("id", "y")
    assert estimate_of(design, data=once.reverse()) == pytest.approx(estimate_of(run(imputed)))
    varying = long.with_columns(y=pl.col("y") + pl.col("m") * pl.col("treat"))
    later = varying.select("m", "id", "y", "age").reverse()
    assert estimate_of(design, data=later) == pytest.approx(estimate_of(run(imputed)) + 2)
    later.write_parquet(tmp_path / "later.parquet")
    assert estimate_of(design, data=tmp_path / "later.parquet") == estimate_of(design, data=later)
    with pytest.raises(mw.MatchwiseError, match="no rows in which 'm' is 2"):
        estimate_of(design, data=later.filter(pl.col("m") != 2))


@pytest.mark.parametrize("as_frame", [pl.DataFrame, pl.DataFrame.to_pandas])
def test_a_saved_design_comes_back_the_same(long, as_frame, tmp_path):
    design = run(as_frame(long), method=mw.Nearest(distance="propensity"), trim="common")
    loaded = mw.load(design.save(tmp_path / "design.mw"))
    assert str(loaded) == str(design)
    assert loaded.pairs.equals(design.pairs)
    effects = [mw.estimate(design, "y"), mw.estimate(loaded, "y", data=long)]
    assert effects[0].interval == pytest.approx(effects[1].interval)


def test_designs_of_the_second_format_still_open(long):
    later = long.filter(m=0).select("id", "y")
    indicator = mw.match(long.filter(m=0), "treat", X, id="id", missing="indicator")
    for name, design in {"imputed": run(long), "indicator": indicator}.items():
        loaded = mw.load(STORED / f"{name}.mw")
        assert estimate_of(loaded, data=later) == pytest.approx(estimate_of(design))
        assert_frame_equal(mw.balance(loaded).table, mw.balance(design).table)


def test_balance_is_the_mean_and_the_worst_over_imputations(imputed):
    design = run(imputed)
    result = mw.balance(design, extra="group", by="group")
    own = [mw.balance(each, extra="group").table["smd"] for each in design.designs.values()]
    np.testing.assert_allclose(result.table["smd"], np.mean(own, axis=0))
    np.testing.assert_allclose(result.table["smd_worst"], np.abs(own).max(axis=0))
    assert "p_value" not in result.table.columns
    assert "Within subgroups" in str(result)
    assert "range over imputations" in result.plot().axes[0].get_xlabel()


def test_exports_and_reports_cover_every_imputation(long, tmp_path):
    design = run(long, method=mw.Nearest(distance="propensity"))
    sheets = pd.read_excel(mw.export(design, tmp_path / "design.xlsx"), sheet_name=None)
    assert set(sheets["matched"]["m"]) == set(sheets["pairs"]["imputation"]) == {1, 2, 3}
    page = mw.report(design, "y", path=tmp_path / "report.html").read_text()
    for text in ("each of the 3 imputations", "Barnard, J. and Rubin", "Entropy balancing"):
        assert text in page
    assert "could not be run" not in page


@pytest.mark.parametrize(
    "job",
    [
        lambda design: mw.feasible_split(design, "y"),
        lambda design: mw.model_dependence(design, "y"),
        lambda design: mw.estimate(design, "y", inference=mw.Honest(1)),
        lambda design: mw.balance(design, bootstrap=10),
        lambda design: mw.balance(design).plot("overlap"),
    ],
)
def test_what_cannot_be_pooled_is_refused(imputed, job):
    with pytest.raises(mw.MatchwiseError, match="pool"):
        job(run(imputed))
