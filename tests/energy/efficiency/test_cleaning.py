"""One home's bills are replaced by hand-made ones, and its calendarised months are checked."""

from collections import defaultdict
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from matchwise import MatchwiseError

JAN, FEB, MAR, APR, MAY = (date(2023, month, 1) for month in range(1, 6))


@pytest.fixture
def cleaned(data, study):
    home = data.participants.filter(treated=0)["id"][0]

    def run(*rows, names=("start", "end", "kwh"), **options):
        own = pl.DataFrame(rows, names, orient="row").with_columns(id=pl.lit(home))
        bills = pl.concat([data.bills.filter(pl.col("id") != home), own], how="diagonal_relaxed")
        result = study(bills, **options)
        months = result.monthly_use.filter(id=home).select(pl.col("month"), "days", "use")
        rules = result.cleaning.filter(
            pl.col("controls") > 0, ~pl.col("rule").is_in(["Read", "Kept"])
        )
        return (
            {int(month[5:]): (days, round(use, 6)) for month, days, use in months.rows()},
            dict(rules.select("rule", "controls").rows()),
        )

    return run


def test_calendarising_equals_spreading_day_by_day(data, plain):
    ids = data.participants["id"][:15].to_list()
    expected = defaultdict(lambda: np.zeros(2))
    for home, start, end, kwh in data.bills.filter(pl.col("id").is_in(ids)).rows():
        for day in range((end - start).days):
            expected[home, f"{start + timedelta(day):%Y-%m}"] += 1, kwh / (end - start).days
    found = plain.monthly_use.filter(pl.col("id").is_in(ids))
    assert set(found.select("id", "month").rows()) == set(expected)
    for home, month, days, use, _ in found.rows():
        np.testing.assert_allclose([days, use], expected[home, month])


def test_duplicates_count_once_and_conflicts_are_dropped(cleaned):
    months, rules = cleaned((JAN, FEB, 310), (JAN, FEB, 310), (FEB, MAR, 280), (FEB, MAR, 200))
    assert months == {1: (31, 310)}
    assert rules == {"Exact duplicate": 1, "Conflicts with another row": 2}


@pytest.mark.parametrize(("corrections", "use"), [("last", 200), ("sum", 480)])
def test_conflicts_settled_by_option(cleaned, corrections, use):
    assert cleaned((FEB, MAR, 280), (FEB, MAR, 200), corrections=corrections)[0] == {2: (28, use)}


@pytest.mark.parametrize("rebilled", [450, 500])
def test_a_reversal_cancels_its_bill(cleaned, rebilled):
    assert cleaned((JAN, FEB, 500), (JAN, FEB, -500), (JAN, FEB, rebilled))[0] == {
        1: (31, rebilled)
    }


@pytest.mark.parametrize(
    ("name", "weak", "strong"),
    [
        ("revised", 1, 2),
        ("issue_date", FEB, MAR),
        ("estimated", True, False),
        ("read_type", "E", "A"),
    ],
)
def test_a_revision_or_an_actual_read_wins(cleaned, name, weak, strong):
    rows = (JAN, FEB, 300, strong), (JAN, FEB, 400, weak)
    assert cleaned(*rows, names=("start", "end", "kwh", name))[0] == {1: (31, 300)}


def test_estimates_merge_into_the_next_read_within_70_days(cleaned):
    names = ("start", "end", "kwh", "estimated")
    months, _ = cleaned((JAN, FEB, 700, 1), (FEB, MAR, -110, 0), (MAR, APR, 99, 1), names=names)
    assert months == {1: (31, 310), 2: (28, 280)}
    rows = (JAN, FEB, 1, 1), (FEB, MAR, 1, 1), (MAR, APR, 900, 0), (APR, MAY, 300, 0)
    assert cleaned(*rows, names=names) == (
        {4: (30, 300)},
        {"Estimate not settled within 70 days": 3},
    )


def test_overlapping_days_count_once_and_gaps_not_at_all(cleaned):
    rows = (JAN, FEB, 310), (date(2023, 1, 22), MAR, 760), (FEB, date(2023, 2, 9), 5)
    months, rules = cleaned(*rows, (date(2023, 3, 22), APR, 50))
    assert months == {1: (31, 310), 2: (28, 560), 3: (10, 50)}
    assert rules == {"Within another bill": 1, "Kept, less days already billed": 1}


def test_zero_is_missing_only_for_electricity_without_exports(cleaned):
    assert cleaned((JAN, FEB, 0), (FEB, MAR, 9))[0] == {2: (28, 9)}
    assert cleaned((JAN, FEB, 0), (FEB, MAR, 9), fuel="gas")[0] == {1: (31, 0), 2: (28, 9)}
    assert cleaned((JAN, FEB, 0), (FEB, MAR, -9))[0] == {1: (31, 0), 2: (28, -9)}


def test_a_misread_goes_but_a_large_home_stays(cleaned):
    periods = (JAN, FEB), (FEB, MAR), (MAR, APR), (APR, MAY)
    months, rules = cleaned(*((*p, 99_999 if p[0] == MAR else 600) for p in periods))
    assert (list(months), rules) == ([1, 2, 4], {"Extreme use": 1})
    assert len(cleaned(*((*p, 99_999) for p in periods))[0]) == 4


def test_broken_rows_are_counted(cleaned):
    rows = (
        (JAN, FEB, None),
        (None, MAR, 5),
        (APR, MAR, 5),
        (MAY, date(2099, 1, 1), 5),
        (APR, MAY, 30),
    )
    rules = {"Blank use or date": 2, "Ends before it starts": 1, "Too short or too long": 1}
    assert cleaned(*rows) == ({4: (30, 30)}, rules)


def test_caltrack_limits_the_length_of_bills(cleaned):
    rows = (JAN, FEB, 310), (FEB, date(2023, 2, 20), 190), (date(2023, 2, 20), APR, 400)
    assert cleaned(*rows, caltrack=True) == ({1: (31, 310)}, {"Too short or too long": 2})
    assert list(cleaned((JAN, MAR, 590), (MAR, MAY, 610), caltrack=True)[0]) == [1, 2, 3, 4]


def test_bills_outside_an_account_are_dropped(data, study):
    homes = data.participants.with_columns(
        closed=pl.when(pl.col("treated") == 1).then(date(2024, 7, 1))
    )
    result = study(participants=homes)
    assert result.by_month["month"].max() == "2024-07"
    assert result.cleaning.filter(rule="Outside the account's dates")["participants"][0] == 120 * 6


def test_every_bill_is_accounted_for(data, study):
    noise = data.bills.sample(900, seed=0).with_columns(
        pl.col("end") + timedelta(3), pl.col("kwh") * 0
    )
    table = study(pl.concat([data.bills, noise, data.bills.sample(300, seed=1)])).cleaning
    kept = table["rule"].index_of("Kept")
    for counts in (table["participants"], table["controls"]):
        assert counts[0] == counts[1 : kept + 1].sum()


def test_unclear_end_dates_need_the_option(data, study):
    apart = data.bills.with_columns(pl.col("end") - timedelta(2))
    with pytest.raises(MatchwiseError, match="end_inclusive"):
        study(apart)
    days = [study(apart, end_inclusive=flag).monthly_use["days"].sum() for flag in (True, False)]
    assert days[0] - days[1] == len(apart)
