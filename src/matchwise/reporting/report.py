"""One self-contained HTML file for any result."""

import os
from collections.abc import Sequence
from pathlib import Path

from matchwise.reporting.blocks import View
from matchwise.reporting.destinations import check_destination, whole_file
from matchwise.reporting.html import as_page
from matchwise.reporting.provenance import rerun_section
from matchwise.reporting.views import view_of

SUFFIXES = (".html", ".htm")


def report(result: object, *, path: str | os.PathLike[str], title: str | None = None) -> Path:
    """Write a report on a result, and return its path."""
    path = Path(path).expanduser()
    check_destination(path, SUFFIXES)
    write_report(view_of(result), path, title)
    return path


def write_report(
    view: View, path: Path, title: str | None, files: Sequence[Path] = (), study: str = ""
) -> None:
    page = as_page(view, title or view.title, rerun_section(view, files, study))
    with whole_file(path) as file:
        file.write(page.encode(errors="replace"))
