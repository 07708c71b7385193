"""Nodes that were promised in advance: when they launch, and when they may take jobs.

A booking's money is held when it is made. Each launch turns one node's hold into a lease that
lasts to the booking's end, so its nodes need no renewal and are no room for waiting jobs. Once
the booking is over or called off, they are ordinary nodes.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

from gridburst.autoscaler.decision.actions import Launch, Transition
from gridburst.autoscaler.decision.leases import DraftLease
from gridburst.autoscaler.decision.offerings import Offering, Offerings
from gridburst.autoscaler.decision.snapshot import CapacityReservation, Node, Snapshot
from gridburst.budget.allocator import Allocator, Claim
from gridburst.cluster.host_types import PoolHostType
from gridburst.common.settings import Pool, Scaling
from gridburst.common.states import SERVING, NodeState
from gridburst.common.units import Micros, Moment, Seconds


def lead_seconds(scaling: Scaling) -> Seconds:
    """A node launches so long before its booking: to boot, be admitted, and be seen to join."""
    return scaling.boot_time + 2 * scaling.interval


def node_cost(pool: Pool, start: Moment, end: Moment, scaling: Scaling) -> dict[Moment, Micros]:
    """By day, all that one node bills in order to serve from `start` to `end`."""
    meter = pool.meter(start - lead_seconds(scaling))
    return meter.cost_by_day(meter.started_at, meter.boundary(end + scaling.closing_seconds))


class Bookings:
    def __init__(self, snapshot: Snapshot, scaling: Scaling, allocator: Allocator) -> None:
        self._snapshot = snapshot
        self._scaling = scaling
        self._allocator = allocator
        self._bookings = {reservation.id: reservation for reservation in snapshot.reservations}
        self._nodes: dict[Node, CapacityReservation] = {}

    def take_from(self, fleet: dict[Node, DraftLease]) -> dict[Node, DraftLease]:
        """Move the booked nodes out of the fleet, each with the whole of its lease."""
        taken = {}
        for node in list(fleet):
            if reservation := self._bookings.get(node.reservation or 0):
                self._nodes[node], shortened = reservation, fleet.pop(node).claim
                claim = shortened._replace(until=node.lease_until)
                self._allocator.commit(claim, replacing=shortened)
                taken[node] = DraftLease(claim, claim, node, wanted=True)
        return taken

    def launches(self, host_types: Sequence[PoolHostType], shop: Offerings) -> list[Launch]:
        """A node that is lost before the reservation is replaced, if the cap has room for it."""
        snapshot = self._snapshot
        if snapshot.halted_because or snapshot.instances is None or snapshot.queue is None:
            return []
        priced = {each.pool.name: each for each in host_types if each.pool.price_per_hour}
        having = Counter(each.id for node, each in self._nodes.items() if not node.cordoned_because)
        launches: list[Launch] = []
        for reservation in snapshot.reservations:
            is_due = snapshot.now >= self._launch_at(reservation) and not reservation.is_reserved
            if is_due and (host_type := priced.get(reservation.pool)):
                missing = reservation.nodes - having[reservation.id]
                count = int(min(missing, snapshot.launch_limit - len(launches)))
                launches += self._launch(reservation, count, host_type, shop)
        return launches

    def transitions(self) -> Iterator[Transition]:
        """Grid Engine fills any open slot, so a node is open only while it is reserved."""
        for node, reservation in self._nodes.items():
            if cordoned_because := node.cordoned_because or self._why_closed(reservation):
                if node.state in SERVING - {NodeState.DRAINING}:
                    yield Transition(node.id, NodeState.DRAINING, cordoned_because)
            elif node.state is NodeState.DRAINING:
                yield Transition(
                    node.id, NodeState.REOPENING, "its slots are reserved for the buyer"
                )

    def due_moments(self) -> Iterator[Moment]:
        for reservation in self._snapshot.reservations:
            yield from (self._launch_at(reservation), self._close_at(reservation), reservation.end)
            if self._snapshot.now >= self._launch_at(
                reservation
            ):  # a cron schedule may have long gaps
                yield self._snapshot.now + self._scaling.interval

    def _why_closed(self, reservation: CapacityReservation) -> str | None:
        if self._snapshot.now + self._snapshot.blind_seconds >= self._close_at(reservation):
            return "its booking is about to end"
        return None if reservation.is_reserved else "it waits for its reservation"

    def _close_at(self, reservation: CapacityReservation) -> Moment:
        return reservation.end - self._scaling.shutdown_seconds

    def _launch_at(self, reservation: CapacityReservation) -> Moment:
        return reservation.start - lead_seconds(self._scaling)

    def _launch(
        self, reservation: CapacityReservation, count: int, host_type: PoolHostType, shop: Offerings
    ) -> Iterator[Launch]:
        now, pool, payer = self._snapshot.now, host_type.pool, reservation.payer
        offer = Offering(host_type, pool.meter(now), nodes=1, slots_used=pool.slots)
        until = offer.meter.boundary(reservation.end + self._scaling.closing_seconds)
        claim, reason = Claim(offer.meter, payer, now, until), f"{payer.project} has booked it"
        for launched in range(count):
            hold = reservation.hold if launched < reservation.holds else {}
            if (subnet := shop.subnet_for(offer)) is None or not self._allocator.redeem(
                claim, hold
            ):
                return
            shop.sell(offer, subnet)
            yield Launch(
                pool, subnet, host_type.values, payer, until, until, reason, reservation.id
            )
