"""Randomised dispatch, the hours around events, and forecasts."""

import json
from datetime import date

import numpy as np
import polars as pl
import pytest

import matchwise as mw
from matchwise.cli import main
from matchwise.stats.least_squares import regress
from tests.energy.response.studies import codes, lowered, run, windows


@pytest.fixture(scope="module")
def groups(summer):
    """All 160 homes take part, in two groups."""
    return summer.participants.select("id", treated=True, group=pl.Series(["A", "B"] * 80))


def test_a_home_is_one_cluster_as_participant_and_as_control(summer, groups):
    events = summer.events.with_columns(group=pl.Series(["A", "B", "A"]))
    result = run(
        summer, participants=groups, events=events, design="randomized", model="difference"
    )
    readings = summer.intervals.filter(pl.col("start").dt.hour().is_between(16, 18))
    daily = readings.group_by("id", date=pl.col("start").dt.date()).agg(pl.mean("kwh"))
    usual = daily.join(result.days.filter(role="baseline"), on="date")
    usual = usual.group_by("id", date="event_day").agg(usual=pl.mean("kwh"))
    called = events.select(date=pl.col("start").dt.date(), called="group")
    rows = daily.join(usual, on=["id", "date"]).join(groups, on="id").join(called, on="date")
    fit = regress(
        (rows["usual"] - rows["kwh"]).to_numpy(),
        (rows["group"] == rows["called"]).to_numpy()[:, None] * 1.0,
        absorb=[rows["date"].rank("dense").to_numpy().astype(int) - 1],
        clusters=rows["id"].rank("dense").to_numpy().astype(int) - 1,
    )
    assert result.kw == pytest.approx(fit.coefficients[0], abs=1e-6)
    assert result.kw_std_error == pytest.approx(np.sqrt(fit.covariance[0, 0]), rel=0.03)
    assert result.by_event["homes"].to_list() == [80, 80, 80]


def test_without_other_homes_the_undispatched_are_controls_with_a_warning(summer, groups):
    events = summer.events.with_columns(group=pl.Series(["A", "B", "A"]))
    assumed = run(summer, participants=groups, events=events)
    declared = run(summer, participants=groups, events=events, design="randomized")
    assert assumed.kw == declared.kw
    assert codes(assumed) - codes(declared) == {"assumed_randomized"}
    assert abs(declared.validation.slope - 1) > 1e-3
    with pytest.raises(mw.MatchwiseError, match="design='randomized'"):
        run(summer, participants=groups, events=events, design="opt-in")
    with pytest.raises(mw.MatchwiseError, match="no event leaves any undispatched"):
        run(summer, participants=groups)
    with pytest.raises(mw.MatchwiseError, match="Leave method= out"):
        run(summer, participants=groups, events=events, method=mw.Optimal())


def test_reading_in_two_passes_changes_no_randomised_result(summer, groups, monkeypatch):
    events = summer.events.with_columns(group=pl.Series(["A", "B", "A"]))
    options = {"participants": groups, "events": events, "after": 8}
    in_one_pass = run(summer, **options)
    monkeypatch.setattr("matchwise.energy.response.study.ONE_PASS_BYTES", 0)
    assert run(summer, **options).energy.equals(in_one_pass.energy)


def test_homes_held_out_are_compared_whole_and_within_segments(summer):
    options = {"participants": summer.participants, "model": "difference"}
    result = run(summer, design="randomized", **options)
    houses = summer.participants.filter(segment="house")
    alone = run(summer, method=mw.Unmatched(), **options | {"participants": houses})
    assert result.segments["house"].kw_interval == pytest.approx(alone.kw_interval)


@pytest.mark.parametrize(("after", "usable_hours"), [(0, 0), (1, 2), (2, 1)])
def test_a_group_is_no_control_in_its_own_event_or_snapback(summer, groups, after, usable_hours):
    spans = [("2024-06-12 12:00", "2024-06-12 15:00"), ("2024-06-12 16:00", "2024-06-12 18:00")]
    events = windows(*spans, group=["A", "B"])
    result = run(summer, participants=groups, events=events, after=after)
    assert result.by_event["hours"].to_list() == [3, usable_hours]


def test_homes_that_have_yet_to_enrol_are_no_controls(summer, groups):
    late = pl.when(pl.row_index() < 40).then(date(2024, 12, 1))
    events = summer.events.with_columns(group=pl.Series(["A", "B", "A"]))
    options = {"events": events, "model": "difference"}
    result = run(summer, participants=groups.with_columns(enrolled=late), **options)
    assert result.kw == pytest.approx(run(summer, participants=groups[40:], **options).kw)


def test_an_event_that_calls_everyone_has_no_controls(summer, groups):
    events = summer.events.with_columns(group=pl.Series(["all", "B", "A"]))
    result = run(summer, participants=groups, events=events, after=1)
    assert result.by_event["hours"].to_list() == [0, 3, 3]
    assert "events_unmeasured" in codes(result) and result.energy["hours"].to_list() == [3, 1, 4]


def test_events_may_dispatch_another_kind_of_id_than_the_readings_have(summer):
    homes = summer.participants.drop("segment").with_columns(meter_id=pl.col("id").reverse())
    called = homes.filter("treated").head(10).select("meter_id")
    events = summer.events.with_row_index("id").join(called, how="cross")
    assert run(summer, participants=homes, events=events).by_event["homes"].to_list() == [10] * 3
    with pytest.raises(mw.MatchwiseError, match="dispatch=NAME"):
        run(summer, events=summer.events.with_columns(group=pl.lit("A"), segment=pl.lit("B")))


def added_energy(summer, events, changes, **options):
    """What taking each ``kw`` off each span adds to the energy tables."""
    readings = summer.intervals
    for span, kw in changes.items():
        cut = summer.intervals["kwh"] - lowered(summer, windows(span), kw)["kwh"]
        readings = readings.with_columns(pl.col("kwh") - cut)
    plain = run(summer, events=events, **options)
    result = run(summer, readings, events=events, **options)
    return (result.energy_by_event["kwh"] - plain.energy_by_event["kwh"]).to_numpy(), result


def test_the_hours_around_an_event_may_cross_midnight_and_never_leak(summer):
    events = windows(("2024-06-12 01:00", "2024-06-12 23:00"))
    changes = {
        ("2024-06-11 22:00", "2024-06-12 01:00"): -0.1,
        ("2024-06-12 01:00", "2024-06-12 23:00"): 0.2,
        ("2024-06-12 23:00", "2024-06-13 03:00"): -0.3,
    }
    added, result = added_energy(summer, events, changes, before=3, after=4)
    assert added == pytest.approx([-0.3, 4.4, -1.2, 2.9], abs=1e-4)
    assert result.energy["hours"].to_list() == [3, 22, 4, 29]
    assert not {date(2024, 6, 11), date(2024, 6, 13)} & set(result.days["date"])
    assert result.hourly.height == 29 and result.average_event["event_share"][1] == 1


def test_hours_between_back_to_back_events_count_once_as_snapback(summer):
    spans = [("2024-06-12 12:00", "2024-06-12 14:00"), ("2024-06-12 17:00", "2024-06-12 19:00")]
    changes = {("2024-06-12 10:00", "2024-06-12 21:00"): 1.0}
    added, result = added_energy(summer, windows(*spans), changes, before=2, after=2)
    assert added == pytest.approx([2, 2, 2, 6, 1, 2, 2, 5], abs=1e-4)
    assert "margin_hours_short" in codes(result)
    added, _ = added_energy(summer, windows(*spans), changes, before=2, after=8)
    assert added == pytest.approx([2, 2, 3, 7, 0, 2, 2, 4], abs=1e-4)


def test_net_energy_has_the_error_of_one_longer_event(summer):
    result = run(summer, before=1, after=2)
    longer = summer.events.select(
        pl.col("start") - pl.duration(hours=1), pl.col("end") + pl.duration(hours=2)
    )
    whole = run(summer, events=longer)
    net = result.energy.row(-1, named=True)
    assert (net["kwh_low"], net["kwh_high"]) == pytest.approx(6 * np.array(whole.kw_interval))
    assert net["percent"] == pytest.approx(whole.percent)
    assert net["mwh"] == pytest.approx(net["kwh"] * 40 / 1000)


def test_quarter_hours_give_energy_in_kwh(quarters):
    result = run(quarters, after=0.75)
    assert result.energy["hours"].to_list() == [3, 0.75, 3.75]
    assert result.energy["kwh"][0] == pytest.approx(3 * result.kw)


@pytest.fixture(scope="module")
def season():
    return mw.energy.simulate_events(60, 120, days=56, events=8)


@pytest.fixture(scope="module")
def measured(season):
    return run(season, weather=season.weather)


def test_a_forecast_is_the_line_through_the_events_for_each_hour(measured):
    temperatures = measured.by_event["temperature"].to_numpy()
    forecast = measured.forecast({"1-in-10": 40, "1-in-2": temperatures[0]})
    by_hour = measured.hourly.filter("in_event")["kw"].to_numpy().reshape(8, 3)
    expected = [[temperatures[0], 1], [40, 1]] @ np.polyfit(temperatures, by_hour, 1)
    assert forecast.hourly["kw"].to_numpy() == pytest.approx(expected.ravel())
    assert forecast.table["mw"].to_numpy() == pytest.approx(expected.mean(axis=1) * 60 / 1000)
    assert forecast.table["extrapolated"].to_list() == [False, True]
    assert codes(forecast) == {"forecast_extrapolated"}
    assert "1-in-10" in repr(forecast)


def test_a_forecast_counts_the_errors_of_homes_that_no_scatter_shows(season):
    """Each participant saves its own amount in every event, so events lie close to their line."""
    savers = season.participants.filter("treated")["id"][:30]
    result = run(season, lowered(season, season.events, 5, savers), weather=season.weather)
    at_mean = result.forecast(result.by_type["temperature"].item()).table
    assert at_mean["kw"].item() == pytest.approx(result.kw)
    assert at_mean["kw_std_error"].item() == pytest.approx(result.kw_std_error, rel=0.02)


def test_a_forecast_counts_the_scatter_of_events(season):
    readings = lowered(season, season.events[::2], 5)
    result = run(season, readings, weather=season.weather)
    kw, temperatures = result.by_event["kw", "temperature"].to_numpy().T
    _, covariance = np.polyfit(temperatures - 27, kw, 1, cov=True)
    row = result.forecast(27).table.row(0, named=True)
    assert row["kw_high"] - row["kw"] == pytest.approx(1.943 * covariance[1, 1] ** 0.5, rel=0.01)
    assert row["one_event_high"] > row["kw_high"] + 1


def test_the_weather_of_a_forecast_may_be_hourly_dated_or_in_another_unit(measured):
    expected = measured.forecast(25).table["kw"].item()
    for table in (
        {"scenario": ["hot"], "Temp (°F)": [77]},
        {"scenario": ["hot", "hot"], "hour": [4, 16], "temperature": [20, 30]},
        {"date": ["2030-07-01"], "temperature": [25]},
    ):
        assert measured.forecast(pl.DataFrame(table)).table["kw"].item() == pytest.approx(expected)
    with pytest.raises(mw.MatchwiseError, match="no temperature for 'b'"):
        measured.forecast(pl.DataFrame({"scenario": ["a", "b"], "temperature": [20, None]}))
    named = pl.DataFrame({"case": ["hot"], "air": [25]})
    columns = {"scenario": "case", "temperature": "air"}
    assert measured.forecast(named, columns=columns).table["kw"].item() == pytest.approx(expected)
    with pytest.raises(mw.MatchwiseError, match="several temperatures for 'hot'"):
        measured.forecast(pl.DataFrame({"scenario": ["hot", "hot"], "temperature": [20, 30]}))


def test_a_misspelt_column_of_a_forecast_is_not_replaced_by_another(measured):
    table = pl.DataFrame({"scenario": ["hot"], "temperature": [20], "extreme": [28]})
    with pytest.raises(mw.MatchwiseError, match="extrem"):
        measured.forecast(table, columns={"temperature": "extrem"})


def test_a_forecast_needs_enough_events_and_their_weather(summer, season):
    with pytest.raises(mw.MatchwiseError, match="at least 4 measured events"):
        run(summer, weather=summer.weather).forecast(25)
    with pytest.raises(mw.MatchwiseError, match="weather="):
        run(season, forecast=25)
    events = season.events.with_columns(type=pl.Series(["test"] * 3 + ["peak"] * 5))
    result = run(season, events=events, weather=season.weather, forecast=25)
    assert {"forecast_withheld", "forecast_few_events"} <= codes(result)
    assert result.scenarios.table["type"].to_list() == ["peak"]


def test_a_season_on_the_command_line_is_saved_and_rerun(season, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    season.intervals.write_parquet("meters.parquet")
    season.participants.write_csv("homes.csv")
    season.events.write_csv("events.csv")
    season.weather.write_csv("weather.csv")
    (tmp_path / "peaks.csv").write_text("scenario,temperature_c\n<1-in-2>,26\n1-in-10,28\n")
    command = (
        "events meters.parquet --participants homes.csv --events events.csv --weather weather.csv "
        "--timezone America/New_York --design randomized --before 1 --after 2 --forecast peaks.csv "
        "--json --save study.toml --report report.html --out forecast_hourly=hours.csv"
    )
    assert main(command.split()) == 0
    printed = json.loads(capsys.readouterr().out)
    assert [row["phase"] for row in printed["energy"]] == ["before", "event", "after", "net"]
    assert len(printed["scenarios"]["table"]) == 2 and pl.read_csv("hours.csv").height == 6
    page = (tmp_path / "report.html").read_text()
    assert "snapback and net energy" in page and "&lt;1-in-2&gt;" in page
    assert main(["run", "study.toml", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == printed


def test_a_forecast_says_when_it_converts_its_temperatures(season):
    in_celsius = season.weather.rename({"temperature": "temperature_c"}, strict=False)
    result = run(season, weather=in_celsius)
    converted = result.forecast(77)
    assert converted.table["temperature"].item() == pytest.approx(25)
    assert "temperatures_converted" in codes(converted)
    assert "temperatures_converted" not in codes(result.forecast(25))


def test_withdrawals_without_dates_are_said_to_be_unused(summer, clean):
    is_first = pl.col("treated") & (pl.col("treated").cum_sum() == 1)
    homes = summer.participants.drop("segment")
    result = run(summer, participants=homes.with_columns(withdrawn=is_first))
    assert result.kw == clean.kw
    assert codes(result) - codes(clean) == {"membership_undated"}
    nobody = run(summer, participants=homes.with_columns(withdrawn=False))
    assert codes(nobody) == codes(clean)
