"""The command line from a cold process, and reports and exports."""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

import matchwise as mw
from benchmarks.harness import Case, command
from benchmarks.study import study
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


def match_in_r(folder):
    """The same job by MatchIt, with R's start-up and reading."""
    line = [
        "Rscript",
        Path(__file__).with_name("r_peers.R"),
        "study",
        Path(folder.name, "units.csv"),
    ]
    subprocess.run(line, check=True, capture_output=True)


def matched(size):
    data = table("months", *SIZES[size])
    return tempfile.TemporaryDirectory(), data, mw.match(data, "treat", covariates(data))


def report(given):
    folder, _, design = given
    mw.report(design, "y", path=Path(folder.name, "report.html"))


def whole_study(given):
    _, data, _ = given
    return study(data)


def export(given, suffix):
    folder, _, design = given
    mw.export(design, Path(folder.name, f"matched{suffix}"))


def without_input(*arguments):
    return Case(
        f"matchwise {' '.join(arguments)}", tuple, lambda _: command(*arguments), size="small"
    )


def cases_of(size):
    def case(name, prepare, job, peers=None, target=None):
        rows = "{:,} × {:,}".format(*SIZES[size])
        return Case(
            f"{name}, months, {rows}", partial(prepare, size), job, peers or {}, target, size
        )

    plain = partial(match_file, report=False)
    with_report = partial(match_file, report=True)
    in_r = {"Rscript with MatchIt": match_in_r} if size == "small" else None
    for_reports = 1 / 2 if size == "large" else None
    return [
        case("matchwise match from CSV", on_disk, plain, in_r, 1 / 2),
        case("matchwise match --report", on_disk, with_report, {"without": plain}, for_reports),
        case("report", matched, report, {"our whole study": whole_study}, for_reports),
        case("export to CSV", matched, partial(export, suffix=".csv")),
        case("export to Excel", matched, partial(export, suffix=".xlsx")),
    ]


CASES = [
    without_input("--help"),
    without_input("match", "--help"),
    *(without_input("demo", name) for name in ("lalonde", "savings", "events")),
    *(case for size in SIZES for case in cases_of(size)),
]
