"""Follow a job, or the jobs of its plan or workload, to the end."""

import sys
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from gridburst.cli import client
from gridburst.cli.output import cell
from gridburst.common.states import JOB_ENDS, JobState

if TYPE_CHECKING:
    from gridburst.cli.plans import FollowedPlan

POLL_SECONDS = 1


def await_end(
    job: Any,
    may_ask: bool,
    detail: Callable[[], str | None] = lambda: None,
    job_after: Callable[[Any], Any | None] = lambda job: None,
) -> Any:
    """Return the last job. Progress goes to standard error, and only if that is a terminal."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

    console, asked = Console(stderr=True), None
    columns = (BarColumn(20), MofNCompleteColumn(), TextColumn("{task.description}", markup=False))
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        line = bar.add_task("")
        while True:
            plan = _plan_of(job)
            job = client.get(f"/jobs/{plan.last_job if plan else job['id']}")
            counts, doing = job["task_counts"], f"{job['id']} {job['state'].replace('_', ' ')}"
            done = sum(count for state, count in counts.items() if state in JOB_ENDS)
            text = ", ".join(
                filter(None, [doing, job["reason"], plan.outlook if plan else None, detail()])
            )
            bar.update(line, completed=done, total=sum(counts.values()), description=cell("", text))
            if plan and plan.question and asked != (asked := plan.question):
                bar.stop()
                plan.raise_question(may_ask)
                bar.start()
            elif job["state"] in JOB_ENDS and not (plan and plan.goes_on):
                if not (following := job_after(job)):
                    return job
                job = following
            try:
                time.sleep(POLL_SECONDS)
            except KeyboardInterrupt:
                print(f"The job goes on. `gridburst cancel {job['id']}` ends it.", file=sys.stderr)
                raise


def exit_status(job: Any) -> int:
    """As `qsub -sync y` has it: that of the first task that failed."""
    if job["state"] == JobState.SUCCEEDED:
        return 0
    failed = client.get_list(f"/jobs/{job['id']}/tasks", 1, state=JobState.FAILED.value)
    return (failed and failed[0]["exit_status"]) or 1


def _plan_of(job: Any) -> "FollowedPlan | None":
    if not job["plan"]:
        return None
    from gridburst.cli.plans import FollowedPlan

    return FollowedPlan(client.get(f"/plans/{job['plan']}"))
