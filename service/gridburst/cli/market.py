"""`gridburst market`. It imports the market when it runs, so other commands start quickly."""

import math
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console

from gridburst.cli import trading
from gridburst.cli.output import Json, print_json, progress_bar, show_table
from gridburst.common.units import counted, dollars

if TYPE_CHECKING:
    from gridburst.market.auction.orders import Book
    from gridburst.market.auction.outcome import Fill, Outcome
    from gridburst.market.simulation.study import Study

app = typer.Typer()
commands = typer.Typer(
    help="Trade capacity, for future slots or the current one.", no_args_is_help=True
)
commands.add_typer(trading.app)
app.add_typer(commands, name="market", rich_help_panel="On any machine")


def _a_number(value: float) -> float:
    if math.isnan(value):
        raise typer.BadParameter("nan is not a number.")
    return value


@commands.command()
def clear(
    path: Annotated[Path, typer.Argument(metavar="BOOK.json", help="The sell and buy orders.")],
    time_limit: Annotated[
        float,
        typer.Option(min=0, callback=_a_number, metavar="SECONDS", help="Then take the best yet."),
    ] = 10,
    gap: Annotated[
        float,
        typer.Option(
            min=0,
            max=100,
            callback=_a_number,
            metavar="PERCENT",
            help="Stop once the welfare is proved this close to the best.",
        ),
    ] = 0,
    as_json: Json = False,
) -> None:
    """Choose the winners in a book of orders, and price their trades."""
    from gridburst.market.auction import clearing, reading, solver

    book = reading.read_book(path)
    with Console(stderr=True).status(f"Clearing, for up to {time_limit:g} s"):
        outcome = clearing.clear(book, solver.Effort(seconds=time_limit, gap=gap / 100))
    report = _clearing_report(book, outcome)
    if as_json:
        print_json(report)
    else:
        _describe_clearing(report)


@commands.command()
def simulate(
    seed: Annotated[int, typer.Option(help="The same seed gives the same result.")] = 1,
    days: Annotated[int, typer.Option(min=1, max=365, help="Each has 12 slots.")] = 20,
    load: Annotated[
        float,
        typer.Option(min=0.1, max=5, callback=_a_number, help="Work wanted, over capacity."),
    ] = 1,
    agent: Annotated[
        Path | None,
        typer.Option(metavar="FILE.py", help="Run its quote() for one buyer and one seller."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Let agents trade, and compare the market with first come, first served at a fixed price."""
    from gridburst.market.simulation.agents import load_agent
    from gridburst.market.simulation.study import run_study

    # What an agent prints must not end up in the JSON.
    with progress_bar("Starting", "days") as progress, redirect_stdout(sys.stderr):
        own = load_agent(agent) if agent else None
        study = run_study(seed=seed, days=days, load=load, agent=own, progress=progress)
    if as_json:
        print_json(study.as_json())
    else:
        _describe_study(study)


def _clearing_report(book: "Book", outcome: "Outcome") -> dict[str, Any]:
    earnings = outcome.earnings
    return {
        "welfare": dollars(outcome.welfare),
        "bound": dollars(outcome.bound),
        "gap": outcome.gap,
        "payments": {buyer: dollars(amount) for buyer, amount in outcome.payments.items()},
        "earnings": {sell.id: dollars(earnings[sell.id]) for sell in book.sells},
        "losers": {
            buyer: {"code": loss, "reason": loss.explanation}
            for buyer, loss in outcome.losers.items()
        },
        "fills": [_fill_report(fill) for fill in outcome.fills],
    }


def _fill_report(fill: "Fill") -> dict[str, Any]:
    quantity = float(fill.quantity) if fill.quantity % 1 else int(fill.quantity)
    money = {"cost": dollars(fill.cost), "amount": dollars(fill.amount)}
    return fill._asdict() | {"quantity": quantity} | money


def _describe_clearing(report: dict[str, Any]) -> None:
    proof = "the best possible"
    if report["gap"]:
        proof = f"within {math.ceil(report['gap'] * 10_000) / 100:g}% of {proof}"
    print(f"Welfare is ${report['welfare']}, {proof}.")
    for rows in (
        [{"buyer": name, "pays": f"${paid}"} for name, paid in report["payments"].items()],
        [{"seller": name, "earns": f"${earned}"} for name, earned in report["earnings"].items()],
        [{"loser": name, "reason": loss["reason"]} for name, loss in report["losers"].items()],
    ):
        if rows:
            print()
            show_table(rows)
    if report["fills"]:
        print("\nAdd --json to see who supplies whom in each slot.")


def _describe_study(study: "Study") -> None:
    fixed = f"first come, first served at ${study.fixed_price:.2f}"
    rows = [
        {
            "mechanism": name,
            "welfare": f"${dollars(score.welfare)}",
            "utilisation": f"{score.utilisation:.1%}",
            "jobs_served": f"{score.jobs_served:.1%}",
        }
        for name, score in (("forward and spot market", study.market), (fixed, study.fixed))
    ]
    show_table(rows)
    if seen := study.foresight:
        print(
            f"\nOver {counted(seen.pairs, 'pair')} of prices, forward missed spot by "
            f"{seen.forward_error:.1%} (correlation {seen.correlation:.2f}, "
            f"premium {seen.premium:+.1%}).\nThe spot price of the day before missed by "
            f"{seen.yesterday_error:.1%}, and the best constant by {seen.constant_error:.1%}."
        )
    else:
        print("\nToo few slots traded in both markets to compare their prices. Add --days.")
    if own := study.as_json()["agent"]:
        print("\nYour agent's profit in dollars, against the built-in agent's in its place:")
        show_table(own)
