"""Renew the leases of existing nodes: count what they hold, and fund the jobs that run on them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from gridburst.autoscaler.decision.actions import Lease, Settlement
from gridburst.autoscaler.decision.leases import DraftLease, LeaseSizer, extend
from gridburst.autoscaler.decision.lifecycle import NodeChecks
from gridburst.autoscaler.decision.running import Funded, fund_running_jobs
from gridburst.autoscaler.decision.snapshot import Node, Snapshot
from gridburst.autoscaler.decision.upkeep import Upkeep, upkeep_of
from gridburst.budget.allocator import Allocator, Claim
from gridburst.budget.scopes import SITE
from gridburst.common.billing import NOBODY, Payer, Shares, split
from gridburst.common.settings import Scaling
from gridburst.common.states import ARRIVING, SERVING
from gridburst.common.units import Moment

Key = TypeVar("Key")


class Renewal(NamedTuple):
    settlements: tuple[Settlement, ...]
    reserved: Sequence[DraftLease]  # of the nodes that serve a capacity reservation
    funded: Funded  # the other nodes


def renew_leases(
    snapshot: Snapshot, scaling: Scaling, checks: NodeChecks, allocator: Allocator
) -> Renewal:
    """Count what every node has cost and holds, take back what is spare, and fund running jobs."""
    sizer, in_force = LeaseSizer(snapshot, scaling), {each.id for each in snapshot.reservations}
    runtimes = snapshot.runtimes_under(scaling)
    settlements, reserved, leases, upkeep = [], [], {}, list[Upkeep]()
    for node in snapshot.nodes:
        settlement = _with_users(checks.settlements[node.id], node, snapshot)
        settlements.append(settlement)
        _count_use(node, settlement, allocator)
        if transition := checks.transitions.get(node.id):
            node = replace(node, state=transition.to)
        ends = {**allocator.balances.ends(node.shares), SITE: node.lease_until}
        start, held = max(node.settled_until, settlement.until), {SITE: node.told_until}
        claim = Claim(node.meter, start, node.shares, ends, held)
        if node.state not in ARRIVING | SERVING:
            if not settlement.ended:
                allocator.hold(Claim(node.meter, start, held=ends | {SITE: node.held_until}))
        elif node.reservation in in_force:
            reserved.append(DraftLease(claim, claim, node, wanted=True))
            allocator.hold(claim)
        else:
            running = snapshot.queue.work_on(node.host) if snapshot.queue else ()
            is_busy = bool(running) if snapshot.queue else node.reports_busy
            may_lapse = node.is_about_to_power_off(snapshot.now, scaling)
            lease = DraftLease(claim, claim, node, running, wanted=is_busy, may_lapse=may_lapse)
            upkeep += (own := upkeep_of(lease, node, snapshot, runtimes, sizer))
            if snapshot.queue:
                lease = _trimmed(lease, node, own, snapshot.now, scaling, sizer, allocator)
            leases[node] = lease
            allocator.hold(lease.claim)
    funded = fund_running_jobs(leases, upkeep, snapshot, scaling, allocator)
    return Renewal(tuple(settlements), reserved, funded)


def keep_booting_nodes(
    snapshot: Snapshot, scaling: Scaling, leases: Mapping[Key, DraftLease], allocator: Allocator
) -> dict[Key, DraftLease]:
    """Fund each launched node that has yet to join until the next tick."""
    sizer, kept = LeaseSizer(snapshot, scaling), dict(leases)
    for key, lease in leases.items():
        is_booting = lease.node and not lease.has_joined
        if is_booting and (until := sizer.for_next_tick(lease)) > lease.claim.until:
            kept[key] = extend(lease, until, next(iter(lease.claim.shares), NOBODY), allocator)
    return kept


def changed_leases(leases: Iterable[DraftLease]) -> tuple[Lease, ...]:
    """Return the leases to write. Shortened ones come first, since they free money for the rest."""
    changed = [
        (claim.until > node.lease_until, Lease(node.id, claim.until, claim.shares))
        for node, claim in ((lease.node, lease.granted) for lease in leases)
        if node and (claim.until, claim.shares) != (node.lease_until, node.shares)
    ]
    return tuple(lease for _, lease in sorted(changed, key=lambda pair: pair[0]))


def _with_users(settlement: Settlement, node: Node, snapshot: Snapshot) -> Settlement:
    """Say who pays for the time since the last tick: the running jobs, else the shareholders."""
    users: dict[Payer, int] = {}
    for work in snapshot.queue.work_on(node.host) if snapshot.queue else ():
        users[work.payer] = users.get(work.payer, 0) + work.request.slots
    if node.reservation or not users:
        users = dict.fromkeys(node.shares, 1)
    return replace(settlement, users=users)


def _count_use(node: Node, settlement: Settlement, allocator: Allocator) -> None:
    balances, meter, until = allocator.balances, node.meter, settlement.until
    if until <= node.settled_until:
        return
    allocator.commit(balances.price(SITE, meter, node.settled_until, until))
    if balances.has_inner_caps:
        until = meter.boundary(until) if settlement.ended else until
        for day, cost in meter.accrual_by_day(node.settled_until, until).items():
            for payer, part in split(cost, settlement.users).items():
                scopes = allocator.scopes_of(payer)[1:]
                allocator.commit({balances.account(scope, day): part for scope in scopes})


def _trimmed(
    lease: DraftLease,
    node: Node,
    upkeep: Sequence[Upkeep],
    now: Moment,
    scaling: Scaling,
    sizer: LeaseSizer,
    allocator: Allocator,
) -> DraftLease:
    """Cut a lease to what its running jobs need. Waiting jobs are admitted afresh at each tick."""
    # Even an idle node keeps the period that it is in, or by the second, until the next tick.
    is_kept_open = upkeep or node.meter.per_second or node.state in ARRIVING
    floor = sizer.for_next_tick(lease) if is_kept_open else node.meter.boundary(now + 1)
    if node.is_silent(now, lease.timings(scaling).heartbeat_seconds):
        floor = max(floor, node.told_until)  # it cannot be told of a shorter lease
    needs = {each.payer: each.needed.full for each in upkeep} or dict.fromkeys(node.shares, floor)
    shares: Shares = {
        payer: min(until, needs[payer])
        for payer, until in node.shares.items()
        if payer in needs and until > now
    }
    until = min(node.lease_until, max([floor, *shares.values()]))
    # A job that the last tick let in may have started since the queue was read.
    told = node.told_until if shares.keys() == node.shares.keys() and upkeep else node.held_until
    ends = {**allocator.balances.ends(shares), SITE: until}
    claim = lease.claim._replace(shares=shares, ends=ends, held={**lease.claim.ends, SITE: told})
    return lease._replace(claim=claim, granted=claim)
