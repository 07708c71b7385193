"""Commands for those who run jobs."""

import sys
import time
from typing import Annotated, Any

import typer

from gridburst.cli import client
from gridburst.cli.output import Json, cell, headline, say, show_list
from gridburst.common.errors import GridburstError
from gridburst.common.states import JobState

app = typer.Typer()

POLL_SECONDS = 1
NEW_JOB_POLLS = 10
JOB_HELP = "An id such as j7, or Grid Engine's job number."
JobId = Annotated[str, typer.Argument(metavar="JOB", help=JOB_HELP, autocompletion=client.job_ids)]


@app.command(rich_help_panel="Jobs")
def jobs(
    state: JobState | None = None,
    limit: Annotated[int, typer.Option(min=1, help="How many of the newest.")] = 50,
    as_json: Json = False,
) -> None:
    """List your jobs, or as an admin, everyone's."""
    items = client.get_list("/jobs", limit, state=state and state.value)
    columns = ("id", "grid_id", "name", "user", "state", "cost", "reason")
    show_list(as_json, items, columns, "No jobs. Plain qsub jobs are in qstat.")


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
    elif tasks:
        columns = ("task", "state", "exit_status", "host", "reason")
        show_list(as_json, client.get_list(f"/jobs/{client.segment(job)}/tasks"), columns, "")
    else:
        found = client.get(f"/jobs/{client.segment(job)}")
        counts = found["task_counts"]
        tally = f"\nTasks: {cell('', counts)}" if sum(counts.values()) > 1 else ""
        say(as_json, found, headline(found) + tally)
        if found["plan"] and not as_json:
            from gridburst.cli.plans import describe

            describe(client.get(f"/plans/{found['plan']}"))


@app.command(rich_help_panel="Jobs")
def why(job: JobId, as_json: Json = False) -> None:
    """Say why a job waits, whether a node would help, and what happens next."""
    for _ in range(NEW_JOB_POLLS):
        if (found := client.get(f"/jobs/{client.segment(job)}/why"))["seen"]:
            say(as_json, found, f"{cell('', found['reason'])}\n{found['next_step']}")
            return
        time.sleep(POLL_SECONDS)
    raise GridburstError(f"{found['reason']} {found['next_step']} Check its number with qstat.")


@app.command(rich_help_panel="Jobs")
def output(
    job: JobId,
    task: Annotated[int | None, typer.Option(help="Which task of an array.")] = None,
    stderr: Annotated[bool, typer.Option("--stderr", help="Its errors instead.")] = False,
) -> None:
    """Print what a job has written so far."""
    query: dict[str, Any] = {"task": task, "stream": "stderr" if stderr else "stdout", "offset": 0}
    while chunk := client.request("GET", f"/jobs/{client.segment(job)}/output", query).content:
        sys.stdout.buffer.write(chunk)
        query["offset"] += len(chunk)


@app.command(rich_help_panel="Jobs")
def cancel(job: JobId, as_json: Json = False) -> None:
    """Delete a job from Grid Engine. This also ends its plan."""
    if job.startswith("p") and (jobs := client.get(f"/plans/{client.segment(job)}")["jobs"]):
        job = jobs[-1]
    found = client.post(f"/jobs/{client.segment(job)}/cancel")
    say(as_json, found, headline(found))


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
