"""Commands about budgets."""

import csv
import sys
from datetime import datetime
from typing import Annotated

import typer

from gridburst.cli import client
from gridburst.cli.amounts import dollars_option
from gridburst.cli.output import Json, print_json, say, show_list
from gridburst.cluster.tasks import spell_out

app = typer.Typer()

ApprovalId = Annotated[int, typer.Argument(metavar="ID", help="From `gridburst approvals`.")]
Day = Annotated[datetime | None, typer.Option(formats=["%Y-%m-%d"], help="A UTC day.")]


@app.command(rich_help_panel="Money")
def budget(as_json: Json = False) -> None:
    """Show spend against each cap in the present period."""
    if as_json:
        site, *others = client.get_list("/budgets")
        print_json(site | {"others": others})
    else:
        columns = ("scope", "cap", "approved", "spent", "reserved", "period_end")
        show_list(as_json, client.get_list("/budgets"), columns, "")


@app.command(rich_help_panel="Money")
def spend(as_json: Json = False) -> None:
    """Show what each project and user has spent in the present period."""
    show_list(as_json, client.get_list("/spend"), ("project", "user", "spent"), "Nothing is spent.")


@app.command(rich_help_panel="Money")
def approvals(
    everything: Annotated[bool, typer.Option("--all", help="Answered ones too.")] = False,
    as_json: Json = False,
) -> None:
    """List the requests to spend past a cap."""
    items = client.get_list("/approvals", state=None if everything else "pending")
    columns = ("id", "state", "scope", "benefit", "jobs", "expires_at")
    if_empty = "Nothing awaits an answer."
    show_list(as_json, items, columns, if_empty, jobs=lambda item: spell_out(item["jobs"]))


@app.command(rich_help_panel="Money")
def approve(
    approval: ApprovalId,
    amount: Annotated[str | None, dollars_option("Refuse if it now asks for more.")] = None,
    as_json: Json = False,
) -> None:
    """Allow an overrun."""
    answer = client.post(f"/approvals/{approval}/approve", {"amount": amount})
    say(as_json, answer, f"Approved ${answer['amount']} for {answer['buys']}.")


@app.command(rich_help_panel="Money")
def deny(approval: ApprovalId, as_json: Json = False) -> None:
    """Refuse an overrun. Its jobs are not asked about again in this period."""
    answer = client.post(f"/approvals/{approval}/deny")
    say(as_json, answer, f"Denied ${answer['amount']} for {answer['buys']}.")


@app.command(rich_help_panel="Money")
def ledger(since: Day = None, before: Day = None, as_json: Json = False) -> None:
    """Print what each instance cost each project, user and job, as CSV."""
    days = {"since": since and since.date(), "before": before and before.date()}
    text = client.request("GET", "/ledger.csv", days).text
    if as_json:
        print_json({"items": list(csv.DictReader(text.splitlines()))})
    else:
        sys.stdout.write(text)
