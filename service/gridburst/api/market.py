from datetime import datetime
from decimal import Decimal
from typing import Annotated, Literal

from fastapi import APIRouter, Body, Depends
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from gridburst.api.context import IdempotencyKey, Name, TheCaller, TheSite, TheWindow
from gridburst.auth.tokens import Caller
from gridburst.common import fields
from gridburst.common.units import Moment, micros
from gridburst.market import orders, projects, reports, views
from gridburst.market.tables import LOCAL, ContractState, OrderState
from gridburst.market.timetable import ItemRequest
from gridburst.site import Site
from gridburst.store.paging import Page

MOST_ITEMS = 10
MOST_SLOTS = 10**6
MOST_TRADERS = 200

Dollars = Annotated[Decimal, Field(ge=0, le=10**9, decimal_places=6)]
Slots = Annotated[int, Field(strict=True, ge=0, le=MOST_SLOTS)]
User = Annotated[str, Field(pattern=r"^\w[\w.$-]*$", max_length=64)]


def _enabled(site: TheSite, _: TheCaller) -> None:
    reports.require_enabled(site.settings)


_trading = APIRouter(prefix="/market", dependencies=[Depends(_enabled)])
# Contracts outlast the market, and their buyers must still find their reservations.
_lasting = APIRouter(prefix="/market")


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Grant(_Body):
    project: fields.Name
    credits: Decimal = Field(
        default=Decimal(0), ge=-(10**9), le=10**9, decimal_places=6, description="dollars to add"
    )
    slots: Slots | None = Field(default=None, description="the local slots that it now holds")
    traders: list[User] | None = Field(default=None, max_length=MOST_TRADERS, description="to add")
    remove_traders: list[User] = Field(default=[], max_length=MOST_TRADERS)


class _Stretch(_Body):
    slots: Slots = Field(gt=0)
    start: AwareDatetime | None = Field(default=None, description="by default, now")
    end: AwareDatetime | None = Field(default=None, description="by default, after one time slot")

    def request(self) -> ItemRequest:
        return ItemRequest(self.slots, _moment(self.start), _moment(self.end))


class NewItem(_Stretch):
    service: fields.Name = Field(default=LOCAL, description="`local`, or a pool")
    length: fields.PositiveDuration | None = Field(
        default=None, description="the seconds wanted within the window; by default, all of it"
    )
    contiguous: bool = Field(default=False, description="for work that cannot be suspended")

    def request(self) -> ItemRequest:
        start, end = _moment(self.start), _moment(self.end)
        return ItemRequest(self.slots, start, end, self.service, self.length, self.contiguous)


class NewBuy(_Body):
    side: Literal["buy"]
    project: fields.Name
    value: Dollars = Field(description="the most that it pays for all of the items")
    items: list[NewItem] = Field(min_length=1, max_length=MOST_ITEMS)

    def place(self, site: Site, caller: Caller, key: str | None = None) -> views.Order:
        requests = [item.request() for item in self.items]
        return orders.buy(site, caller, self.project, micros(self.value), requests, key)


class NewSell(_Stretch):
    side: Literal["sell"]
    project: fields.Name
    price: Dollars = Field(le=10_000, description="the least that it takes for a slot-hour")

    def place(self, site: Site, caller: Caller, key: str | None = None) -> views.Order:
        return orders.sell(site, caller, self.project, micros(self.price), self.request(), key)


@_trading.get("")
def get_market(site: TheSite) -> views.Market:
    """What can be traded, and for when."""
    return reports.terms(site)


@_trading.post("/grants")
def grant(site: TheSite, caller: TheCaller, grant: Grant) -> views.Balance:
    """`credits` and `traders` are added, and `credits` may be negative. `slots` are replaced."""
    amount, added, removed = micros(grant.credits), grant.traders or (), grant.remove_traders
    return projects.grant(site, caller, grant.project, amount, grant.slots, added, removed)


@_lasting.get("/balances")
def list_balances(site: TheSite, caller: TheCaller, window: TheWindow) -> Page[views.Balance]:
    return window.of_list(projects.balances(site, caller), lambda balance: balance)


@_trading.post("/orders", status_code=201)
def place_order(
    site: TheSite,
    caller: TheCaller,
    order: Annotated[NewBuy | NewSell, Body(discriminator="side")],
    idempotency_key: IdempotencyKey = None,
) -> views.Order:
    """An order for the current time slot is cleared before the answer.

    A repeated `Idempotency-Key` returns the first order.
    """
    return order.place(site, caller, idempotency_key)


@_trading.get("/orders")
def list_orders(
    site: TheSite, caller: TheCaller, window: TheWindow, state: OrderState | None = None
) -> Page[views.Order]:
    return orders.list_orders(site, caller, state, window)


@_trading.get("/orders/{id}")
def get_order(site: TheSite, caller: TheCaller, id: Name) -> views.Order:
    return orders.get_order(site, caller, id)


@_trading.post("/orders/{id}/cancel")
def cancel_order(site: TheSite, caller: TheCaller, id: Name) -> views.Order:
    return orders.cancel(site, caller, id)


@_lasting.get("/contracts")
def list_contracts(
    site: TheSite, caller: TheCaller, window: TheWindow, state: ContractState | None = None
) -> Page[views.Contract]:
    return reports.list_contracts(site, caller, state, window)


@_trading.get("/prices")
def list_prices(site: TheSite, window: TheWindow) -> Page[views.Price]:
    """For the last 168 time slots, and those to come."""
    return window.of_list(reports.prices(site), lambda price: price)


router = APIRouter(tags=["market"])
router.include_router(_trading)
router.include_router(_lasting)


def _moment(moment: datetime | None) -> Moment | None:
    return int(moment.timestamp()) if moment else None
