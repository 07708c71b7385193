"""What running jobs need, and which of them will run out of money."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from gridburst.autoscaler.decision.leases import DraftLease, LeaseSizer, Span
from gridburst.autoscaler.decision.snapshot import Node, Snapshot
from gridburst.budget.allocator import Allocator
from gridburst.budget.overruns import Shortfall, shortfall_of
from gridburst.budget.scopes import Account
from gridburst.cluster.runtimes import NOTICE, Runtimes
from gridburst.common.billing import Payer
from gridburst.common.settings import Scaling
from gridburst.common.units import HOUR, Moment


class Upkeep(NamedTuple):
    """The lease that one job's tasks need on one node."""

    node: Node
    payer: Payer
    needed: Span  # on its batch's word, if that is known
    worst: Span
    foreseen: Span  # what a person is asked for in time, though it is not set aside yet
    likely_end: Moment


def upkeep_of(
    lease: DraftLease, node: Node, snapshot: Snapshot, runtimes: Runtimes, sizer: LeaseSizer
) -> list[Upkeep]:
    """Return each running job's needs. With the queue unknown, a busy node's payers carry on."""
    now, by_payer = snapshot.now, dict[Payer, Upkeep]()
    if not snapshot.queue and node.reports_busy:
        span = sizer.for_end(lease, 0)
        return [Upkeep(node, payer, span, span, span, now) for payer in node.shares]
    for work in sorted(lease.running, key=lambda work: work.since):
        needed = sizer.for_end(lease, runtimes.bet_end(work, now))
        worst = sizer.for_end(lease, runtimes.worst_end(work, now))
        foreseen = needed
        if runtimes.is_open_ended(work, now):  # it asks for more than `NOTICE`, so as to ask seldom
            ahead = max(2 * NOTICE, (now - work.since) // 2)
            least, full = (sizer.for_end(lease, now + each).full for each in (NOTICE, ahead))
            foreseen = Span(max(least, needed.least), max(full, needed.full))
        likely_end = max(work.since + runtimes.likely(work), 2 * now - work.since)
        if other := by_payer.get(work.payer):
            needed, worst = max(needed, other.needed), max(worst, other.worst)
            foreseen = max(foreseen, other.foreseen)
        by_payer[work.payer] = Upkeep(node, work.payer, needed, worst, foreseen, likely_end)
    return list(by_payer.values())


def foresee(
    upkeep: Sequence[Upkeep],
    leases: Mapping[Node, DraftLease],
    now: Moment,
    scaling: Scaling,
    allocator: Allocator,
) -> tuple[dict[Payer, Moment], list[Shortfall]]:
    """Return when each job that is at risk would be stopped, and what to ask for."""
    lacks = {
        job: allocator.extra([(claim, job.foreseen.least)], job.payer)
        for job in upkeep
        if (claim := leases[job.node].claim).shares.get(job.payer, 0) < job.foreseen.least
    }
    by_node = Counter[tuple[Node, Account]]()  # the jobs on one node need its time only once
    for job, lack in lacks.items():
        for account, amount in lack.items():
            by_node[job.node, account] = max(amount, by_node[job.node, account])
    total, rates = Counter[Account](), Counter[Account]()
    for (node, account), amount in by_node.items():
        total[account] += amount
        rates[account] += node.meter.price_per_hour

    at_risk: dict[Payer, Moment] = {}
    shortfalls, if_approved = [], {node: lease.claim for node, lease in leases.items()}
    for job, lack in lacks.items():
        (node, payer, *_), meter, lease = job, job.node.meter, leases[job.node]
        left = {at: allocator.left(at, payer.job, meter.started_at) for at in lack if lack[at]}
        if not (short := [at for at in left if total[at] > left[at]]):
            continue
        more = int(max(min(left[at] / rates[at] for at in short), 0) * HOUR)
        end = max(lease.claim.shares.get(payer, 0), now) + more - more % meter.period_seconds
        if end >= job.foreseen.least:
            continue
        stops_at = max(end - lease.timings(scaling).shutdown_seconds, now)
        at_risk[payer] = min(stops_at, at_risk.get(payer, stops_at))
        scopes, until = sorted({at.scope for at in short}), job.foreseen.full
        if not any(allocator.grants.is_refused(scope, payer.job) for scope in scopes):
            extension = [(if_approved[node], until)]
            shortfall = shortfall_of(allocator, extension, payer, scopes, job.likely_end)
            shortfalls.append(replace(shortfall, stops_at=stops_at))
            if_approved[node] = allocator.extended(if_approved[node], payer, until)
    return at_risk, shortfalls
