"""Choose the run time that money is set aside for, before a task may start on a node.

It is the task's worst case, with two exceptions. A known batch vouches for a shorter time, while
there is money to cover its being wrong. And if a budget cannot cover even one worst case, one node
is tried at risk.
"""

from collections.abc import Hashable

from gridburst.autoscaler.decision.leases import DraftLease, LeaseSizer, SetAside
from gridburst.autoscaler.decision.snapshot import Snapshot
from gridburst.budget.allocator import Allocator, Use
from gridburst.budget.scopes import Amounts, Scope
from gridburst.cluster.needs import Need
from gridburst.cluster.queue import Work
from gridburst.cluster.runtimes import SHORTEST_BET
from gridburst.common.settings import Scaling
from gridburst.common.units import Seconds

TRIAL_MARGIN = 10
"""A task is tried at risk if the money covers so many times its likely run."""
KNOWN_TRIAL_MARGIN = 3
"""The same, in times the longest run of a known batch."""


class SetAsides:
    def __init__(self, snapshot: Snapshot, scaling: Scaling, allocator: Allocator) -> None:
        self.runtimes = snapshot.runtimes_under(scaling)
        self._now, self._scaling, self._allocator = snapshot.now, scaling, allocator
        self._sizer = LeaseSizer(snapshot, scaling)
        self._capped = {int(each.name) for each in snapshot.balances.caps if each.kind == "job"}
        self._out_of_reach: dict[Hashable, list[Scope]] = {}

    def safe(self, work: Work) -> SetAside:
        """Return the task's worst case, or its batch's word while money is ample."""
        bet = self.runtimes.bet(work)
        is_bet = bet and self._allocator.is_ample(work.payer)
        return self._of(work, bet if bet and is_bet else self.runtimes.worst(work))

    def trial(self, work: Work, need: Need, safe: SetAside) -> SetAside | None:
        """Return a shorter time at which to try the task, if `safe` is out of reach."""
        runtimes, siblings = self.runtimes, self.runtimes.siblings(work)
        if siblings.is_known:
            seconds = KNOWN_TRIAL_MARGIN * siblings.longest
        elif evidence := runtimes.evidence(work):
            seconds = max(TRIAL_MARGIN * evidence, 0 if siblings.longest_ended else SHORTEST_BET)
        elif siblings.is_large or not work.request.time_limit:
            seconds = TRIAL_MARGIN * self._scaling.likely_runtime
        else:
            return None  # its own h_rt is all that there is to go by, and nothing would be learnt
        if seconds >= safe.seconds:
            return None
        # What is left near a period's end is not gambled, unless the batch is known.
        if (key := (need, safe, siblings.is_known)) not in self._out_of_reach:
            cost = self._cheapest(work, need, safe.seconds)
            self._out_of_reach[key] = self._allocator.out_of_reach(
                cost, work.job, siblings.is_known
            )
        scopes = self._out_of_reach[key]
        return self._of(work, seconds)._replace(trial_under=(*scopes,)) if scopes else None

    def was_told_no(self, work: Work, need: Need) -> bool:
        """Whether the task is past its job's own cap, or past a budget that has refused it."""
        allocator, job = self._allocator, work.job
        if not (job in self._capped or allocator.grants.standing(job)):
            return False
        cost = self._cheapest(work, need, self.safe(work).seconds)
        short = allocator.overdrawn(cost, job, Use.STARTING)
        return any(each.kind == "job" or allocator.grants.is_refused(each, job) for each in short)

    def _cheapest(self, work: Work, need: Need, seconds: Seconds) -> Amounts:
        """Return what one task would take of each budget, on the cheapest new nodes."""
        counts = {each: -(-need.shape.pieces // fit.most) for each, fit in need.pools.items()}
        best = min(counts, key=lambda each: each.pool.price_per_hour * counts[each])
        lease = DraftLease.of_new_node(best.pool.meter(self._now))
        extension = lease.claim, self._sizer.for_waiting_task(lease, seconds).full
        return self._allocator.extra([extension] * counts[best], work.payer)

    def _of(self, work: Work, seconds: Seconds) -> SetAside:
        job, user, project = work.payer
        standing = self._allocator.grants.standing(job)
        return SetAside(seconds, (user, project, job in self._capped and job, standing))
