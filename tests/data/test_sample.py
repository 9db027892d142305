"""Frames of every kind and type, as `match` reads them."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

import matchwise as mw
from tests.design.studies import COVARIATES, codes, finding, people

DATA = people()


@pytest.fixture(scope="module")
def expected():
    return mw.match(DATA, "treat", COVARIATES).weights


def test_frames_come_back_as_they_went_in(expected):
    for data, kind in [
        (DATA, pl.DataFrame),
        (DATA.lazy(), pl.DataFrame),
        (DATA.to_arrow(), pl.DataFrame),
        (DATA.to_pandas(), pd.DataFrame),
        (DATA.to_pandas().convert_dtypes(), pd.DataFrame),
        (DATA.to_pandas(use_pyarrow_extension_array=True), pd.DataFrame),
        (DATA.to_pandas().astype(object), pd.DataFrame),
    ]:
        design = mw.match(data, "treat", COVARIATES)
        np.testing.assert_allclose(design.weights, expected)
        assert {type(t) for t in (design.pairs, design.dropped, design.matched())} == {kind}


def test_labels_are_the_id_else_a_unique_index_else_the_row():
    data = pd.DataFrame({"treat": [0, 1, 0], "x": [1, 2, 9], "name": list("abc")})
    for index, options, pair in [
        ([7, 8, 9], {"id": "name"}, ["b", "a"]),
        ([7, 8, 9], {}, [8, 7]),
        (pd.MultiIndex.from_tuples([("u", 1), ("u", 2), ("v", 1)]), {}, [("u", 2), ("u", 1)]),
        ([7, 7, 9], {}, [1, 0]),
    ]:
        design = mw.match(data.set_axis(index), "treat", ["x"], **options)
        assert design.pairs.loc[0, ["unit", "match"]].tolist() == pair
        assert list(design.matched().index) == list(index[:2])


def test_repeated_ids_are_refused_unless_declared():
    panel = pl.DataFrame(
        {"firm": list("aabb"), "year": [1, 2, 1, 2], "treat": [0, 1, 0, 0], "x": [1, 1, 5, 3]}
    )
    with pytest.raises(mw.MatchwiseError, match="'firm' repeats for 2 units"):
        mw.match(panel, "treat", ["x"], id="firm")
    method = mw.Nearest(anti_exact="firm")
    design = mw.match(panel, "treat", ["x"], id=["firm", "year"], method=method)
    assert design.pairs.row(0)[:2] == ("a/2", "b/2")


def test_the_callers_data_and_the_design_stay_apart(expected):
    data = DATA.to_pandas().assign(weight=70.0)
    original = data.copy()
    design = mw.match(data, "treat", COVARIATES)
    matched = design.matched()
    pd.testing.assert_frame_equal(data, original)
    assert (matched["weight"] == 70).all()
    np.testing.assert_allclose(matched["match_weight"], expected[expected > 0])
    effect = mw.estimate(design, "y").estimate
    data.loc[:, ["y", "income"]] = 0.0
    data.iloc[:, :] = data.sort_values("age").to_numpy()
    pd.testing.assert_frame_equal(design.matched(), matched)
    assert mw.estimate(design, "y").estimate == effect
    with pytest.raises(ValueError, match="read-only"):
        design.weights[0] = 5


@pytest.mark.parametrize(
    ("labels", "treated"),
    [
        ((False, True), None),
        ((0.0, 1.0), None),
        (("0", "1"), None),
        (("FALSE", "TRUE"), None),
        ((2, 1), 1),
        ((1, 2), "2"),
        ((1, 0), 0),
        ((True, False), False),
        (("waitlist", "Course"), "course"),
    ],
)
def test_treatment_codings(expected, labels, treated):
    data = DATA.with_columns(treat=pl.Series([labels[flag] for flag in DATA["treat"]]))
    design = mw.match(data, "treat", COVARIATES, treated=treated)
    np.testing.assert_allclose(design.weights, expected)
    if treated is not None:
        assert finding(design, "treatment_coding").data["treated"] == str(labels[1])


@pytest.mark.parametrize(
    ("treat", "treated", "message"),
    [
        (pl.col("treat") + 1, None, "'1', '2'. Say which one means treated"),
        (pl.col("treat") + 1, 3, "not 3"),
        (pl.col("group"), "north", "3 values: 'north', 'south', 'west'.*control="),
        (pl.lit(1), None, "has 1: '1'"),
        (pl.when(pl.col("age") > 20).then("treat"), None, "missing or infinite in 'treat'"),
    ],
)
def test_treatment_is_never_guessed(treat, treated, message):
    with pytest.raises(mw.MatchwiseError, match=message):
        mw.match(DATA.with_columns(treat=treat), "treat", COVARIATES, treated=treated)


@pytest.mark.parametrize(("base", "treated"), [(0, None), (0, "yes please"), (4, 5)])
def test_a_labelled_treatment_is_known_by_its_code(tmp_path, expected, base, treated):
    labels = {"treat": {base: f"declined ({base})", base + 1: "Yes please"}}
    data = DATA.with_columns(pl.col("treat") + base).to_pandas()
    data.to_stata(tmp_path / "people.dta", value_labels=labels)
    design = mw.match(mw.read(tmp_path / "people.dta"), "treat", COVARIATES, treated=treated)
    np.testing.assert_allclose(design.weights, expected)


def test_gaps_are_named_and_dropped_only_on_request():
    data = DATA.to_pandas()
    data.loc[[3, 4], "income"] = [np.nan, np.inf]
    data.loc[9, "group"] = None
    data.loc[:, "noise"] = np.nan
    method = mw.Nearest(exact="group")
    with pytest.raises(mw.MatchwiseError, match=r"'income' \(2, first in row 4\), 'group' \(1,"):
        mw.match(data, "treat", COVARIATES, method=method)
    design = mw.match(data, "treat", COVARIATES, method=method, missing="drop")
    assert design.dropped["unit"].tolist() == [3, 4, 9]
    complete = mw.match(data.drop([3, 4, 9]), "treat", COVARIATES, method=method)
    np.testing.assert_allclose(np.delete(design.weights, [3, 4, 9]), complete.weights)


def test_dates_text_numbers_and_awkward_names_match_like_numbers(expected):
    days = pl.Series([date(2020, 1, 1) + timedelta(days=age) for age in DATA["age"]])
    for age in (days, days.cast(pl.Datetime("ns")), days - days.min(), days.cast(pl.String)):
        data = DATA.with_columns(age.alias("Start [date]"), pl.col("income").cast(pl.String))
        design = mw.match(data, "treat", ["start [date]", "income", "score"])
        np.testing.assert_allclose(design.weights, expected)
        assert "stored_as_text" in codes(design)


def test_periods_match_like_dates(expected):
    data = DATA.to_pandas()
    data["age"] = pd.to_datetime(data["age"], unit="D").dt.to_period("D")
    np.testing.assert_allclose(mw.match(data, "treat", COVARIATES).weights, expected)


def test_stray_text_among_numbers_is_an_error_not_a_category():
    data = DATA.with_columns(income=pl.Series(["no read", *map(str, DATA["income"][1:])]))
    with pytest.raises(mw.MatchwiseError, match=r"'income'.*'no read'"):
        mw.match(data, "treat", COVARIATES)


def test_identifiers_among_the_covariates_are_noticed():
    for name in ("id", "row"):
        design = mw.match(DATA.with_row_index("row"), "treat", ["age", name])
        assert finding(design, "identifier_like").data == {"column": name}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((DATA, "treat", ["agee"]), "Did you mean 'age'"),
        ((DATA, "treat", ["age", "treat"]), "treatment 'treat' is among the covariates"),
        ((DATA, "treat", "age + I(treat * 2)"), "treatment 'treat' is among the covariates"),
        ((DATA, "treat", []), "No covariates"),
        ((DATA, "treat", None), "No covariates"),
        ((DATA.with_columns(age=1), "treat", ["age"]), "Every covariate is constant"),
        ((DATA.with_columns(age=["a", "b"]), "treat", ["age"]), "Convert it"),
        ((DATA.clear(), "treat", ["age"]), "no rows"),
        (("people.csv", "treat", ["age"]), "no such file"),
        ((3, "treat", ["age"]), "matchwise.read"),
    ],
)
def test_bad_input_is_explained(arguments, message):
    with pytest.raises(mw.MatchwiseError, match=message):
        mw.match(*arguments)
