"""Learn from the whole pool what a method would have learned from a sample in memory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from matchwise.arrays import Floats, Ints
from matchwise.data.labels import Labels
from matchwise.data.sample import Sample
from matchwise.design.matching.nearest import Nearest
from matchwise.design.matching.pairing import Pairing
from matchwise.design.method import Method
from matchwise.design.pools.files import ROW
from matchwise.design.pools.parts import ID_RANK, RANK, Part
from matchwise.design.pools.passes import Passes
from matchwise.design.pools.scores import fit_score, separation_in
from matchwise.design.pools.scratch import Scratch
from matchwise.design.pools.survey import Survey, survey
from matchwise.design.strata.coarsened import Coarsened, quantile_edges
from matchwise.distances.choice import average_ranks, score_model
from matchwise.distances.propensity import Propensity
from matchwise.runtime import memory
from matchwise.runtime.progress import tracker

_BYTES_TO_SORT_A_ROW = 48
_VALUES = "values"


def without_separated_units(found: Survey, method: Method) -> Survey:
    """Survey the pool again, for as long as one of the method's scores separates some units."""
    while separation := separation_in(found, _regressions(method.score_models, found.passes)):
        separations = [*found.passes.reader.separations, separation]
        found = survey(found.passes.knowing(separations=separations, pool=None), found.chance)
    return found


def learn(found: Survey, method: Method, scratch: Scratch) -> Passes:
    """Passes over parts on which ``method.fit`` gives the metric, scores and bins of the pool."""
    passes = found.passes
    models = list(method.score_models)
    if isinstance(method, Nearest) and method.ranks_by_score and not models:
        models.append(Propensity())
    scores = [fit_score(found, passes, model) for model in _regressions(models, passes)]
    passes = passes.knowing(scores=scores)
    if isinstance(method, Pairing):
        passes = _with_sds(passes, method)
        if isinstance(method.distance, str) and method.distance == "rank":
            passes = _with_ranks(passes, scratch)
    if isinstance(method, Coarsened):
        passes = _with_quantiles(passes, method, scratch)
    return passes


def with_id_ranks(passes: Passes, scratch: Scratch) -> Passes:
    """The lottery between identical units goes by their ids' places among all the ids."""
    rows, (ids,) = _gathered(passes, _ids, scratch, "Putting the ids in order")
    ranks = np.zeros(passes.table.row_count, np.int64)
    ranks[rows] = Labels(pl.DataFrame(), ids).ranks()
    scratch.add_column(ID_RANK, ranks)
    return passes.with_columns_from(scratch.columns_at)


def _regressions(models: Sequence[Propensity], passes: Passes) -> list[Propensity]:
    """The distinct models that have something to fit."""
    sample = passes.anchor.sample
    fitted = [model for model in models if model.scores is None and model.inputs(sample)[1]]
    return [model for place, model in enumerate(fitted) if model not in fitted[:place]]


def _with_sds(passes: Passes, method: Pairing) -> Passes:
    own_score = score_model(method.distance)
    subjects = [caliper.on or own_score for caliper in method.calipers if caliper.sd]
    if isinstance(method, Nearest) and method.tie_tolerance and own_score is not None:
        subjects.append(own_score)
    if not subjects:
        return passes
    named = partial(_named_values, subjects, passes.reader.seed)
    spread = passes.moments(partial(_listed, named), "Measuring the calipers")
    sds = spread.sd * np.diag(spread.correlation).round()
    return passes.having_learned(sds=dict(zip(named(passes.anchor.sample), sds, strict=True)))


def _named_values(
    subjects: Sequence[str | Propensity | None], seed: int, sample: Sample
) -> dict[str, Floats]:
    named = {}
    for subject in subjects:
        if isinstance(subject, Propensity):
            named[subject.name] = subject.fit(sample, seed).values
        elif subject is not None:
            variable = sample.variable(subject, "caliper column")
            named[variable.name] = variable.values
    return named


def _listed(named: Callable[[Sample], dict[str, Floats]], sample: Sample) -> list[Floats]:
    return list(named(sample).values())


def _with_ranks(passes: Passes, scratch: Scratch) -> Passes:
    rows, columns = _gathered(passes, _numeric_columns, scratch, "Ranking the covariates")
    for number, column in enumerate(columns):
        ranks = np.zeros(passes.table.row_count)
        ranks[rows] = average_ranks(column.to_numpy())
        scratch.add_column(f"{RANK}{number}", ranks)
    passes = passes.with_columns_from(scratch.columns_at)
    return passes.having_learned(rank_moments=passes.moments(_ranks, "Summing up the ranks"))


def _with_quantiles(passes: Passes, method: Coarsened, scratch: Scratch) -> Passes:
    counts = method.quantile_counts(passes.anchor.sample)
    if not counts:
        return passes
    variables = [each for each in passes.anchor.sample.covariates.variables if each.name in counts]
    _, columns = _gathered(passes, partial(_variables, list(counts)), scratch, "Finding quantiles")
    edges = {
        each.name: quantile_edges(replace(each, values=column.to_numpy()), counts[each.name])
        for each, column in zip(variables, columns, strict=True)
    }
    return passes.having_learned(edges=edges)


def _gathered(
    passes: Passes, columns_of: Callable[[Part], pl.DataFrame], scratch: Scratch, task: str
) -> tuple[Ints, Iterator[pl.Series]]:
    """`ROW`, and the other columns that ``columns_of`` gives for the pool, one at a time."""
    memory.require(
        _BYTES_TO_SORT_A_ROW * passes.table.row_count,
        f"{task}, which holds one column of the pool at a time,",
        "Use a larger machine, or a design that needs no ranks or quantiles.",
    )
    for table in passes.each(columns_of, task):
        for pile, column in enumerate(table):
            scratch.add_to_pile(pile, column.to_frame(_VALUES))
    return scratch.take_pile(0).to_series().to_numpy(), _in_turn(scratch, table.width - 1)


def _in_turn(scratch: Scratch, count: int) -> Iterator[pl.Series]:
    advance = tracker("Sorting the pool's columns")
    for pile in range(1, count + 1):
        yield scratch.take_pile(pile).to_series()
        advance(pile / count)


def _of_own_units(part: Part, columns: Sequence[Floats]) -> pl.DataFrame:
    units = np.flatnonzero(part.sample.rows >= part.first_own)
    numbered = {str(number): column[units] for number, column in enumerate(columns)}
    return pl.DataFrame({ROW: part.table[ROW].gather(part.sample.rows[units]), **numbered})


def _numeric_columns(part: Part) -> pl.DataFrame:
    return _of_own_units(part, part.sample.covariates.columns)


def _variables(names: Sequence[str], part: Part) -> pl.DataFrame:
    variables = part.sample.covariates.variables
    return _of_own_units(part, [each.values for each in variables if each.name in names])


def _ids(part: Part) -> pl.DataFrame:
    return pl.DataFrame({ROW: part.table[ROW], "id": part.sample.labels.ids}).slice(part.first_own)


def _ranks(sample: Sample) -> list[Floats]:
    assert sample.pool is not None
    return [column[sample.rows] for column in sample.pool.ranks]
