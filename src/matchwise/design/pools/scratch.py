"""Room on this machine's disk, for what must be gathered from the whole pool."""

import pickle
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from matchwise.arrays import Ints
from matchwise.design.pools.files import stacked
from matchwise.errors import MatchwiseError
from matchwise.runtime.signals import unwinding_on_stop


class Scratch:
    """Piles of rows, which are read back once, and columns that cover the pool's rows."""

    def __init__(self, at_the_end: ExitStack) -> None:
        self._at_the_end = at_the_end
        self._columns: dict[str, Path] = {}

    def add_to_pile(self, pile: int, table: pl.DataFrame) -> None:
        with _explaining_failure(), (self._folder / f"pile-{pile}").open("ab") as file:
            pickle.dump(table, file)

    def take_pile(self, pile: int) -> pl.DataFrame:
        path = self._folder / f"pile-{pile}"
        tables = []
        with path.open("rb") as file, suppress(EOFError):
            while True:
                tables.append(pickle.load(file))
        path.unlink()
        return stacked(tables)

    def add_column(self, name: str, values: NDArray[Any]) -> None:
        self._columns[name] = self._folder / f"column-{len(self._columns)}.npy"
        with _explaining_failure():
            np.save(self._columns[name], values)

    def columns_at(self, rows: Ints) -> pl.DataFrame:
        files = self._columns.items()
        return pl.DataFrame({name: np.load(path, mmap_mode="r")[rows] for name, path in files})

    @cached_property
    def _folder(self) -> Path:
        """Made on first use, since most designs need none."""
        self._at_the_end.enter_context(unwinding_on_stop())
        with _explaining_failure():
            folder = tempfile.TemporaryDirectory(prefix="matchwise-")
        return Path(self._at_the_end.enter_context(folder))


@contextmanager
def scratch_space() -> Iterator[Scratch]:
    """A private folder, which is removed however the block ends."""
    with ExitStack() as at_the_end:
        yield Scratch(at_the_end)


@contextmanager
def _explaining_failure() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise MatchwiseError(
            f"This design needs room for temporary files, which could not be written "
            f"({error.strerror or error}). Set TMPDIR to a folder with as much room as the "
            "columns in use take."
        ) from error
