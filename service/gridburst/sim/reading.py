"""Read a trace from a file."""

import gzip
from pathlib import Path

from gridburst.sim import swf
from gridburst.sim.rows import Reason
from gridburst.sim.trace import Recorded, Skipped, Trace


def read_trace(path: Path) -> Trace:
    records: list[Recorded] = []
    skipped: list[Skipped] = []
    opener = gzip.open if path.suffix == ".gz" else open
    with opener(path, "rt", encoding="utf-8-sig", errors="replace") as lines:
        for number, line in enumerate(map(str.strip, lines), 1):
            if not line or line.startswith(";"):
                continue
            if isinstance(row := swf.read_row(line, ()), Reason):
                skipped.append(Skipped(f"line {number}", row.value))
            else:
                records.append(row)
    return Trace(sorted(records, key=lambda record: record.job.submit), skipped)
