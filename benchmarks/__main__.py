"""Time every feature beside its peers, and print a Markdown table."""

import argparse
import importlib
import pkgutil
import re
from pathlib import Path

from benchmarks.harness import TIME_CAP, measure

SIZES = ["small", "usual", "large", "huge"]


def cases(areas):
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if module.name != "__main__" and (not areas or module.name in areas):
            yield from getattr(importlib.import_module(f"benchmarks.{module.name}"), "CASES", [])


def row(case, with_peers, time_cap):
    ours = measure(case, case.ours, time_cap)
    peers = {name: measure(case, job, time_cap) for name, job in case.peers.items() if with_peers}
    finished = [timing.seconds for timing in peers.values() if timing.seconds]
    ratio = min(finished) / ours.seconds if finished and ours.seconds else None
    verdict = ""
    if case.target and ratio:
        verdict = f"{case.target:.3g}×" + ("" if ratio >= case.target else ", missed")
    cells = [
        case.name,
        shown(ours),
        f"{ours.gigabytes:.2f}" if ours.gigabytes else "",
        "; ".join(f"{name} {shown(timing)}" for name, timing in peers.items()),
        f"{ratio:.3g}×" if ratio else "",
        verdict,
    ]
    return "| " + " | ".join(cells) + " |"


def shown(timing):
    return timing.failure or f"{timing.seconds:.3g} s"


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("areas", nargs="*", help="modules of this package; by default all")
    parser.add_argument("-k", default="", help="only cases whose name matches this pattern")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES[:3])
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--time-cap", type=int, default=TIME_CAP, help="seconds for each job")
    options = parser.parse_args()
    print("| Job | matchwise | Peak GB | Peers | Ratio | Target |\n|---|---|---|---|---|---|")
    for case in cases(options.areas):
        if case.size in options.sizes and re.search(options.k, case.name):
            print(row(case, not options.no_peers, options.time_cap), flush=True)


if __name__ == "__main__":
    main()
