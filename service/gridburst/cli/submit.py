"""`gridburst submit`, and the way in for other commands that submit."""

import os
import sys
import time
import uuid
from pathlib import Path
from typing import Annotated, Any

import typer

from gridburst.cli import client
from gridburst.cli.amounts import dollars_option
from gridburst.cli.output import Json, headline, say
from gridburst.cli.waiting import POLL_SECONDS, await_end, exit_status
from gridburst.common.deadlines import parse_deadline, parse_runtime
from gridburst.common.errors import Invalid, Unavailable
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


def _script_fields(path: Path) -> dict[str, Any]:
    if str(path) == "-":
        return {"script": _read_script(Path("/dev/stdin")), "name": "STDIN"}
    return {"script": _read_script(path), "name": path.name}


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


def post_once(path: str, body: dict[str, Any]) -> Any:
    """If the answer is lost, ask again under the same key, which cannot submit a second job."""
    headers = {"Idempotency-Key": str(uuid.uuid4())}
    try:
        return client.request("POST", path, json=body, headers=headers).json()
    except Unavailable:
        time.sleep(POLL_SECONDS)
        return client.request("POST", path, json=body, headers=headers).json()
