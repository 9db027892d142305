"""Setting aside the units whose score is exactly 0 or 1.

In the limit of the likelihood, the other units' scores are those of a fit to them alone. So a
method is run again without the separated units, and never meets an infinite log-odds.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from matchwise.arrays import Bools
from matchwise.data.sample import Sample, arm_name
from matchwise.design.estimand import TARGET_ARMS, Estimand
from matchwise.distances.propensity import SeparationError
from matchwise.findings import Finding
from matchwise.io.frames import listing

SEPARATED = "its score is exactly 0 or 1, so the other group has no unit like it"

Result = TypeVar("Result")


def without_separated(
    work: Callable[[Sample], Result], sample: Sample, target: Estimand
) -> tuple[Result, Sample]:
    """Do ``work`` on the units that its scores do not separate. Also return those units.

    The error stands if most of the targets are separated: then it is the groups that are.
    """
    whole = sample
    terms: list[str] = []
    while True:
        try:
            return work(sample), sample
        except SeparationError as error:
            terms += [term for term in error.terms if term not in terms]
            sample = set_aside(error, sample, whole, target)
        sample = with_separation_noted(whole, sample, terms, target)


def set_aside(error: SeparationError, sample: Sample, whole: Sample, target: Estimand) -> Sample:
    """Leave out the units of the ``error``, or raise it if too few of ``whole`` would be left."""
    if error.separated.all():
        raise error
    sample = without_units(sample, error.separated)
    if all(2 * len(sample.arm(arm)) < len(whole.arm(arm)) for arm in TARGET_ARMS[target]):
        raise error
    return sample


def without_units(sample: Sample, separated: Bools) -> Sample:
    sample = sample.keep(~separated, SEPARATED)
    if all(variable.is_constant for variable in sample.covariates.variables):
        return sample
    return sample.without_constants()


def with_separation_noted(
    whole: Sample, kept: Sample, terms: list[str], target: Estimand
) -> Sample:
    counts = {arm: whole.count(arm) - kept.count(arm) for arm in (True, False)}
    is_harmless = target == "ATO" or not any(counts[arm] for arm in TARGET_ARMS[target])
    scores = [
        f"{int(arm)} for {count:,} of {whole.count(arm):,} {arm_name(arm)}s"
        for arm, count in counts.items()
        if count
    ]
    message = (
        f"The score is exactly {' and '.join(scores)}, because by {listing(terms)} the other group "
        "has no unit like them. They are listed as dropped, and the score is fitted to the rest."
    )
    if not is_harmless:
        message += " To keep them, merge rare levels or use Propensity(penalty=1)."
    data = {"terms": terms, "treated": counts[True], "controls": counts[False]}
    finding = Finding("separated_units", message, data, "note" if is_harmless else "warning")
    return replace(kept, findings=(*whole.findings, finding))
