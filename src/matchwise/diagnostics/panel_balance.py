"""How alike the groups of a panel design are, lag by lag."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from matchwise.design.panel.design import PanelDesign
from matchwise.diagnostics.balance.verdict import BALANCED
from matchwise.diagnostics.characteristics.groups import PanelGroups
from matchwise.diagnostics.characteristics.table_one import WithTableOne
from matchwise.display import Displayable, draw
from matchwise.errors import MatchwiseError
from matchwise.findings import Finding
from matchwise.io.frames import Frame, like, listing
from matchwise.io.reading import Decision

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PanelBalance(WithTableOne, Displayable):
    """Balance over all cohorts, each counting by its treated units.

    Parameters
    ----------
    table
        A row for each ``covariate``, ``lag`` and ``stage``. The lag counts periods before the
        start, and is blank for a covariate that never changes. ``smd`` is ``difference / sd``,
        where ``sd`` is that of all the treated units.
    """

    table: Frame
    findings: tuple[Finding, ...]
    reading: tuple[Decision, ...]
    design: PanelDesign = field(repr=False)

    def _described(self) -> tuple[PanelDesign, list[PanelGroups]]:
        return self.design, [PanelGroups(self.design)]

    def plot(
        self, *, labels: Mapping[str, str] | None = None, ax: "Axes | None" = None
    ) -> "Figure":
        """Draw the standardised mean differences, before and after."""
        if not len(self.table):
            raise MatchwiseError("This design has no covariates, so there is no balance to draw.")
        return draw("panel.balance", self, labels, ax)


def panel_balance(design: PanelDesign) -> PanelBalance:
    terms = design.history.terms
    pooled = design.term_balance
    stages = [
        pl.DataFrame(
            {
                "covariate": pl.Series([name for name, _ in terms], dtype=pl.String),
                "lag": pl.Series([lag for _, lag in terms], dtype=pl.Int64),
                "stage": pl.Series([stage] * len(terms), dtype=pl.String),
                "difference": gaps,
                "sd": pooled.treated_sd,
                "smd": gaps / pooled.treated_sd,
            }
        )
        for stage, gaps in (("before", pooled.gap_before), ("after", pooled.gap_after))
    ]
    sizes = np.nan_to_num(np.abs(pooled.gap_after / pooled.treated_sd))
    unbalanced = [design.history.term_names[term] for term in np.flatnonzero(sizes > BALANCED)]
    findings = []
    if unbalanced:
        message = (
            f"The groups differ by more than {BALANCED:g} standard deviations in "
            f"{listing(unbalanced)}, by up to {sizes.max():.2f}. Try method=Entropy()."
        )
        findings.append(Finding("imbalance", message, {"covariates": unbalanced}))
    return PanelBalance(
        table=like(pl.concat(stages).fill_nan(None), design.table.data),
        findings=tuple(findings),
        reading=design.reading,
        design=design,
    )
