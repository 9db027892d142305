"""Work on a column of text through its distinct values, of which there are usually few."""

import polars as pl

# What programs and people write, in lower case, where a number or a date is missing.
MISSING_MARKERS = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "nat", "null", "none", "<na>", "\\n", ".", "-", "--", "–", "—"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)
_SAMPLED_ROWS = 200


def translate(column: pl.Series, texts: pl.Series, values: pl.Series) -> pl.Series:
    """Replace each of the distinct ``texts`` by its value, and anything else by null."""
    places = column.cast(pl.Enum(texts), strict=False).to_physical()
    return values.gather(places).alias(column.name)


def distinct(column: pl.Series) -> pl.Series:
    """The column's different texts, without those that mark a missing value."""
    texts = column.unique().drop_nulls()
    return texts.filter(~is_missing_marker(texts))


def sample_texts(column: pl.Series) -> pl.Series:
    """The distinct texts among a few rows from all over the column."""
    if column.has_nulls():
        column = column.drop_nulls()
    return distinct(column.gather_every(max(len(column) // _SAMPLED_ROWS, 1)))


def is_missing_marker(texts: pl.Series) -> pl.Series:
    return folded(texts).is_in(list(MISSING_MARKERS))


def lost_only_markers(column: pl.Series, values: pl.Series) -> bool:
    """Whether every text that a conversion turned into null marks a missing value."""
    if values.null_count() == column.null_count():
        return True
    return distinct(column.filter(values.is_null())).is_empty()


def folded(texts: pl.Series) -> pl.Series:
    """Lower case, without stray spaces, full-width forms or the typographic minus."""
    if texts.str.len_bytes().sum() != texts.str.len_chars().sum():
        texts = texts.str.normalize("NFKC").str.replace_all("−", "-", literal=True)
    return stripped(texts).str.to_lowercase()


def stripped(texts: pl.Series) -> pl.Series:
    return texts.str.strip_chars(" \t\r\n\0\x1a\xa0\u2009\u200b\u202f\u3000\ufeff")


def trimmed(column: pl.Series) -> pl.Series:
    """Without stray spaces, and with null for empty text."""
    column = stripped(column)
    return column.replace("", None) if (column == "").any() else column


def located(column: pl.Series, chosen: pl.Series) -> str:
    """For a message: how many values are ``chosen``, and which is the first."""
    rows = chosen.arg_true()
    return (
        f"{len(rows):,} of {len(column):,} values "
        f"(first: {quoted(column[rows[0]])}, row {rows[0] + 1:,})"
    )


def quoted(value: object) -> str:
    return repr(f"{value[:60]}…" if isinstance(value, str) and len(value) > 60 else value)
