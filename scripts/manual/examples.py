"""Run the examples on a page of the manual, in the current folder.

As a script, it runs each ``sh`` block in a real shell. It imports nothing else of the project, so
that ``scripts/check-install`` can run a copy of it elsewhere.
"""

import contextlib
import doctest
import io
import re
import subprocess
import sys
from pathlib import Path

FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def run_page(page, run_commands):
    """Run a page's examples in order, and return the names that its Python made.

    ``run_commands`` takes an ``sh`` block and returns what it printed. An ``output`` block must be
    what the example before it prints, with ``...`` for any cut.
    """
    text = page.read_text(encoding="utf-8")
    namespace = {"__name__": "__main__"}
    for found in FENCE.finditer(text):
        language, block = found.groups()
        if language == "python":
            # Blank lines make a traceback name the page's own line.
            padding = "\n" * text.count("\n", 0, found.start(2))
            with contextlib.redirect_stdout(io.StringIO()) as output:
                exec(compile(padding + block, str(page), "exec"), namespace)
            printed = output.getvalue()
        elif language == "sh":
            printed = run_commands(block)
        elif language == "output":
            check_output(block, printed)
    return namespace


def check_output(shown, printed):
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    is_current = doctest.OutputChecker().check_output(shown, printed, flags)
    assert is_current, f"The page shows:\n{shown}\nIts example prints:\n{printed}"


def in_a_shell(block):
    command = ["bash", "-euo", "pipefail", "-c", block]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


if __name__ == "__main__":
    run_page(Path(sys.argv[1]), in_a_shell)
