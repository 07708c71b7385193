"""The free slots that waiting tasks can count on."""

from collections.abc import Mapping, Sequence
from itertools import islice

from gridburst.autoscaler.decision.demand import Demand
from gridburst.autoscaler.decision.leases import DraftLease, Leases
from gridburst.autoscaler.decision.provisioning import Supply
from gridburst.autoscaler.decision.snapshot import Node, Snapshot
from gridburst.cluster.host_types import PoolHostType, local_host_type
from gridburst.cluster.matching import Matcher
from gridburst.cluster.placement import Bins
from gridburst.common.settings import Grid
from gridburst.common.states import ARRIVING, SERVING, NodeState

CLOSING_SAMPLE = 50
"""A node's next job is one of the first in the queue, so only this many are tried."""


def closures(
    fleet: Mapping[Node, DraftLease],
    host_types: Sequence[PoolHostType],
    waiting: Sequence[Demand],
    leases: Leases,
) -> dict[Node, str | None]:
    """Grid Engine fills any free slot, so a node that can see no waiting job through must close."""
    in_use = {node.pool for node in fleet}
    candidates = {
        each.pool.name: list(
            islice((d.work for d in waiting if each in d.need.pools), CLOSING_SAMPLE)
        )
        for each in host_types
        if each.pool.name in in_use
    }
    closed = {node: node.cordoned_because for node in fleet}
    for node, lease in fleet.items():
        if closed[node] or node.state in ARRIVING or not candidates.get(node.pool):
            continue
        is_full = lease.used_slots >= node.slots
        if not any(leases.could_finish(lease, work, is_full) for work in candidates[node.pool]):
            closed[node] = "the budget could not see another job through on it"
    return closed


def free_rooms(
    snapshot: Snapshot,
    fleet: Mapping[Node, DraftLease],
    host_types: Sequence[PoolHostType],
    matcher: Matcher,
    grid: Grid,
) -> Supply:
    """In the order in which Grid Engine will fill them: local, running, booting."""
    rooms: Supply = Bins(matcher)
    hosts = snapshot.queue.hosts if snapshot.queue else {}
    cloud_hosts = {node.host for node in snapshot.nodes}
    for name, local in hosts.items():
        if name not in cloud_hosts and local.free_slots and not matcher.is_taken_whole(local.work):
            rooms.add(None, local_host_type(name, local, grid), local.free_slots)

    by_pool = {each.pool.name: each for each in host_types}
    for node in sorted(fleet, key=lambda node: node.state in ARRIVING):
        host, lease = hosts.get(node.host or ""), fleet[node]
        if node.state in SERVING and host and not host.reachable:
            continue
        if node.state is NodeState.READY:
            free = host.free_slots if host else 0
        else:  # its queues are closed or not there yet, so Grid Engine counts nothing as free
            free = node.slots - lease.used_slots
        host_type = by_pool.get(node.pool)
        if host_type and free > 0 and not matcher.is_taken_whole(lease.running):
            rooms.add(lease, host_type, free).use(matcher.taken_by(lease.running, host_type))
    return rooms
