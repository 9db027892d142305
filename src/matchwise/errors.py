"""The one exception family."""


class MatchwiseError(Exception):
    """The input or the request cannot be served. The message says what, where and how to go on."""
