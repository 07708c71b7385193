"""Take commands from the manual, so that the tests do just what it tells an admin to."""

import re
from pathlib import Path


def from_the_manual(page, start):
    """Return the one block on a page that begins so."""
    blocks = re.findall(r"(?s)```\w+\n(.*?)```", Path("docs", page).read_text())
    (block,) = (each for each in blocks if each.startswith(start))
    return block
