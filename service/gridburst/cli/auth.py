"""The command that opens the dashboard."""

import typer

from gridburst.cli import client
from gridburst.cli.output import Json, say

app = typer.Typer()


@app.command(rich_help_panel="Jobs")
def login(as_json: Json = False) -> None:
    """Print a link to the dashboard. It logs you in, once, within five minutes."""
    found = client.post("/logins")
    say(as_json, found, found["link"])
