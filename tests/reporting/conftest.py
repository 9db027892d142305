import datetime

import polars as pl
import pytest


@pytest.fixture
def awkward():
    """Text that means something to a page, a terminal, a formula or a typesetter."""
    texts = [
        "<script>alert(1)</script>",
        "[kwh]",
        "[/bold]",
        "=SUM(A1)",
        "@cmd",
        "{=1+1}",
        "$x^2$ & 50% #1_a",
        r"\input{secret}",
        "a|b *c*",
        "https://example.org",
        "007",
    ]
    return pl.DataFrame(
        {
            "=SUM(A1)": texts,
            "<b>[kwh]</b>": [i - 1.5 for i in range(len(texts))],
            "day": [datetime.date(2024, 1, 1 + i) for i in range(len(texts))],
        }
    )
