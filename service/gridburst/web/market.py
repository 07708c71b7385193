from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import timedelta
from importlib.resources import files
from typing import Annotated, Any

from fastapi import Form, Response
from pydantic import BaseModel

from gridburst.api.context import Name, Offset
from gridburst.api.market import MOST_ITEMS, NewBuy, NewSell
from gridburst.market import orders, projects, reports, views
from gridburst.market.tables import Side, Venue
from gridburst.store.paging import Window
from gridburst.web.charts import Figure, local, series
from gridburst.web.filters import PAGE_SIZE
from gridburst.web.frame import Field, Posted, TheVisit, Visit, go_to
from gridburst.web.routing import page_router

router = page_router()

_COLOURS = ("accent", "good", "warn", "quiet", "bad")
_ITEM_FIELDS = ("service", "slots", "start", "end", "length", "contiguous")


class TypedItem(BaseModel):
    """One item of a form, less the fields that were left empty."""

    service: str | None = None
    slots: int = 1
    start: str | None = None
    end: str | None = None
    length: int | None = None
    contiguous: bool | None = None


@router.get("/market")
def market(visit: TheVisit, offset: Offset = 0) -> Response:
    reports.require_enabled(visit.site.settings)
    return _page(visit, offset)


@router.get("/market/forms.js")
def script() -> Response:
    text = files("gridburst.web").joinpath("templates", "market.js").read_bytes()
    return Response(text, media_type="text/javascript")


@router.post("/market")
def place(
    visit: Posted,
    side: Annotated[Side, Form()],
    project: Field = "",
    dollars: Field = "",
    change: Field = "",
) -> Response:
    """Place an order, or with `change`, show its form again with an item added or removed."""
    reports.require_enabled(visit.site.settings)
    items = _typed_items(visit.request.state.fields)
    if change:
        items = items[:-1] if change == "remove" else [*items, items[-1]]
        draft = {"side": side, "project": project, "dollars": dollars, "lots": items[:MOST_ITEMS]}
        return visit.done("/market", typed=draft)
    lots = [TypedItem.model_validate(each).model_dump(exclude_none=True) for each in items]
    whose = {"side": side.value, "project": project}
    new = (
        NewBuy.model_validate(whose | {"value": dollars, "items": lots})
        if side is Side.BUY
        else NewSell.model_validate(whose | lots[0] | {"price": dollars})
    )
    order = new.place(visit.site, visit.caller)
    outcome = f"{order.state}: {order.reason}" if order.reason else order.state
    return visit.done("/market", f"Order {order.id} is {outcome}.")


@router.post("/market/orders/{id}/cancel")
def cancel(visit: Posted, id: Name) -> Response:
    reports.require_enabled(visit.site.settings)
    visit.ask_first(f"Cancel order {id}? It loses its place in the book.", "Cancel it")
    orders.cancel(visit.site, visit.caller, id)
    return go_to("/market")


def _typed_items(fields: Mapping[str, Any]) -> list[dict[str, str]]:
    """Return the items of a form. The second has `slots2` for `slots`, and so on."""
    suffixes = ["", *(str(n) for n in range(2, MOST_ITEMS + 1) if f"slots{n}" in fields)]
    return [
        {name: str(text) for name in _ITEM_FIELDS if (text := fields.get(name + suffix))}
        for suffix in suffixes
    ]


def _page(visit: Visit, offset: int) -> Response:
    site, caller, window = visit.site, visit.caller, Window(PAGE_SIZE, offset)
    terms, balances = reports.terms(site), projects.balances(site, caller)
    slot = timedelta(seconds=terms.slot_seconds)
    count = (terms.horizon_end - terms.slot_start) // slot
    return visit.page(
        "market.html",
        typed={**visit.typed, "lots": _typed_items(visit.typed)},
        most_items=MOST_ITEMS,
        terms=terms,
        edges=[terms.slot_start + slot * (number + 1) for number in range(count)],
        balances=balances,
        buyers=[each.project for each in balances if each.traders],
        sellers=[each.project for each in balances if each.slots],
        orders=orders.list_orders(site, caller, None, window),
        contracts=reports.list_contracts(site, caller, None, window),
        figure=_prices(reports.prices(site), slot),
    )


def _prices(prices: Sequence[views.Price], slot: timedelta) -> Figure:
    if not prices:  # still a chart, so that the first trade can be drawn without a reload
        note = {"text": "Nothing has been traded yet.", "showarrow": False}
        hidden = {"visible": False}
        return {"data": [], "layout": {"xaxis": hidden, "yaxis": hidden, "annotations": [note]}}
    lines = defaultdict(list)
    for price in prices:
        lines[price.service, price.market].append(price)
    services, data = sorted({service for service, _ in lines}), []
    for (service, venue), points in sorted(lines.items()):
        x, y = [local(each.start) for each in points], [float(each.price) for each in points]
        colour, is_spot = _COLOURS[services.index(service) % len(_COLOURS)], venue is Venue.SPOT
        line = series(f"{service}, {venue}", x, y, colour, dash="dot" if is_spot else "solid")
        marker = {"size": 8, "symbol": "diamond-open" if is_spot else "circle"}
        data.append(line | {"mode": "lines+markers", "marker": marker})
    span = [local(prices[0].start - slot), local(prices[-1].start + slot)]
    layout = {"xaxis": {"type": "date", "range": span, "nticks": 4}, "yaxis": {"tickprefix": "$"}}
    return {"data": data, "layout": layout}
