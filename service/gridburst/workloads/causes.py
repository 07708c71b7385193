"""Find the line of a failed job's output that names the cause. Only its owner may read it."""

from contextlib import suppress

from gridburst.auth.tokens import Caller
from gridburst.common.errors import GridburstError
from gridburst.common.states import JobState
from gridburst.jobs.operations import Job, list_tasks
from gridburst.jobs.output import Output, read_output
from gridburst.site import Site
from gridburst.store.paging import Window
from gridburst_agents.stamps import LOG_STAMP

TAIL_BYTES = 64 * 1024
MOST_CHARACTERS = 1000
OWN_EXITS = range(1, 128)
"""A higher status means that a signal ended the task, so its last line is about something else."""


def explained(site: Site, caller: Caller, job: Job) -> str | None:
    """If a task of the job has failed, return how, with the last line that it printed."""
    if JobState.FAILED not in job.task_counts:
        return None
    for task in list_tasks(site, caller, job.id, JobState.FAILED, Window(1)).items:
        which = f"task {task.task} of job {job.id}" if task.task else f"job {job.id}"
        line = ""
        if task.exit_status in OWN_EXITS:
            with suppress(GridburstError):
                tail = read_output(site, caller, Output(job.id, task.task, "stderr"), -TAIL_BYTES)
                line = _last_line(tail.content.decode(errors="replace"), job.grid_id)
        return f"{which} failed: {task.reason}{f'. {line}' if line else ''}"
    return None


def _last_line(log: str, job: int | None) -> str:
    """Return the job's last line, passing over those that other jobs added to a shared log."""
    last, is_own = "", True
    for line in log.splitlines():
        if stamp := LOG_STAMP.match(line):
            is_own, line = int(stamp[1]) == job, line[stamp.end() :]
        if is_own and (stamp or line.strip()):
            last = line.strip()
    return "".join(each if each.isprintable() else " " for each in last[:MOST_CHARACTERS])
