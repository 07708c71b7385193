"""Commands for those who run jobs."""

import os
import sys
import time
import uuid
from pathlib import Path
from typing import Annotated, Any

import typer

from gridburst.cli import client
from gridburst.cli.output import Json, cell, say, show_list
from gridburst.core.errors import GridburstError, Invalid, Unavailable
from gridburst.core.states import JOB_ENDS, JobState
from gridburst.grid.script import MAX_SCRIPT_BYTES

app = typer.Typer()

POLL_SECONDS = 1
NEW_JOB_POLLS = 10
JOB_HELP = "An id such as j7, or Grid Engine's job number."
JobId = Annotated[str, typer.Argument(metavar="JOB", help=JOB_HELP)]


@app.command(rich_help_panel="Jobs")
def submit(
    script: Annotated[Path, typer.Argument(help="An SGE script, or - for standard input.")],
    args: Annotated[
        list[str] | None, typer.Argument(help="For the script. Put -- before any with a dash.")
    ] = None,
    cap: Annotated[
        str | None, typer.Option(help="Ask me before this job passes so many $.")
    ] = None,
    wait: Annotated[
        bool, typer.Option("--wait", help="Exit 0 only once it has succeeded.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Submit a script, as qsub would from this folder."""
    piped = str(script) == "-"
    body = {
        "script": _read_script(Path("/dev/stdin") if piped else script),
        "workdir": str(Path.cwd()),
        "name": "STDIN" if piped else script.name,
        "args": args or [],
        "env": _environment(),
        "cap": cap,
    }
    try:
        job = _post_once(body)
    except UnicodeEncodeError as error:
        raise Invalid("The script's name, its folder or an argument is not UTF-8.") from error
    if not (wait and as_json):
        say(as_json, job, _headline(job))
    if wait:
        job = _await_end(job)
        if as_json or job["state"] == JobState.SUCCEEDED:
            say(as_json, job, _headline(job))
        if job["state"] != JobState.SUCCEEDED:
            raise GridburstError(_headline(job))


@app.command(rich_help_panel="Jobs")
def jobs(
    state: JobState | None = None,
    limit: Annotated[int, typer.Option(min=1, help="How many of the newest.")] = 50,
    as_json: Json = False,
) -> None:
    """List your jobs, or as an admin, everyone's."""
    items = client.get_list("/jobs", limit, state=state and state.value)
    columns = ("id", "grid_id", "name", "user", "state", "reason")
    show_list(as_json, items, columns, "No jobs. Plain qsub jobs are in qstat.")


@app.command(rich_help_panel="Jobs")
def status(
    job: Annotated[str | None, typer.Argument(help=f"{JOB_HELP} Leave out for the site.")] = None,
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
        say(as_json, found, _headline(found) + tally)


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
    """Delete a job from Grid Engine."""
    found = client.post(f"/jobs/{client.segment(job)}/cancel")
    say(as_json, found, _headline(found))


def _read_script(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_SCRIPT_BYTES + 1)
        if len(data) > MAX_SCRIPT_BYTES:
            raise Invalid(f"{path} is over the limit of 1 MiB. Keep its data in another file.")
        return data.decode()
    except OSError as error:
        raise Invalid(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise Invalid(f"{path} is not UTF-8 text. Convert it with iconv, or use qsub.") from error


def _environment() -> dict[str, str]:
    """What `-V` would export, less our token and whatever JSON cannot carry."""
    kept = {}
    for name, value in os.environb.items():
        try:
            if not name.startswith(b"GRIDBURST_"):
                kept[name.decode()] = value.decode()
        except UnicodeDecodeError:
            print(
                f"The variable {os.fsdecode(name)!a} is not UTF-8, so it is left out.",
                file=sys.stderr,
            )
    return kept


def _post_once(body: dict[str, Any]) -> Any:
    """If the answer is lost, ask again under the same key, which cannot submit a second job."""
    headers = {"Idempotency-Key": str(uuid.uuid4())}
    try:
        return client.request("POST", "/jobs", json=body, headers=headers).json()
    except Unavailable:
        time.sleep(POLL_SECONDS)
        return client.request("POST", "/jobs", json=body, headers=headers).json()


def _await_end(job: Any) -> Any:
    try:
        while job["state"] not in JOB_ENDS:
            time.sleep(POLL_SECONDS)
            job = client.get(f"/jobs/{job['id']}")
    except KeyboardInterrupt:
        print(f"The job goes on. `gridburst cancel {job['id']}` ends it.", file=sys.stderr)
        raise
    return job


def _headline(job: dict[str, Any]) -> str:
    grid = f", Grid Engine job {job['grid_id']}" if job["grid_id"] else ""
    reason = f": {job['reason']}" if job["reason"] else ""
    return cell("", f"Job {job['id']} ({job['name']}{grid}): {job['state']}{reason}")


def _site_report(site: dict[str, Any]) -> str:
    lines = [
        f"Last tick: {cell('at', site['ticked_at'])}{'' if site['healthy'] else ' (overdue)'}",
        f"Tasks:     {cell('', site['tasks'])}",
        f"Nodes:     {cell('', site['nodes'])}",
        *site["notes"],
        *(f"Alarm: {alarm}" for alarm in site["alarms"]),
    ]
    if site["paused_because"]:
        lines.append(f"Nothing is bought, because {site['paused_because']}.")
    if site["pending_approvals"]:
        lines.append("An overrun awaits an answer. See `gridburst approvals`.")
    return "\n".join(lines)
