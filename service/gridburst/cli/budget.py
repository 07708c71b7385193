"""Commands about budgets."""

import csv
import sys
from datetime import date, datetime
from typing import Annotated, Any, Literal

import typer

from gridburst.cli import client
from gridburst.cli.amounts import dollars_argument, dollars_option
from gridburst.cli.output import Json, cell, print_json, say, show_list
from gridburst.cluster.tasks import Tasks, spell_out

MOST_JOBS = 1_000_000

app = typer.Typer()

ApprovalId = Annotated[int, typer.Argument(metavar="ID", help="From `gridburst approvals`.")]
Amount = Annotated[str | None, dollars_option("Refuse if it now asks for more.")]
Jobs = Annotated[str | None, typer.Option(metavar="LIST", help="Answer only for these, as 3,9-20.")]
By = Annotated[Literal["user", "job"], typer.Option(help="A row for each of these.")]
Day = Annotated[datetime | None, typer.Option(formats=["%Y-%m-%d"], help="A UTC day.")]


@app.command(rich_help_panel="Money")
def budget(as_json: Json = False) -> None:
    """Show spend against each cap in the present period, and its forecast."""
    if as_json:
        site, *others = client.get_list("/budgets")
        print_json(site | {"others": others})
    else:
        columns = ("scope", "cap", "approved", "spent", "reserved", "forecast", "period_end")
        show_list(as_json, client.get_list("/budgets"), columns, "")


@app.command("top-up", rich_help_panel="Money")
def top_up(
    scope: Annotated[str, typer.Argument(help="site, project:NAME, user:NAME or job:NUMBER.")],
    amount: Annotated[str, dollars_argument("How much to add.")],
    as_json: Json = False,
) -> None:
    """Add to a budget for this period, and undo its denials."""
    after = client.post(f"/budgets/{client.segment(scope)}/top-up", {"amount": amount})
    say(
        as_json,
        after,
        f"The {scope} budget has ${after['approved']} above its cap of ${after['cap']}.",
    )


@app.command(rich_help_panel="Money")
def spend(
    since: Day = None,
    before: Day = None,
    by: By = "user",
    job: Annotated[int | None, typer.Option(help="Only this job, by Grid Engine's number.")] = None,
    as_json: Json = False,
) -> None:
    """Show what each project, user or job has spent, by default in the present period."""
    items = client.get_list("/spend", None, **_days(since, before), by=by, job=job)
    columns = ("project", "user", *(["job"] if job or by == "job" else []), "spent")
    show_list(
        as_json, items, columns, "Nothing is spent.", user=lambda item: item["user"] or "(site)"
    )


@app.command(rich_help_panel="Money")
def traffic(since: Day = None, before: Day = None, by: By = "user", as_json: Json = False) -> None:
    """Show what nodes have sent, and its likely cost, which no cap covers."""
    items = client.get_list("/traffic", None, **_days(since, before), by=by)
    columns = ("project", "user", *(["job"] if by == "job" else []), "sent", "estimate")
    show_list(
        as_json,
        items,
        columns,
        "No traffic has been counted.",
        user=lambda item: item["user"] or "(site)",
        sent=lambda item: f"{item['bytes'] / 2**30:,.2f} GB",
    )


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
    for item in () if as_json else (item for item in items if item["state"] == "pending"):
        print(f"\n{item['id']}: {cell('terms', item['terms'])}")


@app.command(rich_help_panel="Money")
def approve(
    approval: ApprovalId, amount: Amount = None, jobs: Jobs = None, as_json: Json = False
) -> None:
    """Allow an overrun."""
    answer = _answer(approval, "approve", amount, jobs)
    paused = f" No node is bought yet, because {why}." if (why := answer["paused_because"]) else ""
    say(as_json, answer, f"Approved ${answer['amount']} for {answer['buys']}.{paused}")


@app.command(rich_help_panel="Money")
def deny(
    approval: ApprovalId, amount: Amount = None, jobs: Jobs = None, as_json: Json = False
) -> None:
    """Refuse an overrun. Its jobs are not asked about again in this period."""
    answer = _answer(approval, "deny", amount, jobs)
    say(as_json, answer, f"Denied the overrun to job {spell_out(answer['jobs'])}.")


@app.command(rich_help_panel="Money")
def ledger(since: Day = None, before: Day = None, as_json: Json = False) -> None:
    """Print what each instance cost each project, user and job, as CSV."""
    text = client.request("GET", "/ledger.csv", _days(since, before)).text
    if as_json:
        print_json({"items": list(csv.DictReader(text.splitlines()))})
    else:
        sys.stdout.write(text)


def _answer(approval: int, verb: str, amount: str | None, jobs: str | None) -> Any:
    try:
        listed = None if jobs is None else Tasks.parse(jobs.replace(" ", ""))
        if listed is not None and not 0 < len(listed) <= MOST_JOBS:
            raise ValueError
    except (ValueError, OverflowError):
        raise typer.BadParameter(
            f"write up to {MOST_JOBS:,} numbers as 3,9-20", param_hint="--jobs"
        ) from None
    body = {"amount": amount, "jobs": listed and list(listed)}
    return client.post(f"/approvals/{approval}/{verb}", body)


def _days(since: datetime | None, before: datetime | None) -> dict[str, date | None]:
    return {"since": since.date() if since else None, "before": before.date() if before else None}
