"""Match the treated to a pool that stays in its files."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import polars as pl

from matchwise.data.covariates import MissingValuesError
from matchwise.data.labels import row_id_name
from matchwise.data.row_choices import require_some_rows, rows_filtered
from matchwise.data.sample import Sample, read_sample
from matchwise.design.design import Design
from matchwise.design.match_steps import match_sample, reviewed
from matchwise.design.matching.nearest import Nearest
from matchwise.design.matching.optimal import Optimal
from matchwise.design.method import Method
from matchwise.design.pools import strata
from matchwise.design.pools.entropy import drawn_by_weight
from matchwise.design.pools.files import ROW, StoredTable, stacked
from matchwise.design.pools.holding import fetch, speaking_for
from matchwise.design.pools.learning import learn, with_id_ranks, without_separated_units
from matchwise.design.pools.lots import CHANCE, chosen
from matchwise.design.pools.nearest import nearest_controls
from matchwise.design.pools.opening import Files, open_table
from matchwise.design.pools.passes import Passes, first_passes
from matchwise.design.pools.scope import MOST_CELLS_READ_WHOLE, has_free_reuse
from matchwise.design.pools.scratch import Scratch, scratch_space
from matchwise.design.pools.survey import Survey, gaps_in_pool, survey
from matchwise.design.separation import with_separation_noted
from matchwise.design.strata.coarsened import Coarsened
from matchwise.design.strata.exact import Exact
from matchwise.design.weighting.entropy import Entropy
from matchwise.errors import MatchwiseError
from matchwise.findings import Finding
from matchwise.io.recorded import with_decisions
from matchwise.merging import said_once
from matchwise.options import require_count
from matchwise.runtime.cluster import Client, connected

# The random sample has as many controls as make up so many values, within these bounds.
HELD_CELLS = 20_000_000
FEWEST_HELD = 100_000
MOST_HELD = 1_000_000
# With so many, a draw adds 5% to the error of an outcome that varies alike in both groups.
DRAWN_PER_TREATED = 10


class _Choice(NamedTuple):
    """The controls ``needed``, which may be a draw from ``among`` so many.

    ``extras`` are held to show that a stratum has controls.
    """

    passes: Passes
    needed: pl.DataFrame
    among: int | None = None
    extras: Sequence[pl.DataFrame] = ()


def match_files(
    files: Files, method: Method, seed: int, client: Client, arguments: Mapping[str, Any]
) -> Design:
    """The design for the ATT. ``arguments`` are those of `read_sample`."""
    require_count("seed", seed, 0)
    with connected(client) as client, scratch_space() as scratch:
        table, vocabulary = open_table(files, arguments["treatment"], arguments["missing"], client)
        if table.row_count <= _held_count(len(table.columns)):
            return match_sample(_whole_sample(table, files.where, arguments), method, "ATT", seed)
        passes = first_passes(table, vocabulary, files.where, arguments, method, seed)
        everyone = _surveyed(passes)
        found = without_separated_units(everyone, method)
        choice = _choose_controls(found, learn(found, method, scratch), method, scratch)
        reader = choice.passes.reader
        random = chosen(reader.keys(everyone.random), everyone.chance)
        part, chances = fetch(choice.passes, [random, choice.needed], choice.extras)

    is_drawn = bool((choice.needed[CHANCE] < 1).any())
    sample = speaking_for(found, part, part.sample, chances, choice.among if is_drawn else None)
    sample = replace(sample, findings=(*sample.findings, _finding(sample)))
    before = None
    if reader.separations:
        before = speaking_for(everyone, part, part.before, chances)
        before = replace(before, findings=said_once([*sample.findings, *before.findings]))
        terms = [term for each in reader.separations for term in each.terms]
        sample = with_separation_noted(before, sample, list(dict.fromkeys(terms)), "ATT")
    sample = reader.scored(sample)
    with reader.places.naming_rows(part.table):
        assignment = method.assign(sample, "ATT", seed)
    return reviewed(Design.of(assignment, sample, method, "ATT", seed, untrimmed=before))


def _surveyed(passes: Passes) -> Survey:
    try:
        return survey(passes, min(_held_count(_width(passes)) / passes.control_count, 1))
    except MissingValuesError as error:
        # Whoever decides to drop rows should know how many that would be.
        with suppress(MatchwiseError):
            error.args = (f"{error} {gaps_in_pool(passes)}",)
        raise


def _width(passes: Passes) -> int:
    return max(passes.width, len(passes.table.columns))


def _held_count(columns: int) -> int:
    return min(max(HELD_CELLS // columns, FEWEST_HELD), MOST_HELD)


def _whole_sample(table: StoredTable, where: str | None, arguments: Mapping[str, Any]) -> Sample:
    """A pool that is no larger than the random sample is simply held."""
    tables = list(table.each(pl.DataFrame, table.columns, "Reading"))
    kept = sum(map(len, tables))
    if where is not None:
        require_some_rows(where, kept)
        table = table.with_decision(rows_filtered(where, table.keep_columns, kept, table.row_count))
    rows = stacked(tables)
    data = rows.drop(ROW)
    if where is not None and arguments["id"] is None:
        arguments = {**arguments, "id": row_id_name(data.columns)}
        data = data.with_columns(rows[ROW].alias(arguments["id"]))
    with table.places.naming_rows(rows):
        return read_sample(with_decisions(data, table.decisions), **arguments)


def _choose_controls(found: Survey, passes: Passes, method: Method, scratch: Scratch) -> _Choice:
    treated = len(passes.anchor.sample.treated_rows)
    fitting = min(MOST_CELLS_READ_WHOLE // _width(passes), MOST_HELD)
    most_drawn = max(fitting, DRAWN_PER_TREATED * treated)
    if isinstance(method, Entropy):
        return _Choice(passes, *drawn_by_weight(found, passes, method, most_drawn))
    if isinstance(method, Nearest) and has_free_reuse(method):
        extras = [strata.count_strata(passes, method).one_of_each] if method.exact else []
        return _Choice(passes, nearest_controls(found, passes, method), extras=extras)
    counted = strata.count_strata(passes, method)
    in_strata = int(counted.sizes.sum())
    if isinstance(method, Exact) or (isinstance(method, Coarsened) and not method.pairs_units):
        needed = strata.drawn_from_cells(passes, method, counted, most_drawn)
        return _Choice(passes, needed, in_strata, [counted.one_of_each])
    passes = with_id_ranks(passes, scratch)
    if in_strata > _held_count(_width(passes)) and _matches_strata_apart(method):
        return _Choice(passes, strata.matched_in_batches(passes, method, counted, scratch))
    return _Choice(passes, strata.all_in_strata(passes, method, counted))


def _matches_strata_apart(method: Method) -> bool:
    """Whether one stratum's matches leave the others' alone, and most controls go unused."""
    if type(method) is Nearest:
        return not method.once_per_cluster
    if isinstance(method, Optimal):
        return method.neighbor_range is None
    return isinstance(method, Coarsened)


def _finding(sample: Sample) -> Finding:
    total = sample.count(False)
    held = len(sample.control_rows)
    which = "all that it uses, and a random sample of the others"
    if sample.draw_chances is not None:
        which = "a draw in proportion to their weights, since too many have one to hold them all"
    message = (
        f"The pool stayed in its files, and the design holds {held:,} of its {total:,} controls: "
        f"{which}. The covariates' means and variances before matching are those of the whole "
        "pool; other statistics, and models of the outcome, come from the controls held."
    )
    data = {"controls": total, "held": held, "weights_drawn": sample.draw_chances is not None}
    return Finding("pool_not_held", message, data, "note")
