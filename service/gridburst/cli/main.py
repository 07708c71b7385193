import gc
import sys
from importlib import import_module
from typing import Annotated

import typer

from gridburst import optional
from gridburst.common.errors import GridburstError
from gridburst_agents.errors import WorkloadError

MODULES = (
    *("submit", "jobs", "auth", "plans", "budget", "autoscaler", "service", "preview"),
    *("setup", "canary", "vpn", "simulate"),
    *("workloads.survey", "workloads.train", "workloads.speedup", "market"),
)


def main() -> None:
    gc.set_threshold(20_000)  # imports and long queues make many objects, and little garbage
    try:
        create_app(*sys.argv[1:2])(prog_name="gridburst")
    except (GridburstError, WorkloadError, OSError) as error:
        sys.exit(str(error))


def create_app(command: str | None = None) -> typer.Typer:
    """Load modules only up to the one with this command, so that everyday ones start quickly."""
    app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback(invoke_without_command=True)(options)
    absent = set(optional.CAPABILITIES) - set(optional.INSTALLED)
    for name in (name for name in MODULES if name.partition(".")[0] not in absent):
        app.add_typer(commands := import_module(f"gridburst.cli.{name}").app)
        if command in (each.callback.__name__ for each in commands.registered_commands):
            break
    return app


def options(
    show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Let a Grid Engine cluster overflow into EC2, under a cost cap.

    Commands for jobs, money and nodes use GRIDBURST_URL, and GRIDBURST_TOKEN if it is set.
    """
    if show_version:
        from importlib.metadata import version

        print(version("gridburst"))
        raise typer.Exit
