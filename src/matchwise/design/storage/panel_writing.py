"""Lay out the matches of a panel design as tables. ``panel_loading`` mirrors this."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from matchwise.design.panel.members import StratifiedMembers
from matchwise.design.panel.starts import LostStarts
from matchwise.design.storage.link_tables import link_tables

# The arrays of a risk set's members, beside their links and covariates.
MEMBER_FIELDS = (
    "units",
    "treated",
    "cohort",
    "stratum",
    "baseline_start",
    "baseline_stop",
    "follow_up_start",
    "follow_up_stop",
)


def match_tables(
    layers: Sequence[StratifiedMembers], lost: Sequence[LostStarts]
) -> dict[str, pl.DataFrame]:
    """Each row carries the number of its risk set, within which its groups are numbered."""
    members = []
    links = []
    groups = []
    for number, layer in enumerate(layers):
        risk_set = pl.lit(number).alias("risk_set")
        own = {name: getattr(layer, name) for name in MEMBER_FIELDS}
        own |= {"group": layer.links.group, "mass": layer.links.mass}
        members.append(pl.DataFrame(own).with_columns(risk_set))
        tables = link_tables(layer.links)
        not_nested = pl.DataFrame({"parent": np.full(layer.links.group_count, -1)})
        links.append(tables["links"].with_columns(risk_set))
        groups.append(tables.get("groups", not_nested).with_columns(risk_set))
    lost_units = np.concatenate([np.zeros(0, np.int64), *(each.units for each in lost)])
    return {
        "members": pl.concat(members),
        "links": pl.concat(links),
        "groups": pl.concat(groups),
        "lost": pl.DataFrame({"unit": lost_units}),
    }
