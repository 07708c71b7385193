import sys
from typing import Annotated

import typer

from gridburst.cli import (
    canary,
    fleet,
    jobs,
    market,
    money,
    plan,
    plans,
    service,
    setup,
    simulate,
    speedup,
    submit,
    survey,
    train,
    vpn,
)
from gridburst.core.errors import GridburstError
from gridburst_agents.errors import WorkloadError

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)
_FOR_PEOPLE = (submit, jobs, plans, money, fleet)
for commands in (
    *_FOR_PEOPLE,
    service,
    plan,
    setup,
    canary,
    vpn,
    simulate,
    survey,
    train,
    speedup,
    market,
):
    app.add_typer(commands.app)


@app.callback(invoke_without_command=True)
def options(
    show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Let a Grid Engine cluster overflow into EC2, under a cost cap.

    Commands for jobs, money and nodes use GRIDBURST_URL and GRIDBURST_TOKEN.
    """
    if show_version:
        from importlib.metadata import version

        print(version("gridburst"))
        raise typer.Exit


def main() -> None:
    try:
        app(prog_name="gridburst")
    except (GridburstError, WorkloadError, OSError) as error:
        sys.exit(str(error))
