import math

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from matchwise.findings import Finding
from matchwise.reporting.blocks import Column, Headline, Plot, Section, Table, Text, View
from matchwise.reporting.numbers import fixed, number, p_value
from matchwise.reporting.terminal import as_text


def text_of(*blocks, width=80, **parts):
    return as_text(View(title="Title", blocks=blocks, **parts), width)


@pytest.mark.parametrize(
    ("value", "written"),
    [
        (2050.49, "2,050"),
        (1234567.8, "1,234,568"),
        (25.8162, "25.82"),
        (-0.012346, "-0.01235"),
        (0.0, "0"),
        (3e-9, "3.000e-09"),
        (math.nan, "–"),
        (None, "–"),
        (-math.inf, "-∞"),
    ],
)
def test_numbers(value, written):
    assert number(value) == written


def test_number_formats():
    assert number(1234.5678, 2, beside=0.25) == "1,234.57"
    assert fixed(-0.0001, ".2f") == "0.00"
    assert fixed(-0.01, ".2f") == "-0.01"
    assert [p_value(0.0004), p_value(0.23532)] == ["<0.001", "0.235"]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    width=st.integers(40, 120),
    labels=st.lists(st.text("ab 漢_", min_size=1, max_size=50), min_size=2, max_size=14),
    scale=st.integers(0, 9),
)
def test_tables_fit_and_no_number_is_cut(width, labels, scale):
    values = {str(i): [(i + 1) * 10**scale + 0.25] for i in range(1, len(labels))}
    columns = {str(i): Column(label, ",.2f" if i else None) for i, label in enumerate(labels)}
    text = text_of(Table({"0": [labels[0]], **values}, columns), width=width)
    assert max(map(cell_len, text.splitlines())) <= width
    assert {f"{value:,.2f}" for (value,) in values.values()} <= set(text.split())


def test_users_text_is_not_markup(awkward):
    text = text_of(Headline("[red]:smile:"), Table(awkward), findings=[Finding("x", "[/kwh]")])
    for expected in ["[red]:smile:", "[/kwh]", *awkward.columns, *awkward[:, 0]]:
        assert expected in text


def test_control_characters_cannot_command_the_terminal():
    attack = "\x1b[2J\x9b\u202e"
    text = text_of(Text(attack), Table({attack: [attack]}), findings=[Finding("x", attack)])
    assert set(text).isdisjoint("\x1b\x9b\u202e")
    assert r"\x1b[2J" in text


def test_long_tables_are_capped():
    text = text_of(Table(pl.DataFrame({"n": range(1500)}), max_rows=3))
    assert "1,497 more rows not shown." in text


def test_parts_for_reports_are_never_computed():
    def fail():
        raise AssertionError

    blocks = Section("A", fail, report_only=True), Section("B", [Plot(fail, "A plot")])
    assert text_of(Text("Only this"), *blocks) == "Only this"
