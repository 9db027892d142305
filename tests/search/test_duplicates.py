import numpy as np
import pytest

from matchwise.search import duplicates
from matchwise.search.duplicates import group_identical


def assert_grouped(columns, rows):
    groups = group_identical(columns, rows)
    numbers = {}
    keys = zip(*(column[rows].tolist() for column in columns), strict=True)
    expected = np.array([numbers.setdefault(key, len(numbers)) for key in keys], int)
    _, first, counts = np.unique(expected, return_index=True, return_counts=True)
    assert np.array_equal(groups.of, expected)
    assert np.array_equal(groups.first, rows[first])
    assert np.array_equal(groups.counts, counts)


@pytest.mark.parametrize("size", [0, 1, 2, 100, 70_000])
@pytest.mark.parametrize("levels", [1, 3, 1000])
def test_groups_are_numbered_as_they_appear(size, levels):
    rng = np.random.default_rng(size + levels)
    table = rng.integers(0, levels, (2 * size, 3))
    columns = [table[:, 0] / 10, table[:, 1], (table[:, 2] % 2).astype(np.int8)]
    assert_grouped(columns, rng.permutation(2 * size)[:size])


def test_zero_has_no_sign_but_the_least_integer_is_not_zero():
    rows = np.arange(2)
    assert group_identical([np.array([0.0, -0.0])], rows).counts.tolist() == [2]
    assert group_identical([np.array([0, -(2**63)])], rows).counts.tolist() == [1, 1]


def test_a_collision_of_hashes_joins_nothing(monkeypatch):
    mix = duplicates._mix

    def blind_at_first(words, zero, rows, hashes):
        if hashes[0] != 1:
            mix(words, zero, rows, hashes)

    monkeypatch.setattr(duplicates, "_mix", blind_at_first)
    assert_grouped([np.array([1.0, 2.0, 1.0, 3.0])], np.arange(4))


def test_columns_stay_writable():
    column = np.zeros(3)
    group_identical([column], np.arange(3))
    assert column.flags.writeable
