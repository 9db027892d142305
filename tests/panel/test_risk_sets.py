"""Risk-set matching, for a treatment that starts during follow-up."""

from datetime import date

import numpy as np
import polars as pl
import pytest

import matchwise as mw
from benchmarks.panels import waiting_list

DEATH = mw.Survival("days", "died", horizon=10)


@pytest.fixture(scope="module")
def patients():
    return waiting_list(300)


def match(data, **options):
    return mw.match_panel(data, covariates="age", **({"start": "waited", "end": "days"} | options))


def risk(times, events, weights, horizon):
    surviving = 1.0
    for time in np.unique(times[events & (times <= horizon)]):
        surviving *= 1 - weights[events & (times == time)].sum() / weights[times >= time].sum()
    return 1 - surviving


def test_risks_are_those_of_the_matched_units_from_each_start(patients):
    panel = match(patients)
    members = panel.matched().join(patients.with_row_index("unit").cast({"unit": int}), on="unit")
    controls = members.filter(treated=False)
    assert (controls["days"] >= controls["start"]).all()
    assert (controls["waited"].fill_null(np.inf) > controls["start"]).all()
    risks = []
    for arm in (members.filter(treated=True), controls):
        is_treated_later = ((arm["waited"] < arm["days"]) & ~arm["treated"]).fill_null(False)
        times = np.where(is_treated_later, arm["waited"], arm["days"]) - arm["start"].to_numpy()
        events = (arm["died"] & ~is_treated_later).to_numpy() & (times > 0)
        risks.append(risk(times, events, arm["weight"].to_numpy(), 10))
    effect = mw.estimate(panel, DEATH, bias_correction=False)
    assert (effect.mean_treated, effect.mean_control) == pytest.approx(risks)


def test_waiting_for_a_useless_treatment_is_not_taken_for_its_effect():
    data = waiting_list(4000)
    lower, upper = mw.estimate(match(data), mw.Survival("days", "died")).interval
    assert 0.8 < lower < 1 < upper < 1.25
    biased = mw.estimate(match(data, controls="never"), mw.Survival("days", "died"))
    assert biased.interval[1] < 0.9
    assert "controls_chosen_by_future" in {finding.code for finding in biased.findings}


def test_a_start_that_needs_the_day_survived_is_no_benefit():
    """With whole days and a high risk, many die on a day on which others start."""
    random = np.random.default_rng(1)
    days, offer = random.geometric([[0.25], [0.15]], (2, 6000))
    waited = np.where(offer < days, offer, np.nan)
    data = pl.DataFrame({"age": random.normal(size=6000), "waited": waited, "days": days})
    panel = match(data.fill_nan(None).with_columns(died=True))
    lower, upper = mw.estimate(panel, mw.Survival("days", "died")).interval
    assert 0.85 < lower < 1 < upper < 1.15


def test_events_at_the_start_are_pointed_out(patients):
    effect = mw.estimate(match(patients), DEATH)
    finding = next(each for each in effect.findings if each.code == "events_at_start")
    assert finding.data["units"] == len(patients.filter("died", waited=pl.col("days")))


def test_follow_up_may_not_run_past_the_designs(patients):
    panel = match(patients.with_columns(hours=24 * pl.col("days")))
    with pytest.raises(mw.MatchwiseError, match="'hours' runs past 'days'"):
        mw.estimate(panel, mw.Survival("hours", "died"))


def test_dates_give_the_same_as_days(patients):
    entered = pl.lit(date(2020, 1, 1)) + pl.duration(days=pl.int_range(pl.len()))
    dated = patients.with_columns(
        entered=entered,
        began=entered + pl.duration(days="waited"),
        left=entered + pl.duration(days="days"),
    )
    panel = match(dated, start="began", end="left", entry="entered")
    expected = mw.estimate(match(patients), DEATH).interval
    assert mw.estimate(panel, DEATH).interval == pytest.approx(expected)
    on_dates = mw.Survival("left", "died", horizon=10)
    assert mw.estimate(panel, on_dates).interval == pytest.approx(expected)
    with pytest.raises(mw.MatchwiseError, match="entry="):
        match(dated, start="began", end="left")


def test_a_row_for_each_day_gives_the_same_as_one_for_each_patient(patients):
    days = pl.int_ranges(0, pl.col("days").cast(int) + 1)
    long = patients.with_row_index("id").with_columns(day=days).explode("day")
    long = long.with_columns(
        treated=(pl.col("day") >= pl.col("waited")).fill_null(False),
        dies=pl.col("died") & (pl.col("day") == pl.col("days")),
    )
    panel = mw.match_panel(long, "treated", "age", unit="id", time="day")
    expected = mw.estimate(match(patients), DEATH).interval
    assert mw.estimate(panel, DEATH).interval == pytest.approx(expected)
    by_day = mw.Survival("day", "dies", horizon=10)
    assert mw.estimate(panel, by_day).interval == pytest.approx(expected)


@pytest.mark.parametrize("method", [mw.Optimal(), mw.Entropy(), mw.Unmatched(), mw.Coarsened()])
def test_other_methods_survive_saving(patients, tmp_path, method):
    panel = match(patients, method=method)
    loaded = mw.load(panel.save(tmp_path / "panel.mw"))
    effect = mw.estimate(loaded, DEATH, data=patients)
    assert effect.interval == mw.estimate(panel, DEATH).interval
    assert effect.interval[0] < 0 < effect.interval[1]


def test_heart_transplants_run_from_their_file(shared_data, tmp_path):
    data = mw.read(shared_data / "clinical" / "jasa.csv")
    panel = mw.match_panel(data, "transplant", ["age", "surgery"], start="wait.time", end="futime")
    death = mw.Survival("futime", "fustat")
    effect = mw.estimate(panel, death)
    assert effect.units == 69
    assert effect.interval[0] < 1 < effect.interval[1]
    assert "Rosenbaum 2001" in mw.report(panel, death, path=tmp_path / "heart.html").read_text()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"waited": pl.col("waited") + 100}, {}, "'waited' comes after 'days'"),
        ({"waited": pl.col("waited").fill_null(0)}, {}, "0 could mean a start"),
        ({"days": pl.when(pl.col("age") > 40).then("days")}, {}, "missing or infinite in 'days'"),
        ({}, {"lags": 2}, "count periods"),
        ({}, {"end": None}, "needs start= and end="),
    ],
)
def test_tables_that_cannot_serve(patients, change, options, message):
    with pytest.raises(mw.MatchwiseError, match=message):
        match(patients.with_columns(**change), **options)


def test_outcomes_that_cannot_serve(patients):
    panel = match(patients.with_columns(relapse=pl.col("days") / 2))
    with pytest.raises(mw.MatchwiseError, match="no outcome by period"):
        mw.estimate(panel, "died")
    with pytest.raises(mw.MatchwiseError, match="Match with end='relapse'"):
        mw.estimate(panel, mw.Survival("relapse", "died"))
    with pytest.raises(mw.MatchwiseError, match="horizons= does not apply"):
        mw.estimate(panel, DEATH, horizons=[0])


def test_a_declared_coding_of_the_status_is_the_one_used_and_reported(patients):
    died = pl.col("died").cast(int)
    data = patients.with_columns(censored=1 - died, how=died * (1 + pl.int_range(pl.len()) % 2))
    panel = match(data)
    reversed_status = mw.Survival("days", "censored", censored=1, horizon=10)
    assert mw.estimate(panel, reversed_status).interval == mw.estimate(panel, DEATH).interval
    effect = mw.estimate(panel, mw.Survival("days", "how", event=2, horizon=10))
    assert effect.event == "2"
    assert [each.data["event"] for each in effect.findings if each.code == "event_coding"] == [
        ["2"]
    ]


def test_a_competing_event_never_stands_in_for_an_event_that_no_member_has(patients):
    before_any_start = pl.DataFrame({"age": [patients["age"][0]], "days": [0], "died": [1]})
    later = patients.with_columns(pl.col("died").cast(int) * 2).filter(
        pl.col("waited").fill_null(1) > 0
    )
    data = pl.concat([later, before_any_start], how="diagonal_relaxed")
    with pytest.raises(mw.MatchwiseError, match="no unit in the design has the event"):
        mw.estimate(match(data), DEATH)


def test_an_event_given_in_two_ways_is_refused(patients):
    panel = match(patients.with_columns(status=2 * pl.col("died").cast(int)))
    with pytest.raises(mw.MatchwiseError, match="given as both 2 and 0"):
        mw.estimate(panel, mw.Survival("days", "status", event=2), event=0)


def test_a_competing_event_may_have_a_column_of_its_own(patients):
    is_cardiac = pl.col("died") & (pl.int_range(pl.len()) % 3 > 0)
    data = patients.with_columns(cardiac=is_cardiac, cause=2 * pl.col("died") - is_cardiac)
    panel = match(data)
    apart = mw.estimate(panel, mw.Survival("days", "cardiac", competing="died", horizon=10))
    together = mw.estimate(panel, mw.Survival("days", "cause", horizon=10))
    assert apart.interval == pytest.approx(together.interval)
    assert "competing_column" in {finding.code for finding in apart.findings}


def test_sensitivity_allows_for_exact_columns(patients):
    data = patients.with_columns(ward=pl.int_range(pl.len()) % 2)
    effect = mw.estimate(match(data, method=mw.Nearest(exact="ward")), DEATH)
    assert 0 < mw.sensitivity(effect).robustness_value < 1
