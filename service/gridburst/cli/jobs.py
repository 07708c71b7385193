"""Commands for those who run jobs."""

import sys
import time
from contextlib import suppress
from typing import Annotated, Any

import typer

from gridburst.cli import client
from gridburst.cli.output import Json, cell, headline, say, show_list
from gridburst.common.errors import GridburstError, NotFound
from gridburst.common.states import JobState
from gridburst.common.units import few

app = typer.Typer()

POLL_SECONDS = 1
NEW_JOB_POLLS = 10
TAIL_BYTES = 1024 * 1024
JOB_HELP = "An id such as j7, or Grid Engine's job number."
JobId = Annotated[str, typer.Argument(metavar="JOB", help=JOB_HELP, autocompletion=client.job_ids)]


@app.command(rich_help_panel="Jobs")
def jobs(
    search: Annotated[
        str | None,
        typer.Argument(help="Either number, or a name's start. *PART looks in the latest 10,000."),
    ] = None,
    state: JobState | None = None,
    user: str | None = None,
    project: str | None = None,
    source: Annotated[str | None, typer.Option(help="Only those of: qsub, or gridburst.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="How many of the newest.")] = 50,
    as_json: Json = False,
) -> None:
    """List your jobs, or as an admin, everyone's."""
    wanted = {"search": search, "user": user, "project": project, "source": source}
    items = client.get_list("/jobs", limit, state=state and state.value, **wanted)
    columns = ("id", "grid_id", "name", "user", "state", "cost", "hosts", "reason")
    none = "No job matches." if state or any(wanted.values()) else "No jobs."
    if_empty = f"{none} A new `qsub` job shows after the next tick."
    show_list(as_json, items, columns, if_empty, hosts=lambda job: few(job["hosts"], 1) or None)


@app.command(rich_help_panel="Jobs")
def status(
    job: Annotated[
        str | None,
        typer.Argument(help=f"{JOB_HELP} Leave out for the site.", autocompletion=client.job_ids),
    ] = None,
    tasks: Annotated[bool, typer.Option("--tasks", help="List each array task.")] = False,
    as_json: Json = False,
) -> None:
    """Show a job, or the queue and what the autoscaler makes of it."""
    if job is None:
        site = client.get("/status")
        say(as_json, site, _site_report(site))
        return
    found = _find(job)
    if tasks:
        columns = ("task", "state", "exit_status", "host", "reason")
        show_list(as_json, client.get_list(f"/jobs/{client.segment(job)}/tasks"), columns, "")
    else:
        say(as_json, found, _job_report(found))
        if found["plan"] and not as_json:
            from gridburst.cli.plans import describe

            describe(client.get(f"/plans/{found['plan']}"))


@app.command(rich_help_panel="Jobs")
def why(job: JobId, as_json: Json = False) -> None:
    """Say why a job waits, whether a node would help, and what happens next."""
    found = _explanation(job)
    if not found["seen"]:
        raise GridburstError(
            f"No tick has seen job {job} in the queue. Check its number with qstat."
        )
    say(as_json, found, f"{cell('', found['reason'])}\n{found['next_step']}")


@app.command(rich_help_panel="Jobs")
def output(
    job: JobId,
    task: Annotated[int | None, typer.Option(help="Which task of an array.")] = None,
    stderr: Annotated[bool, typer.Option("--stderr", help="Its errors instead.")] = False,
    tail: Annotated[int | None, typer.Option(min=1, help="Only so many last lines.")] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until it ends.")] = False,
) -> None:
    """Print what a job has written so far."""
    path, offset = f"/jobs/{client.segment(job)}", -TAIL_BYTES if tail else 0
    query = {"task": task, "stream": "stderr" if stderr else "stdout"}
    while True:
        # This is asked first, so that whatever the job wrote last is still read.
        goes_on = follow and not ((found := client.get(path))["finished_at"] or found["plain"])
        try:
            while (
                reply := client.request("GET", f"{path}/output", query | {"offset": offset})
            ).content:
                lines = reply.content.splitlines(keepends=True)
                sys.stdout.buffer.writelines(lines[-tail:] if tail and offset < 0 else lines)
                offset = int(reply.headers["Next-Offset"])
        except NotFound:
            if not goes_on:  # else it has yet to start
                raise
        if not goes_on:
            return
        sys.stdout.buffer.flush()
        offset = max(offset, 0)
        time.sleep(POLL_SECONDS)


@app.command(rich_help_panel="Jobs")
def cancel(job: JobId, as_json: Json = False) -> None:
    """Delete a job from Grid Engine. This also ends its plan, which may be named instead."""
    if job.startswith("p"):
        plan = client.post(f"/plans/{client.segment(job)}/cancel")
        found = _find(plan["jobs"][-1]) if plan["jobs"] else plan
        say(as_json, found, f"Plan {job} is cancelled.")
    else:
        found = client.post(f"/jobs/{_find(job)['id']}/cancel")
        say(as_json, found, headline(found))


def _find(job: str) -> Any:
    """Get a job. If `qsub` has only just sent it, ask for a tick and wait for that."""
    path = f"/jobs/{client.segment(job)}"
    try:
        return client.get(path)
    except NotFound:
        if not job.isdecimal():
            raise
    with suppress(NotFound):
        _explanation(job)
    return client.get(path)


def _explanation(job: str) -> Any:
    for _ in range(NEW_JOB_POLLS):
        if (found := client.get(f"/jobs/{client.segment(job)}/why"))["seen"]:
            break
        time.sleep(POLL_SECONDS)
    return found


def _job_report(job: dict[str, Any]) -> str:
    lines = [headline(job)]
    if sum(job["task_counts"].values()) > 1:
        lines.append(f"Tasks: {cell('', job['task_counts'])}")
    if job["hosts"]:
        lines.append(f"Hosts: {cell('', few(job['hosts'], 5))}")
    if float(job["cost"]):
        lines.append(f"Cost:  {cell('cost', job['cost'])}")
    return "\n".join(lines)


def _site_report(site: dict[str, Any]) -> str:
    lines = [
        f"Last tick: {cell('at', site['ticked_at'])}{'' if site['healthy'] else ' (overdue)'}",
        f"Tasks:     {cell('', site['tasks'])}",
        f"Nodes:     {cell('', site['nodes'])}",
        *(f"Tunnel:    {at} is {'up' if up else 'down'}" for at, up in site["tunnels"].items()),
        *site["notes"],
        *(f"Alarm: {alarm}" for alarm in site["alarms"]),
    ]
    if site["paused_because"]:
        lines.append(f"Nothing is bought, because {site['paused_because']}.")
    if site["pending_approvals"]:
        lines.append("An overrun awaits an answer. See `gridburst approvals`.")
    return "\n".join(lines)
