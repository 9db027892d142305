import numpy as np
import polars as pl
import pytest


@pytest.fixture(scope="session")
def people():
    """300 units whose outcome `y` has a true effect of 1; `earlier` precedes the treatment."""
    rng = np.random.default_rng(7)
    a, b, c, noise, other = rng.normal(size=(5, 300))
    treat = rng.random(300) < 1 / (1 + np.exp(1 - 0.6 * a + 0.3 * b))
    y = treat + a + 0.5 * b + 0.3 * c**2 + noise
    return pl.DataFrame(
        {
            "id": np.arange(300),
            "treat": treat,
            "a": a,
            "b": b,
            "c": c,
            "y": y,
            "yes": y > 0.5,
            "earlier": a + other,
            "side": np.where(rng.random(300) < 0.5, "east", "west"),
            "school": rng.integers(0, 40, 300),
            "times": rng.integers(1, 4, 300),
        }
    )
