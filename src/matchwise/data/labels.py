"""The names by which results refer to units: the id, a unique pandas index, or the row number."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from matchwise.arrays import Bools, Ints
from matchwise.errors import MatchwiseError
from matchwise.io.frames import Frame, column, is_pandas, like, listing


@dataclass(frozen=True, eq=False)
class Labels:
    """A label for each row of ``data``. ``ids`` is the user's id column, if any.

    If the rows are some of a pool's, ``pool_ranks`` are their `ranks` among all of its rows.
    """

    data: Frame
    ids: pl.Series | None = None
    pool_ranks: Ints | None = None

    @cached_property
    def _index(self) -> Any:
        if self.ids is None and is_pandas(self.data) and self.data.index.is_unique:
            return self.data.index.to_flat_index()
        return None

    @property
    def are_positions(self) -> bool:
        """Whether labels say only where a row stands, and so change when rows are shuffled."""
        if self._index is None:
            return self.ids is None
        return bool(np.array_equal(self._index, np.arange(len(self._index))))

    def ranks(self) -> Ints:
        """Each row's place when labels are sorted."""
        if self.pool_ranks is not None:
            return self.pool_ranks
        if self.are_positions:
            return np.arange(len(self.data))
        if self.ids is not None:
            labels = self.ids
        elif self._index.dtype.kind == "i":
            labels = pl.Series(self._index.to_numpy())
        else:
            labels = pl.Series([str(label) for label in self._index])
        # Only rows outside the study can lack an id.
        return labels.rank("ordinal").fill_null(0).to_numpy().astype(np.int64) - 1

    def table(self, units: Mapping[str, Ints], columns: Mapping[str, Any]) -> Frame:
        """A result table whose ``units`` columns, given as input rows, show their labels."""
        if self.ids is not None:
            ids = {name: self.ids[rows] for name, rows in units.items()}
            return like(pl.DataFrame({**ids, **columns}), self.data)
        table = like(pl.DataFrame({**units, **columns}), self.data)
        if self._index is None:
            return table
        return table.assign(**{name: self._index.take(rows) for name, rows in units.items()})

    def positions_in(self, index: Any, rows: Ints, what: str) -> Ints:
        """Where the units in ``rows`` stand in the pandas ``index`` of a separate input.

        Its labels are ids if it is named after the id, and the data's own index if it equals that.
        Otherwise they are whichever of the two covers the units, unless both do and they disagree.
        """
        import pandas as pd

        own_index = self.data.index if is_pandas(self.data) else pd.RangeIndex(len(self.data))
        is_named_as_id = self.ids is not None and str(index.name) == self.ids.name
        if not is_named_as_id and index.equals(own_index):
            return rows
        if not index.is_unique:
            raise MatchwiseError(f"The labels of {what} repeat. Give each unit one entry.")
        candidates = []
        if self.ids is not None:
            candidates.append(self.ids[rows].to_list())
        if own_index.is_unique and not is_named_as_id:
            candidates.append(own_index.take(rows).to_list())
        if not candidates:
            raise MatchwiseError(
                f"Cannot align {what} by label, because the data's index repeats. "
                "Give the data a unique index, or pass id=."
            )
        found = [index.to_flat_index().get_indexer(labels) for labels in candidates]
        complete = [positions for positions in found if (positions >= 0).all()]
        if not complete:
            absent = np.flatnonzero(found[0] < 0)
            raise MatchwiseError(
                f"{absent.size:,} units have no entry in {what}: "
                f"{listing(candidates[0][unit] for unit in absent)}. "
                "Label it with the data's id or index."
            )
        if self.ids is not None and not np.array_equal(complete[0], complete[-1]):
            raise MatchwiseError(
                f"The labels of {what} could be ids or the data's index, and the two point to "
                f"different units. If they are ids, say so with .rename_axis({self.ids.name!r}). "
                "Otherwise pass an array in the data's order."
            )
        positions: Ints = complete[0].astype(np.int64)
        return positions


def as_text(values: pl.Series) -> pl.Series:
    """One file may hold as 7 what another holds as 7.0 or "7"."""
    text = values.cast(pl.String)
    return text.str.strip_suffix(".0") if values.dtype.is_float() else text


def row_id_name(columns: Sequence[str]) -> str:
    """A name for a column that numbers the rows, which none of ``columns`` has."""
    taken = {name.casefold() for name in columns}
    name = "row"
    while name in taken:
        name = f"match_{name}"
    return name


def read_labels(data: Frame, id_columns: Sequence[str], ignored: Bools | None = None) -> Labels:
    """Ids are taken as written, never cleaned. Those of ``ignored`` rows are not checked."""
    if not id_columns:
        return Labels(data)

    def checked(series: pl.Series) -> pl.Series:
        return series if ignored is None else series.filter(~ignored)

    parts = [column(data, name, "id") for name in id_columns]
    for part in map(checked, parts):
        absent = part.fill_nan(None).null_count() if part.dtype.is_float() else part.null_count()
        if absent:
            raise MatchwiseError(
                f"The id {part.name!r} is missing in {absent:,} rows. Give every unit an id."
            )
    ids = parts[0]
    if len(parts) > 1:
        joined = pl.select(pl.concat_str(parts, separator="/")).to_series()
        ids = joined.alias("/".join(part.name for part in parts))
    if ids.dtype in (pl.Categorical, pl.Enum):
        ids = ids.cast(pl.String)
    in_study = checked(ids)
    if in_study.n_unique() < len(in_study):
        repeated = in_study.filter(in_study.is_duplicated()).unique(maintain_order=True)
        raise MatchwiseError(
            f"The id {listing(id_columns)} repeats for {len(repeated):,} units: "
            f"{listing(repeated.head(5))}. Keep one row for each unit. For repeated observations, "
            f"add the column that tells them apart, as in id=[{id_columns[0]!r}, 'year']. "
            "For imputations, match with imputation= instead."
        )
    return Labels(data, ids)
