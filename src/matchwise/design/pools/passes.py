"""Passes over every part of a pool."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
import polars as pl

from matchwise.arrays import Floats, Ints
from matchwise.data.columns import ColumnReader
from matchwise.data.covariates import is_name, name_list
from matchwise.data.expression import names_in
from matchwise.data.formula import factors_of
from matchwise.data.labels import row_id_name
from matchwise.data.pool import Moments
from matchwise.data.row_choices import require_some_rows, rows_filtered
from matchwise.data.sample import Sample
from matchwise.data.treatment import read_arms
from matchwise.design.method import Method
from matchwise.design.pools import files
from matchwise.design.pools.files import ROW, StoredTable, stacked
from matchwise.design.pools.later import rows_numbered
from matchwise.design.pools.opening import Vocabulary
from matchwise.design.pools.parts import Part, PartReader
from matchwise.distances.embedding import combined_moments, moments
from matchwise.io.frames import resolve
from matchwise.runtime import memory

Result = TypeVar("Result")

_LONGEST_IN_STRETCHES = 5
_ROWS_PER_ANCHOR_ROW = 8
_CONTROLS_FROM_A_STRETCH = 200
_MOST_LEVELS_SHOWN = 2_000
_BYTES_PER_HELD_VALUE = 32
_FEWER_TREATED = "Only the controls can stay in their files. Match the treated in several groups."


@dataclass(frozen=True, eq=False)
class Passes:
    """A stored ``table``, of which a study reads these ``columns``, and its number of controls."""

    table: StoredTable
    columns: Sequence[str]
    reader: PartReader
    control_count: int

    @cached_property
    def anchor(self) -> Part:
        return self.reader.with_anchor()

    @cached_property
    def width(self) -> int:
        """The values that a unit has once it is read."""
        variables = self.reader.variables(self.anchor.sample)
        return max(sum(max(len(each.levels), 1) for each in variables), len(self.columns))

    @property
    def longest_part(self) -> int:
        """The rows for a search, which gains from long parts. They take it about 1 GB."""
        anchor = self.reader.anchor
        width_with_ranks = max(self.width, anchor.width)
        return max(_LONGEST_IN_STRETCHES * files.STRETCH_CELLS // width_with_ranks, len(anchor))

    @property
    def usual_part(self) -> int:
        """Parts not much longer than the anchor would spend their time on it."""
        rows = max(
            files.STRETCH_CELLS // self.width, _ROWS_PER_ANCHOR_ROW * len(self.reader.anchor)
        )
        return min(rows, self.longest_part)

    def each(
        self,
        work: Callable[..., Result],
        task: str,
        *,
        most_rows: int | None = None,
        latest: Callable[[], Mapping[str, Any]] = dict,
    ) -> Iterator[Result]:
        """Yield ``work`` of the anchor and of each other part. They own every control once."""
        yield work(self.anchor, **latest())
        on_table = partial(self.reader.apply, work)
        yield from self.table.each(
            on_table, self.columns, task, most_rows=most_rows or self.usual_part, latest=latest
        )

    def moments(self, columns_of: Callable[[Sample], Sequence[Floats]], task: str) -> Moments:
        """The unweighted moments of some columns, over all the units."""
        parts = self.each(partial(_of_controls, columns_of), task)
        sample = self.anchor.sample
        of_treated = moments_among(sample.treated_rows, columns_of(sample))
        return combined_moments([of_treated, *filter(None, parts)])

    def knowing(self, **changes: Any) -> "Passes":
        """The same passes, by a reader with these fields changed."""
        return replace(self, reader=replace(self.reader, **changes))

    def with_columns_from(self, further: Callable[[Ints], pl.DataFrame]) -> "Passes":
        """Passes whose parts also have the columns that ``further`` gives for their rows."""
        passes = replace(self, table=replace(self.table, further_columns=further))
        return passes.knowing(anchor=passes.completed(self.reader.anchor))

    def completed(self, table: pl.DataFrame) -> pl.DataFrame:
        """Rows from an earlier pass, with the columns that have been added since."""
        further = self.table.further_columns
        return table if further is None else table.with_columns(further(table[ROW].to_numpy()))

    def having_learned(self, **statistics: Any) -> "Passes":
        assert self.reader.pool is not None
        return self.knowing(pool=replace(self.reader.pool, **statistics))


def moments_among(units: Ints, columns: Sequence[Floats], weights: Floats | None = None) -> Moments:
    return moments([each[units] for each in columns], None if weights is None else weights[units])


def require_room(rows: int, columns: int, who: str, remedy: str) -> None:
    memory.require(_BYTES_PER_HELD_VALUE * rows * columns, f"Holding {rows:,} {who}", remedy)


def first_passes(
    table: StoredTable,
    vocabulary: Vocabulary,
    where: str | None,
    arguments: Mapping[str, Any],
    method: Method,
    seed: int,
) -> Passes:
    """Find the treated, and with them a first anchor. ``arguments`` are those of `read_sample`."""
    ids = [resolve(name, table.columns, "id") for name in name_list(arguments["id"], "id")]
    text_columns, columns = _columns_in_use(table.columns, arguments, method)
    columns = list(dict.fromkeys([*vocabulary.columns, *ids, *columns]))
    groups = {name: arguments[name] for name in ("treatment", "treated", "control")}

    treated = []
    examples = []
    row_count = 0
    control_count = 0
    work = partial(_treated_and_examples, vocabulary, groups, text_columns)
    for rows, controls, own_treated, own_examples in table.each(
        work, columns, "Finding the treated"
    ):
        row_count += rows
        control_count += controls
        treated.append(own_treated)
        examples.append(own_examples)
        require_room(sum(map(len, treated)), len(table.columns), "treated units", _FEWER_TREATED)
    if where is not None:
        require_some_rows(where, row_count)
        filtered = rows_filtered(where, table.keep_columns, row_count, table.row_count)
        table = table.with_decision(filtered)

    row_id = None if ids else row_id_name(table.columns)
    if row_id is not None:
        table = table.with_decision(rows_numbered(row_id, table.row_count))
    reader = PartReader(
        arguments={**arguments, "id": arguments["id"] if ids else row_id},
        models=method.score_models,
        exact=method.exact_columns,
        seed=seed,
        vocabulary=vocabulary,
        places=table.places,
        decisions=table.decisions,
        id_columns=ids or [ROW],
        row_id=row_id,
        text_columns=[name for name in text_columns if name not in ids],
        anchor=stacked([*treated, _examples(stacked(examples), text_columns)]).sort(ROW),
    )
    return Passes(table, columns, reader, control_count)


def _columns_in_use(
    names: Sequence[str], arguments: Mapping[str, Any], method: Method
) -> tuple[list[str], list[str]]:
    """The columns behind the covariates and scores; and those with all the others in use."""
    formulas = [arguments["covariates"], *(model.covariates for model in method.score_models)]
    factors = [each for wanted in formulas if wanted for each in factors_of(wanted, names)]
    mentioned = [name for factor in factors for name in names_in(factor).columns]
    of_covariates = list(dict.fromkeys(resolve(name, names, "covariate") for name in mentioned))
    others = [*method.columns, arguments["weights"], arguments["cluster"]]
    return of_covariates, [
        *of_covariates,
        *(resolve(name, names) for name in others if is_name(name)),
    ]


def _treated_and_examples(
    vocabulary: Vocabulary,
    groups: Mapping[str, Any],
    text_columns: Sequence[str],
    table: pl.DataFrame,
) -> tuple[int, int, pl.DataFrame, pl.DataFrame]:
    arm = read_arms(ColumnReader(vocabulary.beneath(table)), **groups).first(len(table)).arm.values
    controls = np.flatnonzero(arm == 0)
    looked_at = table.select(ROW, *text_columns)[controls]
    examples = _examples(looked_at, text_columns)[ROW]
    return (
        len(table),
        len(controls),
        table.filter(arm == 1),
        table.filter(table[ROW].is_in(examples.implode())),
    )


def _examples(controls: pl.DataFrame, text_columns: Sequence[str]) -> pl.DataFrame:
    """Some controls from all over the table, and one for each of the first levels of a column."""
    step = 1 + len(controls) // _CONTROLS_FROM_A_STRETCH
    rows = [np.arange(0, len(controls), step)]
    for name in text_columns:
        if controls[name].dtype in (pl.String, pl.Categorical, pl.Enum):
            rows.append(controls[name].arg_unique().head(_MOST_LEVELS_SHOWN).to_numpy())
    return controls[np.unique(np.concatenate(rows))]


def _of_controls(columns_of: Callable[[Sample], Sequence[Floats]], part: Part) -> Moments | None:
    return moments_among(part.controls, columns_of(part.sample)) if len(part.controls) else None
