"""Things that a user should know about a result."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

# The one next step for each trouble that several checks can find.
FOR_OVERLAP = "Keep to the units that can be compared, with trim='crump' or narrower bounds."
FOR_IMBALANCE = "Try compare() to find a better design."

Severity = Literal["warning", "note"]


@dataclass(frozen=True, slots=True)
class Finding:
    """One remark on a result, shared by Python, the terminal, JSON and reports.

    Parameters
    ----------
    code
        A stable name to test for, such as ``"units_dropped"``.
    message
        The remark in plain words, with its remedy.
    data
        The numbers and names behind the message, as JSON-ready values.
    severity
        ``"warning"`` when the remark bears on whether to trust the result, else ``"note"``.
    evidence
        The facts alone, as a sentence, if the remark can be merged with others on one trouble.
    """

    code: str
    message: str
    data: Mapping[str, Any] = field(default_factory=dict)
    severity: Severity = "warning"
    evidence: str = field(default="", repr=False, compare=False)

    def about(self, subject: str) -> "Finding":
        """The same remark, opening with what it is about."""
        evidence = self.evidence and f"{subject}: {self.evidence}"
        return replace(self, message=f"{subject}: {self.message}", evidence=evidence)
