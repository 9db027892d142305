"""Read Green Button XML: an Atom feed of the entries of NAESB's ESPI standard.

A UsagePoint is a meter. Each of its MeterReadings is one channel, such as imports or exports, with
a ReadingType that gives the unit, and IntervalBlocks that hold the readings.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser

import polars as pl

from matchwise.errors import MatchwiseError
from matchwise.io.files.storage import UNKNOWN_FORMAT
from matchwise.io.reading import Decision
from matchwise.io.recorded import with_decisions
from matchwise.runtime import memory

_HOUR = 3600
_DAY = 86_400
_TREE_BYTES_A_BYTE = 10
_LARGEST_CODE = 10**11
# By ESPI's code for a unit: our unit, and how many of it make one of theirs.
_UNITS = {
    72: ("kWh", 1e-3),  # Wh
    169: ("therms", 1.0),
    132: ("MMBtu", 1e-6),  # Btu
    119: ("CCF", 0.01),  # Cubic feet
    42: ("CCF", 0.353147),  # Cubic metres
}
_FUEL_OF_SERVICE = {0: "electricity", 1: "gas"}
_FUEL_OF_COMMODITY = {1: "electricity", 2: "electricity", 7: "gas"}
_FLOWS = {0: "imported", 1: "imported", 4: "net", 19: "exported"}
# The kinds of accumulation that are running totals, and the qualities that are estimates.
_REGISTERS = (1, 2, 3, 9)
_ESTIMATED = (8, 9, 12)
_READINGS = {"start": pl.Int64, "end": pl.Int64, "value": pl.Float64, "estimated": pl.Boolean}
_METER = ["usage_point", "fuel"]
_KEY = ["usage_point", "fuel", "unit", "start", "end"]


class _Entry(NamedTuple):
    """One resource of the feed, with the addresses of its links."""

    element: Element
    own: str
    up: str
    related: set[str]

    def is_linked_to(self, other: "_Entry") -> bool:
        is_below = bool(other.own) and self.own.startswith(f"{other.own}/")
        points_here = other.related & {self.own, self.up}
        return is_below or bool(points_here) or other.own in self.related


# Stands in for an entry that the feed lacks, and says nothing.
_ABSENT = _Entry(Element("absent"), "", "", set())


class _PlainTree(TreeBuilder):
    """Refuses a document type, without which XML can neither expand entities nor fetch any."""

    def doctype(self, name: str, public_id: str | None, system_id: str | None) -> None:
        raise MatchwiseError(f"It declares a document type. {UNKNOWN_FORMAT}")


def read(data: bytes) -> pl.DataFrame:
    """A row for each meter and period, with exports subtracted from its ``usage``."""
    entries = _entries(data)
    blocks = [_block_table(block, entries) for block in entries["IntervalBlock"]]
    if not blocks:
        raise MatchwiseError(f"It is XML without Green Button readings. {UNKNOWN_FORMAT}")
    every_channel = pl.concat(blocks)
    of_use = _of_use(every_channel)
    if of_use.is_empty():
        raise MatchwiseError("It has no readings of the electricity or gas that was used.")
    readings = pl.concat(map(_best_readings, of_use.partition_by(_METER)))

    decisions = []
    if len(readings) < len(every_channel):
        message = (
            f"{len(every_channel) - len(readings):,} readings were left out: of demand, water or "
            "the like, or over longer periods than the meter's other readings."
        )
        decisions.append(Decision(code="channels_left_out", message=message, changes_values=True))
    if "exported" in readings["flow"]:
        message = "Exports were subtracted from imports."
        decisions.append(Decision(code="exports_netted", message=message))
    if unpaired := _unpaired_exports(readings):
        message = (
            f"{unpaired:,} readings of exports were left out, as their meter has no reading of use "
            "in the same period."
        )
        decisions.append(Decision(code="exports_left_out", message=message, changes_values=True))
    table = _with_times(_netted(readings), entries["LocalTimeParameters"])
    columns = ["usage_point", "start", "end", "usage", "unit", "fuel", "estimated"]
    return with_decisions(table.select(columns), decisions)


def _entries(data: bytes) -> dict[str, list[_Entry]]:
    """The feed's resources, by their kinds."""
    memory.require(_TREE_BYTES_A_BYTE * len(data), "Reading it", "Download shorter periods.")
    parser = XMLParser(target=_PlainTree())
    try:
        parser.feed(data)
        feed: Element = parser.close()
    except (ParseError, ValueError, LookupError) as error:
        raise MatchwiseError(f"It is not sound XML ({error}). Download it again.") from error
    entries = defaultdict(list)
    for entry in feed.iterfind("{*}entry"):
        links = defaultdict(list)
        for link in entry.iterfind("{*}link[@href]"):
            links[link.get("rel")].append(link.attrib["href"].rstrip("/"))
        own = min(links["self"], default="")
        up = min(links["up"], default="")
        for element in entry.iterfind("{*}content/*"):
            _, _, kind = element.tag.rpartition("}")
            entries[kind].append(_Entry(element, own, up, set(links["related"]) - {""}))
    return entries


def _linked(candidates: Sequence[_Entry], *entries: _Entry) -> _Entry:
    """The candidate that one of ``entries`` is linked to. A feed's only one needs no link."""
    if len(candidates) < 2:
        return candidates[0] if candidates else _ABSENT
    for entry in entries:
        for candidate in candidates:
            if entry.is_linked_to(candidate):
                return candidate
    raise MatchwiseError(
        "It has several meters or kinds of reading, and its links do not say which some of the "
        "readings belong to. Download each meter by itself."
    )


def _number(element: Element, path: str) -> float | None:
    text = element.findtext("/".join(f"{{*}}{step}" for step in path.split("/")))
    return _number_in(text, path)


def _number_in(text: str | None, path: str) -> float | None:
    text = (text or "").strip()
    try:
        return float(text) if text else None
    except ValueError:
        raise MatchwiseError(f"Its {path} {text!r} is no number. Download it again.") from None


def _code(element: Element, path: str, most: int = _LARGEST_CODE) -> int | None:
    return _whole(_number(element, path), path, most)


def _whole(number: float | None, path: str, most: int = _LARGEST_CODE) -> int | None:
    if number is not None and not abs(number) <= most:
        raise MatchwiseError(f"Its {path} of {number:g} cannot be right. Download it again.")
    return None if number is None else int(number)


def _block_table(block: _Entry, entries: dict[str, list[_Entry]]) -> pl.DataFrame:
    channel = _linked(entries["MeterReading"], block)
    meter = _linked(entries["UsagePoint"], channel, block)
    kind = _linked(entries["ReadingType"], channel, block).element
    service = _code(meter.element, "ServiceCategory/kind")
    commodity = _code(kind, "commodity")
    unit_code = _code(kind, "uom")
    flow = _FLOWS.get(_code(kind, "flowDirection") or 0)

    fuel = _FUEL_OF_COMMODITY.get(commodity or 0)
    if service is not None:
        fuel = _FUEL_OF_SERVICE.get(service)
    unit, scale = _UNITS.get(unit_code or 0, (None, 1.0))
    scale *= 10.0 ** (_code(kind, "powerOfTenMultiplier", most=24) or 0)
    is_other_service = fuel is None and bool(service or commodity)
    is_other_unit = unit is None and bool(unit_code)
    return pl.DataFrame(list(_readings(block.element, kind)), _READINGS, orient="row").with_columns(
        pl.col("value") * scale,
        usage_point=pl.lit(_meter_name(meter, entries["UsagePoint"])),
        fuel=pl.lit(fuel, pl.String),
        unit=pl.lit(unit, pl.String),
        flow=pl.lit(flow, pl.String),
        channel=pl.lit(channel.own),
        is_use=pl.lit(flow is not None and not is_other_service and not is_other_unit),
        is_register=pl.lit(_code(kind, "accumulationBehaviour") in _REGISTERS),
    )


def _meter_name(meter: _Entry, meters: Sequence[_Entry]) -> str:
    """The last part of its address, or all of it if another customer's meter ends alike."""
    _, _, name = meter.own.rpartition("/")
    is_shared = any(other.own != meter.own and other.own.endswith(f"/{name}") for other in meters)
    return meter.own if is_shared else name or "1"


def _readings(block: Element, kind: Element) -> Iterator[tuple[int, int, float | None, bool]]:
    """A reading without times of its own follows the one before, for the usual length."""
    end = _code(block, "interval/start")
    usual_length = _code(kind, "intervalLength")
    usual_quality = _code(kind, "defaultQuality")
    for reading in block.iterfind("{*}IntervalReading"):
        # One walk over a reading's few elements is much quicker than a search for each.
        texts = {element.tag.rpartition("}")[-1]: element.text for element in reading.iter()}
        start = _code_among(texts, "start") or end
        length = _code_among(texts, "duration") or usual_length
        if start is None or length is None:
            raise MatchwiseError("One of its readings has no start or length. Download it again.")
        end = start + length
        quality = _code_among(texts, "quality")
        is_estimated = (usual_quality if quality is None else quality) in _ESTIMATED
        yield start, end, _number_in(texts.get("value"), "value"), is_estimated


def _code_among(texts: dict[str, str | None], name: str) -> int | None:
    return _whole(_number_in(texts[name], name), name) if name in texts else None


def _of_use(readings: pl.DataFrame) -> pl.DataFrame:
    """Those of energy, without needless registers, and with their channel's usual ``length``."""
    is_register = pl.col("is_register")
    usual_length = (pl.col("end") - pl.col("start")).median().over(*_METER, "channel")
    return (
        readings.filter("is_use")
        .filter(~is_register | is_register.all().over(_METER))
        .with_columns(length=usual_length)
    )


def _best_readings(meter: pl.DataFrame) -> pl.DataFrame:
    """A meter may give its energy in several ways. Keep the finest that there is at each time."""
    length = pl.col("length")
    is_finest = (length < 2 * length.min()) | (length == length.min())
    kept = meter.filter(is_finest)
    _require_exports_netted(meter, kept)
    # Two registers cannot be joined end to end.
    coarser = meter.filter(~is_finest, ~pl.col("is_register"))
    if (kept["length"] <= _DAY / 2).any():
        # Among intervals, a longer reading would be taken for its first hour's.
        coarser = coarser.filter(length <= _HOUR)
    while len(coarser):
        uncovered = coarser.filter(~_overlaps(coarser, kept))
        finest = uncovered.filter(is_finest)
        _require_exports_netted(uncovered, finest)
        kept = pl.concat([kept, finest])
        coarser = uncovered.filter(~is_finest)
    return kept


def _overlaps(readings: pl.DataFrame, others: pl.DataFrame) -> pl.Series:
    """Mark the readings that share some time with one of the ``others``."""
    begun = others["start"].sort().search_sorted(readings["end"], side="left")
    ended = others["end"].sort().search_sorted(readings["start"], side="right")
    return begun > ended


def _require_exports_netted(offered: pl.DataFrame, kept: pl.DataFrame) -> None:
    """Exports are subtracted period by period, so they must share periods with the imports."""
    flow = pl.col("flow")
    has_exports = ((flow == "exported") & (pl.col("value") != 0)).any()
    has_both = (flow == "imported").any() & has_exports
    two_way = offered.filter(has_both.over(_METER))
    is_paired = ((flow == "imported").any() & (flow == "exported").any()).over(_KEY)
    netted = kept.filter((flow == "net") | is_paired)
    unnetted = two_way.join(netted, on=_METER, how="anti", nulls_equal=True)
    if len(unnetted):
        raise MatchwiseError(
            f"The exports of meter {unnetted['usage_point'].min()!r} cannot be subtracted, as they "
            "are read over other periods than its imports. Download both at the same interval."
        )


def _unpaired_exports(readings: pl.DataFrame) -> int:
    is_export = pl.col("flow") == "exported"
    return len(readings.filter(is_export.all().over(_KEY), pl.col("value") != 0))


def _netted(readings: pl.DataFrame) -> pl.DataFrame:
    """Imports less exports, or a net channel's own values. Rows that repeat a period stay."""
    flow = pl.col("flow")
    exports = (
        readings.filter(flow == "exported").group_by(_KEY).agg(out=pl.col("value").abs().max())
    )
    has_net = (flow == "net").any().over(_KEY)
    exported = pl.when(flow == "imported").then("out").fill_null(0)
    used = readings.filter((flow == "net") | ((flow == "imported") & ~has_net))
    if used.is_empty():
        raise MatchwiseError("It has only the energy that was exported, and none that was used.")
    return (
        used.join(exports, on=_KEY, how="left", nulls_equal=True, maintain_order="left")
        .with_columns(usage=pl.col("value") - exported)
        .sort("usage_point", "start", maintain_order=True)
    )


def _with_times(table: pl.DataFrame, local_time: Sequence[_Entry]) -> pl.DataFrame:
    """Dates on the local clock for daily readings and bills, and instants for shorter ones."""
    times = pl.col("start", "end")
    if 2 * (table["end"] - table["start"] > _DAY / 2).sum() <= len(table):
        return table.with_columns((times * 1_000_000).cast(pl.Datetime("us", "UTC")))
    offset = _code(local_time[0].element, "tzOffset") if local_time else None
    # The nearest midnight, so that neither summer time nor an end at 23:59:59 moves a date.
    days = (times + (offset or 0) + _DAY // 2) // _DAY
    return table.with_columns(days.cast(pl.Date))
