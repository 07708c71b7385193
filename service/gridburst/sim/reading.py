"""Read a site's history from an SWF file or a Grid Engine accounting file."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

from gridburst.common.errors import Invalid
from gridburst.sim import accounting, swf
from gridburst.sim.lines import read_lines
from gridburst.sim.rows import Reason
from gridburst.sim.trace import UNDATED, Recorded, Skipped, Trace

ROWS_TO_RECOGNISE = 1000
"""A file that begins with this many unreadable rows is something else, and is read no further."""

_TITLE = re.compile(r"[^\W\d][^:]*+(?::[^:]*+){0,3}")  # words, with too few colons for a row


def read_trace(path: Path) -> Trace:
    reader = _Reader(path)
    for number, line in enumerate(read_lines(path), 1):
        reader.take(number, line.strip())
    return reader.trace()


class _Reader:
    """The first row that can be read settles which kind of file this is."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._is_swf: bool | None = None
        self._origin = UNDATED
        self._strange: list[tuple[int, str]] = []  # the start of each row before that one
        self._records: list[Recorded] = []
        self._skipped: list[Skipped] = []
        self._runs: Counter[str] = Counter()

    def take(self, number: int, line: str) -> None:
        if not line or line.startswith((";", "#")):
            if (origin := swf.origin_in(line)) is not None:
                self._origin = origin
        elif self._is_swf is None and not self._recognise(line):
            self._strange.append((number, line[:40]))
            if len(self._strange) == ROWS_TO_RECOGNISE:
                raise self._refusal()
            if not _TITLE.fullmatch(line):
                self._keep(number, Reason.DAMAGED)
        elif self._is_swf:
            self._keep(number, swf.read_row(line, self._runs))
        else:
            self._keep(number, accounting.read_row(line))

    def trace(self) -> Trace:
        if not self._records:
            raise self._refusal()
        self._records.sort(key=lambda record: record.job.submit)
        return Trace(self._records, self._skipped, self._origin if self._is_swf else 0)

    def _recognise(self, line: str) -> bool:
        if swf.read_row(line, ()) is not Reason.DAMAGED:
            self._is_swf = True
        elif accounting.read_row(line) is not Reason.DAMAGED:
            self._is_swf = False
        return self._is_swf is not None

    def _keep(self, number: int, row: Recorded | Reason) -> None:
        if isinstance(row, Reason):
            self._skipped.append(Skipped(f"line {number}", row.value))
            return
        # A job may be rerun, and job numbers wrap around. Each run held slots, so each is a job.
        self._runs[row.job.id] += 1
        if (run := self._runs[row.job.id]) > 1:
            row = row._replace(job=replace(row.job, id=f"{row.job.id}#{run}"))
        self._records.append(row)

    def _refusal(self) -> Invalid:
        if self._is_swf is None and self._strange:
            number, start = self._strange[0]
            return Invalid(
                f"{self._path} is neither SWF (18 numbers a row, between spaces) nor Grid Engine "
                f"accounting: line {number} begins {start!r}. Name such a file, for example "
                "$SGE_ROOT/default/common/accounting, as UTF-8 text, or gzipped and named *.gz."
            )
        reasons = Counter(each.reason for each in self._skipped).most_common()
        why = ", ".join(f"{reason}: {count:,}" for reason, count in reasons) or "it has no rows"
        return Invalid(
            f"{self._path} holds no job that can be replayed ({why}). "
            "Name a file that covers a time in which jobs ran and ended."
        )
