"""The free slots that waiting tasks can count on."""

from collections.abc import Mapping
from typing import Any

from gridburst.autoscaler.decision.leases import DraftLease
from gridburst.autoscaler.decision.snapshot import Node, Snapshot
from gridburst.cluster.host_types import local_instance
from gridburst.cluster.matching import Matcher
from gridburst.cluster.placement import Bins
from gridburst.cluster.queue import Queue
from gridburst.common.states import ARRIVING, SERVING, NodeState


def free_slots(
    snapshot: Snapshot, leases: Mapping[Node, DraftLease], matcher: Matcher
) -> Bins[Any]:
    """Return the free slots in the order in which Grid Engine fills them: local, running, booting.

    A bin's place is its node, or None for a local host.
    """
    bins: Bins[Node | None] = Bins(matcher)
    hosts, config = (listing := snapshot.queue or Queue()).hosts, listing.config
    cloud_hosts = {node.host for node in snapshot.nodes}
    for name, local in hosts.items():
        if name in cloud_hosts or local.slots_left == 0 or matcher.is_taken_whole(local.work):
            continue
        last = None
        for queue, offer in local.offers.items():
            if offer.free_slots > 0:
                instance = local_instance(name, local, queue, config)
                last = bins.add(None, instance, offer.free_slots, beside=last)

    by_pool = {each.pool.name: each for each in matcher.pools}
    for node in sorted(leases, key=lambda node: node.state in ARRIVING):
        host, lease = hosts.get(node.host or ""), leases[node]
        if node.cordoned_because or (node.state in SERVING and host and not host.reachable):
            continue
        if node.state is NodeState.READY:
            free = host.free_slots if host else 0
        else:  # its queues are closed or not there yet, so Grid Engine counts nothing as free
            free = node.slots - lease.used_slots
        host_type = by_pool.get(node.pool)
        if host_type and free > 0 and not matcher.is_taken_whole(lease.running):
            bins.add(node, host_type, free).use(matcher.taken_by(lease.running, host_type))
    return bins
