"""Cut CSV and its relatives into cells."""

import codecs
import csv
import io
import re
from collections import Counter
from itertools import islice
from typing import Any

import polars as pl

from matchwise.errors import MatchwiseError
from matchwise.io.files.grid import CellGrid, require_width
from matchwise.io.files.header import MAX_TITLE_ROWS
from matchwise.io.options import ReadOptions
from matchwise.io.reading import Decision

MAX_RAGGED_ROWS = 20_000
MAX_ROW_BYTES = 2**20

_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_EASTERN_ENCODINGS = ["cp1250", "cp1251"]
_LINES_LOOKED_AT = 2000
_ENCODING_SAMPLE = 32 * 10**6
_SEPARATORS = [",", ";", "\t", "|"]
_ASK_ENCODING = "name its encoding, as in encoding='cp1250'"


def read_grid(data: bytes, options: ReadOptions) -> CellGrid:
    encoding = options.encoding or _find_encoding(data)
    data = _as_utf8(data, encoding)
    separator = find_separator(data, options.separator)
    data = _with_standard_quotes(data, separator)
    if _has_row_names(_first_lines(data), separator):
        data = separator.encode() + data.removeprefix(codecs.BOM_UTF8)
    rows = _records(_first_lines(data), separator)
    lengths = Counter(len(row) for row in rows if any(map(str.strip, row)))
    if not lengths:
        raise MatchwiseError("It is empty. Export it again.")
    # The length that accounts for the most cells.
    length = max(lengths, key=lambda n: (lengths[n] * n, n))
    require_width(length)
    cells, ragged = _cells(data, separator, length)
    if b'"' in data and _count_lines(data) > cells.num_rows:
        _require_closed_quotes(data, separator)
    decisions = dialect_decisions(encoding, separator)
    return CellGrid(cells, length, ragged, usual_decimal(separator), decisions)


def dialect_decisions(encoding: str, separator: str) -> tuple[Decision, ...]:
    # ASCII is UTF-8 that happens to have no accents.
    encoding = "utf-8" if encoding == "ascii" else encoding
    return (
        Decision(
            code="encoding",
            message=f"The text was read as {encoding}.",
            data={"encoding": encoding},
        ),
        Decision(
            code="separator",
            message=f"Fields are separated by {separator!r}.",
            data={"separator": separator},
        ),
    )


def usual_decimal(separator: str) -> str | None:
    """Programs that write a decimal comma choose another separator."""
    return "." if separator == "," else None


def _find_encoding(data: bytes) -> str:
    from chardet import detect

    # The pound sign is a letter in the Eastern code pages, where it would be part of a word.
    has_pounds = b"\xa3" in data and re.search(rb"\xa3[\d )]", data)
    candidates = _ENCODINGS if has_pounds else _ENCODINGS + _EASTERN_ENCODINGS
    encoding = detect(data, max_bytes=_ENCODING_SAMPLE, include_encodings=candidates)["encoding"]
    if encoding is None:
        raise MatchwiseError(
            "It is not plain text, nor an Excel, Parquet, R, Stata, SPSS or SAS file. "
            f"If it is text after all, {_ASK_ENCODING}."
        )
    return encoding


def _as_utf8(data: bytes, encoding: str) -> bytes:
    if encoding.lower() in ("ascii", "utf-8", "utf-8-sig"):
        return data
    try:
        return data.decode(encoding).encode()
    except (LookupError, UnicodeError) as error:
        raise MatchwiseError(f"It cannot be decoded ({error}). Please {_ASK_ENCODING}.") from error


def _with_standard_quotes(data: bytes, separator: str) -> bytes:
    """Arrow knows a quoted field only by its first character, and an inner quote only doubled."""
    if separator == " ":
        return data.replace(b'\\"', b'""')  # As R's write.table escapes them.
    if f'{separator} "' not in _first_lines(data):
        return data
    # Matching each quoted field whole leaves the spaces inside it alone.
    field = rf'(?:^|(?<={re.escape(separator)})) *("(?:[^"]++|"")*+")'
    return re.sub(field.encode(), rb"\1", data.removeprefix(codecs.BOM_UTF8), flags=re.MULTILINE)


def _has_row_names(start: str, separator: str) -> bool:
    """R's write.table begins each row with a name of its own, for which the header has no field."""
    if separator == "," and not all(line.startswith('"') for line in start.split("\n")):
        return False  # More likely a decimal comma that was not quoted.
    # The sample may end in the middle of its last row.
    records = _records(start, separator)
    rows = records[1:-1] if len(records) > 3 else records[1:]
    if not rows or {len(row) for row in rows} != {len(records[0]) + 1} or len(records[0]) < 2:
        return False
    return len({row[0] for row in rows}) == len(rows) and any(row[-1].strip() for row in rows)


def _first_lines(data: bytes) -> str:
    """Enough whole lines to show the dialect, and few enough to be judged at once."""
    start = b"".join(islice(io.BytesIO(data[:MAX_ROW_BYTES]), _LINES_LOOKED_AT))
    lines = start.decode("utf-8-sig", "replace").replace("\0", "").splitlines()
    kept = [line for line in lines[:_LINES_LOOKED_AT] if line.strip()][:100]
    while len(kept) > 5 and sum(map(len, kept)) > 20_000:
        kept.pop()
    return "\n".join(kept)


def find_separator(data: bytes, given: str | None) -> str:
    if given is None:
        return _detect_separator([line[:4000] for line in _first_lines(data).split("\n")])
    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(given, given)
    if len(separator.encode()) != 1 or separator in '"\r\n':
        raise MatchwiseError(f"The separator should be one character or 'tab', not {given!r}.")
    return separator


def _detect_separator(lines: list[str]) -> str:
    # Spaces are everywhere, so they separate only in a table laid out as R's write.table does it.
    if re.match(r'"[^"]*" "', lines[0]):
        return " "
    names = len(lines[0].split(" "))
    lengths = {len(line.split(" ")) for line in lines[1:]}
    sample = "\n".join(lines)
    candidates = [separator for separator in _SEPARATORS if separator in sample]
    if not candidates and names > 2 and lengths in ({names}, {names + 1}):
        return " "
    if candidates in ([], [","]):
        return ","

    from clevercsv import Detector

    dialect = Detector().detect(sample, delimiters=candidates)
    if dialect is None:
        raise MatchwiseError("Its separator is unclear. Name it, as in separator=';'.")
    return str(dialect.delimiter or ",")


def _records(text: str, separator: str) -> list[list[str]]:
    try:
        return list(csv.reader(io.StringIO(text, newline=None), delimiter=separator))
    except csv.Error as error:
        _refuse_long_cell(error)
        raise MatchwiseError(f"It is not a table ({error}). Check its quotation marks.") from error


def _refuse_long_cell(error: csv.Error, place: str = "") -> None:
    if "field limit" in str(error):
        raise MatchwiseError(
            f"A cell{place} is longer than the limit of {csv.field_size_limit() // 1024} kB, or a "
            "quotation mark is not closed. Shorten the cell or close the mark, or save the table "
            "as Parquet."
        ) from error


def _cells(data: bytes, separator: str, length: int) -> tuple[Any, dict[int, int]]:
    """Every row in file order, and the lengths of the ragged ones."""
    import pyarrow as pa

    try:
        return _parse(data, separator, length), {}
    except pa.ArrowInvalid:
        pass  # Only the slower single-threaded parser numbers the ragged rows.
    texts: dict[int, str] = {}

    def set_aside(row: Any) -> str:
        texts[row.number - 1] = row.text
        return "skip" if len(texts) <= MAX_RAGGED_ROWS else "error"

    _require_utf8(data)
    try:
        regular = _parse(data, separator, length, set_aside)
    except pa.ArrowInvalid as error:
        problem = f"A row is longer than the limit of {MAX_ROW_BYTES // 2**20} MB"
        if len(texts) > MAX_RAGGED_ROWS:
            problem = f"From row {min(texts) + 1:,}, too many rows do not have {length} fields"
        raise MatchwiseError(f"{problem}. Check its separator and quotation marks.") from error
    ragged = {row: _records(text, separator)[0] for row, text in texts.items()}
    return _merged(regular, ragged), {row: len(fields) for row, fields in ragged.items()}


def _parse(data: bytes, separator: str, length: int, on_ragged: Any = None) -> Any:
    """Arrow reports rows with too few fields, which polars would pad in silence."""
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    names = [str(position) for position in range(length)]
    return arrow_csv.read_csv(
        pa.BufferReader(data),
        arrow_csv.ReadOptions(
            column_names=names, use_threads=on_ragged is None, block_size=MAX_ROW_BYTES
        ),
        arrow_csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=on_ragged,
        ),
        arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
        ),
    )


def _merged(regular: Any, ragged: dict[int, list[str]]) -> Any:
    """Put the ragged rows back where they stood, without copying the others."""
    import pyarrow as pa

    # A header may be longer than the data. Any other row's surplus shares one further column.
    early = [len(fields) for row, fields in ragged.items() if row <= MAX_TITLE_ROWS]
    width = max([regular.num_columns, *early]) + 1
    require_width(width - 1)
    names = [str(position) for position in range(width)]
    for name in names[regular.num_columns :]:
        regular = regular.append_column(name, pa.nulls(regular.num_rows, pa.string()))
    padded = []
    for fields in ragged.values():
        own = fields[: width - 1]
        surplus = " ".join(fields[width - 1 :])
        padded.append([*own, *[""] * (width - 1 - len(own)), surplus])
    others = pl.DataFrame(padded, dict.fromkeys(names, pl.String), orient="row")
    inserts = others.to_arrow().cast(regular.schema)
    pieces = []
    taken = 0
    for inserted, row in enumerate(ragged):
        pieces += [regular.slice(taken, row - inserted - taken), inserts.slice(inserted, 1)]
        taken = row - inserted
    return pa.concat_tables(piece for piece in [*pieces, regular.slice(taken)] if piece.num_rows)


def _require_utf8(data: bytes) -> None:
    try:
        if not data.isascii():
            data.decode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise MatchwiseError(f"Line {line:,} is not UTF-8. Please {_ASK_ENCODING}.") from error


def _count_lines(data: bytes) -> int:
    end = b"\n" if b"\n" in data else b"\r"
    return data.count(end) if data.endswith(end) else data.count(end) + 1


def _require_closed_quotes(data: bytes, separator: str) -> None:
    """A quotation mark that never closes would swallow the rows after it."""
    lines = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", newline="")
    reader = csv.reader(lines, delimiter=separator, strict=True)
    line = 0
    try:
        for _ in reader:
            line = reader.line_num
    except csv.Error as error:
        _refuse_long_cell(error, f" from line {line + 1:,}")
        raise MatchwiseError(
            f"A quotation mark on line {line + 1:,} is not closed. Close or remove it."
        ) from error
