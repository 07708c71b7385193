"""The market's tables. A change here needs a migration under `migrations/versions`."""

from dataclasses import dataclass
from enum import StrEnum

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column

from gridburst.common.states import TRANSITIONS
from gridburst.common.units import Moment, Seconds
from gridburst.store.columns import Row, Value

LOCAL = "local"
"""The service of the site's own hosts. Every other service is a pool."""


class OrderState(StrEnum):
    OPEN = "open"
    WON = "won"
    REFUNDED = "refunded"  # it won, and then every one of its contracts was refunded
    CANCELLED = "cancelled"
    EXPIRED = "expired"


class ContractState(StrEnum):
    AGREED = "agreed"  # the price is in escrow; Grid Engine has no reservation for it
    DELIVERED = "delivered"
    FULFILLED = "fulfilled"  # it ran to its end, and the sellers were paid
    REFUNDED = "refunded"


TRANSITIONS[OrderState] = {
    OrderState.OPEN: {OrderState.WON, OrderState.CANCELLED, OrderState.EXPIRED},
    OrderState.WON: {OrderState.REFUNDED},
}
TRANSITIONS[ContractState] = {
    ContractState.AGREED: {ContractState.DELIVERED, ContractState.REFUNDED},
    ContractState.DELIVERED: set(ContractState) - {ContractState.DELIVERED},
}
BINDING = frozenset({ContractState.AGREED, ContractState.DELIVERED})


class Side(StrEnum):
    BUY = "buy"
    SELL = "sell"


class Venue(StrEnum):
    FORWARD = "forward"
    SPOT = "spot"


@dataclass(frozen=True, slots=True)
class Lot:
    """So many slots, for `length` seconds in all between `start` and `end`."""

    service: str
    slots: int
    start: Moment
    end: Moment
    length: Seconds
    contiguous: bool


class ProjectRow(Row):
    __tablename__ = "market_projects"

    name: Mapped[str] = mapped_column(primary_key=True)
    slots: Mapped[int]  # local ones, that it may sell at any moment
    traders: Mapped[list[str]]


class CreditRow(Row):
    """A change of credits, never edited or deleted. Only a grant changes the sum of all rows."""

    __tablename__ = "market_credits"

    id: Mapped[int] = mapped_column(primary_key=True)
    at: Mapped[int]
    project: Mapped[str] = mapped_column(index=True)
    available: Mapped[int]
    escrowed: Mapped[int]
    cause: Mapped[str]  # "grant", or the subject of an order or a contract


class OrderRow(Row):
    __tablename__ = "market_orders"
    __table_args__ = (Index(None, "user", "idempotency_key", unique=True),)

    id: Mapped[int] = mapped_column(primary_key=True)
    state: Mapped[OrderState] = mapped_column(index=True)
    reason: Mapped[str | None]
    side: Mapped[Side]
    market: Mapped[Venue]
    project: Mapped[str] = mapped_column(index=True)
    user: Mapped[str]
    items: Mapped[list[Lot]] = mapped_column(Value(list[Lot]))  # a sell has one
    value: Mapped[int | None]  # of a buy, in all
    price: Mapped[int | None]  # of a sell, per slot-hour
    placed_at: Mapped[int] = mapped_column(index=True)
    expires_at: Mapped[int]
    idempotency_key: Mapped[str | None]
    fingerprint: Mapped[str | None]  # of what was asked under that key

    @property
    def label(self) -> str:
        return f"o{self.id}"

    @property
    def subject(self) -> str:
        return f"order {self.label}"


class ContractRow(Row):
    """One unbroken stretch of one item. For a pool, it is also a capacity reservation."""

    __tablename__ = "market_contracts"

    id: Mapped[int] = mapped_column(primary_key=True)
    state: Mapped[ContractState] = mapped_column(index=True)
    reason: Mapped[str | None]
    order: Mapped[int] = mapped_column(ForeignKey("market_orders.id"), index=True)
    project: Mapped[str]
    service: Mapped[str]
    slots: Mapped[int]
    start: Mapped[int]
    end: Mapped[int] = mapped_column(index=True)
    amount: Mapped[int]
    reservation: Mapped[int | None]  # Grid Engine's number for it
    retry_at: Mapped[int] = mapped_column(default=0)
    confirmed_at: Mapped[int] = mapped_column(server_default="0", default=0)  # last seen usable
    impaired_since: Mapped[int | None]  # while its reservation cannot be used

    # `autoscaler.decision.snapshot.CapacityReservation` explains these.
    nodes: Mapped[int] = mapped_column(default=0)
    hold: Mapped[dict[int, int]] = mapped_column(Value(dict[int, int]), default=dict)
    holds: Mapped[int] = mapped_column(default=0)

    @property
    def label(self) -> str:
        return f"c{self.id}"

    @property
    def order_label(self) -> str:
        return f"o{self.order}"

    @property
    def subject(self) -> str:
        return f"contract {self.label}"


class TradeRow(Row):
    """One seller's part of a contract in one time slot."""

    __tablename__ = "market_trades"

    id: Mapped[int] = mapped_column(primary_key=True)
    contract: Mapped[int] = mapped_column(ForeignKey("market_contracts.id"), index=True)
    sell: Mapped[int | None] = mapped_column(ForeignKey("market_orders.id"), index=True)
    seller: Mapped[str]  # the cloud has no `sell` order
    market: Mapped[Venue]
    slots: Mapped[int]
    start: Mapped[int]
    end: Mapped[int] = mapped_column(index=True)
    amount: Mapped[int]
