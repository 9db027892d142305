"""Choose the controls that share a stratum with a treated unit: its exact columns, or its cell."""

from contextlib import closing
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from matchwise.arrays import Floats, Ints
from matchwise.data.strata import level_codes, strata_of
from matchwise.design.method import Method
from matchwise.design.pools.files import STRETCHES_AT_ONCE
from matchwise.design.pools.lots import Keys, as_chances, chances_in_proportion, chosen, drawn
from matchwise.design.pools.parts import Part, PartReader
from matchwise.design.pools.passes import Passes, require_room
from matchwise.design.pools.scratch import Scratch
from matchwise.design.pools.survey import lowest_of_each
from matchwise.design.strata.coarsened import Coarsened
from matchwise.design.strata.exact import Exact
from matchwise.runtime.progress import tracker
from matchwise.runtime.tasks import in_order

_BATCH = "matchwise: batch"
_SMALLER_STRATA = "Divide the units further with exact=, or use Nearest with replacement."


class Strata(NamedTuple):
    """A stratum is numbered by its first treated unit. ``one_of_each`` is a control of each."""

    sizes: Ints
    one_of_each: pl.DataFrame


def count_strata(passes: Passes, method: Method) -> Strata:
    targets = len(passes.anchor.sample.treated_rows)
    sizes = np.zeros(targets, np.int64)
    lowest = np.full(targets, np.iinfo(np.uint64).max, np.uint64)
    for own_sizes, strata, keys in passes.each(partial(_count, method), "Counting the strata"):
        sizes += own_sizes
        np.minimum.at(lowest, strata, keys)
    return Strata(sizes, chosen(lowest[sizes > 0]))


def all_in_strata(passes: Passes, method: Method, strata: Strata) -> pl.DataFrame:
    who = "controls, which share a stratum with the treated and must be matched together,"
    require_room(int(strata.sizes.sum()), len(passes.table.columns), who, _SMALLER_STRATA)
    return _drawn_by_stratum(passes, method, np.ones(len(strata.sizes)))


def drawn_from_cells(passes: Passes, method: Method, strata: Strata, most: int) -> pl.DataFrame:
    """Each control's chance is in proportion to its weight, so that about ``most`` are drawn."""
    sample = passes.anchor.sample
    of_treated = _strata(method, passes.anchor)[sample.treated_rows]
    mass = None if sample.weights is None else sample.weights[sample.treated_rows]
    is_used = strata.sizes > 0
    sizes = strata.sizes[is_used].astype(float)
    log_weights = np.log(np.bincount(of_treated, mass, len(is_used))[is_used] / sizes)
    chances = np.zeros(len(is_used))
    chances[is_used] = as_chances(log_weights + chances_in_proportion(log_weights, sizes, most))
    return _drawn_by_stratum(passes, method, chances)


def matched_in_batches(
    passes: Passes, method: Method, strata: Strata, scratch: Scratch
) -> pl.DataFrame:
    """Sort the controls into batches of whole strata, and keep those that the method matches."""
    largest = int(strata.sizes.max())
    require_room(largest, passes.width, "controls of one stratum", _SMALLER_STRATA)
    # Matching without replacement takes up to three times the memory of a search.
    batch_of = (np.cumsum(strata.sizes) - strata.sizes) // (passes.longest_part // 3)
    batches = set()
    for table in passes.each(partial(_with_batches, method, batch_of), "Sorting into strata"):
        for (batch,), rows in table.partition_by(_BATCH, as_dict=True, include_key=False).items():
            scratch.add_to_pile(batch, rows)
            batches.add(batch)
    advance = tracker("Matching within strata")
    match = partial(_matched, passes.reader, method)
    tables = map(scratch.take_pile, sorted(batches))
    matches = []
    with closing(in_order(match, tables, passes.table.client, STRETCHES_AT_ONCE)) as results:
        for done, result in enumerate(results, start=1):
            matches.append(result)
            advance(done / len(batches))
    return pl.concat(matches)


def _strata(method: Method, part: Part) -> Ints:
    """Each unit's stratum, or -1 if no treated unit is in it."""
    sample = part.sample
    if isinstance(method, Coarsened):
        codes = method.fit(sample, "ATT", part.reader.seed).of_unit
    elif isinstance(method, Exact):
        codes = method.fit(sample, "ATT", part.reader.seed)
    else:
        codes = strata_of(level_codes(sample, method.exact_columns))
    with_treated, first = np.unique(codes[sample.treated_rows], return_index=True)
    numbers = np.full(codes.max() + 1, -1)
    numbers[with_treated] = first
    return numbers[codes]


def _in_strata(method: Method, part: Part) -> tuple[Ints, Ints]:
    """The part's controls that share a stratum with the treated, and those strata."""
    strata = _strata(method, part)[part.controls]
    return part.controls[strata >= 0], strata[strata >= 0]


def _count(method: Method, part: Part) -> tuple[Ints, Ints, Keys]:
    controls, strata = _in_strata(method, part)
    keys = part.keys[controls]
    lowest = lowest_of_each(strata, keys)
    sizes = np.bincount(strata, minlength=len(part.sample.treated_rows))
    return sizes, strata[lowest], keys[lowest]


def _drawn_by_stratum(passes: Passes, method: Method, chances: Floats) -> pl.DataFrame:
    return pl.concat(passes.each(partial(_draw, method, chances), "Choosing controls"))


def _draw(method: Method, chances: Floats, part: Part) -> pl.DataFrame:
    controls, strata = _in_strata(method, part)
    return drawn(part.keys[controls], chances[strata])


def _with_batches(method: Method, batch_of: Ints, part: Part) -> pl.DataFrame:
    controls, strata = _in_strata(method, part)
    return pl.DataFrame(part.rows(controls)).with_columns(pl.Series(_BATCH, batch_of[strata]))


def _matched(reader: PartReader, method: Method, table: pl.DataFrame) -> pl.DataFrame:
    """The treated of other strata can take only the anchor's controls, which are held anyway."""
    part = reader.with_anchor(table)
    weights = method.assign(part.sample, "ATT", reader.seed).unit_weights
    is_matched = (weights.donor > 0) & part.is_among(table)[part.sample.rows]
    return chosen(part.keys[is_matched])
