"""Green Button files, and folders with a file for each home."""

from datetime import UTC, date, datetime, timedelta

import polars as pl
import pytest

import matchwise as mw
from matchwise import MatchwiseError
from matchwise.io.reading import decisions_of

HOUR = 3600
NOON = int(datetime(2024, 7, 3, 12, tzinfo=UTC).timestamp())


def entry(kind, body="", own="", related=()):
    links = [f'<link rel="related" href="{href}"/>' for href in related]
    links.append(f'<link rel="self" href="{own}"/><link rel="up" href="{own[:-2]}"/>')
    content = f'<{kind} xmlns="http://naesb.org/espi">{body}</{kind}>'
    return f"<entry>{''.join(links)}<content>{content}</content></entry>"


def tags(**values):
    return "".join(f"<{name}>{value}</{name}>" for name, value in values.items())


def meter(name, service, *channels):
    """Each channel is its reading type's fields, and its (start, seconds, value) readings."""
    category = tags(ServiceCategory=tags(kind=service))
    entries = [entry("UsagePoint", category, f"points/{name}", [f"channels/{name}"])]
    for number, (fields, readings) in enumerate(channels):
        kind, blocks = f"types/{name}{number}", f"blocks/{name}{number}"
        rows = "".join(
            tags(IntervalReading=tags(timePeriod=tags(duration=seconds, start=start), value=value))
            for start, seconds, value in readings
        )
        entries += [
            entry("IntervalBlock", rows, f"{blocks}/1"),
            entry("MeterReading", "", f"channels/{name}/{number}", [kind, blocks]),
            entry("ReadingType", tags(**fields), kind),
        ]
    return "".join(entries)


def feed(*entries):
    return (
        f'<?xml version="1.0"?><feed xmlns="http://www.w3.org/2005/Atom">{"".join(entries)}</feed>'
    )


@pytest.fixture
def read(tmp_path):
    def run(text):
        (tmp_path / "home.xml").write_text(text)
        return mw.read(tmp_path / "home.xml")

    return run


def test_multipliers_units_and_flows(read):
    power = meter(
        "A",
        0,
        ({"uom": 72, "powerOfTenMultiplier": -3}, [(NOON, HOUR, 2e6), (NOON + HOUR, HOUR, 5e5)]),
        ({"uom": 72, "flowDirection": 19, "powerOfTenMultiplier": 1}, [(NOON, HOUR, 300)]),
        ({"uom": 38}, [(NOON, HOUR, 7)]),
        ({"uom": 72}, [(NOON, 24 * HOUR, 9000)]),
        ({"uom": 72, "accumulationBehaviour": 1}, [(NOON, HOUR, 8e6)]),
    )
    gas = meter("B", 1, ({"uom": 119}, [(NOON, HOUR, 250)]))
    water = meter("C", 2, ({"uom": 119}, [(NOON, HOUR, 4)]))
    table = read(feed(power, gas, water))
    assert table.select("usage_point", "unit", "fuel").rows() == [
        ("A", "kWh", "electricity"),
        ("A", "kWh", "electricity"),
        ("B", "CCF", "gas"),
    ]
    assert table["usage"].to_list() == pytest.approx([2 - 3, 0.5, 2.5])
    assert table["start"][0] == datetime(2024, 7, 3, 12, tzinfo=UTC)


@pytest.mark.parametrize("seconds", [HOUR // 4, 24 * HOUR])
def test_exports_over_other_periods_than_imports_are_refused(read, seconds):
    imports = ({"uom": 72}, [(NOON, HOUR, 2000)])
    exports = ({"uom": 72, "flowDirection": 19}, [(NOON, seconds, 500)])
    gas = meter("B", 1, ({"uom": 169}, [(NOON, HOUR, 3)]))
    with pytest.raises(MatchwiseError, match="exports of meter 'A' cannot be subtracted"):
        read(feed(meter("A", 0, imports, exports), gas))


def test_exports_of_a_meter_without_use_are_said_to_be_left_out(read):
    home = meter("A", 0, ({"uom": 72}, [(NOON, HOUR, 2000)]))
    panels = meter("B", 0, ({"uom": 72, "flowDirection": 19}, [(NOON, HOUR, 500)]))
    table = read(feed(home, panels))
    assert table["usage"].to_list() == [2]
    assert "exports_left_out" in {decision.code for decision in decisions_of(table)}


def test_a_net_channel_needs_no_exports_to_match(read):
    imports = ({"uom": 72}, [(NOON, HOUR, 2000)])
    exports = ({"uom": 72, "flowDirection": 19}, [(NOON, 24 * HOUR, 500)])
    net = ({"uom": 72, "flowDirection": 4}, [(NOON, HOUR, 1500)])
    assert read(feed(meter("A", 0, imports, exports, net)))["usage"].to_list() == [1.5]


def test_meters_that_each_customer_numbers_from_one_stay_apart(read):
    homes = [meter(f"{home}/1", 0, ({"uom": 72}, [(NOON, HOUR, 1000)])) for home in "AB"]
    assert read(feed(*homes))["usage_point"].to_list() == ["points/A/1", "points/B/1"]


def test_days_are_dated_on_the_local_clock(read):
    # Midnight in New Zealand's summer is 11:00 UTC on the day before.
    start = int(datetime(2024, 1, 9, 11, tzinfo=UTC).timestamp())
    clock = entry("LocalTimeParameters", tags(tzOffset=12 * HOUR, dstOffset=HOUR), "clock/1")
    table = read(feed(clock, meter("A", 0, ({"uom": 72}, [(start, 24 * HOUR, 9000)]))))
    assert table.select("start", "end").row(0) == (date(2024, 1, 10), date(2024, 1, 11))


def test_readings_without_times_follow_each_other(read):
    estimate = tags(ReadingQuality=tags(quality=8), value=2)
    block = tags(interval=tags(start=NOON), IntervalReading=tags(value=1))
    block += tags(IntervalReading=estimate)
    kind = entry("ReadingType", tags(uom=72, intervalLength=900))
    table = read(feed(kind, entry("IntervalBlock", block)))
    assert table["start"].dt.minute().to_list() == [0, 15]
    assert table["estimated"].to_list() == [False, True]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('<?xml version="1.0"?><!DOCTYPE a [<!ENTITY b "c">]><feed>&b;</feed>', "document type"),
        (feed(meter("A", 0, ({"uom": 72}, [(NOON, HOUR, 1)])))[:-30], "not sound XML"),
        ("<shop><item/></shop>", "without Green Button readings"),
        (feed(meter("A", 0, ({"uom": 72}, [(NOON, HOUR, "many")]))), "'many' is no number"),
        (feed(meter("A", 0, ({"flowDirection": 19}, [(NOON, HOUR, 1)]))), "only the energy"),
        (feed(*[entry("ReadingType")] * 2, entry("IntervalBlock")), "links do not say"),
    ],
)
def test_refusals(read, text, message):
    with pytest.raises(MatchwiseError, match=message):
        read(text)


@pytest.fixture(scope="module")
def billed():
    data = mw.energy.simulate_bills(10, 30, seed=3)
    return data, mw.energy.savings(data.bills, data.participants, design="opt-in")


def test_bills_as_xml_with_two_fuels(billed, tmp_path):
    data, expected = billed
    for (home,), bills in data.bills.group_by("id"):
        seconds = (pl.col("end") - pl.col("start")).dt.total_seconds()
        rows = bills.select(pl.col("start").dt.epoch("s") + 8 * HOUR, seconds, "kwh").rows()
        power = meter("A", 0, ({"uom": 72, "powerOfTenMultiplier": 3}, rows))
        gas = meter("B", 1, ({"uom": 169, "powerOfTenMultiplier": -1}, rows))
        (tmp_path / f"{home}.xml").write_text(feed(power, gas))
    result = mw.energy.savings(tmp_path, data.participants, design="opt-in")
    assert result.total == pytest.approx(expected.total)
    assert result.fuels["gas"].total == pytest.approx(expected.total / 10)


def test_bills_as_csv_with_headers_that_vary(billed, tmp_path):
    data, expected = billed
    for number, ((home,), bills) in enumerate(data.bills.group_by("id")):
        use = {"USAGE (kWh)": pl.col("kwh")}
        if number % 2:
            use = {"IMPORT (kWh)": pl.col("kwh") + 50, "EXPORT (kWh)": 50}
        dates = {"START DATE": "start", "END DATE": pl.col("end") - timedelta(1)}
        rows = bills.select(TYPE=pl.lit("Electric billing"), **dates, **use, COST=pl.lit("$9.50"))
        titles = f'Name,A B\nAddress,"1 Elm St, Town"\nAccount Number,{home}\nService,Service 1\n\n'
        (tmp_path / f"download{number}.csv").write_text(titles + rows.write_csv())
    result = mw.energy.savings(tmp_path, data.participants, design="opt-in")
    assert result.total == pytest.approx(expected.total)
    assert result.columns["id"] == "Account Number"
    (tmp_path / "late.csv").write_text(rows.write_csv())
    with pytest.raises(MatchwiseError, match=r"'late\.csv' has no title row"):
        mw.energy.savings(tmp_path, data.participants, design="opt-in")


def test_a_folder_for_each_home(billed, tmp_path):
    data, expected = billed
    for (home, year), bills in data.bills.group_by("id", pl.col("start").dt.year()):
        (tmp_path / home).mkdir(exist_ok=True)
        bills.drop("id").write_parquet(tmp_path / home / f"{year}.parquet")
    columns = {"id": "folder_name"}
    result = mw.energy.savings(tmp_path, data.participants, design="opt-in", columns=columns)
    assert result.total == pytest.approx(expected.total)


def test_intervals_as_xml_beside_gas(tmp_path):
    data = mw.energy.simulate_events(8, 16, days=21, events=2)
    for (home,), loads in data.intervals.group_by("id"):
        rows = loads.select(pl.col("start").dt.epoch("s"), HOUR, "kwh").rows()
        power = meter("A", 0, ({"uom": 72, "powerOfTenMultiplier": 3}, rows))
        (tmp_path / f"{home}.xml").write_text(feed(power, meter("B", 1, ({"uom": 169}, rows[:9]))))
    found, expected = (
        mw.energy.events(source, data.participants, data.events, timezone=data.timezone)
        for source in (tmp_path, data.intervals)
    )
    assert found.kw == pytest.approx(expected.kw, rel=1e-5)


def test_a_dot_in_a_files_name_is_part_of_its_id(tmp_path):
    data = mw.energy.simulate_bills(10, 30, seed=1)
    dotted = (pl.col("id").cast(str) + ".home").alias("id")
    for (name,), bills in data.bills.with_columns(dotted).group_by("id"):
        bills.drop("id").write_csv(tmp_path / f"{name}.csv")
    result = mw.energy.savings(tmp_path, data.participants.with_columns(dotted), design="opt-in")
    expected = mw.energy.savings(data.bills, data.participants, design="opt-in")
    assert result.percent == pytest.approx(expected.percent)


def test_coarser_readings_serve_where_the_finer_do_not_reach(read):
    quarters = ({"uom": 72}, [(NOON + HOUR + 900 * n, 900, 250) for n in range(4)])
    hours = ({"uom": 72}, [(NOON + HOUR * n, HOUR, 1000 * (n + 2)) for n in range(3)])
    days = ({"uom": 72}, [(NOON - 24 * HOUR, 24 * HOUR, 9000)])
    table = read(feed(meter("A", 0, days, hours, quarters)))
    assert table["usage"].to_list() == [2, 0.25, 0.25, 0.25, 0.25, 4]


def test_coarser_readings_are_netted_by_themselves_or_refused(read):
    fine = [({"uom": 72, "flowDirection": flow}, [(NOON, 900, 100)]) for flow in (1, 19)]
    imports = ({"uom": 72}, [(NOON + HOUR, HOUR, 2000)])
    exports = ({"uom": 72, "flowDirection": 19}, [(NOON + HOUR, HOUR, 500)])
    assert read(feed(meter("A", 0, *fine, imports, exports)))["usage"].to_list() == [0, 1.5]
    with pytest.raises(MatchwiseError, match="cannot be subtracted"):
        read(feed(meter("A", 0, fine[0], imports, exports)))


def test_bills_stand_in_for_daily_readings_that_began_late(billed, tmp_path):
    data, expected = billed
    day = 24 * HOUR
    for (home,), bills in data.bills.sort("start").group_by("id"):
        seconds = (pl.col("end") - pl.col("start")).dt.total_seconds()
        rows = bills.select(pl.col("start").dt.epoch("s"), seconds, "kwh").rows()
        daily = [
            (start + offset, day, kwh * day / length)
            for start, length, kwh in rows[-3:]
            for offset in range(0, length, day)
        ]
        kind = {"uom": 72, "powerOfTenMultiplier": 3}
        (tmp_path / f"{home}.xml").write_text(feed(meter("A", 0, (kind, rows), (kind, daily))))
    result = mw.energy.savings(tmp_path, data.participants, design="opt-in")
    assert result.total == pytest.approx(expected.total)


def test_a_download_with_several_columns_of_use_needs_one_named(billed, tmp_path):
    data, expected = billed
    for (home,), bills in data.bills.group_by("id"):
        uses = {"USAGE (therms)": pl.lit(3.0), "USAGE (kWh)": pl.col("kwh")}
        rows = bills.select("start", "end", TYPE=pl.lit("Billing"), **uses)
        rows.write_csv(tmp_path / f"{home}.csv")
    with pytest.raises(MatchwiseError, match=r"Any of 'USAGE \(therms\)'.*columns="):
        mw.energy.savings(tmp_path, data.participants, design="opt-in")
    columns = {"usage": "USAGE (kWh)"}
    result = mw.energy.savings(tmp_path, data.participants, design="opt-in", columns=columns)
    assert (result.total, result.unit) == (pytest.approx(expected.total), "kWh")
