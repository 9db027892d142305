"""From a result to its report: ``studies`` adds the facts, and ``reporting`` sets them out."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from matchwise.design.imputed import AnyDesign
from matchwise.design.panel.design import PanelDesign
from matchwise.diagnostics.characteristics.summaries import ARMS
from matchwise.diagnostics.characteristics.table_one import TableOne
from matchwise.effects.outcomes.reading import OutcomeOption
from matchwise.errors import MatchwiseError
from matchwise.io.destinations import REPORT_SUFFIXES, check_destination, destination, whole_file
from matchwise.io.frames import listing
from matchwise.io.reading import files_of
from matchwise.io.variable_labels import variable_labels
from matchwise.reporting.blocks import named_plots, reworded
from matchwise.reporting.export import write_table
from matchwise.reporting.html import as_page
from matchwise.reporting.views import view_of
from matchwise.runtime.forks import refuse_broken_fork
from matchwise.studies.lalonde import LalondeStudy
from matchwise.studies.matching_study import MatchingStudy, study_design
from matchwise.studies.panel_study import study_panel


def report(
    result: object,
    outcome: OutcomeOption | Sequence[OutcomeOption] | None = None,
    *,
    path: str | os.PathLike[str] = "report.html",
    title: str | None = None,
    labels: Mapping[str, str] | None = None,
    benchmark: str | Sequence[str] | None = None,
    multiples: float | Sequence[float] | None = None,
    rare: bool | None = None,
    **estimation: Any,
) -> Path:
    """Write one self-contained HTML file on a result.

    Parameters
    ----------
    result
        A design, or what ``compare``, ``frontier``, ``savings``, ``events`` or any other function
        of matchwise returned.
    outcome
        For a design, one or more outcomes as ``estimate`` takes them. Without one, the report is
        on the design and its balance.
    path
        The file, ending in .html.
    title
        The heading; by default it names the kind of result.
    labels
        What the plots and methods call columns, and the groups ``"treated"`` and ``"control"``.
    benchmark, multiples, rare
        Options of ``sensitivity``, which the report on a design with an outcome includes.
    estimation
        Options of ``estimate``, such as ``inference``, ``level``, or ``data`` for outcomes that
        came after the design.

    Returns
    -------
    Path
        The file that was written.

    Examples
    --------
    >>> import matchwise as mw
    >>> design = mw.match(mw.datasets.lalonde("nsw"), "treat", ["age", "education", "re75"])
    >>> mw.report(design, "re78", path="study.html", level=0.9).name
    'study.html'
    """
    refuse_broken_fork()
    offered = {"benchmark": benchmark, "multiples": multiples, "rare": rare}
    confounding = {name: value for name, value in offered.items() if value is not None}
    _check_arguments(result, outcome, estimation | confounding)
    path = destination(path, REPORT_SUFFIXES)
    if isinstance(result, AnyDesign):
        result = study_design(result, outcome, estimation).with_sensitivity(**confounding)
    if isinstance(result, PanelDesign):
        if confounding:
            raise MatchwiseError(
                f"The report on a panel has no sensitivity analysis. Remove {listing(confounding)}."
            )
        result = study_panel(result, outcome, estimation)
    if labels is not None:
        result = _relabelled(result, labels)
    write_report(result, path, title, labels=labels)
    return path


def export(
    source: object,
    path: str | os.PathLike[str],
    *,
    table: str | None = None,
    labels: Mapping[str, str] | None = None,
    readable: bool | None = None,
) -> Path:
    """Write a table for a paper, or as data for another program.

    Documents (.docx, .tex, .html and .md) get rounded numbers and fit the page: text wraps, and a
    table that is still too wide is split. Data files (.csv, .tsv, .parquet, .xlsx and .dta) keep
    every digit. The file is written whole or not at all.

    Parameters
    ----------
    source
        Any result, such as ``table_one`` or ``table`` returns, or a pandas or polars frame.
        Several estimates, in a list or by their headings, are set side by side as by ``table``.
    path
        The file. Its ending chooses the format.
    table
        Which of a result's tables, such as ``"pairs"``. By default the main one; a workbook
        also gets a sheet for each other table of up to 100,000 rows.
    labels
        What to call the data's columns in readable tables, and in Stata's variable labels. A
        file's own labels are the default.
    readable
        Whether to write headings for people, such as "Std. error", in place of names for programs,
        such as ``std_error``. By default documents do, and data files do not.

    Returns
    -------
    Path
        The file that was written.

    Examples
    --------
    >>> import matchwise as mw
    >>> design = mw.match(mw.datasets.lalonde("nsw"), "treat", ["age", "education", "re75"])
    >>> mw.export(design, "matched.dta").name
    'matched.dta'
    >>> mw.export(design, "pairs.csv", table="pairs").read_text().splitlines()[0]
    'unit,match,distance,weight'
    >>> mw.export(mw.balance(design), "balance.docx", labels={"re75": "Earnings in 1975"}).name
    'balance.docx'
    """
    if isinstance(source, Mapping | list | tuple):
        from matchwise.studies import effect_table

        source = effect_table.table(source)
    if labels is not None:
        source = _relabelled(source, labels)
    return write_table(source, path, table, labels, readable)


def write_report(
    result: object,
    path: Path,
    title: str | None,
    files: Sequence[Path] = (),
    study: str = "",
    reword: Callable[[str], str] = str,
    labels: Mapping[str, str] | None = None,
) -> None:
    """Write a result's report.

    A command also gives its input ``files``, the text of its ``study`` file, and a function to
    ``reword`` messages in terms of its flags.
    """
    if isinstance(result, MatchingStudy | LalondeStudy):
        result = result.for_report()
    view = reworded(view_of(result), reword)
    check_destination(path, REPORT_SUFFIXES, files_of(view.reading))
    page = as_page(view, title, files, study, labels)
    with whole_file(path) as file:
        file.write(page.encode(errors="replace"))


def write_plot(
    result: object, name: str | None, path: Path, labels: Mapping[str, str] | None = None
) -> None:
    """Write one of the plots of a result's report, by default the first, as its ending says."""
    from matchwise.reporting.plots.images import as_file

    if name == "contours" and isinstance(result, MatchingStudy) and result.sensitivity is None:
        result = result.with_sensitivity()
    names = []
    for own_name, plot in named_plots(view_of(result).blocks):
        if name in (own_name, None):
            content = as_file(partial(plot.draw, labels=labels), path.suffix.lower().lstrip("."))
            with whole_file(path) as file:
                file.write(content)
            return
        names.append(own_name)
    if not names:
        raise MatchwiseError("This result has no plot to write.")
    raise MatchwiseError(f"There is no plot {name!r} here. Choose from {listing(names, 30)}.")


def _relabelled(source: object, labels: Mapping[str, str]) -> object:
    """Table 1 and a table of results are laid out from the labels that they hold."""
    from matchwise.studies.effect_table import EffectTable

    given = variable_labels((), labels)
    if isinstance(source, EffectTable):
        return replace(source, labels={**source.labels, **given})
    if isinstance(source, TableOne):
        # A label for a covariate called "control" is not one for the group.
        described = set(source.table["covariate"])
        groups = {key: given[key] for key in ARMS if key in given and key not in described}
        return replace(
            source,
            labels={**source.labels, **given},
            group_labels={**source.group_labels, **groups},
        )
    return source


def _check_arguments(result: object, outcome: object, options: dict[str, Any]) -> None:
    if outcome is not None and not isinstance(result, AnyDesign | PanelDesign):
        raise MatchwiseError(
            f"An outcome goes with a design, not with a {type(result).__name__}. Leave it out, or "
            "pass a design such as comparison.best. The file's name goes in path=."
        )
    if options and outcome is None:
        raise MatchwiseError(f"Without an outcome, {listing(options)} cannot apply. Give one.")
    if isinstance(outcome, str | os.PathLike) and str(outcome).endswith(REPORT_SUFFIXES):
        raise MatchwiseError(f"The second argument is the outcome. Write path={str(outcome)!r}.")
