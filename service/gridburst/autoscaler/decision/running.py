"""Fund the jobs that run on nodes, and choose which of them finish when the money runs short."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from gridburst.autoscaler.decision.actions import Eviction
from gridburst.autoscaler.decision.leases import DraftLease, LeaseSizer, Span, extend
from gridburst.autoscaler.decision.snapshot import Node, Snapshot
from gridburst.budget.allocator import AMPLE, Allocator, Claim, Use
from gridburst.budget.overruns import Shortfall, shortfall_of
from gridburst.budget.scopes import Account, Amounts, Scope
from gridburst.cluster.runtimes import NOTICE, Runtimes
from gridburst.common.billing import Payer
from gridburst.common.settings import Scaling
from gridburst.common.units import HOUR, MINUTE, Moment, round_up


class Upkeep(NamedTuple):
    """The lease that one job's tasks need on one node."""

    node: Node
    payer: Payer
    needed: Span  # on its batch's word, if that is known
    worst: Span
    likely_end: Moment


class Funded(NamedTuple):
    leases: Mapping[Node, DraftLease]
    shortfalls: Sequence[Shortfall]
    at_risk: Mapping[Payer, Moment]  # when each job would be stopped, if no more money came
    on_trial: Mapping[Scope, set[Node]]  # nodes whose jobs' worst case that budget cannot cover
    evictions: Sequence[Eviction]


def upkeep_of(
    lease: DraftLease, node: Node, snapshot: Snapshot, runtimes: Runtimes, sizer: LeaseSizer
) -> list[Upkeep]:
    """Return each running job's needs. With the queue unknown, a busy node's payers carry on."""
    now, by_payer = snapshot.now, dict[Payer, Upkeep]()
    if not snapshot.queue and node.reports_busy:
        span = sizer.for_end(lease, 0)
        return [Upkeep(node, payer, span, span, now) for payer in node.shares]
    for work in sorted(lease.running, key=lambda work: work.since):
        needed = sizer.for_end(lease, runtimes.bet_end(work, now))
        worst = sizer.for_end(lease, runtimes.worst_end(work, now))
        likely_end = max(work.since + runtimes.likely(work), 2 * now - work.since)
        if other := by_payer.get(work.payer):
            needed, worst = max(needed, other.needed), max(worst, other.worst)
        by_payer[work.payer] = Upkeep(node, work.payer, needed, worst, likely_end)
    return list(by_payer.values())


def fund_running_jobs(
    leases: Mapping[Node, DraftLease],
    upkeep: Sequence[Upkeep],
    snapshot: Snapshot,
    scaling: Scaling,
    allocator: Allocator,
) -> Funded:
    """Fund each job to its end, soonest first. The rest run on while a person is asked."""
    if not upkeep:
        return Funded(leases, [], {}, {}, [])
    funder = _Funder(leases, snapshot, scaling, allocator)
    upkeep = sorted(upkeep, key=lambda each: each.needed)
    funder.restore(upkeep)
    short = funder.see_through([each for each in upkeep if funder.share(each) < each.needed.full])
    on_trial = funder.on_trial(upkeep)
    if not snapshot.queue:
        return Funded(funder.leases, [], {}, on_trial, [])
    funder.buy_time(short)
    stops = funder.stopping_times(short)
    shortfalls = [funder.ask_for(each, stops[each]) for each in short]
    at_risk = {each.payer: stops[each] for each in sorted(short, key=lambda each: -stops[each])}
    return Funded(
        funder.leases, [*filter(None, shortfalls)], at_risk, on_trial, funder.evictions(short)
    )


class _Funder:
    def __init__(
        self,
        leases: Mapping[Node, DraftLease],
        snapshot: Snapshot,
        scaling: Scaling,
        allocator: Allocator,
    ) -> None:
        self.leases = dict(leases)
        self._snapshot, self._scaling, self._allocator = snapshot, scaling, allocator
        self._sizer = LeaseSizer(snapshot, scaling)
        self._if_approved: dict[Node, Claim] = {}  # so that jobs on one node ask for its time once

    def share(self, job: Upkeep) -> Moment:
        return self.leases[job.node].claim.shares.get(job.payer, 0)

    def restore(self, upkeep: Sequence[Upkeep]) -> None:
        """Give each job what was set aside when it was let in, unless its batch can vouch for it.

        Grid Engine may have started another job of the same owner than the one that was expected.
        """
        targets = []
        for job in (job for job in upkeep if self.share(job) < job.worst.full):
            own = (end for payer, end in job.node.shares.items() if payer[1:] == job.payer[1:])
            had = max(own, default=0)
            keeps_worst = had >= job.worst.least and not self._allocator.is_ample(job.payer)
            targets.append((job, min(had, (job.worst if keeps_worst else job.needed).full)))
        for job, until in targets:
            self._extend(job, until)

    def see_through(self, lacking: Sequence[Upkeep]) -> list[Upkeep]:
        """Fund the jobs to their ends, and return those for which there is no money.

        Once money is no longer ample, bets are not raised: it covers the worst case of as many
        jobs as it can. Shared out evenly, the money would keep them all alive until they all died.
        """
        for job in lacking:
            self._extend(job, self._sizer.for_next_tick(self.leases[job.node]))
        scarce = self._scarce(lacking)
        for job in lacking:
            if not scarce.isdisjoint(self._allocator.scopes_of(job.payer)):
                self._extend(job, job.worst.least)
            self._extend(job, job.needed.least)
        for job in lacking:
            self._extend(job, job.needed.full)
        return [job for job in lacking if self.share(job) < job.needed.least]

    def buy_time(self, short: Sequence[Upkeep]) -> None:
        """Fund jobs that cannot be seen through for as much of `NOTICE` as there is money."""
        for job in short:
            seconds = NOTICE
            while seconds >= MINUTE:
                end = round_up(self._snapshot.now + seconds, seconds // 4)
                self._extend(job, until := min(job.node.meter.boundary(end), job.needed.least))
                seconds = 0 if self.share(job) >= until else seconds // 2

    def stopping_times(self, short: Sequence[Upkeep]) -> dict[Upkeep, Moment]:
        """Return when each job is stopped, if these jobs use up what their budgets have left."""
        allocator, now, rates = self._allocator, self._snapshot.now, Counter[Scope]()
        for scope, node in {(s, job.node) for job in short for s in allocator.scopes_of(job.payer)}:
            rates[scope] += node.meter.price_per_hour
        stops = {}
        for job in short:
            meter, lack = job.node.meter, self._lack(job, job.needed)
            left = {each: allocator.left(each, job.payer.job, meter.started_at) for each in lack}
            hours = (left[each] / rates[each.scope] for each in lack if lack[each] > left[each])
            spare = max(min(hours, default=0), 0)
            more = int(spare * HOUR) // meter.period_seconds * meter.period_seconds
            end = min(self.share(job) + more, job.needed.least)
            stops[job] = max(end - self._shutdown_seconds(job), now)
        return stops

    def ask_for(self, job: Upkeep, stops_at: Moment) -> Shortfall | None:
        """Return what a job lacks, and keep that from waiting jobs if it could ever be had."""
        allocator, scopes, until = self._allocator, self._overdrawn(job), job.needed.full
        claim = self._if_approved.get(job.node, self.leases[job.node].claim)
        shortfall = shortfall_of(allocator, [(claim, until)], job.payer, scopes, job.likely_end)
        if not self._out_of_reach(job, job.needed):
            allocator.earmark(shortfall.charges)
        if any(allocator.grants.is_refused(scope, job.payer.job) for scope in scopes):
            return None
        self._if_approved[job.node] = allocator.extended(claim, job.payer, until)
        return replace(shortfall, stops_at=stops_at)

    def on_trial(self, upkeep: Sequence[Upkeep]) -> dict[Scope, set[Node]]:
        nodes = defaultdict(set)
        for job in upkeep:
            for scope in (
                self._out_of_reach(job, job.worst) if self.share(job) < job.worst.least else ()
            ):
                nodes[scope].add(job.node)
        return nodes

    def evictions(self, short: Sequence[Upkeep]) -> list[Eviction]:
        """Return the jobs whose own money has run out on a node that others keep alive."""
        soon = self._snapshot.now + self._snapshot.blind_seconds
        return [
            Eviction(job.node.id, job.payer.job, f"the {scopes[-1]} budget ran out")
            for job in short
            if self.share(job) - self._shutdown_seconds(job) <= soon
            and self.share(job) < self.leases[job.node].granted.until
            and (scopes := self._overdrawn(job))
        ]

    def _extend(self, job: Upkeep, until: Moment) -> None:
        if until > self._snapshot.now:
            self.leases[job.node] = extend(self.leases[job.node], until, job.payer, self._allocator)

    def _scarce(self, lacking: Sequence[Upkeep]) -> set[Scope]:
        """Return the budgets that would not be ample if they met all of these needs."""
        total = Counter[Account]()
        for job in lacking:
            if not self._out_of_reach(job, job.needed):
                total.update(self._lack(job, job.needed))
        used, limit = self._allocator.allocated, self._allocator.balances.limit
        return {each.scope for each in total if used(each) + total[each] > AMPLE * limit(each)}

    def _lack(self, job: Upkeep, span: Span) -> Amounts:
        return self._allocator.extra([(self.leases[job.node].claim, span.least)], job.payer)

    def _overdrawn(self, job: Upkeep) -> list[Scope]:
        lack, bought_at = self._lack(job, job.needed), job.node.meter.started_at
        return self._allocator.overdrawn(lack, job.payer.job, Use.RUNNING, bought_at)

    def _out_of_reach(self, job: Upkeep, span: Span) -> list[Scope]:
        blank = self.leases[job.node].claim._replace(ends={})
        cost = self._allocator.extra([(blank, span.least)], job.payer)
        return self._allocator.out_of_reach(cost, job.payer.job)

    def _shutdown_seconds(self, job: Upkeep) -> int:
        return self.leases[job.node].timings(self._scaling).shutdown_seconds
