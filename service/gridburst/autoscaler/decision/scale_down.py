"""Decide when a node stops taking jobs, and when an idle one goes."""

from collections.abc import Iterable

from gridburst.autoscaler.decision.actions import Transition
from gridburst.autoscaler.decision.leases import DraftLease
from gridburst.autoscaler.decision.snapshot import Node, Snapshot
from gridburst.common.settings import Scaling
from gridburst.common.states import NodeState
from gridburst.common.units import Moment, duration


def scale_down(
    snapshot: Snapshot, scaling: Scaling, leases: Iterable[DraftLease]
) -> list[Transition]:
    """Retire idle nodes, close and reopen others, and cancel booting ones that nothing needs."""
    transitions = (
        _of_joined(lease, node, snapshot, scaling)
        if lease.has_joined
        else _of_booting(lease, node, snapshot)
        for lease in leases
        if (node := lease.node)
    )
    return [*filter(None, transitions)]


def _of_joined(
    lease: DraftLease, node: Node, snapshot: Snapshot, scaling: Scaling
) -> Transition | None:
    soon, scaling = snapshot.now + snapshot.blind_seconds, lease.timings(scaling)
    is_idle = snapshot.is_complete and not (lease.running or lease.is_kept)
    if is_idle and (reason := _why_retire(lease, node, soon, scaling)):
        return _unless_there(node, NodeState.RETIRING, reason)
    cordon = node.cordoned_because
    if not cordon and soon >= lease.granted.until - scaling.closing_seconds:
        cordon = "its lease is about to end"
    if cordon:
        return _unless_there(node, NodeState.DRAINING, cordon)
    if snapshot.queue and node.state in (NodeState.DRAINING, NodeState.RETIRING):
        return Transition(node.id, NodeState.REOPENING, "it is funded, and may take jobs again")
    return None


def _of_booting(lease: DraftLease, node: Node, snapshot: Snapshot) -> Transition | None:
    paid_ahead = not node.meter.per_second or snapshot.now < node.meter.boundary(0)
    is_wanted = lease.wanted or lease.is_kept
    if not snapshot.is_complete or paid_ahead or is_wanted or node.state is NodeState.LAUNCHING:
        return None
    # Once Grid Engine has a host for it, a job could land there at any moment.
    to = NodeState.RETIRING if node.state is NodeState.JOINING else NodeState.TERMINATING
    return Transition(node.id, to, "no waiting job needs it any more")


def _why_retire(lease: DraftLease, node: Node, soon: Moment, scaling: Scaling) -> str | None:
    """Return why an idle node goes now, or None if keeping it costs nothing or a job needs it."""
    if node.cordoned_because:
        return f"it is idle, and {node.cordoned_because}"
    if node.meter.per_second:
        return None if lease.wanted else "it is idle, and bills by the second"
    boundary = node.meter.boundary(lease.claim.start + 1)  # the claim starts now
    # A job that is only expected keeps the node into the margin, but never over the boundary.
    margin = scaling.closing_seconds if lease.wanted else scaling.retire_margin
    if soon >= boundary - margin:
        return f"it is idle, and would bill again in {duration(boundary - lease.claim.start)}"
    return None


def _unless_there(node: Node, to: NodeState, reason: str) -> Transition | None:
    return None if node.state is to else Transition(node.id, to, reason)
