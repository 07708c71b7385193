"""What the API, the CLI and the dashboard show of the market."""

from datetime import datetime

from pydantic import Field

from gridburst.market.tables import ContractState, OrderState, Side, Venue
from gridburst.store.paging import Money, View


class Market(View):
    slot_seconds: int
    services: list[str]
    slot_start: datetime = Field(description="of the current slot, which the spot market trades")
    next_round_at: datetime
    forward_start: datetime = Field(description="the earliest moment that the next round sells")
    horizon_end: datetime


class Balance(View):
    project: str = Field(examples=["physics"])
    available: Money
    escrowed: Money = Field(description="for open bids, and for contracts that have not ended")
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


class Contract(View):
    id: str = Field(validation_alias="label", examples=["c3"])
    order: str = Field(validation_alias="order_label", examples=["o7"])
    project: str
    state: ContractState
    reason: str | None
    service: str
    slots: int
    start: datetime
    end: datetime
    amount: Money
    reservation: int | None = Field(description="for `qsub -ar`, while it is delivered")


class Price(View):
    service: str
    market: Venue
    start: datetime = Field(description="of the time slot")
    slots: int = Field(description="that were traded")
    price: Money = Field(description="the mean, for a slot-hour")
