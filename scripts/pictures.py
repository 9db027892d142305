"""Redraw the manual's pictures: ``python -m scripts.pictures [PAGE.md ...]``.

A page that shows ``pictures/NAME.png`` saves ``NAME.png`` in one of its examples.
"""

import contextlib
import io
import re
import shutil
import sys
import tempfile
from pathlib import Path

from tests.test_docs import PAGES, run_examples


def redraw(page: Path) -> None:
    pictures = re.findall(r"\]\(([^)]+\.png)\)", page.read_text(encoding="utf-8"))
    if not pictures:
        return
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        with contextlib.redirect_stdout(io.StringIO()):
            run_examples(page)
        for picture in (page.parent / name for name in pictures):
            if Path(picture.name).exists():
                picture.parent.mkdir(exist_ok=True)
                shutil.copyfile(picture.name, picture)
                print(f"Drew {picture.name}")
            else:
                print(f"No example in {page.name} saves {picture.name}", file=sys.stderr)


if __name__ == "__main__":
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        redraw(page)
