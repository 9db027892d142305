"""L1 imbalance: the share of the two arms' multivariate histograms that does not overlap."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from math import ceil
from typing import NamedTuple

import numpy as np

from matchwise.arrays import Floats, Ints
from matchwise.data.covariates import Variable
from matchwise.data.sample import Sample
from matchwise.design.strata.binning import Closed, equal_width, packed
from matchwise.diagnostics.balance.weighting import Weighting
from matchwise.errors import MatchwiseError
from matchwise.io.frames import listing, resolve
from matchwise.options import require_choice, require_count
from matchwise.runtime.progress import tracker
from matchwise.runtime.threads import in_parallel
from matchwise.search.duplicates import group_identical

Bins = int | Mapping[str, int] | None

BINNINGS_DRAWN = 100
MOST_BINS_DRAWN = 11
MOST_BINS = 10_000
# Random assignments are drawn until about this many units have been assigned.
_UNITS_ASSIGNED = 100_000
_MOST_DRAWS = 200


class _AllBinnings(NamedTuple):
    """One number under every count of bins that may be drawn.

    All their edges together cut its range into intervals. ``interval`` is each unit's, and
    ``bin_of[count]`` gives each interval's bin.
    """

    interval: Ints
    interval_count: int
    bin_of: dict[int, Ints]


@dataclass(frozen=True, eq=False)
class Histogram:
    """Equal-width bins over each number's unmatched range; categories keep their levels.

    ``bins`` is one count for all numbers or a count for each. None draws many binnings and keeps
    the one whose L1 under the ``before`` weighting is the median (Iacus, King and Porro 2011).
    """

    sample: Sample
    before: Weighting
    bins: Bins = None
    closed: Closed = "right"
    seed: int = 0

    def __post_init__(self) -> None:
        require_choice("closed", self.closed, ("left", "right"))
        if self.bins is not None:
            self._given_counts()

    @cached_property
    def counts(self) -> dict[str, int]:
        """The number of bins of each covariate that is not a category."""
        return self._median_counts() if self.bins is None else self._given_counts()

    @property
    def edges(self) -> dict[str, list[float]]:
        return {
            v.name: np.linspace(*v.bounds, self.counts[v.name] + 1).tolist() for v in self._numbers
        }

    @cached_property
    def cells(self) -> Ints:
        """Each unit's cell, numbered from 0."""
        binned = (
            (self._bin_numbers(v, v.values, self.counts[v.name]), self.counts[v.name])
            for v in self._numbers
        )
        keys = packed(chain(binned, self._categories))
        return group_identical(keys, np.arange(len(self.sample))).of

    def l1(self, weighting: Weighting) -> float:
        return _l1(self.cells, weighting.contrast)

    def random_l1(self, weighting: Weighting) -> float:
        """The L1 to expect if the arms and weights had gone to the units in use at random."""
        used = np.flatnonzero(weighting.weights)
        # Sorted, so that the rows' order has no say in the draws.
        sizes = np.sort(np.bincount(self.cells[used]))
        cells = np.repeat(np.arange(len(sizes)), sizes)
        contrast = np.sort(weighting.contrast[used])
        generator = np.random.default_rng(self.seed)
        draws = min(_MOST_DRAWS, ceil(_UNITS_ASSIGNED / len(used)))
        return float(np.mean([_l1(cells, generator.permutation(contrast)) for _ in range(draws)]))

    @property
    def _numbers(self) -> list[Variable]:
        return [variable for variable in self.sample.covariates.variables if not variable.levels]

    @property
    def _categories(self) -> list[tuple[Ints, int]]:
        variables = self.sample.covariates.variables
        return [(v.values.astype(np.int64), len(v.levels)) for v in variables if v.levels]

    def _bin_numbers(self, variable: Variable, values: Floats, count: int) -> Ints:
        return equal_width(values, variable.bounds, count, self.closed, variable.precision)

    def _given_counts(self) -> dict[str, int]:
        names = [variable.name for variable in self._numbers]
        if isinstance(self.bins, Mapping):
            counts = {resolve(name, names, "binned covariate"): n for name, n in self.bins.items()}
            absent = [name for name in names if name not in counts]
            if absent:
                raise MatchwiseError(f"bins gives no count for {listing(absent)}. Add them.")
        else:
            require_count("bins", self.bins)
            counts = dict.fromkeys(names, self.bins or 0)
        for name, count in counts.items():
            require_count(f"The number of bins for {name!r}", count)
            if count > MOST_BINS:
                raise MatchwiseError(f"{name!r} has {count:,} bins; the limit is {MOST_BINS:,}.")
        return {name: int(counts[name]) for name in names}

    def _median_counts(self) -> dict[str, int]:
        # By name, so that the covariates' order has no say in the draws.
        numbers = sorted(self._numbers, key=lambda variable: variable.name)
        if not numbers:
            return {}
        generator = np.random.default_rng(self.seed)
        drawn = generator.integers(1, MOST_BINS_DRAWN + 1, (BINNINGS_DRAWN, len(numbers))).tolist()
        binnings = in_parallel(self._all_binnings, numbers)
        # Units that no binning tells apart are handled once.
        finest = [(each.interval, each.interval_count) for each in binnings]
        alike = group_identical(
            packed(chain(finest, self._categories)), np.arange(len(self.sample))
        )
        intervals = [interval[alike.first] for interval, _ in finest]
        categories = [(codes[alike.first], count) for codes, count in self._categories]
        contrast = np.bincount(alike.of, self.before.contrast).astype(float)
        everyone = np.arange(len(contrast))

        def l1_of(counts: list[int]) -> float:
            binned = (
                (binning.bin_of[count][interval], count)
                for binning, interval, count in zip(binnings, intervals, counts, strict=True)
            )
            keys = packed(chain(binned, categories))
            return _l1(group_identical(keys, everyone).of, contrast)

        found = np.array(in_parallel(l1_of, drawn, tracker("Choosing bins")))
        at_median = np.argmin(np.where(found >= np.median(found), found, np.inf))
        chosen = dict(zip((v.name for v in numbers), drawn[at_median], strict=True))
        return {variable.name: chosen[variable.name] for variable in self._numbers}

    def _all_binnings(self, variable: Variable) -> _AllBinnings:
        counts = range(1, MOST_BINS_DRAWN + 1)
        # Every bin number rises with the value, so their sum tells the intervals apart.
        interval = np.zeros(len(variable.values), np.int64)
        for count in counts[1:]:
            interval += self._bin_numbers(variable, variable.values, count)
        example = np.full(interval.max() + 1, variable.bounds[0])
        example[interval] = variable.values
        bin_of = {count: self._bin_numbers(variable, example, count) for count in counts}
        return _AllBinnings(interval, len(example), bin_of)


def _l1(cells: Ints, contrast: Floats) -> float:
    return round(float(np.abs(np.bincount(cells, contrast)).sum()) / 2, 11)
