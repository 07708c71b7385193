"""Print reports, for people or as JSON."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Annotated, Any

import typer

Json = Annotated[bool, typer.Option("--json", help="Print only JSON.")]

_MONEY = {"amount", "cost", "cap", "approved", "spent", "reserved", "available", "escrowed"}
_UNWRAPPED_WIDTH = 10_000


def say(as_json: bool, value: Any, text: str) -> None:
    print(json.dumps(value, indent=2) if as_json else text)


def show_list(
    as_json: bool, items: Sequence[Mapping[str, Any]], columns: Sequence[str], if_empty: str
) -> None:
    if as_json or not items:
        say(as_json, {"items": items}, if_empty)
        return
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for column in columns:
        prose = column in ("reason", "message", "buys", "benefit", "what")
        table.add_column(column.replace("_", " ").upper(), no_wrap=not prose, overflow="fold")
    for item in items:
        table.add_row(*(Text(cell(column, item[column])) for column in columns))
    console = Console()
    if not console.is_terminal:
        console.width = _UNWRAPPED_WIDTH
    with console.capture() as captured:
        console.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def cell(name: str, value: Any) -> str:
    if value is None:
        return "-"
    if name in _MONEY:
        return f"${value}"
    if name == "at" or name.endswith(("_at", "_until", "_end")):
        return f"{datetime.fromisoformat(value).astimezone():%b %d %H:%M:%S}"
    if isinstance(value, dict):
        return ", ".join(f"{count} {kind}" for kind, count in value.items()) or "none"
    # A job's name or reason must not be able to steer the terminal.
    return "".join(each if each.isprintable() else " " for each in str(value))


def headline(job: Mapping[str, Any]) -> str:
    grid = f", Grid Engine job {job['grid_id']}" if job["grid_id"] else ""
    reason = f": {job['reason']}" if job["reason"] else ""
    return cell("", f"Job {job['id']} ({job['name']}{grid}): {job['state']}{reason}")
