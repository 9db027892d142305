"""Join columns that were measured later, such as outcomes, to the rows of a sample."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from matchwise.data.covariates import name_list
from matchwise.data.labels import as_text, read_labels
from matchwise.data.sample import Sample
from matchwise.errors import MatchwiseError
from matchwise.io.frames import (
    Frame,
    column,
    column_names,
    is_pandas,
    listing,
    nan_as_null,
    resolve,
    snapshot,
)
from matchwise.io.reading import Decision, decisions_of
from matchwise.io.recorded import record_in_pandas, with_decisions
from matchwise.io.roles import bare_name
from matchwise.io.spellings.texts import stripped

# The share of a column that corrections may have swapped between rows.
_MOST_CORRECTED = 0.1
# Other ways to write a whole number, which each pattern captures.
PADDED_IDS = (r"^(\d+)\.0$", r"^0+(\d+)$")


class Joined(NamedTuple):
    data: Frame
    decisions: tuple[Decision, ...]
    replaced: tuple[str, ...]


def join_later(
    sample: Sample, later: Frame, fixed: Collection[str], continued: Collection[str] = ()
) -> Joined:
    """Add the columns of ``later`` to the sample's data, in place of any of the same name.

    The ``fixed`` columns, from which the design was made, keep their values. The ``continued``
    ones keep theirs in the rows for which ``later`` has none.
    """
    later = snapshot(later)
    source_row, joined_by = _source_rows(sample, later, fixed)
    is_found = source_row.is_not_null()
    names = column_names(sample.data)
    added: dict[str, pl.Series] = {}
    changed = []
    id_columns = name_list(sample.arguments.get("id"), "id")
    own_names = {name: _same_column(name, names) or name for name in column_names(later)}
    for name, own_name in own_names.items():
        values = column(later, name).gather(source_row).alias(own_name)
        if own_name in continued:
            added[own_name] = _filled_from(values, column(sample.data, own_name))
        elif own_name not in fixed:
            added[own_name] = values
        elif own_name not in id_columns:
            own_values = column(sample.data, own_name)
            if not agree(own_values.filter(is_found), values.filter(is_found)):
                changed.append(own_name)
    of_later = [
        replace(each, column=own_names.get(each.column or "", each.column))
        for each in decisions_of(later)
    ]
    decisions = [*of_later, _how_joined(source_row, len(later), joined_by)]
    if changed:
        message = (
            f"The later data has other values in {listing(changed)}. The design keeps those that "
            "it was made from; to analyse the later ones, give their column another name."
        )
        data = {"columns": changed}
        decisions.append(
            Decision(code="later_values_ignored", message=message, changes_values=True, data=data)
        )
    # A column's record holds the codes behind its labels, so it goes where the column goes.
    record = [each for each in decisions_of(sample.data) if each.column not in added]
    record += [each for each in of_later if each.column in added]
    return Joined(_with_columns(sample.data, added, record), tuple(decisions), tuple(added))


def _filled_from(values: pl.Series, earlier: pl.Series) -> pl.Series:
    values = nan_as_null(values)
    if not (values.is_null() & nan_as_null(earlier).is_not_null()).any():
        return values
    are_numbers = values.dtype.is_numeric() and earlier.dtype.is_numeric()
    if values.dtype != earlier.dtype and not are_numbers:
        values = as_text(values)
        earlier = as_text(earlier)
    return pl.select(pl.coalesce(values, earlier)).to_series()


def _source_rows(sample: Sample, later: Frame, fixed: Collection[str]) -> tuple[pl.Series, str]:
    """For each row of the sample's data, its row in ``later`` or null; and what they share."""
    labels = sample.labels
    if labels.ids is not None:
        id_columns = name_list(sample.arguments["id"], "id")
        later_ids = read_labels(later, id_columns).ids
        assert later_ids is not None
        source_row = _positions(labels.ids, later_ids)
        joined_by = f"the id {listing(id_columns)}"
        if source_row.has_nulls():
            tidied_row = _rows_by_tidied_id(sample.data, later, id_columns)
            if tidied_row is not None and tidied_row.null_count() < source_row.null_count():
                return tidied_row, f"{joined_by}, without leading zeros, '.0' or stray spaces"
        return source_row, joined_by
    if labels.are_positions:
        _require_same_rows(sample, later, fixed)
        return pl.int_range(len(later), eager=True), "position"
    if not is_pandas(later) or not later.index.is_unique:
        raise MatchwiseError(
            "The design names its units by their pandas index, so the later data should be a "
            "pandas frame with one row for each label. Or match with id=, and include that column."
        )
    _require_same_index_names(sample.data.index.names, later.index.names)
    positions = later.index.to_flat_index().get_indexer(sample.data.index.to_flat_index())
    source_row = pl.Series(positions).replace(-1, None)
    if later.index.equals(type(later)(index=range(len(later))).index):
        # Such an index may only count the later rows, and name nobody.
        require_same_values(sample, later, source_row, fixed)
    _refuse_shuffled_columns(sample, later, source_row)
    return source_row, "the index"


def _require_same_index_names(own: Sequence[object], later: Sequence[object]) -> None:
    if None in (*own, *later):
        return
    if [bare_name(str(name)) for name in own] != [bare_name(str(name)) for name in later]:
        raise MatchwiseError(
            f"The design names its units by the index {listing(own)}, but the later data's is "
            f"{listing(later)}. If they are the same, say so with .rename_axis({list(own)!r}). "
            "Otherwise match with id=, and include that column in the later data."
        )


def _refuse_shuffled_columns(sample: Sample, later: Frame, source_row: pl.Series) -> None:
    """A column with the same values in other rows shows that the two indexes are unrelated."""
    for name in column_names(later):
        own_name = _same_column(name, column_names(sample.data))
        if own_name is None:
            continue
        whole = column(sample.data, own_name)
        theirs = column(later, name).gather(source_row.drop_nulls())
        if whole.dtype.is_nested() or theirs.dtype.is_nested():
            continue
        whole = as_text(whole)
        theirs = as_text(theirs)
        own = whole.filter(source_row.is_not_null())
        if own.ne_missing(theirs).sum() <= _MOST_CORRECTED * len(own):
            continue
        is_id = whole.n_unique() == len(whole) and theirs.n_unique() == len(theirs)
        are_own_ids = is_id and theirs.is_in(whole.implode()).sum() > len(theirs) / 2
        if are_own_ids or own.sort().equals(theirs.sort()):
            raise MatchwiseError(
                f"Joined by the pandas index, the later data has the design's values of "
                f"{own_name!r} in other rows, so the two indexes do not name the same units. "
                "Match with id=, and include that column in the later data. If the index is "
                f"right, leave {name!r} out of the later data or rename it."
            )


def _rows_by_tidied_id(data: Frame, later: Frame, id_columns: Sequence[str]) -> pl.Series | None:
    """Stray spaces, types, and zeros that one table has lost, do not keep ids apart."""
    tidied = []
    for name in id_columns:
        sides = [stripped(as_text(column(table, name, "id"))) for table in (data, later)]
        for padded in PADDED_IDS:
            if not all(side.str.contains(padded).any() for side in sides):
                sides = [side.str.replace(padded, "${1}") for side in sides]
        tidied.append(sides)
    ids, later_ids = (
        pl.select(pl.concat_str(parts, separator="/")).to_series()
        for parts in zip(*tidied, strict=True)
    )
    if any(side.drop_nulls().is_duplicated().any() for side in (ids, later_ids)):
        return None
    return _positions(ids, later_ids)


def _positions(ids: pl.Series, later_ids: pl.Series) -> pl.Series:
    if ids.dtype != later_ids.dtype:
        ids, later_ids = as_text(ids), as_text(later_ids)
    places = pl.int_range(len(later_ids), eager=True)
    return ids.replace_strict(later_ids, places, default=None, return_dtype=pl.Int64)


def _require_same_rows(sample: Sample, later: Frame, fixed: Collection[str]) -> None:
    if len(later) != len(sample.data):
        raise unidentified(f"it has {len(later):,} rows where the design has {len(sample.data):,}")
    require_same_values(sample, later, pl.int_range(len(later), eager=True), fixed)


def require_same_values(
    sample: Sample, later: Frame, source_row: pl.Series, fixed: Collection[str]
) -> None:
    """Without ids, only the design's own columns can show that a row is the same unit's."""
    is_found = source_row.is_not_null()
    for name in fixed:
        if _same_column(name, column_names(later)) is None:
            raise unidentified(f"it lacks {name!r}")
        later_values = column(later, name).gather(source_row.drop_nulls())
        if not agree(column(sample.data, name).filter(is_found), later_values):
            raise unidentified(f"it has other values in {name!r}")


def unidentified(why: str) -> MatchwiseError:
    return MatchwiseError(
        f"The design has no id to join the later data by, and that is not the same table with more "
        f"columns: {why}. Match with id=, and include that column in the later data."
    )


def _same_column(name: str, names: Sequence[str]) -> str | None:
    try:
        return resolve(name, names)
    except MatchwiseError:
        return None


def agree(first: pl.Series, second: pl.Series) -> bool:
    """Whether the values are the same, allowing for a change of type or of file format."""
    if all(s.dtype.is_numeric() or s.dtype == pl.Boolean for s in (first, second)):
        numbers = [series.cast(pl.Float64).to_numpy() for series in (first, second)]
        return bool(np.allclose(numbers[0], numbers[1], rtol=1e-7, atol=0, equal_nan=True))
    if first.dtype.is_nested() or second.dtype.is_nested():
        return bool(first.to_list() == second.to_list())
    return as_text(first).equals(as_text(second))


def _how_joined(source_row: pl.Series, later_rows: int, joined_by: str) -> Decision:
    absent = source_row.null_count()
    found = len(source_row) - absent
    if not found:
        raise MatchwiseError(
            f"No row of the later data belongs to a unit of the design, going by {joined_by}. "
            "Check that both write it the same way, leading zeros included."
        )
    message = f"The later data was joined by {joined_by}, for {found:,} rows of the design."
    if absent:
        message += f" It has no row for {absent:,} others."
    if strangers := later_rows - found:
        message += f" {strangers:,} of its rows match no row of the design, and were left out."
    return Decision(
        code="later_data_joined",
        message=message,
        changes_values=bool(absent or strangers),
        data={"joined": found, "absent": absent, "left_out": strangers},
    )


def _with_columns(data: Frame, added: dict[str, pl.Series], record: Sequence[Decision]) -> Frame:
    if not is_pandas(data):
        return with_decisions(data.with_columns(added.values()), record)
    import pandas as pd

    kept = [name not in added for name in column_names(data)]
    if not added:
        return data
    columns = pl.DataFrame(added).to_pandas().set_axis(data.index)
    joined = pd.concat([data.loc[:, kept], columns], axis=1)
    if record:
        record_in_pandas(joined, record)
    return joined
