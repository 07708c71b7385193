"""Commands that run on the service's host, from its settings, and need no token.

Each imports what it needs when it runs, which keeps every other command quick to start.
"""

import os
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gridburst.cli.output import Json, say, show_list
from gridburst.common.errors import Invalid, Unavailable
from gridburst.common.units import counted

if TYPE_CHECKING:
    from gridburst.common.settings import Settings
    from gridburst.site import Site

PANEL = "On the service's host"

app = typer.Typer()
tokens = typer.Typer(help="Make, list and revoke tokens.", no_args_is_help=True)
sandbox = typer.Typer(help="Try it all on this machine, without AWS.", no_args_is_help=True)
app.add_typer(tokens, name="token", rich_help_panel=PANEL)
app.add_typer(sandbox, name="sandbox", rich_help_panel=PANEL)

Config = Annotated[Path | None, typer.Option(envvar="GRIDBURST_CONFIG", help="The settings file.")]


@app.command(rich_help_panel=PANEL)
def serve(
    config: Config = None,
    autoscaler: Annotated[bool, typer.Option(help="Turn off if cron runs `tick`.")] = True,
) -> None:
    """Run the API, the dashboard and the autoscaler."""
    from gridburst import server

    server.serve(read_settings(config), config, autoscaler)


@app.command(rich_help_panel=PANEL)
def tick(config: Config = None, as_json: Json = False) -> None:
    """Run the autoscaler once, for a system cron that calls it every scaling.interval."""
    from gridburst.autoscaler.operations import status
    from gridburst.autoscaler.tick import Controller

    with _site(config) as site:
        decision = Controller(site).tick(blind_seconds=site.settings.scaling.interval)
        report = status(site)
    launches = [{"pool": each.pool.name, "reason": each.reason} for each in decision.launches]
    transitions = [
        {"node": each.node, "to": each.to, "reason": each.reason} for each in decision.transitions
    ]
    lines = [
        f"Decided on {counted(len(launches), 'new node')}.",
        *(f"Node {each.node} is {each.to}: {each.reason}." for each in decision.transitions),
        *decision.notes,
    ]
    value = report.model_dump(mode="json") | {"launches": launches, "moves": transitions}
    say(as_json, value, "\n".join(lines))
    if report.alarms:
        raise Unavailable("\n".join(report.alarms))


@app.command(rich_help_panel=PANEL)
def backup(target: Path, config: Config = None, as_json: Json = False) -> None:
    """Copy the SQLite database to a new file, while the service runs."""
    from gridburst.store.database import Database, is_created

    service = read_settings(config).service
    if not is_created(service):
        raise Invalid("There is no database to back up yet. Check [service] in the settings.")
    Database(service, migrate=False).backup(target)
    say(as_json, {"path": str(target)}, f"Wrote {target}.")


@tokens.command()
def create(
    user: Annotated[str, typer.Argument(help="The Unix user that its jobs run as.")],
    admin: Annotated[bool, typer.Option("--admin", help="May approve the site's money.")] = False,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """Print a new token. It cannot be shown again."""
    from gridburst.auth import tokens
    from gridburst.auth.tokens import Token
    from gridburst.store.tables import Role

    with _site(config) as site:
        row, secret = tokens.create_token(
            site.database, site.clock, user, Role.ADMIN if admin else Role.MEMBER
        )
    say(as_json, Token.model_validate(row).model_dump(mode="json") | {"token": secret}, secret)


@tokens.command("list")
def list_tokens(config: Config = None, as_json: Json = False) -> None:
    """List tokens, without their secrets."""
    from gridburst.auth import tokens
    from gridburst.auth.tokens import Token
    from gridburst.site import Site

    with Site.visit(read_settings(config)) as site:
        rows = tokens.list_tokens(site.database)
    items = [Token.model_validate(row).model_dump(mode="json") for row in rows]
    show_list(as_json, items, ("id", "user", "role", "created_at", "revoked_at"), "No tokens.")


@tokens.command()
def revoke(
    token: Annotated[int, typer.Argument(metavar="ID", min=1, max=2**53)],
    config: Config = None,
    as_json: Json = False,
) -> None:
    """End a token, and the log-ins that were made with it."""
    from gridburst.auth import tokens
    from gridburst.auth.tokens import Token

    with _site(config) as site:
        row = tokens.revoke_token(site.database, site.clock, token)
    value = Token.model_validate(row).model_dump(mode="json")
    say(as_json, value, f"Revoked token {row.id} of {row.user}.")


@sandbox.command(context_settings={"allow_interspersed_args": False})
def run(
    command: Annotated[list[str] | None, typer.Argument(help="By default, your shell.")] = None,
    config: Annotated[Path | None, typer.Option(help="Pools, budget and scaling to try.")] = None,
) -> None:
    """Start a private Grid Engine, an emulated EC2 and the service, and run a command inside."""
    from gridburst.sandbox.launch import run_in_sandbox

    raise typer.Exit(run_in_sandbox(config, command or [os.environ.get("SHELL", "/bin/sh")]))


def read_settings(config: Path | None) -> "Settings":
    from gridburst.config import load_settings

    if config is None:
        raise Invalid("Name the settings file with --config or GRIDBURST_CONFIG.")
    settings = load_settings(config)
    if all(pool.slots for pool in settings.pools):
        return settings
    from gridburst.cloud.instance_types import with_described_pools

    return with_described_pools(settings)


def _site(config: Path | None) -> "closing[Site]":
    from gridburst.site import Site

    return closing(Site.open(read_settings(config)))
