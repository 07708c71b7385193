"""When a node stops taking jobs, and when an idle one goes."""

from gridburst.autoscaler.decision.actions import Transition
from gridburst.autoscaler.decision.leases import DraftLease
from gridburst.autoscaler.decision.snapshot import Node, Snapshot
from gridburst.common.settings import Scaling
from gridburst.common.states import ARRIVING, NodeState
from gridburst.common.units import Moment, Seconds, duration

CONFIRM_SECONDS: Seconds = 10
"""How soon to look again at a node that is on its way out."""


def standing(
    lease: DraftLease,
    node: Node,
    cordoned_because: str | None,
    snapshot: Snapshot,
    scaling: Scaling,
) -> Transition | None:
    """The move, if any, of a node that has joined."""
    soon, scaling = snapshot.now + snapshot.blind_seconds, lease.timings(scaling)
    known = snapshot.queue is not None and snapshot.instances is not None
    if known and not lease.running and (reason := _why_retire(lease, node, soon, scaling)):
        return _move(node, NodeState.RETIRING, reason)
    if not cordoned_because and soon >= lease.granted.until - scaling.closing_seconds:
        cordoned_because = "its lease is about to end"
    if cordoned_because:
        return _move(node, NodeState.DRAINING, cordoned_because)
    if snapshot.queue and node.state in (NodeState.DRAINING, NodeState.RETIRING):
        return Transition(node.id, NodeState.REOPENING, "it is funded, and may take jobs again")
    return None


def cancellation(lease: DraftLease, node: Node, snapshot: Snapshot) -> Transition | None:
    """The move, if any, of a node that has not joined: no job may be left for it."""
    known = snapshot.queue is not None and snapshot.instances is not None
    paid_ahead = not node.meter.per_second or snapshot.now < node.meter.boundary(0)
    if not known or paid_ahead or lease.wanted or node.state is NodeState.LAUNCHING:
        return None
    # Once Grid Engine has a host for it, a job could land there at any moment.
    to = NodeState.RETIRING if node.state is NodeState.JOINING else NodeState.TERMINATING
    return Transition(node.id, to, "no waiting job needs it any more")


def _why_retire(lease: DraftLease, node: Node, soon: Moment, scaling: Scaling) -> str | None:
    if node.cordoned_because:
        return f"it is idle, and {node.cordoned_because}"
    if node.meter.per_second:
        return None if lease.wanted else "it is idle, and bills by the second"
    boundary = node.meter.boundary(lease.claim.start + 1)
    # A job that is only expected keeps the node into the margin, but never over the boundary.
    margin = scaling.closing_seconds if lease.wanted else scaling.retire_margin
    if soon >= boundary - margin:
        return f"it is idle, and would bill again in {duration(boundary - lease.claim.start)}"
    return None


def _move(node: Node, to: NodeState, reason: str) -> Transition | None:
    return None if node.state is to else Transition(node.id, to, reason)


def due_moments(lease: DraftLease, now: Moment, scaling: Scaling) -> list[Moment]:
    """The moments at which this node needs a tick, wherever the regular ones fall."""
    claim, node, scaling = lease.granted, lease.node, lease.timings(scaling)
    moments = [
        now + scaling.interval,  # a cron schedule may have long gaps
        claim.until - scaling.closing_seconds,
        (claim.told_until or claim.until) - scaling.shutdown_seconds,
    ]
    if not claim.meter.per_second:
        boundary = claim.meter.boundary(now + 1)
        for ahead in (boundary, boundary + claim.meter.period_seconds):
            moments += [ahead - scaling.retire_margin, ahead - scaling.closing_seconds]
    if node and node.state in ARRIVING:
        moments.append(claim.meter.started_at + scaling.join_deadline)
    return moments
