"""Run a random study for many seeds, and compare the numbers that two results give."""

import os
from collections import Counter

import numpy as np
import polars as pl

import matchwise as mw

# How many times the usual number of seeds to try.
EFFORT = float(os.environ.get("MATCHWISE_EFFORT", "1"))


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def unless_refused(run, *arguments, **options):
    """The result, or None after a refusal that says more than a few words."""
    try:
        return run(*arguments, **options)
    except mw.MatchwiseError as error:
        assert len(str(error)) > 30
        # The studies name only columns that they have.
        assert "is not in the data" not in str(error)
        return None


def success_rates(study, usual_seeds):
    """How often for each seed ``study`` got through each step, which it names by yielding."""
    seeds = round(EFFORT * usual_seeds)
    successes = Counter()
    for seed in range(seeds):
        try:
            successes.update(study(seed))
        except Exception as error:
            error.add_note(f"With seed {seed}")
            raise
    return Counter({step: count / seeds for step, count in successes.items()})


def numbers(table, *columns):
    """Columns of a polars or pandas table, with NaN for a blank."""
    return np.column_stack([np.asarray(table[name].to_numpy(), float) for name in columns])


def assert_close(actual, expected, tolerance=1e-5):
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance / 10)


def respelt(name):
    """Whole numbers as text that sorts in another order, and that a reader might misread."""
    return pl.format("é 0{}e3", (pl.col(name) * 7919) % 100_003).alias(name)


def shuffled(table, rng):
    return table[rng.permutation(len(table))]
