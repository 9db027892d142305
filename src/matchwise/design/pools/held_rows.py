"""A design that holds only some rows of its files names them by id, since numbers would mislead."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from matchwise.design.design import Design
from matchwise.errors import MatchwiseError, with_rows_by_id

Function = TypeVar("Function", bound=Callable[..., Any])


def naming_held_rows(function: Function) -> Function:
    """For a ``function`` whose first argument may be such a design."""

    @wraps(function)
    def naming(design: object, *arguments: Any, **options: Any) -> Any:
        try:
            return function(design, *arguments, **options)
        except MatchwiseError as error:
            if isinstance(design, Design) and design.sample.pool is not None:
                error.args = (with_rows_by_id(str(error), design.sample.labels.ids),)
            raise

    return cast(Function, naming)
