"""Follow the accounting file through rotation and trimming, a line at a time.

`qacct` would read a site's whole history for each question. If the position cannot be found again,
lines are repeated rather than lost.
"""

import bz2
import gzip
import lzma
import os
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from io import BufferedIOBase
from pathlib import Path
from typing import NamedTuple

from gridburst.common.errors import Unavailable

LONGEST_LINE_BYTES = 1 << 20
TAIL_BYTES = 1 << 16
STAMP_SLACK_NS = 2 * 10**9
"""A copy's time of modification may have been rounded down."""
COMPRESSING_NS = 60 * 10**9

_UNREADABLE = (OSError, EOFError, lzma.LZMAError, zlib.error)
_OPENERS: dict[str, Callable[[Path], BufferedIOBase]] = {
    ".gz": gzip.GzipFile,
    ".bz2": bz2.BZ2File,
    ".xz": lzma.LZMAFile,
}


class Cursor(NamedTuple):
    """A position in the file, with what is needed to find it again after rotation or trimming."""

    offset: int = 0
    last_line: str = ""  # the record that ends at `offset`, as Latin-1; empty if there is none
    modified_ns: int = 0  # the files' latest mtime when the cursor was taken


def end_of(file: Path, back_bytes: int = 0) -> Cursor | None:
    """Return a cursor after the last whole record, less about `back_bytes`. None if unreadable."""
    try:
        with file.open("rb") as stream:
            stat = os.fstat(stream.fileno())
            end = max(stat.st_size - back_bytes, 0)
            start = stream.seek(max(end - TAIL_BYTES, 0))
            whole = stream.read(end - start).rpartition(b"\n")[0]
    except OSError:
        return None
    last = whole.rpartition(b"\n")[2]
    if last and not last.startswith(b"#"):  # every file begins with the same comments
        return Cursor(start + len(whole) + 1, last.decode("latin-1") + "\n", stat.st_mtime_ns)
    return Cursor(start, "", max([stat.st_mtime_ns, *_rotated(file).values()]))


def lines_after(file: Path, cursor: Cursor) -> Iterator[bytes]:
    """Yield the whole lines that were written after the cursor was taken."""
    try:
        for path, offset in _files_to_read(file, cursor):
            with _open(path) as stream:
                stream.seek(offset)
                yield from (line for line in _lines(stream) if line.endswith(b"\n"))
    except FileNotFoundError as error:
        if cursor.last_line:  # a new cell has no file until its first job ends
            raise Unavailable(f"{file} is missing, so results may come late.") from error
    except _UNREADABLE as error:
        raise Unavailable(
            f"Cannot read {file} or a rotated copy: {error}. Until the service may read it, "
            "jobs end as `unknown`."
        ) from error


def _files_to_read(file: Path, cursor: Cursor) -> list[tuple[Path, int]]:
    """Return the files to read, oldest first, each with the offset to start at."""
    last_line = cursor.last_line.encode("latin-1")
    if last_line and _ends_at(file, last_line, cursor.offset):
        return [(file, cursor.offset)]
    since = cursor.modified_ns - (STAMP_SLACK_NS if last_line else 0)
    rotated = _rotated(file)
    newer = (path for path, at in rotated.items() if at > since and not _is_damaged(path, at))
    files = [*sorted(newer, key=rotated.__getitem__), file]
    if not last_line and files == [file]:
        return [(file, cursor.offset if cursor.offset <= file.stat().st_size else 0)]
    for index, path in reversed(list(enumerate(files))) if last_line else ():
        if offset := _find(path, last_line, cursor.offset):
            return [(path, offset), *((later, 0) for later in files[index + 1 :])]
    return [(path, 0) for path in files]


def _rotated(file: Path) -> dict[Path, int]:
    """Return the mtimes of copies like ``accounting.1`` and ``old/accounting-20260310.gz``."""
    found = {}
    for pattern in (f"{file.name}?*", f"*/{file.name}*"):
        for path in file.parent.glob(pattern):
            with suppress(OSError):  # the rotation may still be under way
                if path.is_file():
                    found[path] = path.stat().st_mtime_ns
    return found


def _is_damaged(copy: Path, modified_ns: int) -> bool:
    """Whether an archive is damaged, and must not delay results. A new one may be half written."""
    if copy.suffix not in _OPENERS or time.time_ns() - modified_ns < COMPRESSING_NS:
        return False
    try:
        with _open(copy) as stream:
            stream.seek(0, os.SEEK_END)
    except _UNREADABLE:
        return True
    return False


def _ends_at(path: Path, line: bytes, offset: int) -> bool:
    with suppress(FileNotFoundError), _open(path) as stream:
        stream.seek(offset - len(line))
        return stream.read(len(line)) == line
    return False


def _find(path: Path, line: bytes, likely_offset: int) -> int | None:
    """Return the offset at which this line ends, or None if the file lacks it."""
    if _ends_at(path, line, likely_offset):
        return likely_offset
    with suppress(FileNotFoundError), _open(path) as stream:
        return next((stream.tell() for each in _lines(stream) if each == line), None)
    return None


def _open(path: Path) -> BufferedIOBase:
    return _OPENERS[path.suffix](path) if path.suffix in _OPENERS else path.open("rb")


def _lines(stream: BufferedIOBase) -> Iterator[bytes]:
    return iter(partial(stream.readline, LONGEST_LINE_BYTES), b"")
