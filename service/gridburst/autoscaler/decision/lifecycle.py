"""What has happened to each node, judged from EC2's listing, its heartbeats and its deadlines.

These rules need no reading of the queue, so they hold the cap when Grid Engine is down.
"""

from collections import defaultdict, deque
from collections.abc import Mapping
from typing import NamedTuple

from gridburst.autoscaler.decision.actions import Settlement, Transition
from gridburst.autoscaler.decision.snapshot import Node, Snapshot
from gridburst.cluster.instances import Instance, Power
from gridburst.common.settings import Scaling
from gridburst.common.states import ARRIVING, NodeState
from gridburst.common.units import MINUTE, Seconds, duration

LISTING_LAG: Seconds = 5 * MINUTE
"""EC2 may take this long to list an instance, so until then absence proves nothing."""
LISTING_MEMORY: Seconds = 45 * MINUTE
"""EC2 forgets an ended instance after about an hour, so after that absence proves nothing."""


class NodeChecks(NamedTuple):
    settlements: Mapping[str, Settlement]  # by node, for every node
    transitions: Mapping[str, Transition]  # by node
    orphans: tuple[Instance, ...]


class _Check(NamedTuple):
    settlement: Settlement
    transition: Transition | None = None


def check_nodes(snapshot: Snapshot, scaling: Scaling) -> NodeChecks:
    """Find how long each node is to be charged for, and which have joined, failed or ended."""
    instances, orphans = match_instances(snapshot)
    checks = {n.id: _check(n, instances.get(n.id), snapshot, scaling) for n in snapshot.nodes}
    return NodeChecks(
        {node: check.settlement for node, check in checks.items()},
        {node: check.transition for node, check in checks.items() if check.transition},
        orphans,
    )


def match_instances(snapshot: Snapshot) -> tuple[dict[str, Instance], tuple[Instance, ...]]:
    """Return each node's instance, and the orphans: instances that belong to no node.

    The instances of a batch are alike, so they go to its nodes in order, as they are listed.
    """
    unmatched = {instance.id: instance for instance in snapshot.instances or ()}
    matched = {
        node.id: unmatched.pop(node.instance_id)
        for node in snapshot.nodes
        if node.instance_id in unmatched
    }
    by_batch = defaultdict[str, deque[str]](deque)
    for instance in unmatched.values():
        by_batch[instance.batch].append(instance.id)
    for node in snapshot.nodes:
        if not node.instance_id and (spare := by_batch.get(node.batch or node.id)):
            matched[node.id] = unmatched.pop(spare.popleft())
    return matched, tuple(unmatched.values())


def _check(node: Node, instance: Instance | None, snapshot: Snapshot, scaling: Scaling) -> _Check:
    if node.state is NodeState.VACATING:
        return _Check(Settlement(node.id, node.settled_until, ended=True))
    if not snapshot.clock_is_checked:  # if it is ahead, every lease would seem to have run out
        return _Check(Settlement(node.id, node.settled_until))
    scaling = scaling.with_margin(node.retire_margin)
    if instance and instance.power is not Power.ON:
        return _ended(node, instance, snapshot, scaling)
    if not instance and node.state is NodeState.LAUNCHING:
        return _unanswered(node, snapshot)

    # An instance that we cannot see is taken to have run, but not past its own timer.
    until = snapshot.now if instance else min(snapshot.now, node.told_until)
    settlement = Settlement(node.id, until if node.ended_at is None else node.settled_until)
    if not instance and snapshot.instances is not None and _long_silent(node, snapshot):
        if node.state is NodeState.TERMINATING:
            gone = Transition(node.id, NodeState.VACATING, "EC2 no longer knows its instance")
            return _Check(Settlement(node.id, settlement.until, ended=True), gone)
        return _Check(
            settlement, Transition(node.id, NodeState.TERMINATING, "EC2 does not list its instance")
        )
    return _Check(settlement, _overdue(node, snapshot, scaling))


def _ended(node: Node, instance: Instance, snapshot: Snapshot, scaling: Scaling) -> _Check:
    ended_at = node.ended_at or instance.ended_at or min(snapshot.now, node.told_until)
    settlement = Settlement(node.id, min(ended_at, snapshot.now), ended=True)
    to = NodeState.VACATING if instance.power is Power.GONE else NodeState.TERMINATING
    if node.state is NodeState.TERMINATING:
        confirmed = Transition(node.id, to, "EC2 confirms that the instance has ended")
        return _Check(settlement, confirmed if to is NodeState.VACATING else None)
    reason = node.fault or instance.end_reason or "its instance ended"
    is_due = ended_at >= node.told_until - scaling.closing_seconds and node.state not in ARRIVING
    if is_due:
        reason = _why_lease_ended(node)
    # A node that was reclaimed, or that ended while nobody watched, says nothing about the image.
    unwatched = snapshot.now - node.settled_until
    watched = snapshot.queue is not None and unwatched <= scaling.longest_tick_gap
    to_blame = watched and not (is_due or node.cordoned_because or instance.reclaimed)
    has_joined = node.state not in ARRIVING or _has_joined(node, snapshot)
    failed_boot = node.state in ARRIVING and bool(node.fault or (to_blame and not has_joined))
    lost = to_blame and has_joined and node.state is not NodeState.RETIRING
    return _Check(settlement, Transition(node.id, to, reason, failed_boot, lost))


def _unanswered(node: Node, snapshot: Snapshot) -> _Check:
    """Check a node whose launch call had no answer, and for which no instance is listed."""
    age = snapshot.now - node.called_at
    if snapshot.instances is None or age < LISTING_LAG:
        return _Check(Settlement(node.id, node.settled_until))
    if age < LISTING_MEMORY:
        never = Transition(node.id, NodeState.TERMINATED, "EC2 never started it")
        return _Check(Settlement(node.id, node.settled_until, ended=True), never)
    unseen = Transition(
        node.id, NodeState.TERMINATED, "it may have run unseen, so its lease is charged"
    )
    return _Check(Settlement(node.id, min(snapshot.now, node.told_until), ended=True), unseen)


def _long_silent(node: Node, snapshot: Snapshot) -> bool:
    return snapshot.now - max(node.called_at, node.heard_at or 0) >= LISTING_LAG


def _overdue(node: Node, snapshot: Snapshot, scaling: Scaling) -> Transition | None:
    if node.state is NodeState.TERMINATING:
        return None
    # A node that may be hung must be ended by us, in the last tick before its lease does.
    hung = node.is_silent(snapshot.now, scaling.heartbeat_seconds)
    horizon = snapshot.now + (snapshot.blind_seconds if hung else 0)
    out_of_lease = horizon >= node.told_until - scaling.shutdown_seconds
    if node.state in ARRIVING and not _has_joined(node, snapshot):
        waited = snapshot.now - node.meter.started_at
        # With the queue unreadable we cannot tell who has joined, nor blame the image.
        known = snapshot.queue is not None
        if node.fault or out_of_lease or (known and waited >= scaling.join_deadline):
            step = "been admitted to" if node.state is NodeState.BOOTING else "joined"
            reason = node.fault or f"it had not {step} Grid Engine after {duration(waited)}"
            return Transition(node.id, NodeState.TERMINATING, reason, failed_boot=known)
    if out_of_lease:
        return Transition(node.id, NodeState.TERMINATING, _why_lease_ended(node))
    if node.state is NodeState.LAUNCHING:
        return Transition(node.id, NodeState.BOOTING, "EC2 lists its instance")
    # A heartbeat can be newer than the listing, in which its job still waits for this very node.
    is_listed = not snapshot.queue or _is_seen(node, snapshot)
    if _has_joined(node, snapshot) and is_listed and not _is_cooling_down(node, snapshot, scaling):
        return Transition(node.id, NodeState.READY, "its sge_execd has reported")
    return None


def _why_lease_ended(node: Node) -> str:
    if node.lease_until > node.told_until:
        return "it was out of touch with the service, and its lease ran out"
    if node.reports_busy and node.state is NodeState.DRAINING:
        return "its lease ran out, and the budget could not renew it"
    return "its lease ran out"


def _has_joined(node: Node, snapshot: Snapshot) -> bool:
    return node.state is NodeState.JOINING and (_is_seen(node, snapshot) or node.reports_busy)


def _is_seen(node: Node, snapshot: Snapshot) -> bool:
    host = snapshot.host_of(node)
    return host is not None and (host.reachable or bool(host.work))


def _is_cooling_down(node: Node, snapshot: Snapshot, scaling: Scaling) -> bool:
    """Whether a new node is still over its queues' load thresholds from booting."""
    host = snapshot.host_of(node)
    if not host or host.work or not host.unusable_because:
        return False
    is_in_alarm = any(state and set(state) <= set("aA") for state in host.states.values())
    return is_in_alarm and snapshot.now < node.meter.started_at + 2 * scaling.boot_time
