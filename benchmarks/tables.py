"""Seeded benchmark tables: `treat`, an outcome `y` whose true effect is 1, and `x1`, `x2`, ..."""

import numpy as np
import pandas as pd


def survey(rng, treat):
    """Ten labour-survey columns: whole numbers, indicators, and incomes with many zeros."""
    size = len(treat)
    standing = rng.normal(-0.5 * treat)
    age = np.round(35 + 4 * standing + rng.normal(0, 9, size)).clip(17, 65)
    schooling = np.round(12 + standing + rng.normal(0, 2.5, size)).clip(0, 20)
    columns = [age, schooling, schooling < 12]
    for threshold in (-0.5, 0.2, 1.0):
        columns.append(rng.normal(size=size) + 0.4 * standing > threshold)
    for _ in range(2):
        pay = np.exp(9.5 + 0.5 * standing + rng.normal(0, 0.5, size)).round(2)
        columns.append(np.where(standing + rng.normal(0, 0.7, size) > -1.3, pay, 0))
    return np.column_stack([*columns, columns[-2] == 0, columns[-1] == 0]).astype(float)


def load_profiles(rng, treat, periods):
    """Skewed, strongly correlated energy use: a base load, heating, cooling and drifting noise."""
    size = len(treat)
    season = np.cos(2 * np.pi * np.arange(periods) / periods)
    base = np.exp(rng.normal(2.7 + 0.15 * treat, 0.45))
    heating = rng.gamma(1.2, 0.5, size) * (rng.random(size) < 0.4)
    cooling = rng.gamma(2.0, 0.25 + 0.05 * treat)
    use = rng.normal(0, 0.1, (size, periods))
    drift = 0
    for period, cold in enumerate(season):
        drift = use[:, period] + 0.5 * drift
        weather = 1 + heating * max(cold, 0) + cooling * max(-cold, 0)
        use[:, period] = (base * weather * np.exp(drift)).round(3)
    return use


def gaussian(rng, treat, columns, shift):
    return rng.normal(size=(len(treat), columns)) + shift * treat[:, None]


def claims(rng, treat):
    """Age, skewed counts of visits and costs, and 36 flags for diagnoses, most of them rare."""
    size = len(treat)
    frailty = rng.gamma(2.0, 0.5 + 0.1 * treat)
    age = np.round(55 + 6 * frailty + rng.normal(0, 12, size))
    visits = rng.poisson(frailty[:, None] * [6, 0.4])
    cost = np.round(visits @ [120, 4000] * rng.lognormal(0, 0.7, size), 2)
    diagnoses = rng.random((size, 36)) < frailty[:, None] * np.geomspace(0.25, 0.003, 36)
    return np.column_stack([age, visits, cost, diagnoses]).astype(float)


def segments(rng, treat):
    """Customers in 24 columns, gathered in 30 segments of very unequal size and tightness."""
    centers = rng.normal(size=(30, 24))
    widths = rng.permutation(np.geomspace(0.001, 0.5, 30))
    segment = (30 * rng.random(len(treat)) ** (3 - 0.5 * treat)).astype(int)
    return centers[segment] + widths[segment, None] * rng.normal(size=(len(treat), 24))


SHAPES = {
    "survey": survey,
    "months": lambda rng, treat: load_profiles(rng, treat, 12),
    "hours": lambda rng, treat: load_profiles(rng, treat, 48),
    "single": lambda rng, treat: gaussian(rng, treat, 1, 0.3),
    "wide": lambda rng, treat: gaussian(rng, treat, 100, 0.03),
    "binary": lambda rng, treat: (gaussian(rng, treat, 8, 0.2) > 0).astype(float),
    "heavy": lambda rng, treat: rng.standard_t(1.5, (len(treat), 6)) + 0.3 * treat[:, None],
    "apart": lambda rng, treat: gaussian(rng, treat, 6, 6.0),
    "claims": claims,
    "segments": segments,
}


def table(shape, treated, controls, seed=0):
    rng = np.random.default_rng(seed)
    treat = rng.permutation(np.repeat([1, 0], [treated, controls]))
    x = SHAPES[shape](rng, treat)
    index = sum((column - column.mean()) / column.std() for column in x.T) / x.shape[1]
    y = treat + 2 * index + 0.5 * index**2 + rng.normal(size=len(treat))
    return pd.DataFrame({"treat": treat, "y": y} | {f"x{j + 1}": c for j, c in enumerate(x.T)})


def covariates(data):
    return [name for name in data.columns if name.startswith("x")]
