"""Participants are exact twins of controls, less savings that are known for each month."""

import json
import math
from datetime import date

import numpy as np
import polars as pl
import pytest

import matchwise as mw
from matchwise.cli import main

KWH = pl.col("kwh")
YEAR = pl.col("start").dt.year()
NUMBER = pl.col("id").str.extract(r"(\d+)").cast(int)


@pytest.fixture(scope="module")
def base():
    return mw.energy.simulate_bills(1, 63, percent=0, months_after=28, read_cycles=False)


def programme(base, second_wave=date(2024, 1, 1)):
    """Savings are 60 kWh a month in the first quarter and 20 otherwise, and double in 2025.

    Homes with odd numbers are the second wave, and save twice as much.
    """
    size = 1 + NUMBER % 2
    enrolled = pl.when(NUMBER % 2 == 1).then(second_wave).otherwise(date(2024, 1, 1))
    monthly = pl.when(pl.col("start").dt.quarter() == 1).then(60).otherwise(20)
    saved = size * monthly * (1 + (YEAR >= 2025)) * (pl.col("start") >= enrolled)
    twin = pl.col("id") + "t"
    bills = pl.concat([base.bills, base.bills.with_columns(twin, KWH - saved)])
    controls = base.participants.select("id", "station", treated=0)
    treated = controls.with_columns(twin, treated=1, enrolled=enrolled, claimed=size * 360.0)
    return bills, pl.concat([controls, treated], how="diagonal")


def study(bills, homes, design="opt-in", **options):
    method = mw.Nearest(distance="euclidean")
    return mw.energy.savings(bills, homes, design=design, method=method, model="lagged", **options)


def test_years_by_wave(base):
    bills, homes = programme(base)
    result = study(bills, homes.with_columns(wave=pl.when(treated=1).then(NUMBER % 2 + 1)))
    years = result.by_year
    assert years["wave"].to_list() == ["1"] * 3 + ["2"] * 3 + ["all"] * 3
    assert years["measured"][:3].to_list() == pytest.approx([32 * 360, 32 * 720, 32 * 400])
    assert years["per_home"][3:5].to_list() == pytest.approx([720, 1440], rel=5e-3)
    assert years.filter(wave="all")["measured"].sum() == pytest.approx(result.total)
    assert "only 4 of 12 months" in years["withheld"][2] and years["per_home"][2] is None
    assert years["realisation_rate"][:2].to_list() == pytest.approx([1, 2], rel=5e-3)
    # The four months of the third year would give winter too much weight.
    assert result.annual["per_home"].to_list() == pytest.approx([540, 1080, 810], rel=5e-3)
    assert result.realisation_rate == pytest.approx(1.5, rel=5e-3)


def test_a_wave_without_a_whole_year_is_left_out_of_the_rate(base):
    result = study(*programme(base, date(2024, 10, 1)), last_month="2024-12")
    assert result.annual["wave"].to_list() == ["2024-01", "2024-10", "all"]
    assert result.annual["participants"].to_list() == [32, None, 32]
    assert result.realisation_rate == pytest.approx(1, rel=5e-3)


def test_only_homes_with_claims_count(base):
    bills, homes = programme(base)
    homes = homes.with_columns(pl.when(NUMBER % 2 == 1).then("claimed"))
    result = study(bills, homes, last_month="2024-12")
    assert result.realisation_rate == pytest.approx(1, rel=5e-3)
    assert result.annual.select("participants", "homes_with_claims").row(0) == (64, 32)


@pytest.mark.parametrize(
    ("change", "options", "reason"),
    [
        (lambda homes: homes, {"last_month": "2024-04"}, "only 4 of 12 months"),
        (lambda homes: homes.rename({"claimed": "claimed_therms"}), {}, "clearly for electricity"),
        (lambda homes: homes.with_columns(claimed=None), {}, "None of these participants"),
        (
            lambda homes: homes.with_columns(pl.when(NUMBER > 9).then("claimed")),
            {"design": "randomized"},
            "Write 0",
        ),
    ],
)
def test_a_rate_that_would_mislead_is_withheld(base, change, options, reason):
    bills, homes = programme(base)
    result = study(bills, change(homes), **options)
    assert math.isnan(result.realisation_rate)
    (finding,) = [each for each in result.findings if each.code == "realisation_withheld"]
    assert reason in finding.message and "realisation rate is nan" not in str(result)


def test_the_rate_is_for_typical_weather(base):
    weather = base.weather.filter(station="SIM-north").drop("station")
    typical = base.typical_weather.filter(station="SIM-south").drop("station")
    hdd = (33 / 1.8 - pl.col("temperature_c")).clip(0)
    by_month = weather.group_by(start=pl.col("date").dt.month_start()).agg(hdd=hdd.sum())
    saved = 0.2 * (1 + NUMBER % 2) * pl.col("hdd") * (YEAR > 2023)
    twins = base.bills.join(by_month, on="start").with_columns(pl.col("id") + "t", KWH - saved)
    claim = pl.when(NUMBER % 2 == 1).then(0.4 * typical.select(hdd.sum()).item())
    homes = programme(base)[1].drop("station").with_columns(claimed=claim)
    bills = pl.concat([base.bills, twins.drop("hdd")])
    result = study(bills, homes, weather=weather, typical_weather=typical)
    assert result.realisation_rate == pytest.approx(1, rel=5e-3)
    assert result.annual["per_home"][0] == pytest.approx(365.25 * result.normalised.per_day)
    assert result.by_year["weather"].to_list() == ["typical", "typical", None]


@pytest.mark.parametrize("sign", [1, -1])
def test_the_joint_interval_follows_each_home_across_fuels(data, plain, study, sign):
    # Gas copies electricity's energy, or mirrors half of it, so the errors add or cancel.
    days = (pl.col("end") - pl.col("start")).dt.total_days()
    gas = KWH if sign > 0 else 500 * days - KWH / 2
    result = study(data.bills.with_columns(therms=gas * 0.0341214), model="fixed-effects")
    power, _, joint = result.by_fuel.rows(named=True)
    factor = 0.00341214 * (2 if sign > 0 else 0.5)
    for name in ("per_day", "std_error", "total"):
        assert joint[name] == pytest.approx(power[name] * factor, rel=1e-5)
    assert result.annual["unit"].to_list() == ["kWh", "therms", "MMBtu"]
    assert result.annual["total"][2] == pytest.approx(result.annual["total"][0] * factor, rel=1e-5)


def test_the_interval_of_the_rate_is_that_of_the_year(data, study):
    result = study(participants=data.participants.with_columns(claimed_mwh=0.5))
    year = result.annual.row(0, named=True)
    np.testing.assert_allclose(result.realisation_interval, [year["low"] / 500, year["high"] / 500])
    assert year["low"] < 365.25 * data.per_day < year["high"]
    assert year["high"] - year["low"] == pytest.approx(365.25 * np.ptp(result.interval), rel=0.05)


def test_two_fuels_reach_every_output(base, tmp_path, capsys):
    bills, homes = programme(base)
    bills.with_columns(ccf=KWH / 10).write_csv(tmp_path / "bills.csv")
    claims = {"claimed_kwh": "claimed", "Claimed (therms)": pl.col("claimed") * 0.1037 / 2}
    homes.with_columns(**claims).drop("claimed").write_csv(tmp_path / "homes.csv")
    words = ["savings", tmp_path / "bills.csv", "--participants", tmp_path / "homes.csv"]
    words += [
        "--design",
        "opt-in",
        "--neighbors",
        1,
        "--model",
        "lagged",
        "--last-month",
        "2024-12",
    ]
    assert main([*map(str, words), "--out", f"annual={tmp_path / 'annual.csv'}"]) == 0
    assert "realisation rate for gas is 199%" in " ".join(capsys.readouterr().out.split())
    assert pl.read_csv(tmp_path / "annual.csv")["fuel"].to_list() == ["electricity", "gas", "all"]
    assert main([*map(str, words), "--json"]) == 0
    record = json.loads(capsys.readouterr().out)
    assert record["columns"]["gas_claimed"] == "Claimed (therms)"
    assert record["other_fuels"][0]["realisation_rate"] == pytest.approx(2, rel=5e-3)
    assert record["by_year"][2]["unit"] == "MMBtu"


@pytest.mark.parametrize(
    ("model", "typical"), [("proportional", False), ("fixed-effects", False), ("lagged", True)]
)
def test_parts_add_up_to_the_whole(model, typical):
    data = mw.energy.simulate_bills(75, 300, cohorts=3, months_after=27, seed=2)
    homes = data.participants.with_columns(segment=NUMBER % 2, claimed=400 + NUMBER)
    weather = {"weather": data.weather, "typical_weather": data.typical_weather} if typical else {}
    result = mw.energy.savings(data.bills, homes, design="opt-in", model=model, **weather)
    for table in (result.by_cohort, result.by_segment):
        assert len(table) > 1 and table["total"].sum() == pytest.approx(result.total)
        reference = (table["total"] / table["percent"]).sum()
        assert reference == pytest.approx(result.total / result.percent)
    *waves, whole = result.annual.rows(named=True)
    assert len(waves) == 3 and sum(wave["total"] for wave in waves) == pytest.approx(whole["total"])
    claims = sum(wave["claimed_per_home"] * wave["homes_with_claims"] for wave in waves)
    assert result.realisation_rate == pytest.approx(whole["total"] / claims)
    is_whole = pl.col("wave") == "all"
    for rows in (is_whole, ~is_whole):
        assert result.by_year.filter(rows)["measured"].sum() == pytest.approx(result.total)


def test_the_gap_by_wave_follows_the_column_of_waves(data, study):
    homes = data.participants.with_columns(wave=pl.format("W{}", pl.int_range(pl.len()) % 2))
    result = study(participants=homes)
    gaps = result.gap_by_wave
    assert gaps["wave"].unique(maintain_order=True).to_list() == ["W0", "W1"]
    alone = study(participants=homes.filter(wave="W1"))
    assert gaps.filter("matched", wave="W1")["gap"].to_list() == pytest.approx(
        alone.gap["gap"].to_list()
    )


def test_keeping_the_monthly_fits_changes_no_table(monkeypatch):
    data = mw.energy.simulate_bills(100, 300, cohorts=4, months_after=26, seed=2)
    tables = []
    for most_bytes in (0, 1e9):
        monkeypatch.setattr("matchwise.energy.efficiency.models._MOST_KEPT_BYTES", most_bytes)
        result = mw.energy.savings(data.bills, data.participants, design="opt-in")
        names = ("by_month", "by_cohort", "annual", "by_year", "specifications")
        tables.append([getattr(result, name).rows() for name in names])
    assert tables[0] == tables[1]
