"""The look of ``--help``."""

from typing import Any

from cyclopts.help import DefaultFormatter, HelpEntry, HelpPanel


class Formatter(DefaultFormatter):
    """Let docstrings' lines flow to the terminal's width, and drop defaults that say nothing."""

    def __call__(self, console: Any, options: Any, panel: HelpPanel) -> None:
        super().__call__(console, options, panel.copy(entries=list(map(_tidy, panel.entries))))


def _tidy(entry: HelpEntry) -> HelpEntry:
    text = getattr(entry.description, "primary_renderable", None)
    if text is not None:
        text.plain = " ".join(text.plain.split())
    return entry.copy(default=None) if entry.default in ("()", "False") else entry
