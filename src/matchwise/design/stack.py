"""Several designs over the same units, such as one for each cohort."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np

from matchwise.arrays import Bools, Ints
from matchwise.design.links import Links
from matchwise.stats.estimate import Estimate


class UnitClusters(NamedTuple):
    """A layer's distinct ``units`` in ascending order, and each member's position among them."""

    units: Ints
    of_member: Ints


@dataclass(frozen=True, eq=False, kw_only=True)
class Layer:
    """One design of a stack. Its rows are called members, as one unit may have several.

    Every array ends in an axis of members, and so must those that a subclass adds.

    Parameters
    ----------
    units
        Each member's unit, in the numbering that all the layers share.
    treated
        Each member's arm. A unit may be treated in one design and a control in another.
    links
        Which members are matched to which.
    """

    units: Ints
    treated: Bools
    links: Links

    @classmethod
    def joined(cls, layers: Sequence[Self]) -> Self:
        """Several layers as one, in which every member keeps its own matches."""
        if len(layers) == 1:
            return layers[0]
        names = [field.name for field in fields(cls)]
        return cls(**{name: _joined([getattr(layer, name) for layer in layers]) for name in names})

    @cached_property
    def clusters(self) -> UnitClusters:
        return UnitClusters(*np.unique(self.units, return_inverse=True))


AnyLayer = TypeVar("AnyLayer", bound=Layer)


@dataclass(frozen=True, eq=False)
class Stack(Generic[AnyLayer]):
    """Designs that draw on the same ``unit_count`` units."""

    layers: Sequence[AnyLayer]
    unit_count: int

    @cached_property
    def pooled(self) -> AnyLayer:
        """All the members as one layer. There must be some."""
        return self.layers[0].joined(self.layers)

    def estimate(self, estimator: Callable[[AnyLayer], Estimate]) -> Estimate:
        """The sum of the layers' estimates, each with an influence for each of its ``clusters``.

        Influences add unit by unit, so a unit that layers share is still one cluster.
        """
        value = 0.0
        influence = np.zeros(self.unit_count)
        degrees_of_freedom = np.inf
        for layer in self.layers:
            estimate = estimator(layer)
            value += estimate.value
            influence[layer.clusters.units] += estimate.influence
            degrees_of_freedom = min(degrees_of_freedom, estimate.degrees_of_freedom)
        return Estimate(value, influence, degrees_of_freedom)


def _joined(parts: Sequence[Any]) -> Any:
    """One field of several layers, end to end."""
    if isinstance(parts[0], Links):
        return Links.joined(parts)
    if isinstance(parts[0], Mapping):
        return {name: _joined([part[name] for part in parts]) for name in parts[0]}
    return np.concatenate(parts, axis=-1)
