"""Commands about cloud nodes."""

from typing import Annotated

import typer

from gridburst.cli import client
from gridburst.cli.output import Json, say, show_list

app = typer.Typer()

NODE_HELP = "A node's id, host name or instance id."


@app.command(rich_help_panel="Nodes")
def nodes(
    everything: Annotated[bool, typer.Option("--all", help="Ended ones too.")] = False,
    limit: Annotated[int, typer.Option(min=1, help="How many of the newest.")] = 1000,
    as_json: Json = False,
) -> None:
    """List cloud nodes."""
    columns = ("id", "host", "pool", "state", "cost", "reason")
    items = client.get_list("/nodes", limit, all=everything)
    show_list(as_json, items, columns, "No cloud node is running.")


@app.command(rich_help_panel="Nodes")
def console(node: Annotated[str, typer.Argument(help=NODE_HELP)]) -> None:
    """Print a node's console output, which is kept if it failed to join."""
    print(client.request("GET", f"/nodes/{client.segment(node)}/console").text, end="")


@app.command(rich_help_panel="Nodes")
def events(
    subject: Annotated[str | None, typer.Argument(help='A node or job id, or "site".')] = None,
    limit: Annotated[int, typer.Option(min=1, help="How many of the newest.")] = 50,
    as_json: Json = False,
) -> None:
    """Show what was decided, and why."""
    items = client.get_list("/events", limit, subject=subject)[::-1]
    show_list(as_json, items, ("at", "subject", "state", "message"), "Nothing has happened.")


@app.command(rich_help_panel="Nodes")
def pause(as_json: Json = False) -> None:
    """Stop buying. Running jobs go on, and idle nodes still retire."""
    say(as_json, client.post("/pause"), "Nothing is bought until `gridburst resume`.")


@app.command(rich_help_panel="Nodes")
def resume(as_json: Json = False) -> None:
    """Buy again, after a pause, a drain or failed boots."""
    say(as_json, client.post("/resume"), "Buying has resumed.")


@app.command(rich_help_panel="Nodes")
def reload(as_json: Json = False) -> None:
    """Have the service read its settings file again. A bad file changes nothing."""
    answer = client.post("/reload")
    changed = ", ".join(answer["changed"])
    say(as_json, answer, f"Reloaded: {changed}." if changed else "The settings have not changed.")


@app.command(rich_help_panel="Nodes")
def drain(
    node: Annotated[str | None, typer.Argument(help=f"{NODE_HELP} Leave out for all.")] = None,
    as_json: Json = False,
) -> None:
    """Let nodes finish their jobs and go. Draining all of them pauses buying too."""
    if node:
        status = client.post(f"/nodes/{client.segment(node)}/drain")
        say(as_json, status, f"{node} goes when its jobs have ended.")
    else:
        text = (
            "Each node goes when its jobs have ended. Nothing is bought until `gridburst resume`."
        )
        say(as_json, client.post("/drain"), text)
