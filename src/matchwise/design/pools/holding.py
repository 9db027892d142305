"""Fetch the chosen rows, and make them a sample that can speak for the whole pool."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from matchwise.arrays import Floats
from matchwise.data.attrition import Unheld
from matchwise.data.pool import Draw, Moments
from matchwise.data.sample import Sample
from matchwise.design.pools.files import stacked
from matchwise.design.pools.lots import CHANCE, KEY, KeySet, keys_of, lots_of
from matchwise.design.pools.parts import Part
from matchwise.design.pools.passes import Passes, require_room
from matchwise.design.pools.survey import Survey, tally_of
from matchwise.design.weights import relative_weights
from matchwise.findings import Finding
from matchwise.stats.tilting import tilt

_NOT_EXACT = Finding(
    "pool_described_roughly",
    "The controls held cannot be weighted to the pool's means and variances, as can happen with "
    "far outliers. So all figures from before matching are estimates from the random sample.",
)


def fetch(
    passes: Passes, draws: Sequence[pl.DataFrame], extras: Sequence[pl.DataFrame]
) -> tuple[Part, Floats]:
    """The anchor, the ``draws`` and the ``extras`` with all their columns, and each row's chance.

    Rows are found by their ids, so a unit that the files hold twice comes twice, and is refused.
    """
    reader = passes.reader
    chances = pl.concat(draws).group_by(KEY).max()
    wanted = KeySet(
        np.concatenate([reader.keys(reader.anchor), *(each[KEY] for each in (chances, *extras))])
    )
    columns = passes.table.columns
    require_room(len(wanted), len(columns), "units", "Save the files with fewer columns.")
    among = partial(_among, reader.id_columns, reader.seed, wanted)
    table = stacked(list(passes.table.each(among, columns, "Fetching the controls")))
    keys = pl.Series(reader.keys(table))
    with reader.places.naming_rows(table):
        part = reader.read(table)
    return part, keys.replace_strict(chances[KEY], chances[CHANCE], default=1.0).to_numpy()


def speaking_for(
    found: Survey, part: Part, sample: Sample, chances: Floats, weighted_controls: int | None = None
) -> Sample:
    """The part's ``sample`` with the counts of the pool, and weights that give its moments."""
    pool = sample.pool or found.passes.reader.pool
    assert pool is not None
    unheld = found.tally - tally_of(sample.attrition)
    attrition = replace(
        sample.attrition, unheld=tuple(Unheld(*kind, rows) for kind, rows in unheld.items())
    )
    stands_for = 1 / chances
    rows = sample.rows[sample.control_rows]
    factors, are_exact = _calibration(part, sample, stands_for[rows], found.controls)
    stands_for[rows] *= factors
    is_random = (lots_of(part.reader.keys(part.table)) < found.chance) | (attrition.arm == 1)
    draw = Draw(stands_for, chances, is_random)
    return replace(
        sample,
        attrition=attrition,
        pool=replace(pool, draw=draw, weighted_controls=weighted_controls),
        findings=sample.findings if are_exact else (*sample.findings, _NOT_EXACT),
    )


def _among(
    id_columns: Sequence[str], seed: int, wanted: KeySet, table: pl.DataFrame
) -> pl.DataFrame:
    keys = keys_of([table[name] for name in id_columns], seed)
    return table[wanted.places_in(keys)]


def _calibration(
    part: Part, sample: Sample, stands_for: Floats, of_pool: Moments
) -> tuple[Floats, bool]:
    """Factors that give the controls the pool's means and variances, and whether they manage to."""
    controls = sample.control_rows
    mass = stands_for if sample.weights is None else stands_for * sample.weights[controls]
    terms = []
    for number, variable in enumerate(part.reader.described(sample)):
        if not of_pool.correlation[number, number]:
            continue
        standard = (variable.values[controls] - of_pool.mean[number]) / of_pool.sd[number]
        terms.append(standard)
        if not variable.is_binary:
            excess = standard**2 - (1 - 1 / of_pool.size)
            terms.append(excess / max(np.sqrt(np.average(excess**2, weights=mass)), 1))
    found = tilt(np.array(terms or [np.zeros(len(controls))]), mass)
    factors = relative_weights(found.exponents * found.is_balanced)
    return factors * (of_pool.mass / (mass @ factors)), found.is_balanced
