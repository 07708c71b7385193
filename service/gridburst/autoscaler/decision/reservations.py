"""Launch, open and close the nodes of capacity reservations: nodes that were promised in advance.

A reservation's money is held when it is made. Each launch turns one node's hold into a lease that
lasts to the reservation's end, so its nodes need no renewal and offer no slots to waiting jobs.
Once the reservation is over or called off, they are ordinary nodes.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from gridburst.autoscaler.decision.actions import Launch, Transition
from gridburst.autoscaler.decision.leases import DraftLease
from gridburst.autoscaler.decision.offerings import Offerings
from gridburst.autoscaler.decision.snapshot import CapacityReservation, Node, Snapshot
from gridburst.budget.allocator import Allocator
from gridburst.cluster.host_types import pool_host_types
from gridburst.cluster.queue import Queue
from gridburst.common.pools import Pool
from gridburst.common.settings import Scaling, Settings
from gridburst.common.states import SERVING, NodeState
from gridburst.common.units import Micros, Moment, Seconds


class Reserved(NamedTuple):
    launches: Sequence[Launch]
    transitions: Sequence[Transition]
    due_at: Sequence[Moment]


def honour_reservations(
    snapshot: Snapshot, settings: Settings, leases: Sequence[DraftLease], allocator: Allocator
) -> Reserved:
    """Launch, open and close reserved nodes. `leases` are those of the ones that exist."""
    scaling, nodes = settings.scaling, [lease.node for lease in leases if lease.node]
    by_id, due_at = {each.id: each for each in snapshot.reservations}, []
    for each in snapshot.reservations:
        launch_at = each.start - lead_seconds(scaling)
        due_at += [launch_at, each.end - scaling.shutdown_seconds, each.end]
        if snapshot.now >= launch_at:  # a cron schedule may have long gaps
            due_at.append(snapshot.now + scaling.interval)
    transitions = (_gate(node, by_id[node.reservation or 0], snapshot, scaling) for node in nodes)
    launches = _launches(snapshot, settings, nodes, allocator) if by_id and snapshot.may_buy else []
    return Reserved(launches, [*filter(None, transitions)], due_at)


def lead_seconds(scaling: Scaling) -> Seconds:
    """Return how early a reserved node launches: it must boot, be admitted, and be seen to join."""
    return scaling.boot_time + 2 * scaling.interval


def node_cost(pool: Pool, start: Moment, end: Moment, scaling: Scaling) -> dict[Moment, Micros]:
    """Return, by day, all that one node bills in order to serve from `start` to `end`."""
    meter = pool.meter(start - lead_seconds(scaling))
    return meter.cost_by_day(meter.started_at, meter.boundary(end + scaling.closing_seconds))


def _launches(
    snapshot: Snapshot, settings: Settings, nodes: Sequence[Node], allocator: Allocator
) -> list[Launch]:
    """Launch the missing nodes. One lost before the start is replaced, if the cap allows."""
    now, scaling, config = snapshot.now, settings.scaling, (snapshot.queue or Queue()).config
    host_types = pool_host_types(settings.priced_pools(snapshot.prices), config, settings.grid)
    priced = {each.pool.name: each for each in host_types if each.pool.price_per_hour}
    having = Counter(node.reservation for node in nodes if not node.cordoned_because)
    offerings, launches = Offerings(snapshot, settings), list[Launch]()
    for each in snapshot.reservations:
        is_due = now >= each.start - lead_seconds(scaling) and not each.is_reserved
        if not (is_due and (host_type := priced.get(each.pool))):
            continue
        pool, payer, reason = host_type.pool, each.payer, f"{each.payer.project} has booked it"
        until = (meter := pool.meter(now)).boundary(each.end + scaling.closing_seconds)
        count = int(min(each.nodes - having[each.id], snapshot.launch_limit - len(launches)))
        for number in range(count):
            subnet, hold = offerings.subnet_for(pool, 1), each.hold if number < each.holds else {}
            if subnet is None or not allocator.redeem(meter, until, payer, hold):
                break
            offerings.take(pool, subnet, 1)
            terms = (payer, {payer: until}, until, until)
            launches.append(Launch(pool, subnet, host_type.values, *terms, reason, each.id))
    return launches


def _gate(
    node: Node, reservation: CapacityReservation, snapshot: Snapshot, scaling: Scaling
) -> Transition | None:
    """Open a node only while Grid Engine keeps its slots for the buyer, or any job would get it."""
    cause = node.cordoned_because
    if snapshot.now + snapshot.blind_seconds >= reservation.end - scaling.shutdown_seconds:
        cause = cause or "its booking is about to end"
    elif not reservation.is_reserved:
        cause = cause or "it waits for its reservation"
    if cause and node.state in SERVING - {NodeState.DRAINING}:
        return Transition(node.id, NodeState.DRAINING, cause)
    if not cause and node.state is NodeState.DRAINING:
        return Transition(node.id, NodeState.REOPENING, "its slots are reserved for the buyer")
    return None
