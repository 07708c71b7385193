"""Nodes that were promised in advance: when they launch, and when they may take jobs.

A booking's money is held when it is made. Each launch turns one node's hold into a lease that
lasts to the booking's end, so its nodes need no renewal and are no room for waiting jobs. Once
the booking is over or called off, they are ordinary nodes.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

from gridburst.core.actions import Launch, Move
from gridburst.core.leases import Tenancy
from gridburst.core.platforms import PoolPlatform
from gridburst.core.purse import Claim, Purse
from gridburst.core.settings import Pool, Scaling
from gridburst.core.shop import Offer, Shop
from gridburst.core.snapshot import Booking, Node, Snapshot
from gridburst.core.states import SERVING, NodeState
from gridburst.core.units import Micros, Moment, Seconds


def lead_seconds(scaling: Scaling) -> Seconds:
    """A node launches so long before its booking: to boot, be admitted, and be seen to join."""
    return scaling.boot_time + 2 * scaling.interval


def node_cost(pool: Pool, start: Moment, end: Moment, scaling: Scaling) -> dict[Moment, Micros]:
    """By day, all that one node bills in order to serve from `start` to `end`."""
    meter = pool.meter(start - lead_seconds(scaling))
    return meter.cost_by_day(meter.started_at, meter.boundary(end + scaling.closing_seconds))


class Bookings:
    def __init__(self, snapshot: Snapshot, scaling: Scaling, purse: Purse) -> None:
        self._snapshot = snapshot
        self._scaling = scaling
        self._purse = purse
        self._bookings = {booking.id: booking for booking in snapshot.bookings}
        self._nodes: dict[Node, Booking] = {}

    def take_from(self, fleet: dict[Node, Tenancy]) -> dict[Node, Tenancy]:
        """Move the booked nodes out of the fleet, each with the whole of its lease."""
        taken = {}
        for node in list(fleet):
            if booking := self._bookings.get(node.booking or 0):
                self._nodes[node], shortened = booking, fleet.pop(node).claim
                claim = shortened._replace(until=node.lease_until)
                self._purse.commit(claim, replacing=shortened)
                taken[node] = Tenancy(claim, claim, node, wanted=True)
        return taken

    def launches(self, platforms: Sequence[PoolPlatform], shop: Shop) -> list[Launch]:
        """A node that is lost before the reservation is replaced, if the cap has room for it."""
        snapshot = self._snapshot
        if snapshot.halted_because or snapshot.instances is None or snapshot.queue is None:
            return []
        priced = {each.pool.name: each for each in platforms if each.pool.price_per_hour}
        having = Counter(each.id for node, each in self._nodes.items() if not node.closed_because)
        launches: list[Launch] = []
        for booking in snapshot.bookings:
            is_due = snapshot.now >= self._launch_at(booking) and not booking.is_reserved
            if is_due and (platform := priced.get(booking.pool)):
                missing = booking.nodes - having[booking.id]
                count = int(min(missing, snapshot.launch_limit - len(launches)))
                launches += self._launch(booking, count, platform, shop)
        return launches

    def moves(self) -> Iterator[Move]:
        """Grid Engine fills any open slot, so a node is open only while it is reserved."""
        for node, booking in self._nodes.items():
            if closed_because := node.closed_because or self._why_closed(booking):
                if node.state in SERVING - {NodeState.DRAINING}:
                    yield Move(node.id, NodeState.DRAINING, closed_because)
            elif node.state is NodeState.DRAINING:
                yield Move(node.id, NodeState.REOPENING, "its slots are reserved for the buyer")

    def due_moments(self) -> Iterator[Moment]:
        for booking in self._snapshot.bookings:
            yield from (self._launch_at(booking), self._close_at(booking), booking.end)
            if self._snapshot.now >= self._launch_at(booking):  # a cron schedule may have long gaps
                yield self._snapshot.now + self._scaling.interval

    def _why_closed(self, booking: Booking) -> str | None:
        if self._snapshot.now + self._snapshot.blind_seconds >= self._close_at(booking):
            return "its booking is about to end"
        return None if booking.is_reserved else "it waits for its reservation"

    def _close_at(self, booking: Booking) -> Moment:
        return booking.end - self._scaling.shutdown_seconds

    def _launch_at(self, booking: Booking) -> Moment:
        return booking.start - lead_seconds(self._scaling)

    def _launch(
        self, booking: Booking, count: int, platform: PoolPlatform, shop: Shop
    ) -> Iterator[Launch]:
        now, pool, payer = self._snapshot.now, platform.pool, booking.payer
        offer = Offer(platform, pool.meter(now), nodes=1, slots_used=pool.slots)
        until = offer.meter.boundary(booking.end + self._scaling.closing_seconds)
        claim, reason = Claim(offer.meter, payer, now, until), f"{payer.project} has booked it"
        for launched in range(count):
            hold = booking.hold if launched < booking.holds else {}
            if (subnet := shop.subnet_for(offer)) is None or not self._purse.redeem(claim, hold):
                return
            shop.sell(offer, subnet)
            yield Launch(pool, subnet, platform.values, payer, until, until, reason, booking.id)
