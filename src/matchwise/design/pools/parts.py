"""Read any part of a pool as a sample, in the same way as every other part.

Each part is read together with the same *anchor*: all the treated, and a few controls that show
every level and every extreme. So all parts have the same covariates, levels and ranges, and the
usual checks apply to them.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import polars as pl

from matchwise.arrays import Bools, Floats, Ints
from matchwise.data.covariates import Variable
from matchwise.data.pool import Moments, Pool
from matchwise.data.sample import Sample, read_sample
from matchwise.design.match_steps import with_score_inputs
from matchwise.design.pools.described import further_terms
from matchwise.design.pools.files import ROW, Places, stacked
from matchwise.design.pools.lots import Keys, keys_of
from matchwise.design.pools.opening import Vocabulary
from matchwise.design.separation import without_units
from matchwise.distances.embedding import Embedding
from matchwise.distances.propensity import Propensity, Score
from matchwise.distances.score_regression import outside_span
from matchwise.errors import MatchwiseError
from matchwise.io.cleaning import clean_column
from matchwise.io.frames import listing
from matchwise.io.reading import Decision, decisions_of
from matchwise.io.recorded import with_decisions

# Columns that are worked out for the whole pool, and are no part of the user's data.
RANK = "matchwise: rank of covariate "
ID_RANK = "matchwise: rank of id"


def read_unevenly(names: Sequence[str]) -> MatchwiseError:
    return MatchwiseError(
        f"The values of {listing(names)} depend on which rows are read together, as when dates or "
        "numbers are spelled in several ways. Save them in one way, or match with in_memory=True."
    )


class Separation(NamedTuple):
    """Units have a score of 0 or 1 if they break a relation that holds among the ``others``."""

    model: Propensity
    others: Moments
    terms: Sequence[str]

    def of(self, sample: Sample) -> Bools:
        _, terms = self.model.inputs(sample)
        return outside_span(self.others, [term.values for term in terms])


class FittedScore(NamedTuple):
    """A regression on the whole pool. Its ``regressors`` have no columns of their own."""

    model: Propensity
    regressors: Embedding
    coefficients: Floats

    def of(self, sample: Sample) -> Score:
        covariates, terms = self.model.inputs(sample)
        regressors = replace(self.regressors, columns=[term.values for term in terms])
        index = regressors.then(self.coefficients[1:, None]).points()[:, 0] + self.coefficients[0]
        return self.model.scored(sample, covariates, terms, regressors, index)


@dataclass(frozen=True, eq=False)
class Part:
    """The ``sample`` of a ``table``, whose rows before ``first_own`` are only there as the anchor.

    ``before`` still has the units that a score separates.
    """

    reader: "PartReader"
    table: pl.DataFrame
    first_own: int
    before: Sample
    sample: Sample

    @cached_property
    def controls(self) -> Ints:
        """The part's own controls, as positions in the sample."""
        controls = self.sample.control_rows
        return controls[self.sample.rows[controls] >= self.first_own]

    def rows(self, units: Ints) -> pl.DataFrame:
        return self.table[self.sample.rows[units]]

    @cached_property
    def keys(self) -> Keys:
        """One for each of the sample's units."""
        return self.reader.keys(self.table)[self.sample.rows]

    def cleaned_table(self) -> pl.DataFrame:
        """The table with each word in the spelling that the sample gives it."""
        data = self.sample.data
        cleaned = [clean_column(data[name]).series for name in self.reader.text_columns]
        return self.table.with_columns(cleaned)

    def is_among(self, table: pl.DataFrame) -> Bools:
        """For each row, whether ``table`` has it too."""
        return self.table[ROW].is_in(table[ROW].implode()).to_numpy()


@dataclass(frozen=True, eq=False, kw_only=True)
class PartReader:
    """All that it takes to read a part. It is sent to the workers of a cluster.

    Parameters
    ----------
    arguments
        Those of `read_sample`.
    row_id
        The name under which positions serve as ids, if the data has none.
    text_columns
        Those that may become categories, which every part must spell alike.
    pool, layout
        What has been learned so far, and the covariates' columns that it is about.
    """

    arguments: Mapping[str, Any]
    models: Sequence[Propensity]
    exact: tuple[str, ...]
    seed: int
    vocabulary: Vocabulary
    places: Places
    decisions: tuple[Decision, ...]
    id_columns: Sequence[str]
    row_id: str | None
    text_columns: Sequence[str]
    anchor: pl.DataFrame
    separations: Sequence[Separation] = ()
    pool: Pool | None = None
    layout: Sequence[str] = ()
    scores: Sequence[FittedScore] = ()

    def apply(self, work: Callable[..., Any], table: pl.DataFrame, **options: Any) -> Any:
        """Do ``work`` on the part whose own rows are those of ``table`` outside the anchor."""
        table = self._beneath_anchor(table)
        with self.places.naming_rows(table):
            return work(self.read(table, len(self.anchor)), **options)

    def with_anchor(self, *tables: pl.DataFrame) -> Part:
        """The part that owns the anchor's rows too."""
        table = self._beneath_anchor(stacked([self.anchor.clear(), *tables]))
        with self.places.naming_rows(table):
            return self.read(table)

    def read(self, table: pl.DataFrame, first_own: int = 0) -> Part:
        """``table`` holds the anchor's rows, in their order."""
        data = self._spelled_like_anchor(self._users_columns(table), table[ROW])
        treatment_table = self.vocabulary.beneath(data)
        sample = read_sample(data, treatment_table=treatment_table, **self.arguments)
        if ID_RANK in table.columns:
            labels = replace(sample.labels, pool_ranks=table[ID_RANK].to_numpy())
            sample = replace(sample, labels=labels)
        before = with_score_inputs(sample, self.models)
        sample = before
        for separation in self.separations:
            sample = without_units(sample, separation.of(sample))
        if self.pool is not None:
            if sample.covariates.names != self.layout:
                raise read_unevenly(sorted({*sample.covariates.names} ^ {*self.layout}))
            ranks = [each.to_numpy() for each in table if each.name.startswith(RANK)]
            sample = self.scored(replace(sample, pool=replace(self.pool, ranks=ranks)))
        return Part(self, table, first_own, before, sample)

    def scored(self, sample: Sample) -> Sample:
        """The sample, on which fitting a score now gives that of the whole pool."""
        sample.fitted_scores[:] = [(self.seed, score.of(sample)) for score in self.scores]
        return sample

    def variables(self, sample: Sample) -> list[Variable]:
        """The covariates, those of the scores, and the further terms that are described."""
        formulas = [model.covariates for model in self.models if model.covariates is not None]
        every = [sample.covariates, *map(sample.more_covariates, formulas)]
        variables = [variable for covariates in every for variable in covariates.variables]
        return [*variables, *further_terms(sample, self.exact)]

    def described(self, sample: Sample) -> list[Variable]:
        """The terms whose moments over the pool are known, the covariates' first."""
        return [*sample.covariates.numeric, *further_terms(sample, self.exact)]

    def keys(self, table: pl.DataFrame) -> Keys:
        return keys_of([table[name] for name in self.id_columns], self.seed)

    def _beneath_anchor(self, table: pl.DataFrame) -> pl.DataFrame:
        is_new = ~table[ROW].is_in(self.anchor[ROW].implode())
        return stacked([self.anchor, table.filter(is_new)])

    def _users_columns(self, table: pl.DataFrame) -> pl.DataFrame:
        columns = [each for each in table if not each.name.startswith((ROW, RANK, ID_RANK))]
        if self.row_id is not None:
            columns.append(table[ROW].alias(self.row_id))
        return with_decisions(pl.DataFrame(columns), self.decisions)

    def _spelled_like_anchor(self, data: pl.DataFrame, rows: pl.Series) -> pl.DataFrame:
        """Cleaning gives a word its commonest spelling, which may differ from part to part."""
        for name, wanted in self._spellings.items():
            cleaned = clean_column(data[name])
            in_anchor = cleaned.series.filter(rows.is_in(self.anchor[ROW].implode()))
            if in_anchor.dtype == pl.String and not in_anchor.equals(wanted):
                pairs = pl.DataFrame({"own": in_anchor, "wanted": wanted}).unique("own")
                respelled = data.with_columns(cleaned.series.replace(pairs["own"], pairs["wanted"]))
                data = with_decisions(respelled, (*decisions_of(data), *cleaned.decisions))
        return data

    @cached_property
    def _spellings(self) -> dict[str, pl.Series]:
        anchor = self._users_columns(self.anchor)
        texts = [anchor[name] for name in self.text_columns if anchor[name].dtype == pl.String]
        return {each.name: clean_column(each).series for each in texts}
