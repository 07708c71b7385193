"""The `gridburst market` commands that talk to the service."""

import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from gridburst.cli import client
from gridburst.cli.amounts import dollars_option
from gridburst.cli.output import Json, cell, say, show_list
from gridburst.cli.submit import post_once
from gridburst.common.deadlines import parse_deadline
from gridburst.common.errors import Invalid
from gridburst.common.units import counted, duration, utc

app = typer.Typer()

MAX_ITEMS_BYTES = 64 * 1024

Project = Annotated[str, typer.Argument(help="A Grid Engine project.")]
Start = Annotated[
    str | None,
    typer.Option("--from", metavar="TIME", help="09:00 or 2026-03-10T09:00. By default, now."),
]
End = Annotated[
    str | None, typer.Option("--until", metavar="TIME", help="By default, that time slot's end.")
]
Everything = Annotated[bool, typer.Option("--all", help="Those that are over too.")]


@app.command()
def grant(
    project: Project,
    credits: Annotated[str, dollars_option("Add so many.")] = "0",
    slots: Annotated[int | None, typer.Option(help="The local slots that it now holds.")] = None,
    trader: Annotated[
        list[str] | None, typer.Option(metavar="USER", help="Add a trader. It can be repeated.")
    ] = None,
    remove_trader: Annotated[
        list[str] | None, typer.Option(metavar="USER", help="Remove one, from reservations too.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Give a project credits, slots to sell, and traders. For admins."""
    body = {"project": project, "credits": credits, "slots": slots, "traders": trader or None}
    balance = client.post("/market/grants", body | {"remove_traders": remove_trader or []})
    has = f"${balance['available']} available and {counted(balance['slots'], 'slot')}"
    traders = ", ".join(balance["traders"]) or "none"
    say(as_json, balance, cell("", f"{project} has {has}. Traders: {traders}."))


@app.command()
def buy(
    project: Project,
    value: Annotated[str, dollars_option("The most to pay in all.")],
    slots: Annotated[int | None, typer.Option(help="How many.")] = None,
    start: Start = None,
    end: End = None,
    service: Annotated[str | None, typer.Option(help="A pool. By default, local.")] = None,
    length: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Any so much of the window will do.")
    ] = None,
    contiguous: Annotated[bool, typer.Option("--contiguous", help="In one piece.")] = False,
    items: Annotated[
        Path | None, typer.Option(metavar="FILE.json", help="A bundle: a list of the API's items.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Bid for slots: all of them, or none."""
    fields = {"service": service, "length": length, "contiguous": contiguous} | _window(start, end)
    item = {name: given for name, given in fields.items() if given}
    if (items is None) == (slots is None) or (items and item):
        raise Invalid("Give either --slots with its options, or a bundle with --items.")
    wanted = _read_items(items) if items else [item | {"slots": slots}]
    _place({"side": "buy", "project": project, "value": value, "items": wanted}, as_json)


@app.command()
def sell(
    project: Project,
    slots: Annotated[int, typer.Option(help="How many.")],
    price: Annotated[str, dollars_option("The least, for a slot-hour.")],
    start: Start = None,
    end: End = None,
    as_json: Json = False,
) -> None:
    """Offer local slots that the project holds."""
    offer = {"side": "sell", "project": project, "slots": slots, "price": price}
    _place(offer | _window(start, end), as_json)


@app.command()
def orders(everything: Everything = False, as_json: Json = False) -> None:
    """List the open orders of your projects."""
    found = client.get_list("/market/orders", state=None if everything else "open")
    columns = ("id", "state", "project", "what", "limit", "reason")
    show_list(as_json, found, columns, "There is no order.", what=_describe_order, limit=_limit)


@app.command()
def cancel(
    order: Annotated[str, typer.Argument(metavar="ID", help="From `gridburst market orders`.")],
    as_json: Json = False,
) -> None:
    """Withdraw an order. What it has already sold stays sold."""
    answer = client.post(f"/market/orders/{client.segment(order)}/cancel")
    text = f"Order {answer['id']} is cancelled: {answer['reason']}."
    if answer["side"] == "sell":
        text += " What it has sold stays sold: see `gridburst market contracts`."
    say(as_json, answer, cell("", text))


@app.command()
def contracts(everything: Everything = False, as_json: Json = False) -> None:
    """List what your projects have bought and sold, and the `qsub` options that use it."""
    states = (None,) if everything else ("delivered", "agreed")
    found = [each for state in states for each in client.get_list("/market/contracts", state=state)]
    columns = ("id", "state", "project", "what", "amount", "use", "reason")
    rows = found if as_json else [side for each in found for side in _sides(each)]
    show_list(as_json, rows, columns, "There is no contract.", use=_qsub_command)


@app.command()
def balances(as_json: Json = False) -> None:
    """Show each project's credits, and the slots that it holds."""
    found = client.get_list("/market/balances")
    columns = ("project", "available", "escrowed", "due", "slots", "traders")
    cells = {"traders": lambda each: ", ".join(each["traders"]) or None}
    cells["due"] = lambda each: f"${each['due']}"
    show_list(as_json, found, columns, "You trade for no project.", **cells)


@app.command()
def prices(as_json: Json = False) -> None:
    """Show what a slot-hour has cost, forward and on the spot."""
    found = client.get_list("/market/prices")
    columns = ("start", "service", "market", "slots", "price")
    cells = {"start": lambda row: cell("at", row["start"]), "price": lambda row: f"${row['price']}"}
    show_list(as_json, found, columns, "Nothing has been traded.", **cells)
    for pool in () if as_json else client.get("/market")["going_prices"]:
        if pool["node_cost"]:
            node = f"A {pool['service']} node of {counted(pool['node_slots'], 'slot')}"
            print(cell("", f"{node} costs at most ${pool['node_cost']} for one time slot."))


def _window(start: str | None, end: str | None) -> dict[str, Any]:
    """Parse a window. `--until` counts from `--from`, so that 22:00 to 06:00 is one night."""
    window, moment = {}, int(time.time())
    for name, text in (("start", start), ("end", end)):
        try:
            if text and text != "now":
                window[name] = utc(moment := parse_deadline(text, moment)).isoformat()
        except (Invalid, ValueError, OverflowError, OSError) as error:
            raise Invalid(f"{text!r} is not a time. Write 09:00 or 2026-03-10T09:00.") from error
    return window


def _read_items(path: Path) -> Any:
    with path.open("rb") as file:
        data = file.read(MAX_ITEMS_BYTES + 1)
    if len(data) > MAX_ITEMS_BYTES:
        raise Invalid(f"{path} is too large to be one order's items.")
    try:
        return json.loads(data, parse_float=str, parse_constant=str)
    except (ValueError, RecursionError) as error:
        raise Invalid(f"{path} is not valid JSON: {error}.") from error


def _place(body: dict[str, Any], as_json: bool) -> None:
    order = post_once("/market/orders", body)
    reason = f": {order['reason']}" if order["reason"] else ""
    text = f"Order {order['id']} ({_describe_order(order)}): {order['state']}{reason}"
    if (order["state"], order["market"]) == ("open", "forward"):
        text += f". The next round is at {cell('at', client.get('/market')['next_round_at'])}."
    say(as_json, order, cell("", text))


def _describe_order(order: Any) -> str:
    return f"{order['side']} {' and '.join(map(_describe_item, order['items']))}"


def _describe_item(item: Any) -> str:
    slots = counted(item["slots"], f"{item['service']} slot")
    length = f" for {duration(item['length'])}" if "length" in item else ""
    return f"{slots}{length}, {cell('at', item['start'])} to {cell('at', item['end'])}"


def _sides(contract: Any) -> Iterator[Any]:
    """Yield a row for the purchase and for each sale, of those that the caller may see."""
    if contract["project"]:
        yield contract | {"what": f"bought {_describe_item(contract)}"}
    for sale in contract["sales"]:
        row = contract | sale
        yield row | {"what": f"sold {_describe_item(row)}", "reservation": None}


def _limit(order: Any) -> str:
    return f"${order['value']}" if order["side"] == "buy" else f"${order['price']} a slot-hour"


def _qsub_command(contract: Any) -> str | None:
    number = contract["reservation"]
    return f"qsub -P {contract['project']} -ar {number}" if number else None
