import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from statsmodels.stats.weightstats import DescrStatsW

import matchwise as mw
from matchwise.diagnostics.characteristics.summaries import weighted_quantiles
from matchwise.reporting.terminal import as_text

DATA = mw.datasets.cohort(600)
COVARIATES = ["sex", "age", "smoking", "ldl", "diabetes"]
METHODS = [mw.Nearest(neighbors=2), mw.InverseProbability()]


def designed(method):
    return mw.match(DATA, "statin", COVARIATES, missing="indicator", method=method)


def record(one, **keys):
    return one.table.filter(**keys).row(0, named=True)


def cells(one, tmp_path):
    frame = pl.read_csv(mw.export(one, tmp_path / "one.csv"), infer_schema=False)
    return {label.strip(): rest for label, *rest in frame.iter_rows()}


def test_a_weighted_quantile_is_that_of_the_repeated_values():
    rng = np.random.default_rng(0)
    for size in range(1, 40):
        values = rng.normal(size=size).round(1)
        weights = rng.integers(1, 4, size)
        p = np.array([0.25, 0.5, 0.75])
        expected = np.quantile(values.repeat(weights), p, method="averaged_inverted_cdf")
        assert weighted_quantiles(values, weights / 7, p) == pytest.approx(expected)


@pytest.mark.parametrize("method", METHODS)
def test_weighted_figures_match_direct_ones(method):
    design = designed(method)
    one = mw.balance(design).table_one(median="ldl", extra="wellbeing")
    controls = design.matched().filter(statin=0)
    known = controls.drop_nulls("wellbeing")
    row = record(one, covariate="wellbeing", summary="mean", stage="after")
    assert row["mean_control"] == pytest.approx(
        np.average(known["wellbeing"], weights=known["weight"])
    )
    assert row["sd_control"] ** 2 == pytest.approx(
        np.cov(known["wellbeing"], aweights=known["weight"])
    )
    known = controls.drop_nulls("ldl")
    stats = DescrStatsW(known["ldl"].to_numpy(), known["weight"].to_numpy())
    row = record(one, covariate="ldl", summary="median", stage="after")
    quartiles = [row[f"{name}_control"] for name in ("q1", "median", "q3")]
    assert quartiles == pytest.approx(list(stats.quantile([0.25, 0.5, 0.75])))
    share = controls.filter(smoking="never")["weight"].sum() / controls["weight"].sum()
    row = record(one, level="never", stage="after")
    assert row["percent_control"] == pytest.approx(100 * share)
    smoking = one.table.filter(covariate="smoking", stage="after")
    assert smoking["count_control"].sum() == pytest.approx(len(controls))
    gaps = record(one, covariate="ldl", summary="missing", stage="before")
    assert gaps["count_treated"] == pytest.approx(DATA.filter(statin=1)["ldl"].null_count())


def test_differences_are_those_of_balance():
    balance = mw.balance(designed(METHODS[0]))
    table = balance.table_one().table
    ours = table.filter(pl.col("summary") != "category")["smd"].sort()
    theirs = balance.table.filter(pl.col("covariate") != "sex=female")["smd"].sort()
    assert ours.to_list() == pytest.approx(theirs.to_list())
    whole = balance.categories.filter(pl.col("level").is_null(), covariate="smoking")["smd"]
    assert table.filter(summary="category")["smd"].to_list() == pytest.approx(whole.to_list())


@pytest.mark.parametrize("denominator", ["treated", "control", "pooled"])
def test_the_denominator_can_be_chosen(denominator):
    treated, control = (DATA.filter(statin=arm)["age"] for arm in (1, 0))
    variances = {"treated": treated.var(), "control": control.var()}
    variance = variances.get(denominator, sum(variances.values()) / 2)
    one = mw.balance(DATA, "statin", ["age"]).table_one(denominator=denominator)
    expected = (treated.mean() - control.mean()) / variance**0.5
    assert record(one, stage="before")["smd"] == pytest.approx(expected)


def test_rows_come_in_the_users_order_with_a_yes_or_no_once(tmp_path):
    labels = {"age": "Age", "smoking=never": "Never smoked", "treated": "Statin", "died": "Death"}
    balance = mw.balance(designed(METHODS[0]))
    one = balance.table_one(columns=["muscle_pain", "smoking", "age", "sex"], labels=labels)
    assert list(cells(one, tmp_path)) == [
        *("Units", "Effective sample size", "muscle_pain, n (%)", "smoking, n (%)"),
        *("current", "former", "Never smoked", "Missing", "Age, mean (SD)", "sex: male, n (%)"),
    ]
    pain = DATA.filter(statin=1)["muscle_pain"] == "Yes"
    assert (
        cells(one, tmp_path)["muscle_pain, n (%)"][0] == f"{pain.sum()} ({100 * pain.mean():.1f})"
    )
    assert "Statin after" in as_text(one, 200)
    printed = as_text(balance, 200)
    assert "sex=male" in printed and "sex=female" not in printed
    assert any("SMD before" in line and "SMD after" in line for line in printed.splitlines())


def test_a_formula_is_described_by_its_columns_and_a_file_gives_labels(tmp_path):
    pyreadstat.write_dta(DATA.to_pandas(), tmp_path / "c.dta", column_labels={"age": "Age, years"})
    method = mw.Nearest(exact="sex")
    design = mw.match(
        mw.read(tmp_path / "c.dta"), "statin", "log(age) + age:diabetes", method=method
    )
    expected = ["Age, years, mean (SD)", "diabetes, n (%)", "sex: male, n (%)"]
    assert list(cells(mw.balance(design).table_one(), tmp_path))[2:] == expected
    loaded = mw.load(design.save(tmp_path / "d.mw"))
    assert list(cells(mw.balance(loaded).table_one(), tmp_path))[2:] == expected


def test_awkward_columns(tmp_path):
    data = pd.DataFrame(
        {
            "t": [1, 1, 0, 0],
            "x": [1.0, 2, 3, 5],
            "day": pd.date_range(datetime.date(2020, 1, 1), periods=4, freq="2D"),
            "coded": [1, 2, 2, 2],
            "never": 0,
            "same": 7,
            "one_arm": [3.5, None, None, None],
            "nothing": np.nan,
        }
    )
    one = mw.balance(data, "t", ["x"]).table_one(columns=list(data)[2:])
    assert isinstance(one.table, pd.DataFrame)
    found = cells(one, tmp_path)
    assert found["day, mean (SD)"][0] == "2020-01-02 (1.4)"
    assert found["coded: 2, n (%)"][:2] == ["1 (50.0)", "2 (100.0)"]
    assert found["never, n (%)"] == ["0 (0.0)", "0 (0.0)", "0.000"]
    assert found["same, mean (SD)"][0] == "7.0 (0.0)"
    assert found["one_arm, mean (SD)"] == ["3.5 (–)", "–", "–"]
    assert found["Missing"][:2] == ["2 (100.0)", "2 (100.0)"]


def test_imputations_are_averaged_even_where_one_lacks_a_level():
    base = DATA.with_columns(pl.col("smoking").fill_null("never"))
    rare = DATA.with_columns(pl.col("smoking").fill_null("pipe"), age=pl.col("age") + 1)
    long = pl.concat([base.with_columns(m=1), rare.with_columns(m=2)])
    design = mw.match(long, "statin", ["age", "smoking"], id="patient", imputation="m")
    one = mw.balance(design).table_one()
    treated = DATA.filter(statin=1)
    assert record(one, covariate="age")["mean_treated"] == pytest.approx(
        treated["age"].mean() + 0.5
    )
    assert record(one, level="pipe")["count_treated"] == pytest.approx(
        treated["smoking"].null_count() / 2
    )
    assert one.table.filter(stage="after")["percent_control"].sum() == pytest.approx(100)


@pytest.mark.parametrize("method", [mw.Nearest(caliper=0.05), mw.Entropy()])
def test_a_panel_is_described_at_its_lags(method):
    data = mw.datasets.firms(300)
    panel = mw.match_panel(data, "trained", "size", unit="firm", time="year", lags=2, method=method)
    balance = mw.balance(panel)
    one = balance.table_one(extra="sales")
    size = one.table.filter(covariate="size").sort("stage", "lag")
    expected = balance.table.sort("stage", "lag")["smd"]
    assert size["smd"].to_list() == pytest.approx(expected.to_list())
    controls = panel.matched().filter(treated=False)
    earlier = controls.with_columns(year=pl.col("start") - 1, firm="unit").join(
        data, ["firm", "year"]
    )
    assert record(one, covariate="sales", stage="after")["mean_control"] == pytest.approx(
        np.average(earlier["sales"], weights=earlier["weight"])
    )


def test_risk_sets_are_described():
    data = DATA.with_columns(waited=pl.when(statin=1).then((pl.col("years") / 2).floor()))
    panel = mw.match_panel(data, covariates=["age", "sex"], start="waited", end="years")
    balance = mw.balance(panel)
    smds = balance.table_one().table.sort("stage", "covariate")["smd"]
    expected = balance.table.sort("stage", "covariate")["smd"]
    assert smds.to_list() == pytest.approx(expected.to_list())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"median": "sex"}, "no median"),
        ({"median": "years"}, "extra="),
        ({"extra": "agee"}, "Did you mean"),
        ({"labels": {"Age": "Age"}}, "Did you mean 'age'"),
        ({"denominator": "all"}, "should be one of"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(mw.MatchwiseError, match=message):
        mw.balance(DATA, "statin", ["age", "sex"]).table_one(**options)


def test_a_report_relabels_it(tmp_path):
    one = mw.balance(mw.match(mw.datasets.cohort(200), "statin", ["age"])).table_one()
    labels = {"age": "Years lived", "treated": "Statin users"}
    page = mw.report(one, path=tmp_path / "one.html", labels=labels).read_text()
    cells = page[page.index("<table") : page.index("</table>")]
    assert "Years lived" in cells
    assert "Statin users" in cells
