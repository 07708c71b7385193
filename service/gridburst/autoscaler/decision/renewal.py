"""Renew the leases of existing nodes: first for their running jobs, and last against an outage."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from gridburst.autoscaler.decision.actions import Lease
from gridburst.autoscaler.decision.leases import DraftLease, LeaseSizer, change, extend, keep_alive
from gridburst.autoscaler.decision.lifecycle import NodeChecks
from gridburst.autoscaler.decision.snapshot import Node, Snapshot
from gridburst.budget.allocator import Allocator, Claim, Funding
from gridburst.budget.overruns import Shortfall, shortfall_of
from gridburst.cluster.queue import Queue
from gridburst.common.settings import Scaling
from gridburst.common.states import ARRIVING, SERVING
from gridburst.common.units import Moment, round_up

HEADROOM_STEPS = 8
"""Headroom moves in steps of this part of itself, so most ticks add nothing to the ledger."""
HEADROOM_HALVINGS = 8

Key = TypeVar("Key")


class Renewal(NamedTuple):
    leases: Mapping[Node, DraftLease]
    reserved: Sequence[DraftLease]  # of the nodes that serve a capacity reservation
    shortfalls: Sequence[Shortfall]


def renew_leases(
    snapshot: Snapshot, scaling: Scaling, checks: NodeChecks, allocator: Allocator
) -> Renewal:
    """Count what every node has cost and holds, take back headroom, and fund running jobs."""
    sizer, in_force = LeaseSizer(snapshot, scaling), {each.id for each in snapshot.reservations}
    leases, reserved = {}, []
    for node in snapshot.nodes:
        settlement = checks.settlements[node.id]
        start = max(node.settled_until, settlement.until)
        allocator.commit(Claim(node.meter, node.payer, node.settled_until, start))
        if transition := checks.transitions.get(node.id):
            node = replace(node, state=transition.to)
        claim = Claim(node.meter, node.payer, start, node.lease_until, node.told_until)
        if node.state not in ARRIVING | SERVING:
            if not settlement.ended:
                allocator.commit(claim._replace(until=0, told_until=node.held_until))
        elif node.reservation in in_force:
            reserved.append(DraftLease(claim, claim, node, wanted=True))
            allocator.commit(claim)
        else:
            leases[node] = _without_headroom(node, claim, snapshot.queue, sizer)
            allocator.commit(leases[node].claim)
    funded, shortfalls = _fund_running_jobs(leases, scaling, sizer, allocator)
    return Renewal(leases | funded, reserved, shortfalls)


def keep_booting_nodes(
    snapshot: Snapshot, scaling: Scaling, leases: Mapping[Key, DraftLease], allocator: Allocator
) -> dict[Key, DraftLease]:
    """Fund each launched node that has yet to join until the next tick."""
    sizer = LeaseSizer(snapshot, scaling)
    return {
        key: keep_alive(lease, lease.claim.payer, sizer, allocator)
        if lease.node and not lease.has_joined
        else lease
        for key, lease in leases.items()
    }


def add_headroom(
    snapshot: Snapshot, scaling: Scaling, leases: Mapping[Key, DraftLease], allocator: Allocator
) -> dict[Key, DraftLease]:
    """Lengthen the leases of wanted nodes, so that their jobs outlast an outage of the service.

    It shares out at most half of what is left, so that launches seldom have to recall any.
    """
    wanted, longer = {key: lease for key, lease in leases.items() if lease.wanted}, dict(leases)
    claims = {
        key: _with_headroom(lease, 2 * len(wanted), snapshot.now, scaling, allocator)
        for key, lease in wanted.items()
    }
    for key, claim in claims.items():
        if claim and allocator.funding(claim, replacing=leases[key].claim) is Funding.NOW:
            longer[key] = change(leases[key], claim, allocator)
    return longer


def changed_leases(leases: Iterable[DraftLease]) -> tuple[Lease, ...]:
    """Return the leases to write. Shortened ones come first, since they free money for the rest."""
    changed = [
        (claim.until > node.lease_until, Lease(node.id, claim.until, claim.payer))
        for node, claim in ((lease.node, lease.granted) for lease in leases)
        if node and (claim.until, claim.payer) != (node.lease_until, node.payer)
    ]
    return tuple(lease for _, lease in sorted(changed, key=lambda pair: pair[0]))


def _without_headroom(
    node: Node, claim: Claim, queue: Queue | None, sizer: LeaseSizer
) -> DraftLease:
    """Cut a lease to what its node needs. If the queue is unknown, keep all of it."""
    if not queue:
        return DraftLease(claim, claim, node, wanted=node.reports_busy)
    running = queue.work_on(node.host)
    lease = DraftLease(claim, claim, node, running, wanted=bool(running))
    claim = claim._replace(until=min(node.lease_until, sizer.still_needed(lease, node)))
    return lease._replace(claim=claim, granted=claim)


def _fund_running_jobs(
    leases: Mapping[Node, DraftLease], scaling: Scaling, sizer: LeaseSizer, allocator: Allocator
) -> tuple[dict[Node, DraftLease], list[Shortfall]]:
    """Fund busy nodes until their jobs end, soonest first, so that scarce money finishes most.

    The others are kept alive from tick to tick while a person is asked.
    """
    busy = {node: lease for node, lease in leases.items() if lease.wanted}
    needs = [(node, sizer.for_running_tasks(lease)) for node, lease in busy.items()]
    needs.sort(key=lambda pair: pair[1][0].until)
    # Every job gets to its end before any node gets its full time to close.
    for node, (longest, *_) in needs:
        timings = busy[node].timings(scaling)
        spare_seconds = timings.closing_seconds - timings.shutdown_seconds - 1
        bare = longest.meter.boundary(longest.until - spare_seconds)
        busy[node] = extend(busy[node], bare, longest.payer, allocator, running=True)
    for node, (longest, *_) in needs:
        busy[node] = change(busy[node], longest, allocator, running=True)
    shortfalls = []
    for node, (longest, *shorter) in needs:
        if (lease := busy[node]).claim == longest:
            continue
        # A job that cannot be paid for must not take the node's other jobs down with it.
        for claim in shorter:
            lease = extend(lease, claim.until, claim.payer, allocator, running=True)
        busy[node] = lease = keep_alive(lease, longest.payer, sizer, allocator)
        if shortfall := shortfall_of(allocator, [longest], replacing=lease.claim):
            allocator.earmark(shortfall.charges)
            shortfalls.append(shortfall)
    return busy, shortfalls


def _with_headroom(
    lease: DraftLease, parts: int, now: Moment, scaling: Scaling, allocator: Allocator
) -> Claim | None:
    """Halve `outage_allowance` until it costs at most one of `parts` parts of what is left."""
    allowance = scaling.outage_allowance
    for _ in range(HEADROOM_HALVINGS):
        step = max(allowance // HEADROOM_STEPS, 1)
        end = round_up(now + allowance + lease.timings(scaling).closing_seconds, step)
        claim = lease.claim._replace(until=lease.claim.meter.boundary(end))
        if claim.until <= lease.claim.until:
            break
        scaled = {
            each: cost * parts for each, cost in allocator.extra([claim], lease.claim).items()
        }
        if not allocator.overdrawn(scaled, claim.payer.job):
            return claim
        allowance //= 2
    return None
