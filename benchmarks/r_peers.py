"""R's packages as peers, when Rscript is on the path."""

import subprocess
import tempfile
from pathlib import Path

import polars as pl

from benchmarks.harness import Seconds


def in_r(job):
    """A peer that runs one job of r_peers.R on a table, and counts only R's own time."""

    def run(data):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "table.csv"
            pl.from_pandas(data).write_csv(path)
            line = ["Rscript", Path(__file__).with_suffix(".R"), job, path]
            return Seconds(subprocess.run(line, check=True, capture_output=True).stdout.split()[-1])

    return run
