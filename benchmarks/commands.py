"""The command line from a cold process, and reports and exports."""

import tempfile
from functools import partial
from pathlib import Path

import matchwise as mw
from benchmarks.harness import Case, command
from benchmarks.tables import covariates, table

SIZES = {"small": (185, 2_490), "usual": (10_000, 100_000), "large": (100_000, 1_000_000)}


def on_disk(size):
    """Return a folder, removed with the returned object, that holds the table as units.csv."""
    folder = tempfile.TemporaryDirectory()
    mw.export(table("months", *SIZES[size]), Path(folder.name, "units.csv"))
    return folder


def match_file(folder, *, report):
    study = "--treatment", "treat", "--covariates", "x*", "--outcome", "y"
    outputs = ("--report", Path(folder.name, "report.html")) if report else ()
    command("match", Path(folder.name, "units.csv"), *study, *outputs)


def matched(size):
    data = table("months", *SIZES[size])
    return tempfile.TemporaryDirectory(), mw.match(data, "treat", covariates(data))


def report(given):
    folder, design = given
    mw.report(design, "y", path=Path(folder.name, "report.html"))


def export(given, suffix):
    folder, design = given
    mw.export(design, Path(folder.name, f"matched{suffix}"))


def without_input(*arguments):
    return Case(
        f"matchwise {' '.join(arguments)}", tuple, lambda _: command(*arguments), size="small"
    )


def cases_of(size):
    rows = "{:,} × {:,}".format(*SIZES[size])
    jobs = {
        "matchwise match from CSV": (on_disk, partial(match_file, report=False)),
        "matchwise match --report": (on_disk, partial(match_file, report=True)),
        "report": (matched, report),
        "export to CSV": (matched, partial(export, suffix=".csv")),
        "export to Excel": (matched, partial(export, suffix=".xlsx")),
    }
    return [
        Case(f"{name}, months, {rows}", partial(prepare, size), job, size=size)
        for name, (prepare, job) in jobs.items()
    ]


CASES = [
    without_input("--help"),
    without_input("match", "--help"),
    *(without_input("demo", name) for name in ("lalonde", "savings", "events")),
    *(case for size in SIZES for case in cases_of(size)),
]
