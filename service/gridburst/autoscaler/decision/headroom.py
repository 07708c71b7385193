"""Lengthen leases with spare money, so that jobs outlast an outage of the service."""

from collections.abc import Mapping
from typing import TypeVar

from gridburst.autoscaler.decision.leases import DraftLease, extend
from gridburst.autoscaler.decision.snapshot import Snapshot
from gridburst.budget.allocator import Allocator, Funding, Use
from gridburst.common.billing import Payer
from gridburst.common.settings import Scaling
from gridburst.common.units import Moment, round_up

STEPS = 8
"""Headroom moves in steps of this part of itself, so most ticks add nothing to the ledger."""
HALVINGS = 8

Key = TypeVar("Key")


def add_headroom(
    snapshot: Snapshot, scaling: Scaling, leases: Mapping[Key, DraftLease], allocator: Allocator
) -> dict[Key, DraftLease]:
    """Share out at most half of what is left, so that launches seldom have to recall any."""
    longer = dict(leases)
    wanted = {key: each for key, each in leases.items() if each.wanted and scaling.outage_allowance}
    ends = [
        (key, payer, _end(lease, payer, 2 * len(wanted), snapshot, scaling, allocator))
        for key, lease in wanted.items()
        for payer in lease.claim.shares
    ]
    for key, payer, end in ends:
        claim = longer[key].claim
        if end and allocator.funding([(claim, end)], payer, Use.RUNNING) is Funding.NOW:
            longer[key] = extend(longer[key], end, payer, allocator)
    return longer


def _end(
    lease: DraftLease,
    payer: Payer,
    parts: int,
    snapshot: Snapshot,
    scaling: Scaling,
    allocator: Allocator,
) -> Moment | None:
    """Halve `outage_allowance` until it costs at most one of `parts` parts of what is left."""
    claim, allowance = lease.claim, scaling.outage_allowance
    since = snapshot.now + lease.timings(scaling).closing_seconds
    if any(permit.job_class.owner == payer.user for permit in lease.permits):
        since = claim.shares[payer]  # its permit stays in force, so a job may start late
    elif snapshot.queue and all(work.payer != payer for work in lease.running):
        return None
    for _ in range(HALVINGS):
        end = claim.meter.boundary(round_up(since + allowance, max(allowance // STEPS, 1)))
        if end <= claim.shares[payer]:
            break
        scaled = {at: cost * parts for at, cost in allocator.extra([(claim, end)], payer).items()}
        if not allocator.overdrawn(scaled, payer.job, Use.RUNNING):
            return end
        allowance //= 2
    return None
