"""Read a delimited file that is too large for memory, a block of lines at a time.

Each block goes through the usual reader, beneath the file's own header. What the reader settles
once for a small file is settled at the start of a large one, and holds for every block.
"""

import gzip
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from io import BufferedIOBase, BytesIO
from pathlib import Path
from typing import Any

import polars as pl

from matchwise.errors import MatchwiseError
from matchwise.io.cleaning import without_markers
from matchwise.io.files import delimited
from matchwise.io.files.columns import present
from matchwise.io.files.header import find_header
from matchwise.io.files.storage import UNPACKING_ERRORS
from matchwise.io.options import ReadOptions
from matchwise.io.reader import load_text
from matchwise.io.reading import Decision, decisions_of, file_read, shown_name
from matchwise.io.recorded import with_decisions
from matchwise.io.spellings.conventions import convention_decision
from matchwise.runtime.progress import tracker

BLOCK_BYTES = 64_000_000
# As much as the reader judges the encoding of a whole file by.
_SAMPLE_BYTES = 32_000_000
# The options that the values of a file can settle, and how a message names them.
_CONVENTIONS = {"decimal": "decimal marks", "day_first": "orders of day and month"}


@dataclass(frozen=True)
class Block:
    """Whole rows, with the number of the file's lines that come before them."""

    content: bytes
    lines_before: int
    is_last: bool


@dataclass(frozen=True)
class LargeText:
    """A file, and how all of its blocks are read.

    Parameters
    ----------
    head
        Everything above the first row of data.
    options
        The user's, with the encoding, separator and header row filled in.
    text
        The columns that the caller wants as written.
    word_columns
        Other columns that hold text, even where a block's values all look like numbers.
    conventions
        The decimal mark and date order that the file has shown, by the options' names.
    """

    path: Path
    head: bytes
    options: ReadOptions
    text: tuple[str, ...]
    schema: pl.Schema = field(default_factory=pl.Schema)
    word_columns: tuple[str, ...] = ()
    conventions: Mapping[str, Any] = field(default_factory=dict)

    def read(self, block: Block) -> pl.DataFrame:
        """The block's table, whose messages number rows as the whole file does."""
        try:
            table = self._typed(block)
        except MatchwiseError as error:
            raise MatchwiseError(self._renumbered(str(error), block)) from error
        decisions = [self._with_file_rows(decision, block) for decision in decisions_of(table)]
        return with_decisions(table, decisions)

    def combine(self, decisions: Sequence[Decision]) -> list[Decision]:
        """Record the file once, from the decisions of all its blocks, unless they disagree."""
        for option in _CONVENTIONS:
            if getattr(self.options, option) is None:
                self._require_one_convention(option, decisions)
        rows = sum(each.data["count"] for each in decisions if each.code == "file_read")
        others = [each for each in decisions if each.code != "file_read"]
        return [file_read(self.path, rows, len(self.schema)), *others]

    def _typed(self, block: Block) -> pl.DataFrame:
        options = self.options if block.is_last else replace(self.options, footer_rows=0)
        content = self.head + block.content
        text = self.text + self.word_columns
        table = load_text(content, self.path, options, text=text)
        decisions = [
            decision
            for decision in decisions_of(table)
            if not (decision.code == "kept_as_text" and decision.column in self.word_columns)
        ]
        columns = {column.name: column for column in table}
        source = decisions[0].source
        for name in self.word_columns:
            cleaned = without_markers(columns[name])
            columns[name] = cleaned.series
            decisions += [replace(decision, source=source) for decision in cleaned.decisions]

        in_doubt = _columns_in_doubt(table)
        if in_doubt and self.conventions:
            settled = load_text(content, self.path, replace(options, **self.conventions), text=text)
            for name in in_doubt:
                columns[name] = settled[name]
            decisions = [decision for decision in decisions if decision.column not in in_doubt]
            decisions += [
                _as_shown_elsewhere(decision)
                for decision in decisions_of(settled)
                if decision.column in in_doubt
            ]
        return with_decisions(pl.DataFrame(columns), decisions)

    def _require_one_convention(self, option: str, decisions: Sequence[Decision]) -> None:
        by_column: dict[str | None, set[Any]] = {}
        for decision in decisions:
            if option in decision.data:
                by_column.setdefault(decision.column, set()).add(decision.data[option])
        of_table = by_column.get(None, set())
        if any(len(of_column | of_table) > 1 for of_column in by_column.values()):
            raise MatchwiseError(
                f"Parts of {str(self.path)!r} show different {_CONVENTIONS[option]}. Write them "
                f"all in one way, or say which is meant with {option}=."
            )

    def _file_row(self, row: int, block: Block) -> int:
        head_rows = self.head.count(b"\n")
        return row if row <= head_rows else row - head_rows + block.lines_before

    def _renumbered(self, message: str, block: Block) -> str:
        def renumber(found: re.Match[str]) -> str:
            row = int(found["number"].replace(",", ""))
            return f"{found['word']} {self._file_row(row, block):,}"

        return re.sub(r"\b(?P<word>[Rr]ow|[Ll]ine) (?P<number>\d+(,\d{3})*)", renumber, message)

    def _with_file_rows(self, decision: Decision, block: Block) -> Decision:
        if decision.code != "rows_left_out":
            message = self._renumbered(decision.message, block)
            return replace(decision, message=message)
        rows = [self._file_row(row, block) for row in decision.data["rows"]]
        # The message starts with the list of rows.
        message = re.sub(
            r"\d+(, \d+)*",
            lambda found: ", ".join(map(str, rows[: found[0].count(",") + 1])),
            decision.message,
            count=1,
        )
        return replace(decision, message=message, data={**decision.data, "rows": rows})


@dataclass(frozen=True)
class TextPart:
    """The block at some ``offsets`` of a file.

    A gzip file cannot be entered midway, so its one part has no offsets, and is all its blocks.
    """

    file: LargeText
    offsets: range | None = None
    lines_before: int = 0
    is_last: bool = True

    def tables(self) -> Iterator[pl.DataFrame]:
        if self.offsets is None:
            yield from map(self.file.read, _blocks(self.file.path, self.file.head))
            return
        with self.file.path.open("rb") as stream:
            stream.seek(self.offsets.start)
            content = stream.read(len(self.offsets))
        yield self.file.read(Block(content, self.lines_before, self.is_last))


def split_text(path: Path, options: ReadOptions, text: tuple[str, ...]) -> list[TextPart]:
    """Cut a text file between rows. Return nothing for a file that only a whole read can serve."""
    file = _with_header(path, options, text)
    if file is None:
        return []
    file = _with_types(file)
    if is_gzip(path):
        return [TextPart(file)]
    parts = []
    start = len(file.head)
    for block in _blocks(path, file.head):
        offsets = range(start, start + len(block.content))
        parts.append(TextPart(file, offsets, block.lines_before, block.is_last))
        start = offsets.stop
    return parts


def is_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _with_header(path: Path, options: ReadOptions, text: tuple[str, ...]) -> LargeText | None:
    """Find the dialect and the header. None leaves the file, or its refusal, to a whole read."""
    try:
        with _opened(path) as stream:
            start = _whole_rows(stream, _SAMPLE_BYTES)
        # UTF-16 and binary formats have zero bytes, and cannot be cut at a newline's byte.
        if b"\0" in start or b"\n" not in start:
            return None
        grid = delimited.read_grid(start, options)
        header = find_header(grid, options)
    except (MatchwiseError, *UNPACKING_ERRORS):
        return None
    dialect = {name: value for each in grid.decisions for name, value in each.data.items()}
    options = replace(
        options,
        encoding=dialect["encoding"],
        separator=dialect["separator"],
        header_row=header.row + 1,
    )
    rows = BytesIO(start)
    head = b"".join(_whole_rows(rows, 0) for _ in range(header.first_data_row))
    return LargeText(path, head, options, text)


def _with_types(file: LargeText) -> LargeText:
    """Learn the columns from the first block. Read on only while a convention is in doubt."""
    tables = map(file.read, _blocks(file.path, file.head))
    first = next(tables)
    in_doubt = _columns_in_doubt(first)
    not_words = in_doubt | present(file.text, first.columns)
    word_columns = tuple(
        column.name
        for column in first
        if column.dtype == pl.String and column.count() and column.name not in not_words
    )
    conventions = _conventions_shown(first)
    while in_doubt and (table := next(tables, None)) is not None:
        conventions = _conventions_shown(table) | conventions
        in_doubt = {name for name in in_doubt if table.schema.get(name, pl.String) == pl.String}
    open_options = [option for option in conventions if getattr(file.options, option) is None]
    conventions = {option: conventions[option] for option in open_options}
    return replace(file, schema=first.schema, word_columns=word_columns, conventions=conventions)


def _columns_in_doubt(table: pl.DataFrame) -> set[str]:
    decisions = decisions_of(table)
    return {each.column for each in decisions if each.code == "left_as_text" and each.column}


def _conventions_shown(table: pl.DataFrame) -> dict[str, Any]:
    return {
        option: decision.data[option]
        for decision in decisions_of(table)
        for option in _CONVENTIONS
        if decision.column is None and option in decision.data
    }


def _as_shown_elsewhere(decision: Decision) -> Decision:
    """The reader takes a convention from another block for the user's choice, and says so."""
    for option in _CONVENTIONS:
        if option in decision.data:
            reason = "as other rows show"
            reworded = convention_decision(decision.data[option], reason, decision.column)
            return replace(reworded, source=decision.source)
    return decision


def _blocks(path: Path, head: bytes) -> Iterator[Block]:
    lines_before = head.count(b"\n")
    advance = tracker(f"Reading {shown_name(path)}")
    try:
        with _opened(path) as stream:
            stream.seek(len(head))
            content = _whole_rows(stream, BLOCK_BYTES)
            while True:
                following = _whole_rows(stream, BLOCK_BYTES)
                # A short end joins the block before it: a footer is told by the data above it.
                if len(following) < BLOCK_BYTES // 4:
                    yield Block(content + following, lines_before, is_last=True)
                    advance(1)
                    return
                yield Block(content, lines_before, is_last=False)
                # The place in the file as it is stored, since its unpacked size is not known.
                advance(os.lseek(stream.fileno(), 0, os.SEEK_CUR) / path.stat().st_size)
                lines_before += content.count(b"\n")
                content = following
    except UNPACKING_ERRORS as error:
        raise MatchwiseError(
            f"Cannot read {str(path)!r} ({error}). It may be damaged or cut short; fetch it again."
        ) from error


def _whole_rows(stream: BufferedIOBase, size: int) -> bytes:
    """Read ``size`` bytes, and on to the end of a row. A quoted field may span several lines."""
    content = stream.read(size) + stream.readline()
    quotes = content.count(b'"') if b'"' in content else 0
    if quotes % 2 == 0:
        return content
    line_end = stream.tell()
    lines = [content]
    while stream.tell() - line_end < delimited.MAX_ROW_BYTES and (line := stream.readline()):
        lines.append(line)
        quotes += line.count(b'"')
        if quotes % 2 == 0:
            return b"".join(lines)
    # No row is so long, so the odd mark is plain text, as in 5" pipe.
    stream.seek(line_end)
    return content


def _opened(path: Path) -> BufferedIOBase:
    return gzip.open(path) if is_gzip(path) else path.open("rb")
