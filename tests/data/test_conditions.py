"""Conditions that choose rows."""

from datetime import date, datetime

import polars as pl
import pytest

import matchwise as mw
from matchwise.data.columns import ColumnReader
from matchwise.data.row_choices import rows_where

DATA = pl.DataFrame(
    {
        "age": [17, 18, 40, 65],
        "gappy": [1.0, None, 3.0, float("nan")],
        "region": ["north", "south", "a`b^c`", "north"],
        "born in": ["north", "north", "south", "south"],
        "years.of.school": [9, 12, 16, 8],
        "gpa": pl.Series([2.0, 2.1, 2.2, 2.1], dtype=pl.Float32),
        "code": [2**60, 2**60 + 1, 2**60 + 2, -5],
        "flag": [True, False, True, False],
        "day": [date(2020, 1, day) for day in (1, 15, 30, 31)],
        "written": ["2020-01-01", "2020-01-15", "2020-01-30", "2020-01-31"],
        "seen": pl.Series(
            [datetime(2020, 1, 31, hour) for hour in (0, 9, 15, 23)]
        ).dt.replace_time_zone("Europe/Paris"),
    }
)


@pytest.mark.parametrize("frame", [DATA, DATA.to_pandas()], ids=["polars", "pandas"])
@pytest.mark.parametrize(
    ("condition", "rows"),
    [
        ("age >= 18", [1, 2, 3]),
        ("18 <= age < 65", [1, 2]),
        ("age > 17.5 and not flag", [1, 3]),
        ("(age < 18) | (age > 64)", [0, 3]),
        ("age^2 > 400", [2, 3]),
        ("age in [17, 40]", [0, 2]),
        ("region not in ('north', 'south')", [2]),
        ("region == 'a`b^c`'", [2]),
        ("'north' != region", [1, 2]),
        ("region == `born in`", [0]),
        ("years.of.school > 11", [1, 2]),
        ("gpa == 2.1", [1, 3]),
        (f"code == {2**60 + 1}", [1]),
        ("code <= -5", [3]),
        ("flag == True", [0, 2]),
        ("day >= '2020-01-30'", [2, 3]),
        ("written < '2020-01-30'", [0, 1]),
        ("day == written", [0, 1, 2, 3]),
        ("seen <= '2020-01-31'", [0, 1, 2, 3]),
        ("seen >= '2020-01-31 15:00'", [2, 3]),
        ("seen >= '2020-01-31 15:00+00:00'", [3]),
        ("gappy is None", [1, 3]),
        ("gappy > 2 or gappy is None", [1, 2, 3]),
        ("gappy is not None and gappy < 2", [0]),
        ("flag and gappy > 2", [2]),
    ],
)
def test_conditions(frame, condition, rows):
    assert rows_where(ColumnReader(frame), condition).nonzero()[0].tolist() == rows


@pytest.mark.parametrize("condition", ["gappy > 2", "not gappy <= 2", "gappy not in [1]"])
def test_an_unknown_answer_is_refused_or_dropped_on_request(condition):
    with pytest.raises(mw.MatchwiseError, match=r"unknown for 2 rows \(first: row 2\)"):
        rows_where(ColumnReader(DATA), condition)
    assert rows_where(ColumnReader(DATA), condition, missing="drop").tolist() == [
        False,
        False,
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("age", "not just true or false"),
        ("age > 99", "No row"),
        ("age = 18", "Cannot compute.*=="),
        ("age > 17 & age < 65", "before the comparisons"),
        ("region == 'nort'", "no level 'nort'"),
        ("region > 'north'", "no order"),
        ("region > 3", "should hold numbers"),
        ("day > 2020-01-15", "Cannot compute"),
        ("day > 2020-11-15", "in quotes"),
        ("day > 2020", "in quotes"),
        ("day > '01/02/2020'", "not a date"),
        ("day > '2020-01-02 10:00Z'", "no time zone"),
        ("1 < 2", "uses no column"),
        ("", "Cannot compute"),
        (f"age > {10**50}", "No row"),
        ("__import__('os').getcwd() == 'x'", "Cannot compute"),
    ],
)
def test_bad_conditions_are_explained(condition, message):
    with pytest.raises(mw.MatchwiseError, match=message):
        rows_where(ColumnReader(DATA), condition)
