"""Read a job's output, as its owner's Unix user and with that user's rights."""

import socket
from collections.abc import Iterator
from typing import Literal, NamedTuple

from gridburst.auth.tokens import Caller
from gridburst.cluster.tasks import SINGLE
from gridburst.common.errors import Forbidden, Invalid, NotFound
from gridburst.grid.engine import MAX_OUTPUT_BYTES, Part
from gridburst.grid.script import Understood
from gridburst.jobs.operations import hosts_of, visible
from gridburst.jobs.results import tasks_of
from gridburst.site import Site
from gridburst.store.job_tables import JobRow, ResultRow

Stream = Literal["stdout", "stderr"]


class Output(NamedTuple):
    """One file of one task."""

    job: str
    task: int | None
    stream: Stream


def read_output(
    site: Site, caller: Caller, output: Output, offset: int, limit: int = MAX_OUTPUT_BYTES
) -> Part:
    """Read from the byte `offset`, which counts from the end if it is negative."""
    job, task = output.job, output.task or 0
    with site.database.read() as session:
        row = visible(session, caller, job)
        result = session.get(ResultRow, (row.id, task))
    if row.is_plain:
        raise NotFound(
            f"Job {job} came by `qsub`, so its output is where `qsub` was told to put it."
        )
    if task not in (tasks := tasks_of(row)):
        have = "is not an array" if tasks == SINGLE else f"has the tasks {tasks}; name one of them"
        raise Invalid(f"Job {job} {have}.")
    if caller.user != row.user:
        raise Forbidden(f"Only {row.user} may read the output of job {job}.")
    if not row.grid_id:
        raise NotFound(f"Job {job} has not reached Grid Engine, so it has no output.")
    understood, failures = Understood(**row.understood), []
    for host in _hosts(row, task, result, understood):
        try:
            own = (row.grid_id, task)
            return site.grid.read_output(
                row.user, understood, own, host, output.stream, offset, limit
            )
        except NotFound as error:
            failures.append(error)
    hint = " It may not have started yet." if row.watched and not result else ""
    raise NotFound(f"{failures[0]}{hint}")


def _hosts(row: JobRow, task: int, result: ResultRow | None, script: Understood) -> Iterator[str]:
    """Yield what `$HOSTNAME` in the file's path may stand for, the likeliest first."""
    if "$HOSTNAME" in f"{script.stdout} {script.stderr}":
        running = hosts_of(row, task)
        yield from running
        yield from map(socket.getfqdn, running)  # the queue's names have lost their domains
    yield (result and result.host) or ""
