"""The pass that settles the anchor, counts and sums up the controls, and draws some at random."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from matchwise.arrays import Floats, Ints
from matchwise.data.attrition import Attrition
from matchwise.data.covariates import Variable
from matchwise.data.pool import Draw, Moments, Pool
from matchwise.data.sample import Sample
from matchwise.design.pools.files import ROW, stacked
from matchwise.design.pools.lots import Keys, lots_of
from matchwise.design.pools.parts import Part, read_unevenly
from matchwise.design.pools.passes import Passes, moments_among
from matchwise.distances.embedding import combined_moments

# Rows by the reason for their removal (None if kept) and their arm (None if neither).
Tally = Counter[tuple[str | None, bool | None]]
# A level that only some parts have takes a second round, and a change of type a third.
_MOST_ROUNDS = 3


@dataclass(frozen=True, eq=False)
class Survey:
    """Passes whose anchor suits every part, and ``random`` controls, drawn with a ``chance``."""

    passes: Passes
    tally: Tally
    controls: Moments
    random: pl.DataFrame
    chance: float

    def pilot(self, passes: Passes) -> tuple[Part, Sample]:
        """The anchor and the random controls; and their sample, weighted to stand for the pool."""
        part = passes.reader.with_anchor(passes.completed(self.random))
        is_drawn = part.is_among(self.random)
        chances = np.where(is_drawn, self.chance, 1.0)
        draw = Draw(1 / chances, chances, is_drawn)
        assert part.sample.pool is not None
        return part, replace(part.sample, pool=replace(part.sample.pool, draw=draw))


class _Seen(NamedTuple):
    """In one part. ``odd`` names the covariates that it reads otherwise than the anchor does."""

    tally: Tally
    witnesses: pl.DataFrame
    random: pl.DataFrame
    controls: Moments | None
    squared_weights: float
    odd: list[str]


def survey(passes: Passes, chance: float) -> Survey:
    # The witnesses of an earlier survey still speak for the units that have been set aside since.
    earlier = passes.reader.anchor if passes.reader.separations else passes.reader.anchor.clear()
    for _ in range(_MOST_ROUNDS):
        anchor = passes.anchor.sample
        reference = [
            _as_read(each, anchor.treated_rows) for each in passes.reader.variables(anchor)
        ]
        seen = list(passes.each(partial(_look, reference, chance), "Summing up the pool"))
        witnesses = passes.reader.with_anchor(*(each.witnesses for each in seen))
        odd = list(dict.fromkeys(name for each in seen for name in each.odd))
        # From here on the anchor must not depend on how the files are split.
        is_kept = witnesses.is_among(witnesses.rows(_witnesses(witnesses)))
        is_kept |= witnesses.is_among(earlier) | (witnesses.sample.attrition.arm == 1)
        passes = passes.knowing(anchor=witnesses.cleaned_table().filter(is_kept).sort(ROW))
        if not odd:
            return _summed_up(passes, seen, chance)
    raise read_unevenly(odd)


def gaps_in_pool(passes: Passes) -> str:
    """A sentence on all that ``missing="drop"`` would leave out."""
    dropping = passes.knowing(arguments={**passes.reader.arguments, "missing": "drop"})
    counts: Counter[str] = Counter()
    for tally in dropping.each(_tally, "Counting the gaps"):
        for (reason, _), rows in tally.items():
            if reason is not None and reason.endswith("is missing"):
                counts[reason] += rows
    reasons = "; ".join(f"{reason} ({rows:,})" for reason, rows in counts.items())
    return f"Of all the {passes.table.row_count:,} rows, {counts.total():,} have gaps: {reasons}."


def _tally(part: Part) -> Tally:
    return tally_of(part.sample.attrition, part.first_own)


def tally_of(attrition: Attrition, first_row: int = 0) -> Tally:
    tally: Tally = Counter()
    for reason, rows in [(None, np.flatnonzero(attrition.kept)), *attrition.removals]:
        arms = attrition.arm[rows[rows >= first_row]]
        tally[reason, True] += int(np.count_nonzero(arms == 1))
        tally[reason, False] += int(np.count_nonzero(arms == 0))
        tally[reason, None] += int(np.count_nonzero(np.isnan(arms)))
    return tally


def lowest_of_each(codes: Ints, keys: Keys) -> Ints:
    """For each code that occurs, the position of its lowest key."""
    lowest = np.full(codes.max(initial=-1) + 1, np.iinfo(np.uint64).max, np.uint64)
    np.minimum.at(lowest, codes, keys)
    return np.flatnonzero(keys == lowest[codes])


def _summed_up(passes: Passes, seen: Sequence[_Seen], chance: float) -> Survey:
    sample = passes.anchor.sample
    controls = combined_moments([each.controls for each in seen if each.controls is not None])
    treated = moments_among(sample.treated_rows, sample.covariates.columns, sample.weights)
    pool = Pool(
        size=treated.size + controls.size,
        effective_controls=controls.mass**2 / sum(each.squared_weights for each in seen),
        moments=combined_moments([treated, controls.of_first(len(treated.mean))]),
    )
    tally: Tally = sum((each.tally for each in seen), Counter())
    random = stacked([each.random for each in seen])
    return Survey(
        passes.knowing(pool=pool, layout=sample.covariates.names), tally, controls, random, chance
    )


def _look(reference: Sequence[Variable], chance: float, part: Part) -> _Seen:
    sample = part.sample
    controls = part.controls
    own = [_as_read(each, sample.treated_rows) for each in part.reader.variables(sample)]
    odd = _differing(own, reference)
    weights = np.ones(len(controls)) if sample.weights is None else sample.weights[controls]
    columns = [each.values for each in part.reader.described(sample)]
    return _Seen(
        tally=_tally(part),
        witnesses=part.rows(_witnesses(part)),
        random=part.rows(controls[lots_of(part.keys[controls]) < chance]),
        controls=moments_among(controls, columns, sample.weights) if len(controls) else None,
        squared_weights=float(weights @ weights),
        odd=odd,
    )


def _as_read(variable: Variable, treated: Ints) -> Variable:
    return replace(variable, values=variable.values[treated])


def _differing(own: Sequence[Variable], reference: Sequence[Variable]) -> list[str]:
    """The variables that only one side has, or that differ in their levels or for the treated."""
    others = {each.key: each for each in reference}
    names = [name for name, _ in others.keys() ^ {each.key for each in own}]
    for variable in own:
        other = others.get(variable.key, variable)
        if variable.levels != other.levels or not np.array_equal(variable.values, other.values):
            names.append(variable.name)
    return names


def _witnesses(part: Part) -> Ints:
    """Controls that show each level, each number's extremes, and whether it has a third value.

    Of those that would do, it is the one with the lowest key.
    """
    sample = part.sample
    controls = sample.control_rows
    found = []
    for variable in part.reader.variables(sample):
        if variable.levels:
            codes = variable.values[controls].astype(np.int64)
            found.append(controls[lowest_of_each(codes, part.keys[controls])])
            continue
        for is_witness in _telling_values(variable.values[controls], variable, sample):
            units = controls[is_witness]
            found.append(units[part.keys[units].argsort()[:1]])
    return np.unique(np.concatenate(found))


def _telling_values(of_controls: Floats, variable: Variable, sample: Sample) -> list[Ints]:
    low = of_controls.min()
    high = of_controls.max()
    kinds = [of_controls == low, of_controls == high]
    if _as_read(variable, sample.treated_rows).is_binary:
        kinds.append((of_controls > low) & (of_controls < high))
    return [np.flatnonzero(kind) for kind in kinds]
