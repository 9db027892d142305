"""Find the controls that are nearest to the treated, in a pool of any size.

Each part is searched for all the treated, no farther out than their nearest controls so far.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from matchwise.arrays import Floats, Ints
from matchwise.design.links import Links
from matchwise.design.matching.nearest import Nearest
from matchwise.design.matching.replacement import match_with_replacement
from matchwise.design.pools.lots import chosen
from matchwise.design.pools.parts import Part
from matchwise.design.pools.passes import Passes, require_room
from matchwise.design.pools.survey import Survey
from matchwise.runtime import memory

# Parts may round one distance differently.
_MARGIN = 1 + 1e-9
_FEWER_MATCHES = (
    "Ask for fewer neighbors. If many controls are tied, compare whole cells with Exact() or "
    "Coarsened() instead."
)


class _Found(NamedTuple):
    """A part's controls that may be matches, and each target's least distances to them."""

    controls: pl.DataFrame
    distances: Floats


def nearest_controls(found: Survey, passes: Passes, method: Nearest) -> pl.DataFrame:
    pilot, _ = found.pilot(passes)
    count = method.neighbor_count(method.fit(pilot.sample, "ATT", passes.reader.seed))
    count = min(count, found.controls.size)
    targets = len(pilot.sample.treated_rows)
    memory.require(48 * targets * count, f"Finding {count:,} matches for each", _FEWER_MATCHES)
    search = partial(_search, method, count)
    # The pilot's controls are met again in their parts, so its distances serve only as bounds.
    first_bounds = search(pilot, np.full(targets, np.inf)).distances[:, -1]
    del pilot
    least = np.full((targets, count), np.inf)

    def latest() -> dict[str, Floats]:
        return {"bounds": np.minimum(first_bounds, least[:, -1]) * _MARGIN}

    candidates = []
    parts = passes.each(search, "Searching the pool", most_rows=passes.longest_part, latest=latest)
    for controls, distances in parts:
        least[:] = np.sort(np.hstack([least, distances]), axis=1)[:, :count]
        candidates.append(controls)
        require_room(sum(map(len, candidates)), passes.width, "possible matches", _FEWER_MATCHES)
    matches = search(passes.reader.with_anchor(*candidates), **latest()).controls
    return chosen(passes.reader.keys(matches))


def _search(method: Nearest, count: int, part: Part, bounds: Floats) -> _Found:
    sample = part.sample
    if not len(part.controls):
        return _Found(part.table.clear(), np.full((len(bounds), count), np.inf))
    space = method.fit(sample, "ATT", part.reader.seed)
    links = match_with_replacement(
        space, "ATT", count, method.tie_tolerance, controls=part.controls, bounds=bounds
    )
    used = np.flatnonzero(links.use_counts)
    return _Found(part.rows(used), _least_distances(links, sample.treated_rows, count))


def _least_distances(links: Links, targets: Ints, count: int) -> Floats:
    """A row for each target. Links come target by target, the nearest first."""
    copies = np.minimum(links.group_size[links.donor], count)
    source = np.repeat(links.source, copies)
    distance = np.repeat(links.distance, copies)
    place = np.arange(len(source)) - np.searchsorted(source, source)
    fits = place < count
    groups = links.group[targets]
    by_group = np.full((groups.max() + 1, count), np.inf)
    by_group[source[fits], place[fits]] = distance[fits]
    return by_group[groups]
