"""Follow a job, or the jobs of its plan or workload, to the end."""

import sys
import time
from collections.abc import Callable
from typing import Any

from gridburst.cli import client, plans
from gridburst.cli.output import cell
from gridburst.common.states import JOB_ENDS, JobState, PlanState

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
            plan = client.get(f"/plans/{job['plan']}") if job["plan"] else None
            job = client.get(f"/jobs/{plan['jobs'][-1] if plan else job['id']}")
            counts, question = job["task_counts"], plan and plan["question"]
            done = sum(count for state, count in counts.items() if state in JOB_ENDS)
            text = ", ".join(filter(None, [_standing(job, plan), detail()]))
            bar.update(line, completed=done, total=sum(counts.values()), description=text)
            if plan and question and asked != (asked := (question["kind"], question["asked_at"])):
                bar.stop()
                _raise(plan, may_ask)
                bar.start()
            elif _is_over(job, plan):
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


def _is_over(job: Any, plan: Any) -> bool:
    """A plan whose job has ended, and whose question was left open, may wait for a day."""
    plan_goes_on = plan and plan["state"] == PlanState.ACTIVE and not plan["question"]
    return job["state"] in JOB_ENDS and not plan_goes_on


def _standing(job: Any, plan: Any) -> str:
    ahead = plan and plan["forecast"]
    doing = f"{job['id']} {job['state'].replace('_', ' ')}"
    return cell("", ", ".join(filter(None, [doing, job["reason"], ahead and plans.outlook(ahead)])))


def _raise(plan: Any, may_ask: bool) -> None:
    if may_ask and sys.stdin.isatty():
        plans.put_question(plan)
    else:
        text = cell("", plan["question"]["text"])
        print(f"{text} See `gridburst answer {plan['id']}`.", file=sys.stderr)
