"""The command line: words in, library calls, output out.

- ``flags`` derives flags from the library's options, which it reads from the source.
- ``groups`` holds the flags that commands share, and builds the library's objects from them.
- ``commands`` has a module for each command, which turns a `Request` into a result.
- ``study_files`` saves requests and reads them back.

Help must stay quick, so modules that it loads import the library inside their functions.
"""

import gc
import sys
from collections.abc import Sequence


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line, by default the program's own, and return its exit status."""
    is_program = arguments is None
    if is_program:
        # Libraries make many lasting objects as they load. Searching those for garbage, on the
        # way in and again at exit, would take a good part of a short run.
        gc.set_threshold(500_000)
    from matchwise.cli.app import attempt

    status = attempt(sys.argv[1:] if arguments is None else arguments)
    if is_program:
        gc.freeze()
    return status
