"""When the next tick is needed, wherever the regular ones fall."""

from collections.abc import Collection, Iterable

from gridburst.autoscaler.decision.actions import Transition
from gridburst.autoscaler.decision.leases import DraftLease
from gridburst.autoscaler.decision.snapshot import Snapshot
from gridburst.common.settings import Scaling
from gridburst.common.states import ARRIVING, NodeState
from gridburst.common.units import Moment, Seconds

CONFIRM_SECONDS: Seconds = 10


def next_wake(
    snapshot: Snapshot,
    scaling: Scaling,
    leases: Collection[DraftLease],
    transitions: Iterable[Transition],
    also_due: Iterable[Moment],
) -> Moment | None:
    now = snapshot.now
    moments = [*also_due, *(due for lease in leases for due in _due_moments(lease, now, scaling))]
    states = {node.id: node.state for node in snapshot.nodes} | {t.node: t.to for t in transitions}
    is_leaving = {NodeState.RETIRING, NodeState.TERMINATING} & set(states.values())
    is_unheard = any(lease.may_lapse and lease.admitted for lease in leases)
    if is_leaving or is_unheard or any(lease.claim is not lease.granted for lease in leases):
        moments.append(soon(now, scaling))
    return min((moment for moment in moments if moment > now), default=None)


def soon(now: Moment, scaling: Scaling) -> Moment:
    """Return when to look again at something that takes only seconds, such as a termination."""
    return now + min(CONFIRM_SECONDS, scaling.closing_seconds)


def _due_moments(lease: DraftLease, now: Moment, scaling: Scaling) -> list[Moment]:
    claim, node, scaling = lease.granted, lease.node, lease.timings(scaling)
    moments = [
        now + scaling.interval,  # a cron schedule may have long gaps
        claim.until - scaling.closing_seconds,
        (node.told_until if node else claim.until) - scaling.shutdown_seconds,
        *(until - scaling.shutdown_seconds for until in claim.shares.values()),
    ]
    if not claim.meter.per_second:
        boundary = claim.meter.boundary(now + 1)
        for ahead in (boundary, boundary + claim.meter.period_seconds):
            moments += [ahead - scaling.retire_margin, ahead - scaling.closing_seconds]
    if node and node.state in ARRIVING:
        moments.append(claim.meter.started_at + scaling.join_deadline)
    return moments
