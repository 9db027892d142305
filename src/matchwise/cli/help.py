"""The look of ``--help``: plain columns, which print much sooner than boxed tables."""

import textwrap
from typing import Any

from cyclopts.help import DefaultFormatter, HelpEntry, HelpPanel

_INDENT = 26
_WIDEST = 100


class Formatter(DefaultFormatter):
    def __call__(self, console: Any, options: Any, panel: HelpPanel) -> None:
        if not panel.entries:
            return
        indent = _INDENT if panel.format == "parameter" else 16
        width = max(min(console.width, _WIDEST) - indent, 20)
        lines = []
        for entry in panel.entries:
            label = "  " + " ".join(entry.display_labels_with_metavar)
            first, *rest = textwrap.wrap(_description(entry), width, break_on_hyphens=False) or [""]
            margin = " " * indent
            lines += (
                [label.ljust(indent) + first]
                if len(label) < indent - 1
                else [label, margin + first]
            )
            lines += [margin + line for line in rest]
        console.out(f"{panel.title}:", style="bold", highlight=False)
        console.out("\n".join(lines) + "\n", highlight=False)


def _description(entry: HelpEntry) -> str:
    parts = [str(getattr(entry.description, "primary_renderable", ""))]
    if entry.choices:
        parts.append(f"[{' | '.join(entry.choices)}]")
    if entry.required:
        parts.append("[required]")
    elif entry.default not in (None, "()", "False"):
        parts.append(f"[default: {entry.default}]")
    return " ".join(" ".join(parts).split())
