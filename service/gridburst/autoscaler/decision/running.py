"""Fund the jobs that run on nodes, and choose which of them finish when the money runs short."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gridburst.autoscaler.decision.actions import Eviction
from gridburst.autoscaler.decision.leases import DraftLease, LeaseSizer, Span, extend
from gridburst.autoscaler.decision.snapshot import Node, Snapshot
from gridburst.autoscaler.decision.upkeep import Upkeep, foresee
from gridburst.budget.allocator import AMPLE, Allocator, Use
from gridburst.budget.overruns import Shortfall
from gridburst.budget.scopes import Account, Amounts, Scope
from gridburst.cluster.runtimes import NOTICE
from gridburst.common.billing import Payer
from gridburst.common.settings import Scaling
from gridburst.common.units import MINUTE, Moment, round_up


class Funded(NamedTuple):
    leases: Mapping[Node, DraftLease]
    shortfalls: Sequence[Shortfall]
    at_risk: Mapping[Payer, Moment]  # when each job would be stopped, if no more money came
    on_trial: Mapping[Scope, set[Node]]  # nodes whose jobs' worst case that budget cannot cover
    evictions: Sequence[Eviction]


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
    funder.earmark(short)
    leases = funder.leases
    at_risk, shortfalls = foresee(upkeep, leases, snapshot.now, scaling, allocator)
    return Funded(leases, shortfalls, at_risk, on_trial, funder.evictions(short))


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

    def earmark(self, short: Sequence[Upkeep]) -> None:
        """Keep what these jobs lack from waiting jobs, unless it could never be had."""
        by_node: dict[Node, Counter[Account]] = defaultdict(Counter)
        for job in (job for job in short if not self._out_of_reach(job, job.needed)):
            lack, overdrawn = self._lack(job, job.needed), self._overdrawn(job)
            by_node[job.node] |= Counter({at: lack[at] for at in lack if at.scope in overdrawn})
        for amounts in by_node.values():
            self._allocator.earmark(amounts)

    def on_trial(self, upkeep: Sequence[Upkeep]) -> dict[Scope, set[Node]]:
        nodes = defaultdict(set)
        for job in upkeep:
            for scope in (
                self._out_of_reach(job, job.worst) if self.share(job) < job.worst.least else ()
            ):
                nodes[scope].add(job.node)
        return nodes

    def evictions(self, short: Sequence[Upkeep]) -> list[Eviction]:
        """Return the jobs whose own money has run out on a node that others keep alive.

        A silent node could not be told to stop a job, which would then run twice.
        """
        now = self._snapshot.now
        soon = now + self._snapshot.blind_seconds
        return [
            Eviction(job.node.id, job.payer.job, f"the {scopes[-1]} budget ran out")
            for job in short
            if self.share(job) - self._shutdown_seconds(job) <= soon
            and self.share(job) < self.leases[job.node].granted.until
            and not job.node.is_silent(now, self._scaling.heartbeat_seconds)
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
