"""Print reports, for people or as JSON."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from operator import itemgetter
from typing import Annotated, Any

import typer

Json = Annotated[bool, typer.Option("--json", help="Print only JSON.")]
Rows = Sequence[Mapping[str, Any]]

_MONEY = {
    "amount",
    "cost",
    "cap",
    "approved",
    "spent",
    "estimate",
    "reserved",
    "forecast",
    "available",
    "escrowed",
}
_UNWRAPPED_WIDTH = 10_000


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def say(as_json: bool, value: Any, text: str) -> None:
    print(json.dumps(value, indent=2) if as_json else text)


def show_list(
    as_json: bool, items: Rows, columns: Sequence[str], if_empty: str, **cells: Callable[[Any], Any]
) -> None:
    """Print items as JSON or as a table. `cells` computes the named columns, for the table only."""
    if as_json or not items:
        say(as_json, {"items": items}, if_empty)
        return
    readers = {name: cells.get(name, itemgetter(name)) for name in columns}
    show_table([{name: read(item) for name, read in readers.items()} for item in items])


def show_table(rows: Rows) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for column in rows[0]:
        prose = column in ("reason", "message", "buys", "benefit", "what")
        table.add_column(column.replace("_", " ").upper(), no_wrap=not prose, overflow="fold")
    for row in rows:
        table.add_row(*(Text(cell(column, value)) for column, value in row.items()))
    console = Console()
    if not console.is_terminal:
        console.width = _UNWRAPPED_WIDTH
    with console.capture() as captured:
        console.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


@contextmanager
def progress_bar(
    title: str, unit: str | None = None, total: int = 100, completed: int = 0, **options: Any
) -> Iterator[Callable[..., None]]:
    """Show a bar on standard error, if that is a terminal, and yield its `update` function."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), unit) if unit else ()
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal, **options
    ) as bar:
        yield partial(bar.update, bar.add_task(title, total=total, completed=completed))


def cell(name: str, value: Any) -> str:
    """Format a value for people. Its column's name tells whether it is money or a time."""
    if value is None:
        return "-"
    if name in _MONEY:
        return f"${value}"
    if name == "at" or name.endswith(("_at", "_until", "_end")):
        return f"{datetime.fromisoformat(value).astimezone():%b %d %H:%M:%S}"
    if isinstance(value, dict):
        return ", ".join(f"{count} {kind}" for kind, count in value.items()) or "none"
    # A job's name or reason must not send control characters to the terminal.
    return "".join(each if each.isprintable() else " " for each in str(value))


def headline(job: Mapping[str, Any]) -> str:
    grid = f", Grid Engine job {job['grid_id']}" if job["grid_id"] and not job["plain"] else ""
    reason = f": {job['reason']}" if job["reason"] else ""
    return cell("", f"Job {job['id']} ({job['name']}{grid}): {job['state']}{reason}")
