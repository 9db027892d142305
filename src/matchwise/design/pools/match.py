"""Match the treated to a pool that stays in its files."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import polars as pl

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
from matchwise.design.pools.scope import has_free_reuse
from matchwise.design.pools.scratch import Scratch, scratch_space
from matchwise.design.pools.survey import Survey, survey
from matchwise.design.separation import with_separation_noted
from matchwise.design.strata.coarsened import Coarsened
from matchwise.design.strata.exact import Exact
from matchwise.design.weighting.entropy import Entropy
from matchwise.findings import Finding
from matchwise.io.recorded import with_decisions
from matchwise.options import require_count
from matchwise.runtime.cluster import Client, connected

# The random sample has as many controls as make up so many values, within these bounds.
HELD_CELLS = 20_000_000
FEWEST_HELD = 100_000
MOST_HELD = 1_000_000
# With so many drawn for each treated unit, the draw adds about 5% to a standard error.
DRAWN_PER_TREATED = 10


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
        held_count = _held_count(max(passes.width, len(table.columns)))
        everyone = survey(passes, min(held_count / passes.control_count, 1))
        found = without_separated_units(everyone, method)
        passes = learn(found, method, scratch)
        passes, needed, extras = _choose_controls(found, passes, method, held_count, scratch)
        random = chosen(passes.reader.keys(everyone.random), everyone.chance)
        part, chances = fetch(passes, [random, needed], extras)

    sample = speaking_for(found, part, part.sample, chances)
    sample = replace(sample, findings=(*sample.findings, _finding(sample, needed)))
    before = None
    if passes.reader.separations:
        before = replace(
            speaking_for(everyone, part, part.before, chances), findings=sample.findings
        )
        terms = [term for each in passes.reader.separations for term in each.terms]
        sample = with_separation_noted(before, sample, list(dict.fromkeys(terms)), "ATT")
    sample = passes.reader.scored(sample)
    with passes.reader.places.naming_rows(part.table):
        assignment = method.assign(sample, "ATT", seed)
    return reviewed(Design.of(assignment, sample, method, "ATT", seed, untrimmed=before))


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


def _choose_controls(
    found: Survey, passes: Passes, method: Method, held_count: int, scratch: Scratch
) -> tuple[Passes, pl.DataFrame, list[pl.DataFrame]]:
    """The controls that the method needs, and extra ones, which show that a stratum has any."""
    most_drawn = max(held_count, DRAWN_PER_TREATED * len(passes.anchor.sample.treated_rows))
    if isinstance(method, Entropy):
        return passes, drawn_by_weight(found, passes, method, most_drawn), []
    if isinstance(method, Nearest) and has_free_reuse(method):
        extras = [strata.count_strata(passes, method).one_of_each] if method.exact else []
        return passes, nearest_controls(found, passes, method), extras
    counted = strata.count_strata(passes, method)
    if isinstance(method, Exact) or (isinstance(method, Coarsened) and not method.pairs_units):
        needed = strata.drawn_from_cells(passes, method, counted, most_drawn)
        return passes, needed, [counted.one_of_each]
    passes = with_id_ranks(passes, scratch)
    if counted.sizes.sum() > held_count and _matches_strata_apart(method):
        return passes, strata.matched_in_batches(passes, method, counted, scratch), []
    return passes, strata.all_in_strata(passes, method, counted), []


def _matches_strata_apart(method: Method) -> bool:
    """Whether one stratum's matches leave the others' alone, and most controls go unused."""
    if type(method) is Nearest:
        return not method.once_per_cluster
    if isinstance(method, Optimal):
        return method.neighbor_range is None
    return isinstance(method, Coarsened)


def _finding(sample: Sample, needed: pl.DataFrame) -> Finding:
    total = sample.count(False)
    held = len(sample.control_rows)
    is_drawn = bool((needed[CHANCE] < 1).any())
    data = {"controls": total, "held": held, "weights_drawn": is_drawn}
    opening = (
        f"The pool stayed in its files, and the design holds {held:,} of its {total:,} controls"
    )
    description = (
        "Before matching, the covariates' means and variances are those of the whole pool; other "
        "statistics, and models of the outcome, come from the controls held."
    )
    if not is_drawn:
        message = f"{opening}: all that it uses, and a random sample of the others. {description}"
    else:
        message = (
            f"{opening}. Too many would get a weight to hold them all, so they were drawn in "
            f"proportion to their weights. Intervals allow for that draw. {description}"
        )
    return Finding("pool_not_held", message, data, "note")
