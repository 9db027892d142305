"""Each participant has two exact twins as controls and saves 10%, however the files say so."""

import math
from datetime import date, timedelta

import polars as pl
import pytest

import matchwise as mw

KWH = pl.col("kwh")
START = pl.col("start")
NEW_YEAR = date(2024, 1, 1)
NUMBER = pl.col("id").str.extract(r"(\d+)").cast(int)
IS_PARTICIPANT = pl.col("id").str.ends_with("t")
IN_MARCH = IS_PARTICIPANT & START.is_in([date(2024, 3, 1)])
IS_PEAK = pl.col("tou") == "Peak"
METHOD = mw.Nearest(distance="euclidean", neighbors=2)
TEN = pytest.approx(10, abs=1e-6)


@pytest.fixture(scope="module")
def untreated():
    base = mw.energy.simulate_bills(1, 39, percent=0, months_after=18, read_cycles=False)
    return pl.concat(base.bills.with_columns(pl.col("id") + twin) for twin in "abt")


def saving(bills, since):
    return bills.with_columns(KWH * pl.when(since).then(0.9).otherwise(1))


@pytest.fixture(scope="module")
def bills(untreated):
    return saving(untreated, IS_PARTICIPANT & (START >= NEW_YEAR))


@pytest.fixture(scope="module")
def homes(untreated):
    year = untreated.filter(START.dt.year() == 2024).group_by("id").agg(claimed_kwh=KWH.sum() / 10)
    enrolled = pl.when(IS_PARTICIPANT).then(NEW_YEAR)
    return year.sort("id").with_columns(treated=IS_PARTICIPANT, enrolled=enrolled)


def study(bills, homes, **options):
    return mw.energy.savings(bills, homes, design="opt-in", method=METHOD, **options)


def finding(result, code):
    return next((each for each in result.findings if each.code == code), None)


def plan_of(bills, homes, **options):
    baseline = bills.filter(pl.col("end") <= NEW_YEAR)
    return mw.energy.plan(baseline, homes, design="opt-in", sizes=[40], **options)


def test_a_control_that_gains_a_date_has_enrolled(bills, homes):
    plan = plan_of(bills, homes, method=METHOD)
    joins = pl.col("id").str.ends_with("a")
    later = saving(bills, joins & (date(2024, 5, 1) <= START))
    dated = homes.with_columns(enrolled=pl.when(joins).then(date(2024, 5, 1)).otherwise("enrolled"))
    result = study(later, dated, plan=plan)
    assert result.percent == TEN
    assert result.plan_changes["change"].to_list() == ["Control enrolled"] * 40
    pairs = study(later, dated, future_controls=True).pairs
    assert not pairs["control"].str.ends_with("a").any()
    # A date in the participants' own month only reserves a control for them.
    assert study(bills, homes.with_columns(enrolled=NEW_YEAR), plan=plan).plan_changes.is_empty()


def test_a_bill_that_arrives_after_the_plan_revises_nothing(bills, homes):
    is_cut = ~IS_PARTICIPANT & START.is_in([date(2023, 12, 1)])
    read_on = date(2023, 12, 26)
    known = pl.concat([bills.filter(~is_cut), bills.filter(is_cut).with_columns(end=read_on)])
    to_come = bills.filter(is_cut).with_columns(KWH / 9, start=read_on)
    plan = plan_of(known, homes, method=METHOD)
    assert study(pl.concat([known, to_come]), homes, plan=plan).plan_changes.is_empty()
    revised = known.with_columns(KWH + (START.dt.month() == 11))
    assert "Baseline bills revised" in set(study(revised, homes, plan=plan).plan_changes["change"])


@pytest.mark.parametrize("change", [50.0, -50.0])
def test_revisions_that_are_differences(bills, homes, change):
    first = bills.with_columns(KWH - change * IN_MARCH, revision=1)
    extract = pl.concat([first, bills.filter(IN_MARCH).with_columns(kwh=change, revision=2)])
    with pytest.raises(mw.MatchwiseError, match="corrections='sum' to add every revision"):
        study(extract, homes)
    assert study(extract, homes, corrections="sum").percent == TEN
    whole = study(extract, homes, corrections="last").monthly_use
    assert whole.filter(IS_PARTICIPANT, month="2024-03")["use"].to_list() == pytest.approx(
        [change] * 40
    )


@pytest.mark.parametrize("corrections", ["drop", "sum"])
def test_a_small_revision_of_a_misread_is_the_whole_bill(bills, homes, corrections):
    misread = bills.filter(IN_MARCH).with_columns(KWH * 5, revision=1)
    extract = pl.concat([misread, bills.with_columns(revision=2)])
    assert study(extract, homes, corrections=corrections).percent == TEN


def test_the_last_row_settles_a_tie_between_revisions(bills, homes):
    wrong = bills.filter(IN_MARCH).with_columns(KWH * 2)
    rows = [(wrong, 2), (bills, 2), (wrong.with_columns(KWH + 1), 1)]
    extract = pl.concat(part.with_columns(revision=revision) for part, revision in rows)
    result = study(extract, homes, corrections="last")
    assert result.monthly_use.equals(study(bills, homes).monthly_use)


def test_a_rare_difference_among_whole_revisions_replaces_nothing(bills, homes):
    revised = pl.when(NUMBER == 3).then(5.0).otherwise(KWH)
    later = bills.filter(IN_MARCH).with_columns(kwh=revised, revision=2)
    result = study(pl.concat([bills.with_columns(KWH + IN_MARCH, revision=1), later]), homes)
    assert result.percent == pytest.approx(10, abs=0.01)
    assert finding(result, "bills_conflict").data == {"bills": 2}


@pytest.mark.parametrize("name", ["Claimed ($)", "Claimed Savings (£)", "Claimed %"])
def test_money_and_percentages_are_not_claims(bills, homes, name):
    result = study(bills, homes.rename({"claimed_kwh": name}))
    assert math.isnan(result.realisation_rate)
    assert "not energy" in finding(result, "realisation_withheld").message
    both = homes.with_columns(pl.lit(5).alias(name)).rename({"claimed_kwh": "Claimed savings"})
    assert study(bills, both, last_month="2024-12").realisation_rate == pytest.approx(1, abs=0.01)


def test_claims_that_were_named_as_gas_are_not_for_electricity(bills, homes):
    homes = homes.rename({"claimed_kwh": "Claimed savings"})
    result = study(bills, homes, columns={"gas_claimed": "Claimed savings"})
    assert result.realisation_rate is None


def test_money_is_not_deducted_as_other_savings(bills, homes):
    result = study(bills, homes.with_columns(pl.lit(5).alias("Other savings ($)")))
    assert result.net_of_others is None and finding(result, "net_withheld")


@pytest.mark.parametrize("code", [-999, -9999])
def test_codes_in_claims_are_unknown_even_among_measures(bills, homes, code):
    lamp = homes.with_columns(pl.col("claimed_kwh") / 2, measure=pl.lit("LED"), job=1)
    coded = pl.when(NUMBER < 4).then(code).otherwise("claimed_kwh")
    result = study(bills, pl.concat([lamp, lamp.with_columns(claimed_kwh=coded, job=2)]))
    assert result.realisation_rate == pytest.approx(1, abs=0.01)
    assert result.realisation_homes == homes.filter(IS_PARTICIPANT, NUMBER >= 4).height


def test_other_savings_are_not_counted_once_for_each_measure(bills, homes):
    loft = homes.with_columns(measure=pl.lit("Loft"), other_savings=36.525)
    lamp = loft.filter(IS_PARTICIPANT).with_columns(measure=pl.lit("LED"))
    with pytest.raises(mw.MatchwiseError, match="same 'other_savings'"):
        study(bills, pl.concat([loft, lamp]))
    once = study(bills, pl.concat([loft, lamp.with_columns(other_savings=0.0)]))
    assert once.net_of_others.per_day == pytest.approx(once.per_day)


def test_a_rate_says_whom_it_covers(bills, homes):
    assert "for all 40 participants" in " ".join(str(study(bills, homes)).split())
    late = pl.when(IS_PARTICIPANT & (NUMBER % 4 > 0)).then(date(2024, 10, 1)).otherwise("enrolled")
    result = study(bills, homes.with_columns(enrolled=late))
    assert finding(result, "realisation_partial").data == {"homes": 10, "of": 40}
    text = " ".join(str(result).split())
    assert "claimed for the 10 of 40 participants" in text and "covers only the 10 of 40" in text


def test_gas_that_stops_for_good_is_sized(bills, homes):
    stops = IS_PARTICIPANT & (NUMBER % 5 == 0) & (date(2024, 5, 1) <= START)
    gas = bills.with_columns(KWH * ~stops).rename({"kwh": "therms"})
    result = study(gas, homes)
    found = finding(result, "use_stopped")
    assert result.percent > 15 and found.severity == "warning"
    assert found.data["participants"] == 8 and "savings are 10.00%, not" in found.message
    closed = pl.when(pl.col("id").is_in(found.data["ids"])).then(date(2024, 5, 1))
    assert study(gas, homes.with_columns(closed=closed)).percent == TEN


def test_an_idle_summer_is_no_stop(bills, homes):
    gas = bills.with_columns(KWH * START.dt.month().is_in([1, 2, 3, 11, 12]))
    assert not finding(study(gas.rename({"kwh": "therms"}), homes), "use_stopped")


def test_a_blank_installation_date_is_not_the_enrolment_date(untreated, homes):
    installed = date(2024, 5, 1)
    bills = saving(untreated, IS_PARTICIPANT & (installed <= START))
    dates = pl.when(IS_PARTICIPANT & (NUMBER % 2 == 0)).then(installed)
    result = study(bills, homes.with_columns(installed=dates))
    assert result.percent == TEN
    assert finding(result, "participants_dropped").data["reasons"] == {"No installation date": 20}
    # Nothing is known of the others, so no row claims to be for all participants.
    assert result.feasible["estimand"].to_list() == ["FSATT"]


def test_fuels_add_up_though_their_bills_end_apart(bills, homes):
    result = study(bills.with_columns(hcf=pl.when(date(2024, 7, 1) > START).then(KWH)), homes)
    power, gas, joint = result.by_fuel.rows(named=True)
    assert gas["unit"] == "CCF"
    for name in ("per_day", "total"):
        assert joint[name] == pytest.approx(0.00341214 * power[name] + 0.1037 * gas[name])
    assert "only 6 of 12 months" in result.annual.filter(fuel="gas")["withheld"].item()


@pytest.mark.parametrize("inclusive", [START >= NEW_YEAR, START < NEW_YEAR])
def test_a_change_in_what_end_dates_mean(bills, homes, inclusive):
    end = pl.col("end") - timedelta(1) * (IS_PARTICIPANT & inclusive).cast(int)
    result = study(bills.with_columns(end=end), homes)
    assert result.monthly_use.equals(study(bills, homes).monthly_use)
    assert finding(result, "mixed_end_dates").data == {"meters": 40}


def test_rate_periods_add_up_even_when_equal(bills, homes):
    parts = [bills.with_columns(KWH / 2, period=pl.lit(name)) for name in ("Peak", "Off-peak")]
    expected = pytest.approx(study(bills, homes).total)
    assert study(pl.concat(parts), homes).total == expected
    assert study(pl.concat(parts * 2), homes).total == expected
    numbered = [bills.with_columns(period=number) for number in (1, 2)]
    assert study(pl.concat(numbered), homes).total == expected
    with pytest.raises(mw.MatchwiseError, match="both totals and their parts"):
        study(pl.concat([*parts, bills.with_columns(period=pl.lit("Total"))]), homes)


def rate_periods(bills):
    peak = bills.with_columns(KWH * 0.75, tou=pl.lit("Peak"))
    return pl.concat([peak, bills.with_columns(KWH * 0.25, tou=pl.lit("Off-peak"))])


def test_a_bill_is_estimated_if_one_of_its_rate_periods_is(bills, homes):
    expected = pytest.approx(study(bills.with_columns(estimated=IN_MARCH), homes).total)
    parts = rate_periods(bills)
    assert study(parts.with_columns(estimated=IN_MARCH & IS_PEAK), homes).total == expected
    guesses = parts.filter(IN_MARCH).with_columns(KWH * 2, estimated=True)
    actual = parts.with_columns(estimated=False)
    mixed = pl.concat([guesses.filter(IS_PEAK), actual, guesses.filter(~IS_PEAK)])
    assert study(mixed, homes).percent == TEN


@pytest.mark.parametrize("code", [-99, 9999])
def test_a_code_is_not_added_to_the_other_rate_periods(bills, homes, code):
    coded = pl.when(IN_MARCH & IS_PEAK).then(code).otherwise(KWH)
    result = study(rate_periods(bills).with_columns(kwh=coded), homes)
    assert result.total == pytest.approx(study(bills.filter(~IN_MARCH), homes).total)


def test_one_rate_period_does_not_stand_for_its_bill(bills, homes):
    first = rate_periods(bills).with_columns(revision=1)
    second = first.filter(IN_MARCH).with_columns(revision=2)
    assert study(pl.concat([first, second]), homes).percent == TEN
    with pytest.raises(mw.MatchwiseError, match="only some of the rate periods"):
        study(pl.concat([first, second.filter(IS_PEAK)]), homes)
    with pytest.raises(mw.MatchwiseError, match="only some of the rate periods"):
        study(first.with_columns(cancelled=IN_MARCH & IS_PEAK), homes)


def test_a_cross_marks_a_cancelled_bill(bills, homes):
    cancelled = bills.filter(IN_MARCH).with_columns(KWH * 2, Canceled=pl.lit("X"))
    extract = pl.concat([cancelled, bills.with_columns(Canceled=pl.lit(""))])
    result = study(extract, homes)
    assert result.percent == TEN and not finding(result, "bills_conflict")


@pytest.mark.parametrize("first", ["therms", "MCF"])
def test_codes_are_found_in_every_unit(bills, homes, first):
    is_coded = IS_PARTICIPANT & START.is_in([date(2024, 3, 1), date(2024, 5, 1)])
    gas = bills.with_columns(unit=pl.when(NUMBER % 2 == 0).then(pl.lit("therms")))
    gas = gas.with_columns(pl.col("unit").fill_null("MCF")).sort(pl.col("unit") != first)
    coded = gas.with_columns(kwh=pl.when(is_coded).then(-99).otherwise(KWH))
    expected = study(gas.filter(~is_coded).rename({"kwh": "usage"}), homes).total
    assert study(coded.rename({"kwh": "usage"}), homes).total == pytest.approx(expected)


def test_methods_name_only_what_the_study_had(bills, homes):
    short = study(bills, homes, baseline_months=3, last_month="2024-06")
    text = mw.methods_paragraph(short)
    assert "baseline was 3 months long, and baselines lay from 2023-10 to 2023-12" in text
    assert "measured from 2024-01 to 2024-06" in text
    assert "same month of the year" not in text and "seasons" not in text
    usual = study(bills, homes)
    assert "same month of the year" in mw.methods_paragraph(usual)
    assert "last month: 2024-06" in " ".join(str(mw.table([usual, short])).split())


@pytest.mark.parametrize(
    ("left", "stayed"), [("2024-06-01", "2031-01-01"), ("yes", "No"), (1, 0), ("Moved", None)]
)
def test_participants_that_left_still_count_and_are_said_to(data, plain, study, left, stayed):
    leavers = data.participants.filter(treated=1)["id"].head(7).implode()
    withdrawn = pl.when(pl.col("id").is_in(leavers)).then(pl.lit(left)).otherwise(pl.lit(stayed))
    result = study(participants=data.participants.with_columns(withdrawn=withdrawn))
    assert result.total == plain.total
    assert [each.data for each in result.findings if each.code == "unenrolled_kept"] == [
        {"homes": 7}
    ]
