"""The scales on which two arms' outcomes can be compared."""

from typing import Literal, NamedTuple

from matchwise.stats.exact_counts import IDENTITY, LOG, LOGIT, LinkFunction

Scale = Literal[
    "difference",
    "ratio",
    "odds",
    "rmst",
    "hazard",
    "cause-specific",
    "conditional-odds",
    "conditional-hazard",
]


class Measure(NamedTuple):
    """What a scale does.

    Parameters
    ----------
    link
        Applied to the arms' means before they are subtracted.
    is_ratio
        Whether that difference is the logarithm of the effect.
    is_conditional
        Whether the effect is instead the one within matched sets, which no means give.
    """

    link: LinkFunction
    is_ratio: bool
    is_conditional: bool = False


MEASURES: dict[Scale, Measure] = {
    "difference": Measure(IDENTITY, is_ratio=False),
    "ratio": Measure(LOG, is_ratio=True),
    "odds": Measure(LOGIT, is_ratio=True),
    "rmst": Measure(IDENTITY, is_ratio=False),
    # The pseudo-outcomes of a hazard ratio are already on the scale of its logarithm.
    "hazard": Measure(IDENTITY, is_ratio=True),
    "cause-specific": Measure(IDENTITY, is_ratio=True),
    "conditional-odds": Measure(IDENTITY, is_ratio=True, is_conditional=True),
    "conditional-hazard": Measure(IDENTITY, is_ratio=True, is_conditional=True),
}
