from datetime import date

import polars as pl
import pytest

import matchwise as mw
from matchwise.energy.inputs.participants import read_participants


def test_homes_are_sorted_and_counted_once(tmp_path):
    (tmp_path / "homes.csv").write_text(
        "Meter ID,Treated,Segment\n010,yes,a\n007,no,b\n010,yes,a\n"
    )
    homes = read_participants(tmp_path / "homes.csv")
    assert homes.ids.to_list() == ["007", "010"] and homes.treated.tolist() == [False, True]
    assert homes.column("segment").to_list() == ["b", "a"]
    assert [finding.data for finding in homes.findings] == [{"rows": 1}]


def test_a_date_of_enrolment_can_stand_for_treatment():
    table = pl.DataFrame({"id": [1, 2], "enrolled": ["2024-01-01", None]})
    homes = read_participants(table, roles={"enrolled": ()}, treated_if_filled="enrolled")
    assert homes.treated.tolist() == [True, False]


@pytest.mark.parametrize(
    ("ids", "treated", "message"),
    [
        (["a", "a", "b"], [1, 0, 0], "different values of 'treated': 'a'"),
        (["a", "b", "c"], [1, None, 0], "blank for 1 homes: 'b'"),
        (["a", None, "c"], [1, 0, 0], "have no 'id'"),
        (["a", "b", "c"], [1, 1, 1], "3 treated and 0 controls"),
    ],
)
def test_refusals(ids, treated, message):
    with pytest.raises(mw.MatchwiseError, match=message):
        read_participants(pl.DataFrame({"id": ids, "treated": treated}))


def test_claims_add_up_unless_a_measure_has_none():
    rows = [
        ("a", 1, "Loft", 100, 9),
        ("a", 1, "Lamps", 50, None),
        ("b", 1, "Loft", 100, 9),
        ("b", 1, "Lamps", None, None),
        ("c", 0, None, None, None),
    ]
    names = ["id", "treated", "measure", "claimed_kwh", "claimed_therms"]
    table = read_participants(pl.DataFrame(rows, names, orient="row")).table
    assert table.select(names[3:]).rows() == [(150, 9), (None, None), (None, None)]


def test_a_measure_without_a_date_leaves_its_home_unfinished():
    may = date(2024, 5, 1)
    rows = [
        ("a", 1, "Loft", may, may, 1),
        ("a", 1, "Lamps", None, None, 1),
        ("b", 1, "Loft", may, may, 1),
        ("b", 1, "Lamps", may, None, 0),
        ("c", 0, None, None, None, None),
    ]
    names = ["id", "treated", "measure", "enrolled", "installed", "took_up"]
    table = pl.DataFrame(rows, names, orient="row")
    roles = {"enrolled": (), "installed": (), "took_up": ()}
    homes = read_participants(table, roles=roles)
    assert homes.table.select("enrolled", "installed").rows() == [
        (may, None),
        (may, may),
        (None, None),
    ]
    assert [finding.data for finding in homes.findings] == [{"homes": 1}, {"homes": 1}]
    with pytest.raises(mw.MatchwiseError, match="'installed' for only some measures: 'a'"):
        read_participants(table.filter(pl.col("id") != "b"), roles=roles)
