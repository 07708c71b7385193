"""Read an SWF or accounting file, plain or gzipped, within limits that bound time and memory."""

import gzip
import re
import stat
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Literal, TextIO

from gridburst.common.errors import Invalid
from gridburst.sim.formats import SkipReason, parse_accounting, parse_swf, swf_start_time
from gridburst.sim.trace import UNDATED, Recorded, Skipped, Trace

ROWS_TO_RECOGNISE = 1000
"""A file that begins with this many unreadable rows is not a trace, and is read no further."""

_TITLE = re.compile(r"[^\W\d][^:]*+(?::[^:]*+){0,3}")  # a heading: too few colons for a row

MOST_LINES = 2_000_000
MOST_CHARACTERS = 1_000_000_000
LONGEST_LINE = 1_000_000
"""Accounting rows may hold a job's whole command line."""

_BLOCK = 65_536  # below LONGEST_LINE, so that only a line that spans blocks can be too long


def read_trace(path: Path) -> Trace:
    """Read the jobs, in order of submission. The first readable row decides the file's format."""
    file_format, swf_origin = None, UNDATED
    records: list[Recorded] = []
    skipped: list[Skipped] = []
    unrecognised: list[str] = []  # how each row before that one begins
    runs: Counter[str] = Counter()
    for number, line in enumerate(map(str.strip, _read_lines(path)), 1):
        if not line or line.startswith((";", "#")):
            if (start := swf_start_time(line)) is not None:
                swf_origin = start
            continue
        file_format = file_format or _format_of(line)
        if not file_format:
            unrecognised.append(f"line {number} begins {line[:40]!r}")
            if len(unrecognised) == ROWS_TO_RECOGNISE:
                break
            if _TITLE.fullmatch(line):
                continue
        row = parse_swf(line, runs) if file_format == "swf" else parse_accounting(line)
        if isinstance(row, SkipReason):
            skipped.append(Skipped(f"line {number}", row.value))
            continue
        # A job may be rerun, and job numbers wrap around. Each run held slots, so each is a job.
        runs[row.job.id] += 1
        if (run := runs[row.job.id]) > 1:
            row = row._replace(job=replace(row.job, id=f"{row.job.id}#{run}"))
        records.append(row)
    if unrecognised and not file_format:
        raise Invalid(
            f"{path} is neither SWF (18 numbers a row, between spaces) nor Grid Engine "
            f"accounting: {unrecognised[0]}. Name such a file, for example "
            "$SGE_ROOT/default/common/accounting, as UTF-8 text, or gzipped and named *.gz."
        )
    if not records:
        reasons = Counter(each.reason for each in skipped).most_common()
        why = ", ".join(f"{reason}: {count:,}" for reason, count in reasons) or "it has no rows"
        raise Invalid(
            f"{path} holds no job that can be replayed ({why}). "
            "Name a file that covers a time in which jobs ran and ended."
        )
    records.sort(key=lambda record: record.job.submit)
    return Trace(records, skipped, swf_origin if file_format == "swf" else 0)


def _format_of(line: str) -> Literal["swf", "accounting"] | None:
    if parse_swf(line) is not SkipReason.DAMAGED:
        return "swf"
    return "accounting" if parse_accounting(line) is not SkipReason.DAMAGED else None


def _read_lines(path: Path) -> Iterator[str]:
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise Invalid(
                f"{path} is a folder, a pipe or a device. Name the SWF or accounting file itself, "
                "such as $SGE_ROOT/default/common/accounting."
            )
        with _open(path) as text:
            _check_size(path, text)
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


def _check_size(path: Path, text: TextIO) -> None:
    """Refuse a file that is too large before parsing it, since counting is far faster."""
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
