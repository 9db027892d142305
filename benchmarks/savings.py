"""Savings from bills, against the same steps in pandas, cKDTree and pyfixest."""

import multiprocessing
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np

import matchwise as mw
from benchmarks.harness import Case, command
from matchwise.stats.least_squares import regress

ENROLMENT = np.datetime64("2024-01", "M").astype(int)
SIZES = {"small": (185, 2_490), "usual": (5_000, 100_000), "large": (50_000, 1_000_000)}


def panel(homes=20_000, months=24):
    import pandas as pd

    random = np.random.default_rng(0)
    home, month = np.divmod(np.arange(homes * months), months)
    treated = 1.0 * ((home % 2 == 0) & (month >= months // 2))
    use = random.normal(size=homes)[home] + np.sin(month) - treated + random.normal(size=len(home))
    weight = random.uniform(0.5, 2, len(home))
    return pd.DataFrame({"home": home, "month": month, "d": treated, "y": use, "w": weight})


def fixed_effects(data):
    home, month = data.home.to_numpy(), data.month.to_numpy()
    return regress(data.y, data.d, weights=data.w, absorb=[home, month], clusters=home).std_errors


def feols(formula, data, weights, cluster):
    import pyfixest

    with warnings.catch_warnings(action="ignore"):
        return pyfixest.feols(formula, data, weights=weights, vcov={"CRV1": cluster})


def files(write, participants, controls):
    """Write the bills in another process, whose memory does not count against the job's."""
    folder = Path(tempfile.gettempdir()) / f"matchwise-{write.__name__}-{participants}-{controls}"
    if not (folder / "homes.parquet").exists():
        folder.mkdir(exist_ok=True)
        writer = multiprocessing.get_context("spawn").Process(
            target=write, args=(folder, participants, controls)
        )
        writer.start()
        writer.join()
    (readings,) = folder.glob("bills*")
    return readings, folder / "homes.parquet"


def programme(folder, participants, controls):
    data = mw.energy.simulate_bills(participants, controls, selection=0.5)
    data.bills.write_parquet(folder / "bills.parquet")
    data.participants.write_parquet(folder / "homes.parquet")


def extract(folder, participants, controls):
    """Two electricity meters and a gas meter for each home, and a claim for each fuel."""
    import polars as pl

    data = mw.energy.simulate_bills(participants, controls, cohorts=3, months_after=26)
    for name, share, unit in [("main", 0.8, "kWh"), ("pump", 0.2, "kWh"), ("gas", 0.1, "CCF")]:
        of_meter = data.bills.select(
            "id", "start", "end", usage=pl.col("kwh") * share, meter=pl.lit(name), unit=pl.lit(unit)
        )
        of_meter.write_parquet(folder / "bills" / f"{name}.parquet", mkdir=True)
    homes = data.participants.with_columns(claimed_kwh=400, claimed_therms=40)
    homes.write_parquet(folder / "homes.parquet")


def ours(paths):
    return mw.energy.savings(*paths, design="opt-in").percent


def printed_experiment(paths):
    return str(mw.energy.savings(*paths, design="randomized"))


def filing_tables(paths):
    result = mw.energy.savings(*paths, design="opt-in")
    return result.by_fuel, result.annual, result.by_year


def plan(paths):
    return mw.energy.plan(*paths, design="opt-in").minimum_detectable_percent


def whole_command(name, paths):
    readings, homes = paths
    command(name, readings, "--participants", homes, "--design", "opt-in", "--json")


def by_hand(paths):
    """Clean, calendarise, match four neighbours and fit the lagged model, all vectorised."""
    import pandas as pd
    from scipy.spatial import cKDTree

    bills, homes = (
        pd.read_parquet(path, to_pandas_kwargs={"date_as_object": False}) for path in paths
    )
    bills = bills.drop_duplicates(["id", "start", "end"])
    bills = bills[(bills.kwh != 0) & (bills.end > bills.start)]
    home = pd.Index(homes.id).get_indexer(bills.id)
    start, end = (bills[name].to_numpy().astype("datetime64[D]") for name in ("start", "end"))
    rate = bills.kwh.to_numpy() / (end - start).astype(int)
    first, pieces = start.astype("datetime64[M]"), []
    for step in range(3):
        month = first + step
        days = np.minimum(end, (month + 1).astype(end.dtype)) - np.maximum(
            start, month.astype(end.dtype)
        )
        days = days.astype(int)
        piece = pd.DataFrame(
            {"home": home, "month": month.astype(int), "days": days, "kwh": rate * days}
        )
        pieces.append(piece[days > 0])
    monthly = pd.concat(pieces).groupby(["home", "month"], as_index=False).sum()
    monthly["use"] = monthly.kwh / monthly.days

    before = monthly[monthly.month.between(ENROLMENT - 12, ENROLMENT - 2)]
    baseline = before.pivot(index="home", columns="month", values="use").dropna()
    treated = homes.treated.to_numpy()[baseline.index] == 1
    points = baseline.to_numpy()
    _, nearest = cKDTree(points[~treated]).query(points[treated], k=4, workers=-1)
    weight = treated * 1.0
    weight[~treated] = np.bincount(nearest.ravel(), minlength=(~treated).sum()) / 4

    matched = pd.DataFrame(
        {"d": treated * 1.0, "w": weight, "level": points.mean(axis=1), "last": points[:, -1]},
        index=baseline.index,
    )[weight > 0]
    rows = monthly[monthly.month >= ENROLMENT].join(matched, on="home", how="inner")
    lag = ((rows.month - ENROLMENT) % 12).clip(upper=10)
    rows["same"] = points[baseline.index.get_indexer(rows.home), lag]
    rows["w"] *= rows.days
    fit = feols(
        "use ~ d + i(month, level) + i(month, same) + i(month, last) | month", rows, "w", "home"
    )
    saved, own = -fit.coef()["d"], rows[rows.d == 1]
    return 100 * saved / (np.average(own.use, weights=own.w) + saved)


def cases_of(size):
    homes = "{:,} × {:,} homes".format(*SIZES[size])
    has_peer = size == "usual"
    yield Case(
        f"Savings from Parquet, 24 bills each, {homes}",
        partial(files, programme, *SIZES[size]),
        ours,
        {"pandas, cKDTree and pyfixest": by_hand} if has_peer else {},
        target=10 if has_peer else None,
        size=size,
    )
    jobs = {
        "The savings command with every table": (programme, partial(whole_command, "savings")),
        "Savings as if randomised, printed": (programme, printed_experiment),
        "Filing tables for two fuels and three meters": (extract, filing_tables),
        "The savings command for two fuels and three meters": (
            extract,
            partial(whole_command, "savings"),
        ),
        "A plan with its power": (programme, plan),
        "The plan command": (programme, partial(whole_command, "plan")),
    }
    for name, (write, job) in jobs.items():
        yield Case(f"{name}, {homes}", partial(files, write, *SIZES[size]), job, size=size)


CASES = [
    Case(
        "Two-way fixed effects, clustered, 480,000 rows",
        panel,
        fixed_effects,
        {"pyfixest": lambda data: feols("y ~ d | home + month", data, "w", "home")},
        target=4,
    ),
    *(case for size in SIZES for case in cases_of(size)),
]
