from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta
from typing import Annotated

from fastapi import Form, Response
from pydantic import BaseModel

from gridburst.api.context import Name, Offset
from gridburst.api.market import NewBuy, NewSell
from gridburst.market import orders, projects, reports, views
from gridburst.market.credits import CLOUD
from gridburst.market.tables import LOCAL, Side, Venue
from gridburst.store.paging import Window
from gridburst.web.charts import Figure, local, series
from gridburst.web.filters import PAGE_SIZE
from gridburst.web.frame import Posted, TheVisit, Visit, go_to
from gridburst.web.routing import page_router

router = page_router()

_COLOURS = ("accent", "good", "warn", "quiet", "bad")


class Typed(BaseModel):
    """The form as it was filled in."""

    side: Side | None = None
    project: str = ""
    service: str = LOCAL
    slots: int = 1
    start: str = ""
    end: str = ""
    dollars: str = ""

    def order(self) -> NewBuy | NewSell:
        whose = {"side": self.side, "project": self.project}
        stretch = {"slots": self.slots, "start": self.start or None, "end": self.end or None}
        if self.side is Side.SELL:
            return NewSell.model_validate(whose | stretch | {"price": self.dollars})
        items = [stretch | {"service": self.service}]
        return NewBuy.model_validate(whose | {"value": self.dollars, "items": items})


@router.get("/market")
def market(visit: TheVisit, offset: Offset = 0) -> Response:
    reports.require_enabled(visit.site.settings)
    return _page(visit, offset)


@router.post("/market")
def place(visit: Posted, typed: Annotated[Typed, Form()]) -> Response:
    reports.require_enabled(visit.site.settings)
    typed.order().place(visit.site, visit.caller)
    return go_to("/market")


@router.post("/market/orders/{id}/cancel")
def cancel(visit: Posted, id: Name) -> Response:
    reports.require_enabled(visit.site.settings)
    visit.ask_first(f"Cancel order {id}? It loses its place in the book.", "Cancel it")
    orders.cancel(visit.site, visit.caller, id)
    return go_to("/market")


def _page(visit: Visit, offset: int) -> Response:
    site, caller, window = visit.site, visit.caller, Window(PAGE_SIZE, offset)
    terms, balances = reports.terms(site), projects.balances(site, caller)
    slot = timedelta(seconds=terms.slot_seconds)
    count = (terms.horizon_end - terms.slot_start) // slot
    return visit.page(
        "market.html",
        typed=Typed().model_dump() | dict(visit.typed),
        terms=terms,
        edges=[terms.slot_start + slot * (number + 1) for number in range(count)],
        balances=balances,
        projects=[each.project for each in balances if each.project != CLOUD],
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
