"""The command line: arguments in, one library call, output out.

A command is a function in its own module, with one line in `app.COMMANDS`. Its NumPy docstring is
its help. Help must stay quick, so the module imports nothing heavy at the top::

    def savings(
        bills: Path,
        *,
        participants: Path,
        segments: Names = (),
        reading: Reading = READING,
        output: Output = OUTPUT,
    ) -> None:
        \"\"\"Estimate savings from bills.

        For example:

            matchwise savings bills.csv --participants homes.csv
        \"\"\"

        def compute() -> object:
            from matchwise.energy import savings

            return savings(load(bills, reading), load(participants, reading))

        deliver(compute, output, inputs=[bills, participants])

Type every input file as `Path` and every option plainly (text, numbers, booleans, literals and
tuples of them): saved studies are made from those types.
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
        gc.set_threshold(100_000)
    from matchwise.cli.app import attempt

    status = attempt(sys.argv[1:] if arguments is None else arguments)
    if is_program:
        gc.freeze()
    return status
