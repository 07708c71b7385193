"""Submit a job and follow it to its end: `gridburst submit`, and what other commands reuse."""

import os
import sys
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gridburst.cli import client
from gridburst.cli.amounts import dollars_option
from gridburst.cli.output import Json, cell, headline, say
from gridburst.common.deadlines import parse_deadline, parse_runtime
from gridburst.common.errors import Invalid, Unavailable
from gridburst.common.states import JOB_ENDS, JobState
from gridburst.common.units import Moment, utc
from gridburst.grid.script import MAX_SCRIPT_BYTES

app = typer.Typer()

Cap = Annotated[str | None, dollars_option("Ask me before it costs more.")]
Deadline = Annotated[
    str | None,
    typer.Option(
        metavar="WHEN", help="Show priced ways to be done by then: 09:00, 2h, 2026-03-10T09:00."
    ),
]
Option = Annotated[
    str | None, typer.Option(metavar="ID", help="Take this way unasked: local, cheapest, fastest.")
]
if TYPE_CHECKING:
    from gridburst.cli.plans import FollowedPlan

POLL_SECONDS = 1


@app.command(rich_help_panel="Jobs")
def submit(
    script: Annotated[Path, typer.Argument(help="An SGE script, or - for standard input.")],
    args: Annotated[
        list[str] | None, typer.Argument(help="For the script. Put -- before any with a dash.")
    ] = None,
    cap: Cap = None,
    deadline: Deadline = None,
    runtime: Annotated[
        list[str] | None,
        typer.Option(metavar="DURATION", help="Of one task, such as 10m. Once for each script."),
    ] = None,
    then: Annotated[
        list[Path] | None, typer.Option(help="A script to run once the last has succeeded.")
    ] = None,
    option: Option = None,
    wait: Annotated[
        bool, typer.Option("--wait", help="Show progress, and exit with the job's status.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Submit a script, as qsub would from this folder."""
    scripts, runtimes = [script, *(then or ())], [*map(parse_runtime, runtime or ())]
    if (runtime or then or option) and not deadline:
        raise Invalid("--runtime, --then and --option are for a plan. Give a --deadline too.")
    if len(runtimes) > len(scripts):
        raise Invalid("Give at most one --runtime for each script, in their order.")
    first, *later = (_script_fields(each) for each in scripts)
    for fields, seconds in zip([first, *later], runtimes, strict=False):
        fields["task_runtime"] = seconds
    body = first | {"args": args or [], "workdir": str(Path.cwd()), "env": _environment()}
    body |= {"then": later} if later else {}
    job = send("/plans" if deadline else "/jobs", body, cap, read_deadline(deadline))
    if deadline:
        from gridburst.cli.plans import choose

        job = choose(job, option, as_json)
    if job and not (wait and as_json):
        say(as_json, job, headline(job))
    if job and wait:
        job = await_end(job, may_ask=not as_json)
        status = exit_status(job)
        if as_json or not status:
            say(as_json, job, headline(job))
        if status:
            print(headline(job), file=sys.stderr)
            raise typer.Exit(status)


def read_deadline(typed: str | None) -> Moment | None:
    return parse_deadline(typed, int(time.time())) if typed else None


def send(route: str, body: dict[str, Any], cap: str | None, deadline: Moment | None) -> Any:
    try:
        due = {} if deadline is None else {"deadline": utc(deadline).isoformat()}
        return post_once(route, body | due | {"cap": cap})
    except UnicodeEncodeError as error:
        raise Invalid("A file's name, a folder or an argument is not UTF-8.") from error
    except OverflowError as error:
        raise Invalid("The deadline must be ahead, by at most a year.") from error


def await_end(
    job: Any,
    may_ask: bool,
    detail: Callable[[], str | None] = lambda: None,
    job_after: Callable[[Any], Any | None] = lambda job: None,
) -> Any:
    """Wait, and return the last job. Progress goes to standard error if that is a terminal."""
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
    """Return the exit status of the first task that failed, as `qsub -sync y` does."""
    if job["state"] == JobState.SUCCEEDED:
        return 0
    failed = client.get_list(f"/jobs/{job['id']}/tasks", 1, state=JobState.FAILED.value)
    return (failed and failed[0]["exit_status"]) or 1


def _script_fields(path: Path) -> dict[str, Any]:
    return {"script": _read_script(path), "name": "STDIN" if str(path) == "-" else path.name}


def _read_script(path: Path) -> str:
    try:
        with sys.stdin.buffer if str(path) == "-" else path.open("rb") as file:
            data = file.read(MAX_SCRIPT_BYTES + 1)
        if len(data) > MAX_SCRIPT_BYTES:
            raise Invalid(f"{path} is over the limit of 1 MiB. Keep its data in another file.")
        return data.decode()
    except OSError as error:
        raise Invalid(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise Invalid(f"{path} is not UTF-8 text. Convert it with iconv, or use qsub.") from error


def _environment() -> dict[str, str]:
    """Return what `-V` would export, without our token and whatever JSON cannot carry."""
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


def post_once(path: str, body: dict[str, Any]) -> Any:
    """Post, and if the answer is lost, post again under the same idempotency key."""
    headers = {"Idempotency-Key": str(uuid.uuid4())}
    try:
        return client.request("POST", path, json=body, headers=headers).json()
    except Unavailable:
        time.sleep(POLL_SECONDS)
        return client.request("POST", path, json=body, headers=headers).json()


def _plan_of(job: Any) -> "FollowedPlan | None":
    if not job["plan"]:
        return None
    from gridburst.cli.plans import FollowedPlan

    return FollowedPlan(client.get(f"/plans/{job['plan']}"))
