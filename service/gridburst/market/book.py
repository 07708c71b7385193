"""Put the open orders into the mechanism's terms, and its fills into contracts.

A pool is traded in whole nodes there, so that no two buyers share one. Each time slot's ask
includes a node's boot, but a contract pays for only one.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import groupby
from typing import NamedTuple

from sqlalchemy.orm import Session

from gridburst.common.units import HOUR, Micros, Moment, dollars, round_up
from gridburst.market.auction.orders import MAX_DOLLARS, Book, Buy, Item, Sell
from gridburst.market.auction.outcome import Fill
from gridburst.market.capacity import open_orders, unsold
from gridburst.market.cloud import Cloud, reprice
from gridburst.market.credits import CLOUD
from gridburst.market.tables import (
    LOCAL,
    ContractRow,
    ContractState,
    Lot,
    OrderRow,
    Side,
    TradeRow,
    Venue,
)
from gridburst.market.timetable import Timetable


class Deal(NamedTuple):
    """A contract and its trades, not yet stored."""

    contract: ContractRow
    trades: list[TradeRow]


class OrderBook:
    def __init__(self, session: Session, venue: Venue, timetable: Timetable, cloud: Cloud) -> None:
        self._venue = venue
        self._timetable = timetable
        self._cloud = cloud
        current = timetable.current
        self._slots = range(current, current + 1) if venue is Venue.SPOT else timetable.future
        self._unsold = unsold(session, timetable)
        self._sells = {str(order.id): order for order in open_orders(session, Side.SELL)}
        self._buys = {
            str(order.id): order
            for order in open_orders(session, Side.BUY)
            if order.market is venue and order.expires_at > timetable.now
        }

    def book(self, without: Collection[int]) -> Book:
        buys = (self._buy(order) for order in self._buys.values() if order.id not in without)
        sells = (*self._local_sells(), *self._cloud_sells())
        # Its size was limited as the orders came in, where someone could be told.
        return Book.model_construct(
            k=self._timetable.market.k, sells=sells, buys=tuple(filter(None, buys))
        )

    def deals(self, fills: Iterable[Fill]) -> dict[int, list[Deal]]:
        """Turn fills into contracts, grouped by winning order, the most valuable first."""
        by_item = defaultdict(list)
        for fill in sorted(fills, key=lambda fill: -(self._buys[fill.buyer].value or 0)):
            by_item[fill.buyer, fill.item].append(fill)
        deals = defaultdict(list)
        for (buyer, _), parts in by_item.items():
            order = self._buys[buyer]
            for run in _runs(sorted({fill.slot for fill in parts})):
                deals[order.id].append(self._deal(order, [f for f in parts if f.slot in run]))
        return deals

    def _buy(self, order: OrderRow) -> Buy | None:
        items = tuple(filter(None, map(self._item, order.items)))
        if len(items) < len(order.items):
            return None
        value = Decimal(dollars((order.value or 0) + sum(map(self._overstated, items))))
        return Buy(id=str(order.id), value=min(value, Decimal(MAX_DOLLARS)), items=items)

    def _overstated(self, item: Item) -> Micros:
        """Return how far the asks are sure to exceed the cost of an item's nodes."""
        if item.service not in self._cloud.pools or item.run_length == 1:
            return 0
        start = self._timetable.start(item.first_slot)
        one, whole = (
            sum(self._cloud.cost(item.service, start, end).values())
            for end in (self._timetable.start(item.first_slot + n) for n in (1, item.length))
        )
        return int(item.quantity) * (one * item.length - whole)

    def _item(self, lot: Lot) -> Item | None:
        window = self._timetable.within(lot.start, lot.end)
        window = range(max(window.start, self._slots.start), min(window.stop, self._slots.stop))
        if len(window) < (length := -(-lot.length // self._timetable.market.slot)):
            return None
        return Item(
            service=lot.service,
            quantity=Decimal(-(-lot.slots // self._unit(lot.service))),
            first_slot=window[0],
            last_slot=window[-1],
            length=length,
            contiguous=lot.contiguous,
        )

    def _local_sells(self) -> Iterator[Sell]:
        for (order, slot), slots in self._unsold.items():
            if slot in self._slots:
                start, end = self._span(LOCAL, slot)
                ask = round_up((self._sells[str(order)].price or 0) * (end - start), HOUR) // HOUR
                yield _sell(str(order), LOCAL, slot, slots, ask)

    def _cloud_sells(self) -> Iterator[Sell]:
        cloud, grace = self._cloud, self._timetable.market.grace
        for pool in cloud.pools:
            for slot in self._slots:
                start, end = self._span(pool, slot)
                in_time = cloud.ready_at <= start < end - grace
                if in_time and (nodes := cloud.nodes_for_sale(pool, start, end)) > 0:
                    yield _sell(
                        CLOUD, pool, slot, nodes, sum(cloud.cost(pool, start, end).values())
                    )

    def _deal(self, order: OrderRow, fills: Sequence[Fill]) -> Deal:
        trades, service = [self._trade(fill) for fill in fills], fills[0].service
        start, end = min(each.start for each in trades), max(each.end for each in trades)
        contract = ContractRow(
            state=ContractState.AGREED,
            order=order.id,
            project=order.project,
            service=service,
            slots=sum(each.slots for each in trades if each.start == start),
            start=start,
            end=end,
            amount=sum(each.amount for each in trades),
        )
        if service != LOCAL:
            contract.nodes = contract.holds = contract.slots // self._unit(service)
            contract.hold = self._cloud.cost(service, start, end)
            reprice(contract, trades, contract.nodes * sum(contract.hold.values()))
        return Deal(contract, trades)

    def _trade(self, fill: Fill) -> TradeRow:
        sell = self._sells.get(fill.seller.partition("/")[0])
        start, end = self._span(fill.service, fill.slot)
        return TradeRow(
            sell=sell.id if sell else None,
            seller=sell.project if sell else CLOUD,
            market=self._venue,
            slots=int(fill.quantity) * self._unit(fill.service),
            start=start,
            end=end,
            amount=fill.amount,
        )

    def _span(self, service: str, slot: int) -> tuple[Moment, Moment]:
        """Return a time slot's start and end. The spot market sells only what is left of it."""
        start, end = self._timetable.start(slot), self._timetable.start(slot + 1)
        if self._venue is Venue.SPOT:
            start = self._timetable.now if service == LOCAL else self._cloud.ready_at
        return start, end

    def _unit(self, service: str) -> int:
        return self._cloud.pools[service].slots if service in self._cloud.pools else 1


def _sell(seller: str, service: str, slot: int, quantity: int, ask: Micros) -> Sell:
    return Sell(
        id=f"{seller}/{service}/{slot}",
        service=service,
        quantity=Decimal(min(quantity, 10**6)),
        first_slot=slot,
        last_slot=slot,
        unit_price=Decimal(dollars(ask)),
    )


def _runs(slots: Sequence[int]) -> Iterator[set[int]]:
    """The unbroken stretches of these sorted slots."""
    for _, run in groupby(enumerate(slots), key=lambda pair: pair[1] - pair[0]):
        yield {slot for _, slot in run}
