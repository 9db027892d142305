"""The measures that sum up balance over all the covariates at once."""

from collections.abc import Sequence

from matchwise.diagnostics.balance.balance import Balance
from matchwise.reporting.blocks import Block, Column, Table, Text

_NOTE = (
    "Smaller is better. The first is the Mahalanobis distance between the groups' means: a "
    "standardised mean difference for all the covariates together. L1 is the share of the groups' "
    "histograms that does not overlap. It is not zero even in an experiment, so it stands beside "
    "what random assignment of the same units would give."
)


def overall_imbalance(balance: Balance, stages: Sequence[str]) -> list[Block]:
    """The AMI stands apart, as a measure of overlap.

    It is the distance to the nearest unit of the other group, and matching keeps that very unit.
    Set before against after, it would make the best of matches look like no gain.
    """
    # Not ``balance.imbalance``, whose AMI before matching takes a whole search and is not shown.
    weightings = [balance.stages[stage] for stage in stages]
    table = {
        "stage": stages,
        "mean_distance": [balance.mahalanobis.between_means(each) for each in weightings],
        "l1": [balance.histogram.l1(each) for each in weightings],
        "l1_random": [balance.histogram.random_l1(each) for each in weightings],
    }
    columns: dict[str, Column | str] = {
        "stage": Column("Stage", str.capitalize),
        "mean_distance": Column("Distance between means", ".3f"),
        "l1": Column("L1", ".3f"),
        "l1_random": Column("L1 if randomised", ".3f"),
    }
    ami = balance.mahalanobis.ami(weightings[-1])
    random_ami = balance.mahalanobis.random_ami(weightings[-1])
    overlap = (
        "Among the units in use, the average Mahalanobis imbalance, which is the mean distance to "
        f"the nearest unit of the other group, is {ami:.3f}. Random assignment of the same "
        f"units would give {random_ami:.3f}. It measures overlap: it ignores weights, and "
        "falls only when the units that lack a close match are dropped."
    )
    return [Table(table, columns, note=_NOTE), Text(overlap)]
