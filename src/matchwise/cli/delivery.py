"""Check a command's outputs, do its work, and send the result where it was asked for."""

import os
import re
import sys
from collections.abc import Callable, Collection, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from matchwise.cli.groups.tables import labels_of, with_table_one
from matchwise.cli.process import if_anyone_reads, mention
from matchwise.cli.request import Request
from matchwise.errors import MatchwiseError

if TYPE_CHECKING:
    from matchwise.findings import Finding
    from matchwise.reporting.blocks import View

_NAMED_FILE = re.compile(r"(?P<name>[\w-]+)=(?P<file>.+)")


def deliver(
    request: Request, compute: Callable[[Request], object], tables: Collection[str] | None = None
) -> None:
    """Run `compute` with progress, print its result and write the files that the flags name.

    `tables` are the names in the result's `View.tables`, so that a mistyped one fails before the
    work.
    """
    from matchwise.cli.console import showing_progress
    from matchwise.cli.study_files.changes import changes_since
    from matchwise.reporting.blocks import reworded
    from matchwise.reporting.views import view_of

    files = _input_files(request)
    _check_outputs(request, files, tables)
    if request.origin is not None:
        _show_findings(request, changes_since(request.origin, files))
    if request.receive is not None:
        request.receive(compute(request))
        return
    labels = labels_of(request)
    progress = nullcontext if request.get("quiet") else showing_progress
    with progress():
        result = with_table_one(request, compute(request), labels)
        view = reworded(view_of(result), request.reword)
        output = _to_print(request, result, view)
    failure = None
    try:
        _print(request, output, view.findings)
    except OSError as error:
        # A full disk, or a reader such as head that stops early, must not cost the user the files.
        failure = error
    _show_findings(request, view.findings)
    with progress():
        written = _write(request, result, view, files, labels)
    if written and not request.get("quiet"):
        mention(f"Wrote {', '.join(map(str, written))}.")
    if isinstance(failure, BrokenPipeError):
        raise failure
    if failure is not None:
        raise MatchwiseError(
            f"Could not write the result to standard output: {failure.strerror or failure}. "
            "Send it somewhere else."
        ) from failure


def _to_print(request: Request, result: object, view: "View") -> "str | View":
    """Some tables are computed only on request, and that must happen while progress shows."""
    from matchwise.reporting.blocks import shown
    from matchwise.reporting.records import as_json

    if request.get("json"):
        return as_json(result, reword=request.reword)
    return replace(view, blocks=list(shown(view.blocks, in_report=False)))


def _print(request: Request, output: "str | View", findings: Sequence["Finding"]) -> None:
    from matchwise.cli.console import PlainConsole
    from matchwise.reporting.terminal import show

    if isinstance(output, str):
        print(output)
    else:
        show(output, PlainConsole())
    sys.stdout.flush()
    if not request.get("json") and _to_show(request, findings):
        mention("")


def _to_show(request: Request, findings: Sequence["Finding"]) -> list["Finding"]:
    return [each for each in findings if each.severity == "warning" or not request.get("quiet")]


def _show_findings(request: Request, findings: Sequence["Finding"]) -> None:
    from matchwise.cli.console import PlainConsole
    from matchwise.reporting.terminal import show_findings

    with if_anyone_reads():
        show_findings(_to_show(request, findings), PlainConsole(stderr=True))


def _write(
    request: Request, result: Any, view: "View", files: list[Path], labels: dict[str, str] | None
) -> list[Path]:
    from matchwise.io.destinations import whole_file
    from matchwise.reporting.export import write_table

    written = []
    if path := _output(request, "save-design"):
        written.append(result.design.save(path))
    if path := _output(request, "save-plan"):
        written.append(result.save(path))
    if path := _output(request, "save"):
        from matchwise.cli.study_files.writing import study_to_save

        with whole_file(path) as file:
            file.write(study_to_save(request, path.parent, files).encode())
        written.append(path)
    if path := _output(request, "report"):
        from matchwise.cli.study_files.writing import study_to_show
        from matchwise.publishing import write_report

        study = study_to_show(request)
        write_report(
            result, path, request.get("title"), files, study, reword=request.reword, labels=labels
        )
        written.append(path)
    if path := _output(request, "methods-paragraph"):
        from matchwise.reporting.methods.paragraph import methods_paragraph

        paragraph = methods_paragraph(view, references=True, labels=labels)
        with whole_file(path) as file:
            file.write(f"{paragraph}\n".encode())
        written.append(path)
    for table, path in _named_files(request, "out"):
        written.append(write_table(view, path, table, labels, request.get("readable")))
    # Last, since only the result can tell whether it has a plot.
    for plot, path in _named_files(request, "plot"):
        from matchwise.publishing import write_plot

        write_plot(result, plot, path, labels)
        written.append(path)
    return written


def _input_files(request: Request) -> list[Path]:
    """The files that the work will read. They are never overwritten, and their checksums kept."""
    from matchwise.io.files.folders import find_files

    found = [each.path for given in request.inputs for each in find_files(given).files]
    # A pipe, as from the shell's <(...), can be read only once.
    return [path for path in dict.fromkeys(found) if path.is_file()]


def _output(request: Request, flag: str) -> Path | None:
    from matchwise.io.files.folders import expanded

    return expanded(request.get(flag)) if flag in request.given else None


def _named_files(request: Request, flag: str) -> list[tuple[str | None, Path]]:
    """What a repeated flag gives as FILE or as NAME=FILE."""
    from matchwise.io.files.folders import expanded

    files: list[tuple[str | None, Path]] = []
    for text in request.get(flag) or ():
        named = _NAMED_FILE.fullmatch(text)
        if named:
            files.append((named["name"], expanded(named["file"])))
        else:
            files.append((None, expanded(text)))
    return files


def _check_outputs(request: Request, files: list[Path], tables: Collection[str] | None) -> None:
    from matchwise.io.destinations import PLOT_SUFFIXES, REPORT_SUFFIXES, check_destination
    from matchwise.reporting.export import check_table
    from matchwise.reporting.formats import SUFFIXES
    from matchwise.reporting.plot_names import check_plot

    if "title" in request.given and "report" not in request.given:
        raise MatchwiseError("--title names a report. Add --report FILE.html, or leave it out.")
    if "readable" in request.given and "out" not in request.given:
        raise MatchwiseError("--readable is for the tables of --out. Add that, or leave it out.")
    wanted: list[tuple[Path, Collection[str]]] = []
    for table, table_path in _named_files(request, "out"):
        wanted.append((table_path, SUFFIXES))
        if tables is not None:
            check_table(table, tables)
    for plot, plot_path in _named_files(request, "plot"):
        wanted.append((plot_path, PLOT_SUFFIXES))
        if plot is not None:
            check_plot(plot)
    endings = {
        "methods-paragraph": (".txt",),
        "report": REPORT_SUFFIXES,
        "save": (".toml",),
        "save-design": (".mw",),
        "save-plan": (".mw",),
    }
    for flag, ending in endings.items():
        if path := _output(request, flag):
            wanted.append((path, ending))
    protected = files if request.origin is None else [*files, request.origin.path]
    seen = set()
    for path, suffixes in wanted:
        check_destination(path, suffixes, protected)
        if os.path.realpath(path) in seen:
            raise MatchwiseError(
                f"Two outputs are both named {str(path)!r}. Give each its own file."
            )
        seen.add(os.path.realpath(path))
    if path := _output(request, "save"):
        from matchwise.cli.study_files.writing import require_storable

        require_storable(request, path.parent, files)
