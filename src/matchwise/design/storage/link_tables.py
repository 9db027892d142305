"""Links as tables, for every kind of saved file. Each unit's group is saved with the unit."""

from collections.abc import Mapping

import polars as pl

from matchwise.arrays import Floats, Ints
from matchwise.design.links import Links

_LINK_COLUMNS = ("source", "donor", "distance")


def link_tables(links: Links) -> dict[str, pl.DataFrame]:
    """There is a table of ``groups`` only if they are nested."""
    tables = {"links": pl.DataFrame({name: getattr(links, name) for name in _LINK_COLUMNS})}
    if links.parent is not None:
        tables["groups"] = pl.DataFrame({"parent": links.parent})
    return tables


def saved_links(
    tables: Mapping[str, pl.DataFrame], group: Ints, sampling_weights: Floats | None = None
) -> Links:
    """The links that `link_tables` laid out, checked since a file may be damaged."""
    source, donor, distance = (
        tables["links"][name].to_numpy(writable=True) for name in _LINK_COLUMNS
    )
    parent = None
    if "groups" in tables and (tables["groups"]["parent"] >= 0).any():
        parent = tables["groups"]["parent"].to_numpy(writable=True)
    links = Links(group, source, donor, distance, sampling_weights, parent)
    links.require_sound()
    return links
