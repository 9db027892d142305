from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import matchwise as mw
from tests.energy.load_shapes.studies import KWH, SOME, START, after_enrolment, finding, peak, run


@pytest.mark.parametrize("design", ["opt-in", "randomized"])
def test_a_known_cut_is_recovered_in_staggered_waves(design):
    data = mw.energy.simulate_tariff(60, 150, days=200, waves=3, start=date(2023, 3, 1))
    result = run(data, design=design, holidays="none")
    assert peak(result)["percent"] == pytest.approx(10, abs=3 * peak(result)["percent_std_error"])
    assert peak(result)["percent_std_error"] < 1.2
    assert (
        result.matches["cohort"]
        .unique()
        .sort()
        .equals(data.participants["enrolled"].drop_nulls().unique().sort())
    )
    assert not finding(result, "placebo_failed")


def test_an_added_reduction_lands_in_its_own_hours(tariff, clean):
    in_hours = (START.dt.weekday() == 6) & START.dt.hour().is_in([23, 0])
    lowered = after_enrolment(tariff).with_columns(KWH - 0.05 * (pl.col("is_on") & in_hours))
    periods = {"nights": "Feb Sat 23-1", "sundays": "Sunday", "summer": "Jun-Aug"}
    before, after = (run(tariff, table, periods=periods) for table in (tariff.intervals, lowered))
    added = after.by_period["kw"] - before.by_period["kw"]
    assert added.to_list() == pytest.approx([0.05, 0, None], abs=1e-6)
    assert after.by_period["home_hours"][0] == 40 * 4 * 2
    assert after.kwh - before.kwh == pytest.approx(0.05 * 40 * 4 * 2, abs=1e-4)
    assert finding(after, "periods_unmeasured").data == {"periods": ["summer"]}


def test_holidays_count_as_sundays(tariff, clean):
    # Presidents' Day is one of the 20 weekdays after enrolment.
    assert peak(clean)["home_hours"] == 40 * 19 * 5
    assert peak(run(tariff, holidays="none"))["home_hours"] == 40 * 20 * 5


def test_the_tables_add_up(tariff, clean):
    observed = after_enrolment(tariff).filter("is_on")["kwh"]
    assert clean.observed_kw == pytest.approx(observed.mean())
    assert clean.kwh == pytest.approx(clean.kw * len(observed))
    assert clean.percent == pytest.approx(100 * clean.kw / clean.reference_kw)
    for table in (clean.hourly, clean.by_season, clean.by_day_type, clean.by_month):
        assert table["kwh"].sum() == pytest.approx(clean.kwh)


def test_an_experiment_without_a_baseline_is_a_difference_in_means(tariff):
    later = tariff.intervals.filter(START.dt.date() >= tariff.participants["enrolled"].min())
    result = run(tariff, later, design="randomized")
    homes = later.group_by("id").agg(KWH.mean()).join(tariff.participants, on="id")
    treated, controls = (homes.filter(treated=arm)["kwh"] for arm in (True, False))
    assert result.kw == pytest.approx(controls.mean() - treated.mean())
    error = np.hypot(*(group.std() / len(group) ** 0.5 for group in (treated, controls)))
    assert result.kw_std_error == pytest.approx(error, rel=0.02)
    with pytest.raises(mw.MatchwiseError, match="no readings from before enrolment"):
        run(tariff, later)


def test_a_change_common_to_both_groups_leaves_the_percentage(tariff, clean):
    is_later = START.dt.date() >= tariff.participants["enrolled"].min()
    result = run(tariff, tariff.intervals.with_columns(KWH * (1 + 0.3 * is_later)))
    assert result.percent == pytest.approx(clean.percent, abs=1e-4)


def test_very_skewed_sizes_and_a_stronger_response_to_weather_cause_no_bias():
    """The true impact is zero, and the weeks after enrolment are colder than those before."""
    random = np.random.default_rng(0)
    cold = random.normal(0, 1, 56) + 2.0 * (np.arange(56) >= 28)
    treated = np.arange(300) < 60
    slopes = random.uniform(0, 0.1, 300) + 0.05 * treated
    sizes = random.lognormal(treated, 1.5)
    daily = sizes[:, None] * (1 + slopes[:, None] * cold) * random.lognormal(0, 0.03, (300, 56))
    hours = daily.reshape(-1, 1) * random.lognormal(0, 0.1, (daily.size, 24))
    intervals = pl.DataFrame(hours, [f"kwh_{hour}" for hour in range(24)]).with_columns(
        id=np.arange(300).repeat(56), date=np.tile(np.datetime64("2024-01-01") + np.arange(56), 300)
    )
    homes = pl.DataFrame({"id": np.arange(300), "treated": treated})
    result = mw.energy.load_impacts(
        intervals, homes, design="opt-in", timezone="UTC", enrolled="2024-01-29"
    )
    # Ignoring the response to weather would give about -8%.
    assert result.percent == pytest.approx(0, abs=1.5)


def test_a_programme_that_began_sooner_fails_the_placebo(tariff):
    late = tariff.participants.with_columns(pl.col("enrolled") + timedelta(14))
    assert "peak" in finding(run(tariff, participants=late), "placebo_failed").data["periods"]


@pytest.mark.parametrize(
    ("zone", "known", "new"),
    [
        ("Europe/Paris", "spring", "summer"),
        ("Australia/Sydney", "autumn", "winter"),
        ("UTC", "Mar-May", "Jun-Aug"),
    ],
)
def test_a_season_that_the_baseline_lacks_is_named(zone, known, new):
    data = mw.energy.simulate_tariff(20, 60, days=56, start=date(2023, 4, 17), timezone=zone)
    result = run(data)
    assert result.by_season.select("season", "in_baseline").rows() == [(known, True), (new, False)]
    assert finding(result, "season_not_in_baseline").severity == "warning"


def test_homes_are_compared_within_segments_and_later_participants_can_be_controls():
    data = mw.energy.simulate_tariff(60, 40, days=112, waves=2)
    homes = data.participants.with_columns(segment=pl.col("id").str.tail(1).cast(int) % 2)
    result = run(data, participants=homes)
    by_arm = result.matches.join(homes.select("id", "segment"), on="id").pivot(
        "treated", index=["cohort", "segment"], values="weight", aggregate_function="sum"
    )
    assert by_arm["true"].to_numpy() == pytest.approx(by_arm["false"].to_numpy())
    assert (
        result.matches.filter(~pl.col("treated"))["id"]
        .is_in(homes.filter("treated")["id"].implode())
        .any()
    )
    assert peak(result)["percent"] == pytest.approx(10, abs=2)


def test_a_closed_account_counts_only_until_it_closes(tariff):
    leaver = tariff.participants.filter("treated")["id"][0]
    closed = pl.when(pl.col("id") == leaver).then(date(2023, 2, 10))
    result = run(tariff, participants=tariff.participants.with_columns(move_out=closed))
    assert result.by_month.select("month", "homes").rows() == [("2023-01", 40), ("2023-02", 39)]


def with_panels(tariff, day):
    """The study, with some homes of both groups generating at midday from ``day``."""
    is_generating = SOME & (START.dt.date() >= day) & START.dt.hour().is_between(10, 14)
    intervals = tariff.intervals.with_columns(KWH - 0.5 * is_generating)
    homes = tariff.participants.with_columns(solar=pl.when(SOME).then(day))
    return run(tariff, intervals, participants=homes), homes


def test_net_metering_that_begins_in_the_baseline_removes_the_home(tariff):
    result, homes = with_panels(tariff, date(2023, 1, 25))
    without = homes.filter(pl.col("solar").is_null())
    assert result.participants == without["treated"].sum() < 40
    assert "net metering began in the baseline" in finding(result, "participants_dropped").message
    assert finding(result, "solar_added") is None


def test_net_metering_that_begins_later_is_flagged(tariff):
    result, _ = with_panels(tariff, date(2023, 2, 5))
    assert result.participants == 40
    treated = result.matches.filter(SOME)["treated"]
    counts = {"participants": treated.sum(), "controls": (~treated).sum()}
    assert finding(result, "solar_added").data == counts


def test_only_the_months_asked_for_are_reported(tariff, clean):
    for option, row in (({"last_month": "2023-01"}, 0), ({"first_month": "2023-02"}, 1)):
        assert run(tariff, **option).kw == pytest.approx(clean.by_month["kw"][row])


def test_net_loads_near_zero_have_kw_but_no_percentage(tariff):
    solar = tariff.intervals.with_columns(KWH - 3 * START.dt.hour().is_between(9, 15))
    result = run(tariff, solar)
    assert np.isnan(result.percent) and finding(result, "percent_undefined")
    assert peak(result)["percent"] == pytest.approx(10, abs=2.5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"periods": {"peak": "Jun-Sep 16:30-21"}}, "'16:30-21'"),
        ({"periods": {"peak": "Mon-Sep"}}, "'mon-sep'"),
        ({"periods": {"peak": ""}}, "Write it like"),
        ({"periods": "16-21"}, "Give each period a name"),
        ({"design": "randomized", "method": mw.Nearest()}, "Leave out method="),
        ({"method": mw.Entropy()}, "weights units without matching"),
        ({"first_month": "2024-01"}, "no readings after enrolment"),
        ({"stamps": "middle"}, "stamps"),
        ({"columns": {"claimed": "kwh"}}, "A role in columns"),
    ],
)
def test_options_that_cannot_apply_are_refused(tariff, options, message):
    with pytest.raises(mw.MatchwiseError, match=message):
        run(tariff, **options)


def test_events_point_here_when_proxy_days_follow_enrolment(tariff):
    events = pl.DataFrame({"start": ["2023-02-15 16:00"], "end": ["2023-02-15 21:00"]})
    result = mw.energy.events(
        tariff.intervals, tariff.participants, events, timezone=tariff.timezone
    )
    assert "load_impacts" in finding(result, "proxies_after_enrolment").message


def test_a_meter_that_runs_away_is_named(tariff):
    home = tariff.participants.filter("treated")["id"][0]
    is_faulty = (pl.col("id") == home) & (START.dt.month() == 2)
    result = run(tariff, tariff.intervals.with_columns(KWH * (1 + 20 * is_faulty)))
    assert finding(result, "influential_home").data["id"] == home


def test_impacts_count_from_installation(tariff):
    installed = pl.col("enrolled") + timedelta(14)
    result = run(tariff, participants=tariff.participants.with_columns(install_date=installed))
    assert result.by_month["home_hours"].to_list() == [40 * 14 * 24]


def test_a_participant_without_an_installation_date_is_left_out(tariff):
    is_known = pl.col("treated").cum_sum() > 5
    installed = pl.when(is_known).then(pl.col("enrolled") + timedelta(14))
    result = run(tariff, participants=tariff.participants.with_columns(install_date=installed))
    assert result.by_month["home_hours"].to_list() == [35 * 14 * 24]


def test_hours_that_nobody_has_and_a_home_without_weekends(tariff):
    is_weekend = START.dt.weekday() >= 6
    intervals = tariff.intervals.filter(START.dt.hour() >= 14, ~(SOME & is_weekend))
    result = run(tariff, intervals)
    assert result.participants == 40
    assert result.hourly["hour"].unique().sort().to_list() == list(range(14, 24))
    assert peak(result)["percent"] == pytest.approx(10, abs=2.5)


def test_too_little_to_go_on_is_said(tariff):
    homes = tariff.participants
    one_control = pl.concat([homes.filter("treated"), homes.filter(~pl.col("treated")).head(1)])
    assert np.isnan(run(tariff, participants=one_control).kw_std_error)
    few_days = tariff.intervals.filter(START.dt.date() > date(2023, 1, 25))
    assert finding(run(tariff, few_days), "short_baseline")
    with pytest.raises(mw.MatchwiseError, match="zero for a day or more"):
        run(tariff, tariff.intervals.with_columns(kwh=0))


def test_participants_that_left_count_unless_that_is_their_closing_date(tariff, clean):
    is_leaver = (pl.col("treated") == 1) & (pl.col("treated").cum_sum() <= 5)
    leaving = pl.when(is_leaver).then(pl.col("enrolled").dt.offset_by("10d"))
    homes = tariff.participants.with_columns(unenrolled=leaving)
    result = run(tariff, participants=homes)
    assert result.kwh == clean.kwh
    assert finding(result, "unenrolled_kept").data == {"homes": 5}
    while_enrolled = run(tariff, participants=homes, columns={"closed": "unenrolled"})
    assert while_enrolled.hourly["home_hours"].sum() < clean.hourly["home_hours"].sum()
    assert finding(while_enrolled, "unenrolled_kept") is None


def test_an_experiment_refuses_future_controls(tariff):
    with pytest.raises(mw.MatchwiseError, match="future_controls=True applies only"):
        run(tariff, design="randomised", future_controls=True)
