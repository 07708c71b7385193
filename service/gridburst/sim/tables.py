"""Write a replay's schedule as CSV files, with times in the trace's seconds."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path

from gridburst.sim.replay import Outcome
from gridburst.sim.trace import Trace

_FORMULA_STARTS = ("=", "+", "-", "@")


def write_tables(folder: Path, trace: Trace, outcome: Outcome) -> None:
    """Write jobs, nodes and skipped rows. A job shows its last run, or blanks if stranded."""
    runs = {run.job: run for run in outcome.runs}
    jobs = (
        (job.id, job.submit, run.start, run.end, job.slots, run.host.name)
        if (run := runs.get(job))
        else (job.id, job.submit, None, None, job.slots, None)
        for job, *_ in trace.records
    )
    nodes = (
        (node.name, node.pool and node.pool.name, node.launched, node.ready, node.terminated)
        for node in outcome.nodes
    )
    _write(folder / "jobs.csv", "job,submit,start,end,slots,host", jobs)
    _write(folder / "nodes.csv", "host,pool,launched,ready,terminated", nodes)
    _write(folder / "skipped.csv", "row,reason", trace.skipped)


def _write(path: Path, header: str, rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(header.split(","))
        writer.writerows(map(_escaped, row) for row in rows)


def _escaped(cell: object) -> object:
    """Prefix an apostrophe to text that a spreadsheet would otherwise run as a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_STARTS)
    return f"'{cell}" if is_formula else cell
