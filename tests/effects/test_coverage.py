"""A small, seeded slice of the coverage study."""

import numpy as np

from benchmarks import coverage, coverage_designs


def test_default_intervals_cover_where_the_uncorrected_one_does_not(monkeypatch):
    monkeypatch.setattr(coverage_designs, "CENSUS", 100_000)
    sample = coverage_designs.normal(6, 0.8)
    population = coverage_designs.population("slice", 500, sample, "quadratic varying normal")
    names = ["Nearest", "R's formula", "Greedy", "Subclass"]
    trials = coverage.study(population, 100, names)
    for (_, name, estimand), found in trials.items():
        errors, std_errors, covered = found.T
        if name == "R's formula":
            assert covered.mean() < 0.85, estimand
        else:
            assert covered.mean() >= 0.9, (name, estimand)
            assert 0.8 < np.mean(std_errors) / np.std(errors) < 1.3, (name, estimand)
