"""Reading a panel, and who is matched in it."""

from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import matchwise as mw

MONTHS = [date(2018 + (8 + k) // 12, (8 + k) % 12 + 1, 1) for k in range(11)]
SPELLINGS = {
    "every other year": [1990 + 2 * k for k in range(10)],
    "from below zero": list(range(-5, 5)),
    "waves": [f"Wave {k}" for k in range(5, 15)],
    "school years": [f"{1995 + k}-{(96 + k) % 100:02}" for k in range(10)],
    "numbers as text": [str(k) for k in range(5, 15)],
    "fractions of a year": [round(2018 + k / 12, 3) for k in range(10)],
    "first days": MONTHS[:10],
    "last days": [month - timedelta(1) for month in MONTHS[1:]],
    "2019-03": [f"{month:%Y-%m}" for month in MONTHS[:10]],
    "201903": [int(f"{month:%Y%m}") for month in MONTHS[:10]],
    "20190301": [int(f"{month:%Y%m%d}") for month in MONTHS[:10]],
    "Mar 2019": [f"{month:%b %Y}" for month in MONTHS[:10]],
    "2019Q1": [f"{2018 + k // 4}Q{k % 4 + 1}" for k in range(10)],
    "Q1 2019": [f"Q{k % 4 + 1} {2018 + k // 4}" for k in range(10)],
    "weeks": [date(2019, 1, 7) + timedelta(weeks=k) for k in range(10)],
}


def relabelled(firms, labels):
    return firms.with_columns(pl.col("year").replace_strict(list(range(2010, 2020)), labels))


def with_starts(firms):
    return firms.with_columns(first=pl.col("year").filter(trained=1).min().over("firm"))


def effects(panel):
    return mw.estimate(panel, "sales", bias_correction=False).table


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_periods_keep_their_order_and_gaps_however_written(firms, on_firms, spelling):
    gappy = firms.filter(pl.col("year") != 2011)
    labels = SPELLINGS[spelling]
    panel = on_firms(relabelled(gappy, labels))
    assert_frame_equal(effects(panel), effects(on_firms(gappy)))
    assert panel.cohorts["start"].to_list() == [labels[4], labels[6], labels[8]]
    assert "No row falls in 1 of them" in panel.findings[0].message


@pytest.mark.parametrize(
    "labels",
    [
        [2000, 2002, 2005, 2007, 2009, 2012, 2014, 2016, 2018, 2020],
        [(2018 + k // 4) * 10 + k % 4 + 1 for k in range(10)],
        [(2018 + k // 4) * 100 + k % 4 + 1 for k in range(10)],
    ],
)
def test_uneven_periods_need_their_spacing_declared(firms, on_firms, labels):
    data = relabelled(firms, labels)
    with pytest.raises(mw.MatchwiseError, match="unevenly spaced"):
        on_firms(data)
    assert_frame_equal(effects(on_firms(data, spacing="consecutive")), effects(on_firms()))


@pytest.mark.parametrize("never", [None, 0, float("inf")])
def test_a_column_of_starts_gives_the_same_design(firms, on_firms, never):
    data = with_starts(firms).with_columns(pl.col("first").fill_null(pl.lit(never)))
    panel = mw.match_panel(data, covariates="size", unit="firm", time="year", start="first")
    assert_frame_equal(effects(panel), effects(on_firms()))


def test_matches_are_nearest_in_the_lags_among_those_not_yet_treated(firms, on_firms):
    panel = on_firms(lags=2, method=mw.Nearest(distance="euclidean", exact="sector"))
    wide = firms.pivot("year", index=["firm", "sector"], values=["size", "trained"])
    for start, unit, distance in panel.pairs.select("start", "unit", "distance").rows():
        own = wide.filter(firm=unit)
        pool = wide.filter(pl.col(f"trained_{start}") == 0, sector=own["sector"][0])
        lags = [f"size_{start - 1}", f"size_{start - 2}"]
        distances = np.linalg.norm(pool[lags].to_numpy() - own[lags].to_numpy(), axis=1)
        assert distance == pytest.approx(distances.min())


def test_nothing_from_the_start_on_is_read(firms, on_firms):
    first_cohort = with_starts(firms).filter(pl.col("first").fill_null(2014) == 2014)
    changed = pl.when(pl.col("year") < 2013).then("size").otherwise("sales")
    panels = [
        on_firms(data, lags=2, anticipation=1)
        for data in (first_cohort, first_cohort.with_columns(size=changed))
    ]
    assert_frame_equal(panels[0].pairs, panels[1].pairs)


def test_balance_by_lag_is_that_of_the_matched_table(on_firms):
    panel = on_firms(covariates=["size", "sector"], lags=2)
    table = mw.balance(panel).table.filter(stage="after")
    assert table["lag"].to_list() == [1, 2, None, None, None]
    matched = panel.matched()
    signed = matched["weight"] * (2 * matched["treated"].cast(int) - 1) / panel.targets_kept
    gaps = [signed.dot(matched[name]) for name in matched.columns[4:]]
    np.testing.assert_allclose(table["difference"], gaps, atol=1e-12)


def test_every_start_is_kept_or_dropped_with_a_reason(firms, on_firms):
    data = with_starts(firms).drop_nulls("first")
    gappy, blank, always = data.filter(first=2014)["firm"].unique().sort()[:3]
    firm = pl.col("firm")
    data = data.filter((firm != gappy) | (pl.col("year") != 2012)).with_columns(
        size=pl.when(firm != blank).then("size"),
        trained=pl.when(firm == always).then(1).otherwise("trained"),
    )
    with pytest.raises(mw.MatchwiseError, match=r"'size' is missing .* only after the start"):
        on_firms(data)
    panel = on_firms(data, lags=2, missing="drop")
    reasons = dict(panel.dropped.select("unit", "reason").rows())
    assert "not observed in every period" in reasons.pop(gappy)
    assert "size is missing" in reasons.pop(blank)
    assert "start is unknown" in reasons.pop(always)
    assert set(reasons) == set(data.filter(first=2018)["firm"])
    assert (panel.estimand, panel.targets_total) == ("Feasible ATT", data["firm"].n_unique())
    assert "cohort_without_candidates" in {finding.code for finding in panel.findings}
    assert blank in on_firms(data, missing="indicator").pairs["unit"]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda d: pl.concat([d, d[3]]), {}, "'firm' '1' has 'year' '2013' in row 4 and in row"),
        (lambda d: d, {"lags": 0}, "covariates from the start of treatment or after"),
        (lambda d: d, {"covariates": ["trained"]}, "tells of the treatment"),
        (lambda d: d, {"covariates": []}, "No covariates"),
        (lambda d: d, {"cluster": "sales"}, "changes over time"),
        (lambda d: d, {"end": "year"}, "Give one of these sets"),
        (lambda d: d.drop_nulls("first"), {"controls": "never"}, "No cohort has any candidates"),
        (lambda d: d.with_columns(trained=pl.col("first").fill_null(0)), {}, "start='trained'"),
        (lambda d: d.with_columns(trained=pl.col("first").is_not_null()), {}, "ever treated"),
        (lambda d: d.with_columns(year="room " + pl.col("year").cast(str)), {}, "should hold dat"),
        (lambda d: d.with_columns(pl.col("first") + 1), {"start": "first"}, "disagree on when"),
        (lambda d: d.with_columns(size=pl.col("first").is_null()), {}, "exactly who is ever"),
    ],
)
def test_refusals(firms, on_firms, change, options, message):
    with pytest.raises(mw.MatchwiseError, match=message):
        on_firms(change(with_starts(firms)), **options)


@pytest.mark.parametrize("method", [mw.Nearest(exact="sector"), mw.Subclass(), mw.Entropy()])
def test_a_saved_design_gives_the_same_study(firms, on_firms, tmp_path, method):
    panel = on_firms(lags=5, method=method, cluster="firm")
    loaded = mw.load(panel.save(tmp_path / "panel.mw"))
    assert "sales" not in loaded.table.data.columns
    later = firms.select("firm", "year", "sales").reverse()
    study = mw.estimate(loaded, "sales", data=later)
    assert_frame_equal(study.table, mw.estimate(panel, "sales").table)
    assert_frame_equal(loaded.dropped, panel.dropped)
    assert_frame_equal(mw.balance(loaded).table, mw.balance(panel).table)
    assert repr(loaded).startswith(repr(panel)[:200])


def test_later_rows_join_on_ids_that_lost_their_zeros(firms, on_firms):
    padded = firms.with_columns(pl.col("firm").cast(str).str.zfill(5))
    panel = on_firms(padded.drop("sales"))
    study = mw.estimate(panel, "sales", data=firms.select("firm", "year", "sales"))
    assert_frame_equal(study.table, mw.estimate(on_firms(padded), "sales").table)
    assert "later_values_ignored" not in {finding.code for finding in study.findings}


def test_later_data_may_not_change_a_covariate(firms, on_firms):
    with pytest.raises(mw.MatchwiseError, match="other values in 'size'"):
        mw.estimate(on_firms(), "size", data=firms.with_columns(pl.col("size") + 1))


def test_the_first_saved_layout_still_opens():
    """The sample matched 40 simulated firms on two lags of size and sales, exactly on sector."""
    panel = mw.load(Path(__file__).with_name("panel-2.mw"))
    data = panel.table.data
    sales = {(firm, year): value for firm, year, value in data["firm", "year", "sales"].rows()}
    total = sum(
        weight * (sales[unit, t] - sales[unit, t - 1] - sales[match, t] + sales[match, t - 1])
        for t, unit, match, _, weight in panel.pairs.rows()
    )
    study = mw.estimate(panel, "sales", horizons=[-2, 0], bias_correction=False)
    assert study.overall.estimate == pytest.approx(total / panel.targets_kept)
    assert study.table["role"].to_list() == ["matched on", "effect"]


def test_report_and_exports(firms, on_firms, tmp_path):
    panel = on_firms(firms.rename({"size": "<b>$size$"}), ["<b>$size$"])
    page = mw.report(
        panel, "sales", path=tmp_path / "panel.html", horizons=range(-3, 3)
    ).read_text()
    assert page.count("<figure") == 4
    assert "<b>$size" not in page
    assert "horizons 0 to 2" in page
    study = mw.estimate(panel, "sales")
    assert_frame_equal(pl.read_parquet(mw.export(study, tmp_path / "s.parquet")), study.table)
    assert_frame_equal(
        pl.read_csv(mw.export(panel, tmp_path / "p.csv", table="pairs")), panel.pairs
    )


def test_the_origin_of_a_covariate_with_gaps_has_no_say_in_an_interaction(firms, on_firms):
    weights = []
    for origin in (0, 50):
        size = pl.when(pl.col("firm") % 4 > 0).then(pl.col("size") + origin)
        data = firms.with_columns(size=size, age=pl.col("firm") * 7 % 11)
        panel = on_firms(data, "size * age", missing="indicator", method=mw.InverseProbability())
        weights.append(panel.matched()["weight"].to_numpy())
    assert weights[0] == pytest.approx(weights[1], rel=1e-5)


@pytest.mark.parametrize("convert", [pl.DataFrame.clone, pl.DataFrame.to_pandas])
def test_later_periods_continue_an_outcome_that_was_matched_on(firms, on_firms, convert):
    is_early = pl.col("year") < 2018
    panel = on_firms(convert(firms.with_columns(pl.when(is_early).then("sales"))), ["sales"])
    later = firms.filter(~is_early).select("firm", "year", "sales")
    expected = mw.estimate(on_firms(firms, ["sales"]), "sales").overall
    assert mw.estimate(panel, "sales", data=later).overall.interval == expected.interval


def test_later_data_may_be_a_file(firms, on_firms, tmp_path):
    firms.select("firm", "year", "sales").write_csv(tmp_path / "later.csv")
    study = mw.estimate(on_firms(firms.drop("sales")), "sales", data=tmp_path / "later.csv")
    assert study.overall.interval == mw.estimate(on_firms(firms), "sales").overall.interval


def test_later_data_does_not_alter_the_covariates_that_are_saved(firms, on_firms, tmp_path):
    with_gaps = firms.with_columns(pl.when(pl.col("firm") % 4 > 0).then("size"))
    panel = on_firms(with_gaps, missing="indicator")
    loaded = mw.load(panel.with_data(firms).save(tmp_path / "panel.mw"))
    assert_frame_equal(loaded.matched(), panel.matched())
