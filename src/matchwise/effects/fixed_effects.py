"""Remove fixed effects from a column exactly, without iterating."""

from collections.abc import Sequence

import numpy as np

from matchwise import memory
from matchwise.arrays import Floats, Ints


class FixedEffects:
    """The weighted projection off a constant and any number of fixed effects.

    The effect with the most levels goes by subtracting group means. The others, such as periods,
    are few, so their normal equations are solved directly once the first is partialled out.
    """

    def __init__(self, levels: Sequence[Ints], weights: Floats) -> None:
        self._weights = weights
        self._levels = sorted(levels, key=lambda codes: -int(codes.max()))
        self._major = self._levels[0] if levels else np.zeros(len(weights), dtype=np.int64)
        mass = np.bincount(self._major, weights)
        self._share = np.divide(1.0, mass, out=np.zeros(len(mass)), where=mass > 0)
        self._minor: list[Ints] = []
        self._width = 0
        for codes in self._levels[1:]:
            self._minor.append(codes + self._width)
            self._width += int(codes.max()) + 1
        if self._minor:
            self._solver = self._minor_solver()

    def remove(self, column: Floats) -> Floats:
        column = self._demean(column)
        if not self._minor:
            return column
        weighted = column * self._weights
        sums = sum(np.bincount(codes, weighted, self._width) for codes in self._minor)
        effects = self._solver @ sums
        return column - self._demean(np.sum([effects[codes] for codes in self._minor], axis=0))

    def census(self, clusters: Ints) -> tuple[int, int, int]:
        """Count rows, absorbed parameters and clusters for the small-sample correction.

        As in fixest, rows alone in a level are left out, and an effect nested within clusters
        costs no parameters.
        """
        levels, keep = self._levels, self._weights > 0
        while True:
            if not keep.all():
                levels, clusters = [codes[keep] for codes in levels], clusters[keep]
            counts = [np.bincount(codes) for codes in levels]
            if not any((count == 1).any() for count in counts):
                break
            keep = np.all([n[codes] > 1 for n, codes in zip(counts, levels, strict=True)], axis=0)
        parameters = 1
        for count, codes in zip(counts, levels, strict=True):
            cluster_of = np.empty(len(count), dtype=clusters.dtype)
            cluster_of[codes] = clusters
            if (cluster_of[codes] != clusters).any():
                parameters += int(np.count_nonzero(count)) - 1
        return len(clusters), parameters, int(np.count_nonzero(np.bincount(clusters)))

    def _demean(self, column: Floats) -> Floats:
        means = np.bincount(self._major, column * self._weights) * self._share
        demeaned: Floats = column - means[self._major]
        return demeaned

    def _minor_solver(self) -> Floats:
        width = self._width
        memory.require(
            40 * width**2, f"Absorbing {width:,} further fixed effects", "Use coarser groups."
        )
        own = sum(
            np.bincount(first * width + second, self._weights, width**2).reshape(width, width)
            for first in self._minor
            for second in self._minor
        )
        mass = np.diag(own)
        scale = np.sqrt(np.where(mass > 0, mass, 1.0))
        values, vectors = np.linalg.eigh((own - self._shared()) / np.outer(scale, scale))
        # Scaled so, eigenvalues are at most the number of effects, and redundant levels give zero.
        vectors = vectors[:, values > 1e-11] / scale[:, None]
        solver: Floats = (vectors / values[values > 1e-11]) @ vectors.T
        return solver

    def _shared(self) -> Floats:
        """The part of the minor effects' cross products that the major effect explains."""
        shape = (len(self._share), self._width)
        scaled = self._weights * np.sqrt(self._share)[self._major]
        cells = shape[0] * shape[1]
        if cells <= 8 * len(scaled):
            table = np.sum(
                [np.bincount(self._major * shape[1] + c, scaled, cells) for c in self._minor],
                axis=0,
            ).reshape(shape)
            return np.asarray(table.T @ table)
        from scipy.sparse import csr_array

        first, *rest = (csr_array((scaled, (self._major, c)), shape=shape) for c in self._minor)
        table = sum(rest, first)
        return np.asarray((table.T @ table).toarray())
