"""Open bills or intervals, also when they are customers' downloads: a file for each home."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from matchwise.energy.inputs.bills.months import parse_month
from matchwise.energy.inputs.columns import (
    IMPORT_WORDS,
    flow_columns,
    id_like,
    id_text_columns,
)
from matchwise.energy.inputs.intervals.layout import wide_columns
from matchwise.energy.inputs.net_use import NetUse
from matchwise.energy.inputs.units import GAS_UNITS, unit_in, words_in
from matchwise.errors import MatchwiseError
from matchwise.io.files.storage import peek_format
from matchwise.io.frames import listing, resolve
from matchwise.io.options import ReadOptions
from matchwise.io.parsing import as_numbers
from matchwise.io.partitions import (
    Batch,
    FilePartition,
    Partition,
    Source,
    header,
    split,
    with_small_files_joined,
)
from matchwise.io.reading import Decision, shown_name
from matchwise.io.roles import bare_name

# No single home's file is larger, and a larger one is slow to open just for its header.
_MOST_BYTES = 50e6
_TITLE_BYTES = 2000
# A title row such as "Account Number,1234" or "Premise ID: 17".
_TITLE = re.compile(
    r'"?(?P<label>[A-Za-z][A-Za-z _]*)(?::?"?[,;\t]|:)\s*"?(?P<value>[^",;\t]*\d[^",;\t]*)'
    r'"?[,;\t ]*'
)
_NAME_COLUMNS = ("file_name", "folder_name")


@dataclass(frozen=True)
class _Download:
    """Prepares the rows of customers' downloads."""

    net_use: NetUse
    keep_gas: bool

    def __call__(self, rows: pl.LazyFrame) -> Batch:
        rows, decisions = self.net_use(rows)
        table = _with_one_usage_column(rows.collect(), self.net_use.columns.get("usage"))
        for name in table.columns:
            if bare_name(name) in ("unit", "units") and not self.keep_gas:
                table = table.filter(~_is_gas(table[name]))
        return table.lazy(), decisions


def open_readings(
    source: Source, columns: Mapping[str, str], options: ReadOptions, *, of_bills: bool = False
) -> list[Partition]:
    """Cut the readings into partitions, with their ids kept as text and their use made net.

    Downloads may hold gas as well as electricity, which only a study ``of_bills`` is given.
    """
    parts = split(source, options, text=id_text_columns(columns))
    net_use = NetUse(columns, _month_columns if of_bills else wide_columns)
    downloads = _with_ids(parts, columns)
    if downloads:
        prepare = _Download(net_use, keep_gas=of_bills)
        return with_small_files_joined([replace(part, prepare=prepare) for part in downloads])
    return with_small_files_joined([replace(part, prepare=net_use) for part in parts])


def _month_columns(names: Sequence[str]) -> list[str]:
    months = [name for name in names if parse_month(name)]
    return months if len(months) > 1 else []


def _with_ids(parts: Sequence[Partition], columns: Mapping[str, str]) -> list[FilePartition]:
    """If the files have no ids, give them those in their title rows, or else in their names."""
    files = [part for part in parts if isinstance(part, FilePartition)]
    if len(files) < 2 or files[0].file_bytes > _MOST_BYTES:
        return []
    names = header(parts).names()
    named = bare_name(columns.get("id", "id"))
    ids = id_like(names)
    if named in map(bare_name, names) or any("meter" not in bare_name(name) for name in ids):
        return []

    if named in map(bare_name, _NAME_COLUMNS):
        label = columns["id"]
        by_folder = named == "foldername"
        values = [file.path.parent.name if by_folder else _stem(file) for file in files]
        origin = "folder's name" if by_folder else "name"
    elif title := _id_title(files[0], columns):
        label = title
        values = [_title_value(file, title) for file in files]
        origin = f"title row {title!r}"
    elif not ids:
        label = "id"
        values = [_stem(file) for file in files]
        origin = "name"
    else:
        return []

    message = (
        f"Each of {len(files):,} files was taken as one home's, with the id in its {origin}. "
        "columns={'id': 'file_name'} or columns={'id': 'folder_name'} takes another."
    )
    decision = Decision(code="file_for_each_home", message=message, data={"id": label})
    files[0] = replace(files[0], decisions=(*files[0].decisions, decision))
    pairs = zip(files, values, strict=True)
    return [_with_key(file, label, value) for file, value in pairs]


def _with_key(part: FilePartition, label: str, value: str) -> FilePartition:
    return replace(part, file=replace(part.file, keys=(*part.file.keys, (label, value))))


def _stem(file: FilePartition) -> str:
    """The file's name without its ending, such as ".xml" or ".csv.gz"."""
    return re.sub(r"(?i)\.[a-z]\w*(\.(gz|bz2|xz|zst|zip))?$", "", shown_name(file.path))


def _titles(file: FilePartition) -> dict[str, str]:
    if peek_format(file.path) != "text":
        return {}
    with file.path.open("rb") as stream:
        start = stream.read(_TITLE_BYTES).decode("utf-8-sig", "replace")
    rows = filter(None, map(_TITLE.fullmatch, start.splitlines()))
    return {row["label"].strip(): row["value"].strip() for row in rows}


def _id_title(file: FilePartition, columns: Mapping[str, str]) -> str | None:
    """The label of the title row that identifies the home. A meter's is the last resort."""
    labels = list(_titles(file))
    named = [label for label in labels if bare_name(label) == bare_name(columns.get("id", "id"))]
    usual = id_like(labels)
    found = named or [label for label in usual if "meter" not in bare_name(label)] or usual
    if len(found) > 1:
        raise MatchwiseError(
            f"The title rows {found[0]!r} and {found[1]!r} could both identify the home. Name one "
            "with columns={'id': NAME}."
        )
    return found[0] if found else None


def _title_value(file: FilePartition, label: str) -> str:
    titles = {bare_name(own): value for own, value in _titles(file).items()}
    if bare_name(label) not in titles:
        raise MatchwiseError(
            f"{shown_name(file.path)!r} has no title row {label!r}, as the first file has. Add it, "
            "or take the ids from the files' names with columns={'id': 'file_name'}."
        )
    return titles[bare_name(label)]


def _with_one_usage_column(table: pl.DataFrame, named: str | None) -> pl.DataFrame:
    """Give Green Button's CSV files, whose headers vary from home to home, the same columns.

    They become ``USAGE``, ``UNITS``, and ``ESTIMATED`` as the notes say. A column of use that the
    user has ``named`` keeps that name.
    """
    name_of = {bare_name(name): name for name in table.columns}
    if "type" not in name_of:
        return table
    found = _usage_columns(table.columns) or flow_columns(table.columns, IMPORT_WORDS)
    if named is not None and bare_name(named) in name_of:
        found = [resolve(named, table.columns)]
    elif named is not None and bare_name(named) != "usage":
        return table
    if not found:
        return table
    if len(found) > 1:
        raise MatchwiseError(
            f"Any of {listing(found)} could be the use. Name the column that has each row's whole "
            "use with columns={'usage': NAME}."
        )
    (usage,) = found
    columns = {named or "USAGE": as_numbers(table[usage]).cast(pl.Float64)}
    if not name_of.keys() & {"unit", "units"}:
        columns["UNITS"] = pl.Series([unit_in(usage)] * len(table), dtype=pl.String)
    if "notes" in name_of and "estimated" not in name_of:
        notes = table[name_of["notes"]].cast(pl.String)
        columns["ESTIMATED"] = notes.str.contains("(?i)estimated").fill_null(False)
    return table.drop(usage).with_columns(**columns)


def _usage_columns(names: Sequence[str]) -> list[str]:
    """Those whose names have only the word "usage", and perhaps a unit."""
    return [
        name
        for name in names
        if [word for word in words_in(name) if not unit_in(word)] == ["usage"]
    ]


def _is_gas(units: pl.Series) -> pl.Series:
    written = units.cast(pl.String)
    of_gas = [text for text in written.drop_nulls().unique() if unit_in(text) in GAS_UNITS]
    return written.is_in(of_gas).fill_null(False)
