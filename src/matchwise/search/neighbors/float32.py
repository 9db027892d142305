"""Float32 copies of the units, and a bound on what the rounding can do to a distance."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from matchwise.arrays import Floats, Ints
from matchwise.runtime.kernels import aligned, frozen, lean_kernel
from matchwise.runtime.threads import in_parallel, one_blas_thread, spans
from matchwise.search.lanes import NARROW, add_product, load_narrow, narrow, store
from matchwise.search.problem import Units

Singles = NDArray[np.float32]

# Values are clipped to this size, so that sums of their squares fit in float32.
LARGEST = 1e15
_UNIT_ROUNDOFF = 2.0**-24
_SAMPLE_SIZE = 512


@dataclass(frozen=True, slots=True)
class Rounded:
    """Units in float32. A row holds the coordinates, caliper values and anti-exact codes.

    For a unit ``i`` and any other that was rounded with it, the distance ``s`` between their rows
    and their true distance ``d`` satisfy ``|s - scale * d| <= relative * scale * d + margins[i]``.
    The exception is that clipping can shorten a distance, if ``s + margins[i] >= LARGEST / 2``.
    """

    units: Units
    rows: Singles
    margins: Floats
    scale: float
    relative: float
    caliper_center: Floats

    def round_caliper_values(self, values: Floats) -> Singles:
        """Round as those in ``rows`` were. This never reverses the order of two values."""
        return _centered_singles(values, self.caliper_center)

    def take(self, chosen: Ints) -> "Rounded":
        rows = _empty_rows(len(chosen), self.rows.shape[1])
        rows[:] = self.rows[chosen]
        return replace(self, units=self.units.take(chosen), rows=rows, margins=self.margins[chosen])


def round_sides(queries: Units, pool: Units) -> tuple[Rounded, Rounded]:
    """Center both sides on the pool, rotate to its principal axes if that helps, and round."""
    # Kernels check no bounds, so a mismatch must not reach them.
    if _column_counts(queries) != _column_counts(pool):
        raise ValueError("The two sides of a search must have the same columns.")
    dimensions = pool.points.shape[1]
    step = -(-len(pool) // _SAMPLE_SIZE)
    center = _median(pool.points[::step])
    caliper_center = _median(pool.caliper_table[::step])
    sample = pool.points[::step] - center
    axes = _principal_axes(sample)
    sides = [queries, pool]

    scale = 1.0
    projected = [_project(units, center, scale, axes) for units in sides]
    longest = np.max([lengths.max() for _, lengths in projected])
    if not 1e-3 < longest < LARGEST / 4:
        largest = np.max([abs(units.points - center).max(initial=0) for units in sides])
        if not largest < 1e150:
            raise ValueError("Coordinates and their squares must be finite.")
        scale = _scale_for(sample, largest)
        projected = [_project(units, center, scale, axes) for units in sides]

    # A row is off by at most `row_error` times its length. The other unit's length is at most
    # this one's plus their distance, which splits the error into a margin and a relative part.
    row_error = 2 * _UNIT_ROUNDOFF
    if len(axes):
        row_error *= (dimensions + 3) * dimensions**0.5
    relative = row_error + (dimensions + 4) * _UNIT_ROUNDOFF
    underflow = 1e-16 + 1e-150 * scale
    first_code = dimensions + len(caliper_center)
    rounded = []
    for units, (rows, lengths) in zip(sides, projected, strict=True):
        rows[:, dimensions:first_code] = _centered_singles(units.caliper_table, caliper_center)
        rows[:, first_code:] = units.anti_exact_table
        margins = 2 * row_error * lengths
        margins += underflow
        margins[lengths > LARGEST / 4] = LARGEST
        rounded.append(Rounded(units, rows, margins, scale, relative, caliper_center))
    return rounded[0], rounded[1]


def _column_counts(units: Units) -> list[tuple[int, ...] | None]:
    parts = [units.points, units.strata, units.caliper_values, units.anti_exact]
    return [None if part is None else part.shape[1:] for part in parts]


def _median(sample: Floats) -> Floats:
    return np.array(np.sort(sample, axis=0)[len(sample) // 2], np.float64)


def _scale_for(sample: Floats, largest: float) -> float:
    """A power of two that suits a typical unit to float32. Far outliers are left to be clipped."""
    sizes = abs(sample).max(axis=1, initial=0)
    sizes = np.sort(sizes[sizes > 0])
    typical = sizes[len(sizes) // 4] if len(sizes) else largest
    _, exponent = np.frexp(typical)
    return float(2.0 ** -max(int(exponent), -900))


def _centered_singles(values: Floats, center: Floats) -> Singles:
    with np.errstate(over="ignore"):
        return (values - center).clip(-LARGEST, LARGEST).astype(np.float32)


def _principal_axes(sample: Floats) -> Singles:
    """One axis to a column, or no rows at all when the given axes serve as well.

    Uncorrelated columns are left alone, because a tree splits indicators best along their own axes.
    """
    size, dimensions = sample.shape
    no_rotation = np.zeros((0, 0), np.float32)
    if dimensions < 2 or size < 3 * dimensions:
        return no_rotation
    with np.errstate(all="ignore"):
        # Far rows are pulled in, so that a few outliers do not choose the axes.
        lengths = np.sqrt(np.einsum("ij,ij->i", sample, sample))
        top_decile = np.sort(lengths)[size * 9 // 10]
        sample = sample / np.maximum(lengths, top_decile)[:, None]
        sample -= sample.mean(axis=0)
        covariance = np.einsum("ij,ik->jk", sample, sample)
    floor = 1e-4 * covariance.trace() / dimensions
    if not floor > 0:
        return no_rotation
    with one_blas_thread():
        variances, axes = np.linalg.eigh(covariance)
    # Rotate only if that shrinks the bounding box by more than sampling noise would.
    shrinkage = np.log(covariance.diagonal() + floor).mean() - np.log(variances + floor).mean()
    if shrinkage < 0.2 + dimensions / size:
        return no_rotation
    padded = np.zeros((dimensions, dimensions + NARROW), np.float32)
    padded[:, :dimensions] = axes[:, ::-1]
    return padded


def _empty_rows(size: int, columns: int) -> Singles:
    """The tree reads whole vectors, so there is room after the last row."""
    return aligned(size * columns + NARROW)[: size * columns].reshape(size, columns)


def _project(units: Units, center: Floats, scale: float, axes: Singles) -> tuple[Singles, Floats]:
    """Rows with their coordinates filled in, and the length of each."""
    points = frozen(units.points, np.float64)
    size = len(points)
    columns = points.shape[1] + units.caliper_table.shape[1] + units.anti_exact_table.shape[1]
    rows = _empty_rows(size, columns)
    lengths = np.empty(size)

    def work(part: slice) -> None:
        rotated = np.empty(axes.shape[1], np.float32)
        _fill_rows(points[part], center, scale, axes, rotated, rows[part], lengths[part])

    in_parallel(work, spans(size, 20_000))
    return rows, lengths


@lean_kernel
def _fill_rows(
    points: Floats,
    center: Floats,
    scale: float,
    axes: Singles,
    rotated: Singles,
    rows: Singles,
    lengths: Floats,
) -> None:
    size, dimensions = points.shape
    for i in range(size):
        square = 0.0
        for j in range(dimensions):
            value = (points[i, j] - center[j]) * scale
            rows[i, j] = min(max(value, -LARGEST), LARGEST)
            square += value * value
        lengths[i] = np.sqrt(square)
        if len(axes):
            for first in range(0, dimensions, NARROW):
                total = narrow(0.0)
                for j in range(dimensions):
                    axis = load_narrow(axes, j * axes.shape[1] + first)
                    total = add_product(total, axis, rows[i, j])
                store(rotated, first, total)
            for j in range(dimensions):
                rows[i, j] = rotated[j]
