"""The lines of a trace's file, plain or gzipped, within limits that bound time and memory."""

import gzip
import stat
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from gridburst.common.errors import Invalid

MOST_LINES = 2_000_000
MOST_CHARACTERS = 1_000_000_000
LONGEST_LINE = 1_000_000
"""Accounting rows may hold a job's whole command line."""

_BLOCK = 65_536  # below LONGEST_LINE, so that only a line that spans blocks can be too long


def read_lines(path: Path) -> Iterator[str]:
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise Invalid(
                f"{path} is a folder, a pipe or a device. Name the SWF or accounting file itself, "
                "such as $SGE_ROOT/default/common/accounting."
            )
        with _open(path) as text:
            _measure(path, text)
        with _open(path) as text:
            yield from text
    except EOFError as error:
        raise Invalid(
            f"{path} is cut short. Copy it again, or unpack what is left of it with zcat."
        ) from error
    except (gzip.BadGzipFile, zlib.error) as error:
        raise Invalid(
            f"{path} cannot be unpacked: {error}. Copy it again, or if it is plain text, "
            "take .gz off its name."
        ) from error
    except OSError as error:
        raise Invalid(
            f"Cannot read {path}: {error.strerror}. Check the path and its permissions."
        ) from error


def _open(path: Path) -> TextIO:
    if path.suffix.lower() == ".gz":
        return gzip.open(path, "rt", encoding="utf-8-sig", errors="replace")
    return path.open(encoding="utf-8-sig", errors="replace")


def _measure(path: Path, text: TextIO) -> None:
    """Counting is far faster than parsing, so a file that is too large is refused first."""
    lines = characters = line_length = 0
    while block := text.read(_BLOCK):
        first, newline, _ = block.partition("\n")
        line_length += len(first)
        if line_length > LONGEST_LINE:
            raise Invalid(
                f"Line {lines + 1} of {path} is over {LONGEST_LINE:,} characters long. "
                "Name an SWF or accounting file, or if this is one, delete that line from a copy."
            )
        if newline:
            line_length = len(block) - block.rindex("\n") - 1
        lines += block.count("\n")
        characters += len(block)
        if lines + bool(line_length) > MOST_LINES:
            raise _too_large(path, f"{MOST_LINES:,} lines")
        if characters > MOST_CHARACTERS:
            raise _too_large(path, f"{MOST_CHARACTERS:,} characters")


def _too_large(path: Path, limit: str) -> Invalid:
    return Invalid(
        f"{path} holds over {limit}, which is the most that can be replayed. "
        "Save its recent part as another file, for example with `tail -n 500000`."
    )
