"""What the API, the CLI and the dashboard show of the market."""

from datetime import datetime

from pydantic import Field

from gridburst.market.tables import ContractState, OrderState, Side, Venue
from gridburst.store.paging import Money, View


class GoingPrice(View):
    service: str
    price: Money | None = Field(
        description="for a slot-hour: of the latest local contract, or a pool's own rate"
    )
    node_slots: int | None = None
    node_cost: Money | None = Field(default=None, description="for one time slot, with its boot")


class Market(View):
    slot_seconds: int
    services: list[str]
    slot_start: datetime = Field(description="of the current slot, which the spot market trades")
    spot_end: datetime = Field(description="when the spot market closes for this slot")
    next_round_at: datetime
    forward_start: datetime = Field(description="the earliest moment that the next round sells")
    horizon_end: datetime
    going_prices: list[GoingPrice]


class Balance(View):
    project: str = Field(examples=["physics"])
    available: Money
    escrowed: Money = Field(description="for open bids, and for contracts that have not ended")
    due: Money = Field(description="for what it has sold, once those contracts have been kept")
    slots: int = Field(description="local ones that it may sell")
    traders: list[str]


class Item(View):
    service: str
    slots: int
    start: datetime
    end: datetime
    length: int = Field(description="the seconds that are wanted between `start` and `end`")
    contiguous: bool


class Order(View):
    id: str = Field(validation_alias="label", examples=["o7"])
    side: Side
    market: Venue
    project: str
    user: str
    state: OrderState
    reason: str | None
    items: list[Item]
    value: Money | None = Field(description="of a buy: the most that it pays in all")
    price: Money | None = Field(description="of a sell: the least that it takes for a slot-hour")
    placed_at: datetime
    expires_at: datetime


class Sale(View):
    """One offer's part of a contract."""

    order: str = Field(examples=["o6"])
    project: str
    slots: int = Field(description="the most at any one moment")
    start: datetime
    end: datetime
    amount: Money


class Contract(View):
    """To those who trade only for its sellers, `order`, `project` and `reservation` are null."""

    id: str = Field(validation_alias="label", examples=["c3"])
    order: str | None = Field(validation_alias="order_label", examples=["o7"])
    project: str | None = Field(description="that bought it")
    state: ContractState
    reason: str | None
    service: str
    slots: int
    start: datetime
    end: datetime
    amount: Money = Field(description="its price; to its sellers, their own part")
    reservation: int | None = Field(description="for `qsub -ar`, while it is delivered")
    sales: list[Sale] = Field(default=[], description="by the caller's projects")


class Price(View):
    service: str
    market: Venue
    start: datetime = Field(description="of the time slot")
    slots: int = Field(description="that were traded")
    price: Money = Field(description="the mean, for a slot-hour")
