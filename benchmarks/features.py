"""Whole studies of a clinical table and of panels, each from Python and from the command line.

Nothing was tuned to these tables. Matching is on a score unless a study says otherwise, so that
the search does not hide the feature. Compare each row with the plain study of its size. Sizes
count units, but for the panel of 54 cohorts.
"""

import shlex
import tempfile
from collections.abc import Callable
from contextlib import chdir
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import matchwise as mw
from benchmarks.harness import Case, command
from benchmarks.panels import COVARIATES as PANEL_COVARIATES
from benchmarks.panels import staggered, waiting_list

ROWS = {"small": 2_675, "usual": 110_000, "large": 1_100_000}
COVARIATES = ["age", "sex", "region", "diagnosis", "cost", "visits", "bmi"]
IMPUTATIONS = 5


def clinic(size, seed=0):
    """Patients with text categories, heaped and skewed numbers, gaps, and every kind of outcome."""
    rng = np.random.default_rng(seed)
    frailty = rng.normal(size=size)
    treat = rng.logistic(size=size) < 0.7 * frailty - 2.5
    risk = 0.6 * frailty - 0.3 * treat
    death, transplant = rng.exponential([900 * np.exp(-risk), np.full(size, 4000)])
    days = np.ceil(np.minimum(np.minimum(death, transplant), rng.uniform(30, 1500, size)))
    y = treat + 2 * frailty + rng.standard_t(4, size)
    bmi = (27 + 2 * frailty + rng.normal(0, 4, size)).round(1)
    columns = {
        "id": np.char.add("P", rng.permutation(size).astype(str)),
        "treat": treat.astype(int),
        "age": (60 + 8 * frailty + rng.normal(0, 9, size)).clip(18, 99).astype(int),
        "sex": rng.choice(["female", "male"], size),
        "region": rng.choice(list("ABCDEF"), size),
        "diagnosis": np.char.add("D", rng.geometric(0.25, size).clip(max=12).astype(str)),
        "cost": (rng.lognormal(6 + 0.5 * frailty) * (rng.random(size) < 0.7)).round(2),
        "visits": rng.poisson(np.exp(0.5 + 0.4 * frailty)),
        "bmi": bmi,
        "pressure": np.where(rng.random(size) < 0.2, np.nan, 4 * bmi + rng.normal(0, 9, size)),
        "site": rng.integers(size // 50, size=size),
        "weight": rng.lognormal(0, 0.5, size),
        "y": y,
        "answer": np.where(rng.logistic(size=size) < frailty - 2, np.nan, y),
        "days": days,
        "died": (death <= days).astype(int),
        "status": np.select([death <= days, transplant <= days], [1, 2]),
        "admissions": rng.poisson(days / 400 * np.exp(risk)),
    }
    return pl.DataFrame(columns).fill_nan(None)


def imputed_clinic(size):
    data = clinic(size)
    draws = np.random.default_rng(1).normal(4 * data["bmi"], 9, (IMPUTATIONS, size))
    return pl.concat(
        data.with_columns(m=number, pressure=pl.col("pressure").fill_null(pl.Series(draw)))
        for number, draw in enumerate(draws, start=1)
    )


def monthly(size):
    """A panel of five times ``size`` rows, over 60 months in most of which a cohort starts."""
    rng = np.random.default_rng(0)
    units = size // 12
    month = np.tile(np.arange(60), units)
    level = rng.normal(size=units).repeat(60)
    sector = rng.integers(4, size=units).repeat(60)
    start = rng.integers(6, 200, units).repeat(60)
    treated = (month >= start).astype(int)
    columns = {"unit": np.repeat(np.arange(units), 60), "period": month, "treated": treated}
    sales = np.exp(level + 0.3 * rng.normal(size=len(month)))
    y = level * month / 30 + treated + rng.normal(size=len(month))
    return pl.DataFrame(columns | {"sector": sector, "sales": sales, "y": y})


@dataclass(frozen=True)
class Study:
    """One study, as command ``lines`` and as a function of the ``table``, which is in data.csv."""

    name: str
    lines: tuple[str, ...]
    in_python: Callable[[pl.DataFrame], object]
    table: Callable[[int], pl.DataFrame] = clinic


MATCH = f"match data.csv --treatment treat --id id --covariates {','.join(COVARIATES)}"
SCORE = ("--distance propensity", mw.Nearest(distance="propensity"))
PAIRS = ("--distance propensity --no-replace", mw.Nearest(distance="propensity", replace=False))
ENTROPY = ("--method entropy", mw.Entropy())
INVERSE = ("--method inverse-probability", mw.InverseProbability())


def matched(data, method=SCORE[1], covariates=COVARIATES, **options):
    return mw.match(data, "treat", covariates, id="id", method=method, **options)


def study(name, flags, then, method=SCORE, table=clinic, **options):
    """Match with these ``options``, and ``then`` use the design."""
    method_flags, chosen = method
    line = f"{MATCH} {method_flags} {flags}"
    return Study(name, (line,), lambda data: then(matched(data, chosen, **options)), table)


def effect(outcome="y", **options):
    return lambda design: (mw.balance(design), mw.estimate(design, outcome, **options))


def saved_and_loaded(data):
    matched(data.drop("y")).save("design.mw")
    return mw.estimate(mw.load("design.mw"), "y", data=data.select("id", "y"))


def side_by_side(data):
    effects = [mw.estimate(matched(data, method), "y") for _, method in (SCORE, ENTROPY)]
    return mw.export(mw.table(effects), "effects.docx")


def panel(name, flags, table, outcome="y", report=False, **options):
    def in_python(data):
        design = mw.match_panel(data, **options)
        return mw.report(design, outcome) if report else mw.estimate(design, outcome)

    line = f"panel data.csv {flags}" + (" --report report.html" if report else "")
    return Study(name, (line,), in_python, table)


Y = "--outcome y"
DEATH = mw.Survival("days", "died")
WITH_PRESSURE = {"covariates": [*COVARIATES, "pressure"]}
IMPUTED = {"table": imputed_clinic, "imputation": "m", **WITH_PRESSURE}
LONG_FLAGS = f"--treatment treated --unit unit --time period {Y} --covariates"
LONG = {"treatment": "treated", "unit": "unit", "time": "period"}
cohorts = partial(panel, table=staggered, covariates=PANEL_COVARIATES, **LONG)
COHORT_FLAGS = f"{LONG_FLAGS} {','.join(PANEL_COVARIATES)}"

STUDIES = [
    study("Plain study", Y, effect()),
    study("Entropy balancing", Y, effect(), ENTROPY),
    study("Inverse probability, ATE", f"{Y} --estimand ATE", effect(), INVERSE, estimand="ATE"),
    study("Overlap weights", f"{Y} --estimand ATO", effect(), INVERSE, estimand="ATO"),
    study("Kernel weights", Y, effect(), ("--method kernel", mw.Kernel())),
    study("Sampling weights", f"{Y} --weights weight", effect(), weights="weight"),
    study("Odds ratio", "--outcome died --scale odds", effect("died", scale="odds")),
    study(
        "Conditional odds ratio",
        "--outcome died --scale conditional-odds",
        effect("died", scale="conditional-odds"),
        PAIRS,
    ),
    study("Rate", "--rate admissions,days", effect(mw.Rate("admissions", "days"))),
    study("Hazard ratio", "--survival days,died", effect(DEATH)),
    study("Competing risks", "--survival days,status", effect(mw.Survival("days", "status"))),
    study(
        "Restricted mean time",
        "--survival days,died --horizon 730 --scale rmst",
        effect(mw.Survival("days", "died", horizon=730), scale="rmst"),
    ),
    study(
        "Indicators for gaps",
        f"{Y} --covariates pressure --missing indicator",
        effect(),
        missing="indicator",
        **WITH_PRESSURE,
    ),
    study(
        "Weights for missing outcomes",
        "--outcome answer --missing-outcome weight",
        effect("answer", missing="weight"),
    ),
    study("Five imputations", f"{Y} --covariates pressure --imputation m", effect(), **IMPUTED),
    study("Subgroups", f"{Y} --by region --by sex", effect(by=["region", "sex"])),
    study("Balance by subgroup", "--balance-by diagnosis", partial(mw.balance, by="diagnosis")),
    study("Balance of products", "--balance-interactions", partial(mw.balance, interactions=True)),
    study("1,000 draws of KS", "--balance-bootstrap 1000", partial(mw.balance, bootstrap=1000)),
    study("Clustered errors", f"{Y} --cluster site", effect(), cluster="site"),
    study("Clustered weights", f"{Y} --cluster site", effect(), ENTROPY, cluster="site"),
    study(
        "Wild bootstrap", f"{Y} --inference wild-bootstrap", effect(inference=mw.WildBootstrap())
    ),
    study(
        "Bootstrap of pairs", f"{Y} --inference bootstrap", effect(inference=mw.Bootstrap()), PAIRS
    ),
    study(
        "Rosenbaum's bounds", f"{Y} --inference rosenbaum", effect(inference=mw.Rosenbaum()), PAIRS
    ),
    study(
        "Sensitivity",
        f"{Y} --benchmark age",
        lambda design: mw.sensitivity(mw.estimate(design, "y"), benchmark="age"),
    ),
    study(
        "Table 1",
        "--median cost --out table_one=one.docx",
        lambda design: mw.export(mw.balance(design).table_one(median="cost"), "one.docx"),
    ),
    *(
        study(f"Export to {name}", f"--out {name}", partial(mw.export, path=name))
        for name in ("out.csv", "out.parquet", "out.dta", "out.xlsx")
    ),
    study("Report", f"{Y} --report report.html", partial(mw.report, outcome="y")),
    study(
        "Report on survival",
        "--survival days,died --report report.html",
        partial(mw.report, outcome=DEATH),
    ),
    Study(
        "Save, load and estimate",
        (f"{MATCH} {SCORE[0]} --save-design design.mw", f"estimate design.mw data.csv {Y}"),
        saved_and_loaded,
    ),
    Study(
        "Two studies in one table",
        (
            f"{MATCH} {SCORE[0]} {Y} --save first.toml",
            f"{MATCH} {ENTROPY[0]} {Y} --save second.toml",
            "table first.toml second.toml --out effects.docx",
        ),
        side_by_side,
    ),
    cohorts("Event study with attrition", COHORT_FLAGS),
    cohorts("Event study, weighted", f"{COHORT_FLAGS} {ENTROPY[0]}", method=mw.Entropy()),
    cohorts("Report on an event study", COHORT_FLAGS, report=True),
    panel(
        "Event study of 54 cohorts",
        f"{LONG_FLAGS} sales,sector --lags 3",
        monthly,
        covariates=["sales", "sector"],
        lags=3,
        **LONG,
    ),
    panel(
        "Risk sets",
        "--covariates age --start waited --end days --survival days,died --horizon 10",
        waiting_list,
        mw.Survival("days", "died", horizon=10),
        covariates="age",
        start="waited",
        end="days",
    ),
]


def prepare(table, size):
    """Return a folder, removed with the returned object, that holds data.csv; and the table."""
    folder = tempfile.TemporaryDirectory()
    data = table(size)
    data.write_csv(Path(folder.name, "data.csv"))
    return folder, data


def from_python(each, given):
    folder, data = given
    with chdir(folder.name):
        return each.in_python(data)


def from_command_line(each, given):
    folder, _ = given
    with chdir(folder.name):
        for line in each.lines:
            command(*shlex.split(line))


CASES = [
    Case(
        f"{each.name}, {way}, {rows:,}",
        partial(prepare, each.table, rows),
        partial(job, each),
        size=size,
    )
    for size, rows in ROWS.items()
    for each in STUDIES
    for way, job in {"Python": from_python, "command": from_command_line}.items()
]
