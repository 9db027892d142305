"""Release 0.1.0 as a peer, when MATCHWISE_RELEASED names the `src` folder of a checkout of it."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import Seconds

# The first match, on a slice of the table, loads or compiles the kernels.
PROGRAM = """
import json, sys, time
import pandas as pd
import matchwise as mw

path, method, options = sys.argv[1:]
data = pd.read_pickle(path)
covariates = [name for name in data.columns if name.startswith("x")]
for rows in (data.iloc[:4000], data):
    start = time.perf_counter()
    mw.match(rows, "treat", covariates, method=getattr(mw, method)(**json.loads(options))).weights
print(time.perf_counter() - start)
"""


def released(method, **options):
    """A peer that times one match by the class named `method`."""

    def run(data):
        if "MATCHWISE_RELEASED" not in os.environ:
            raise LookupError("MATCHWISE_RELEASED is not set")
        environment = os.environ | {"PYTHONPATH": os.environ["MATCHWISE_RELEASED"]}
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "table.pickle"
            data.to_pickle(path)
            line = [sys.executable, "-c", PROGRAM, path, method, json.dumps(options)]
            ran = subprocess.run(line, env=environment, check=True, capture_output=True)
            return Seconds(ran.stdout)

    return {"0.1.0": run}
