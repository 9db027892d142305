"""The sentences that every study of meters shares: who was kept, and the settings."""

from collections.abc import Mapping

from matchwise.io.frames import Frame
from matchwise.reporting.flow import homes_flow
from matchwise.reporting.methods.phrases import losses, written
from matchwise.reporting.numbers import counted, percentage

_SAID_ELSEWHERE = (
    "level",
    "design",
    "method",
    "model",
    "weather",
    "baseline_days",
    "before",
    "after",
)


def homes_and_settings(attrition: Frame, level: float, settings: Mapping[str, object]) -> str:
    """``settings`` are the study's options, by name."""
    flow = homes_flow(attrition)
    participants = flow.treated
    controls = flow.controls
    sentences = [
        *losses(participants, f"{participants[0].units:,} participants listed"),
        *losses(controls, f"{controls[0].units:,} possible controls"),
        f"The study has {counted(participants[-1].units, 'participant')} and "
        f"{counted(controls[-1].units, 'control')}.",
        f"Intervals are at the {percentage(level)} level.",
    ]
    chosen = [
        f"{name.replace('_', ' ')} = {written(value)}"
        for name, value in settings.items()
        if name not in _SAID_ELSEWHERE and value not in (None, (), [], {})
    ]
    if chosen:
        sentences.append(f"Further settings: {'; '.join(chosen)}.")
    return " ".join(sentences)
