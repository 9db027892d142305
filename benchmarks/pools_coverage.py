"""Coverage when only some of a pool's controls are held: `python -m benchmarks.pools_coverage`.

The limits are scaled down, so that 200 treated and 20,000 controls stand for a pool of millions.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import matchwise as mw
from benchmarks.tables import covariates, table
from matchwise.design.pools import match

TREATED = 200
CONTROLS = 20_000
TRUE_EFFECT = 1
METHODS = {"Nearest": mw.Nearest(), "Coarsened": mw.Coarsened(bins=2), "Entropy": mw.Entropy()}


def replicate(seed, path):
    data = table("survey", TREATED, CONTROLS, seed)
    data.to_parquet(path)
    for name, method in METHODS.items():
        held, whole = (
            mw.estimate(
                mw.match(path, "treat", covariates(data), method=method, in_memory=way), "y"
            )
            for way in (False, True)
        )
        yield {
            "method": name,
            "covers": held.interval[0] <= TRUE_EFFECT <= held.interval[1],
            "covers_in_memory": whole.interval[0] <= TRUE_EFFECT <= whole.interval[1],
            "error_ratio": held.std_error / whole.std_error,
            "gap_in_errors": (held.estimate - whole.estimate) / whole.std_error,
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=300)
    match.FEWEST_HELD = match.MOST_HELD = match.DRAWN_PER_TREATED * TREATED
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "pool.parquet")
        seeds = range(parser.parse_args().replications)
        rows = pl.DataFrame([row for seed in seeds for row in replicate(seed, path)])
    gap = np.sqrt((pl.col("gap_in_errors") ** 2).mean())
    print(rows.group_by("method", maintain_order=True).agg(pl.all().mean(), usual_gap=gap))


if __name__ == "__main__":
    main()
