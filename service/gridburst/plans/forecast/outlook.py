"""What one job can count on from here: places for its tasks, and money."""

import math
from collections import Counter, defaultdict
from itertools import chain, takewhile
from typing import NamedTuple

from gridburst.autoscaler.decision import health
from gridburst.autoscaler.decision.snapshot import Node, Snapshot
from gridburst.budget.grants import Grants
from gridburst.budget.overruns import OverrunRequest
from gridburst.budget.scopes import SITE, Charges, Scope
from gridburst.cluster.host_types import PoolHostType, local_host_type, pool_host_types
from gridburst.cluster.instances import Power
from gridburst.cluster.matching import Matcher
from gridburst.cluster.needs import Need
from gridburst.cluster.queue import Activity, Queue, Request, Work
from gridburst.cluster.reasons import PendingReason
from gridburst.cluster.tasks import Tasks
from gridburst.common.billing import NOBODY, Payer
from gridburst.common.settings import Settings
from gridburst.common.states import ARRIVING, SERVING, ApprovalState
from gridburst.common.units import Micros, Moment, Seconds
from gridburst.plans.forecast.backlog import Backlog


class Outlook:
    """The slots and money that one job can expect. A new job comes after all that wait."""

    def __init__(self, snapshot: Snapshot, settings: Settings, payer: Payer) -> None:
        self.now = snapshot.now
        self.scaling = settings.scaling
        self.queue = queue = snapshot.queue or Queue()
        self._snapshot = snapshot
        self._payer = payer
        self._matcher = on_demand_matcher(snapshot, settings)
        self._local_places: dict[Request, list[float]] = {}
        self._untried = health.untried_nodes(snapshot)

        self._backlog = Backlog(snapshot, self.scaling, self._matcher, 0, apart_from=payer.job)
        left = money_to_count_on(snapshot, self._backlog, payer)
        self._backlog.money = left[SITE]
        if any(work.job == payer.job for work in queue.pending):
            self._backlog.serve(takewhile(lambda work: work.job != payer.job, queue.pending))
        else:
            self._backlog.serve(queue.pending)
        self.money: Micros = max(int(min(*left.values(), self._backlog.money)), 0)

    @property
    def was_refused(self) -> bool:
        refusals = (ApprovalState.DENIED, ApprovalState.EXPIRED)
        approvals = self._snapshot.approvals
        return any(self._payer.job in each.jobs and each.state in refusals for each in approvals)

    @property
    def is_crowded(self) -> bool:
        """Whether other jobs overflow too, and so would take over a node as its tasks end."""
        on_nodes = (work for host in self.cloud_hosts() for work in self.queue.work_on(host))
        queued = (work for work in self.queue.pending if work.activity is Activity.QUEUED)
        return any(work.job != self._payer.job for work in chain(on_nodes, queued))

    def running(self) -> dict[str, list[Work]]:
        """Return the job's running tasks by host. One that spans hosts is under its first."""
        first: dict[Tasks, tuple[str, Work]] = {}
        for name, host in reversed(list(self.queue.hosts.items())):
            first |= {work.tasks: (name, work) for work in host.work if work.job == self._payer.job}
        by_host = defaultdict(list)
        for name, work in first.values():
            by_host[name].append(work)
        return by_host

    def waiting_tasks(self) -> int:
        own = (work for work in self.queue.pending if work.job == self._payer.job)
        waiting = sum(len(work.tasks) for work in own if work.activity is not Activity.ERROR)
        return waiting - self.queue.cut_short_tasks()[self._payer.job]

    def runs(self, host: str) -> bool:
        """Whether EC2 lists this node's instance as running."""
        node, instances = self.cloud_hosts()[host], self._snapshot.instances or ()
        return any(each.id == node.instance_id and each.power is Power.ON for each in instances)

    def cloud_hosts(self) -> dict[str, Node]:
        return {node.host: node for node in self._snapshot.nodes if node.host}

    def own_nodes(self) -> list[Node]:
        """Return the nodes that were bought for the job, or that run its tasks."""
        running = self.running()
        return [
            node
            for node in self._snapshot.nodes
            if node.state in ARRIVING | SERVING
            and (node.host in running or (self._payer.job and self._payer in node.shares))
        ]

    def need(self, request: Request) -> Need | PendingReason:
        needs = self._matcher.needs(request, local_too=True)
        return needs if isinstance(needs, PendingReason) else needs[0]

    def local_places(self, request: Request) -> list[float]:
        """Return the moments, in order, at which local hosts have room for one more task."""
        if request not in self._local_places:
            by_host = defaultdict(list)
            for moment, host in sorted(self._backlog.local):
                by_host[host].append(moment)
            pieces, per_task = [], 1
            for name, moments in by_host.items():
                host_type = local_host_type(name, self.queue.hosts[name], self._matcher.queues)
                if found := self._matcher.local_fit(request, host_type):
                    shape, fit = found
                    pieces += self._shares(moments, shape.slots)[: fit.most]
                    per_task = shape.pieces
            self._local_places[request] = sorted(pieces)[per_task - 1 :: per_task]
        return self._local_places[request]

    def _shares(self, moments: list[float], slots: int) -> list[float]:
        """Group free slots into tasks' worth, with a delay: smaller jobs take most at first."""
        shares = zip(moments[::slots], moments[slots - 1 :: slots], strict=False)
        return [last + (last - first) for first, last in shares]

    def boot_time(self, pool: str) -> Seconds:
        return self._snapshot.boot_times.get(pool, self.scaling.boot_time)

    def new_nodes(self, host_type: PoolHostType, count: int, earliest: float) -> Counter[float]:
        """Return when new nodes could take tasks. Past `max_nodes`, they wait for busy ones."""
        at_once = min(count, self._backlog.unbought_slots // host_type.slots)
        busy = sorted(self._backlog.cloud) if at_once < count else []
        later = busy[host_type.slots - 1 :: host_type.slots][: count - at_once]
        on_trial = max(at_once - self._trial_nodes(host_type.pool.name), 0)
        # The first nodes are seen to run a job at one tick, and then the rest have to boot.
        proven_at = earliest + self.scaling.interval + self.boot_time(host_type.pool.name)
        opening = Counter({earliest: at_once - int(on_trial), proven_at: int(on_trial)})
        return +opening + Counter(max(at, earliest) for at, _ in later)

    def _trial_nodes(self, pool: str) -> float:
        most = health.most_untried(self._snapshot.health.get(pool))
        return max(most - self._untried[pool], 0)


def on_demand_matcher(snapshot: Snapshot, settings: Settings) -> Matcher:
    """Return a matcher without spot pools, on which no forecast can count."""
    queue = snapshot.queue or Queue()
    pools = settings.priced_pools(snapshot.prices)
    usable = [pool for pool in pools if pool.price_per_hour and not pool.spot]
    usable = [pool for pool in usable if not health.is_stopped(snapshot.health.get(pool.name))]
    host_types = pool_host_types(usable, queue.config, settings.grid)
    return Matcher(queue, host_types, settings, frozenset())


def money_to_count_on(snapshot: Snapshot, backlog: Backlog, payer: Payer) -> dict[Scope, Micros]:
    """Return what each of the payer's budgets has left, once other jobs' nodes have run out."""
    balances, now, queue = snapshot.balances, snapshot.now, snapshot.queue or Queue()
    used: Charges = balances.spent + balances.booked
    for node in snapshot.nodes:
        others = (work for work in queue.work_on(node.host) if work.job != payer.job)
        ends = dict.fromkeys(node.shares, now)
        ends |= {work.payer: math.ceil(backlog.end_of(work)) for work in others}
        if not node.ended_at:
            start, until = node.settled_until, max([now, *ends.values()])
            used[balances.account(SITE, now)] += max(
                node.meter.cost(until) - node.meter.cost(start), 0
            )
            used.update(balances.set_aside(node.meter, start, ends))
    grants = Grants(snapshot.approvals, now)
    return {
        account.scope: balances.left(account, used[account], grants.ceiling(account, payer.job))
        for account in (balances.account(scope, now) for scope in balances.scopes_of(payer))
    }


class Benefit(NamedTuple):
    """When the last of a request's jobs is done; None if there is no end in sight."""

    if_approved: Moment | None
    if_denied: Moment | None


def benefit(ask: OverrunRequest, snapshot: Snapshot, settings: Settings) -> Benefit:
    if not snapshot.queue:
        return Benefit(None, None)
    waiting, matcher = snapshot.queue.pending, on_demand_matcher(snapshot, settings)
    funded, unfunded = (Backlog(snapshot, settings.scaling, matcher, 0) for _ in range(2))
    unfunded.money = max(money_to_count_on(snapshot, unfunded, NOBODY)[SITE], 0)
    funded.money = unfunded.money + ask.amount
    funded.serve(waiting)
    unfunded.serve(waiting, ask.jobs)
    planned = {job: each.finish_at for job, each in snapshot.targets.items() if each.finish_at}
    still_waiting = ask.jobs & {work.job for work in waiting}
    return Benefit(
        _last([planned.get(job) or funded.ends.get(job, math.inf) for job in ask.jobs]),
        # A job that only runs is asked for because its node would be ended under it.
        _last([unfunded.ends.get(job, math.inf) for job in still_waiting] or [math.inf]),
    )


def _last(moments: list[float]) -> Moment | None:
    return math.ceil(max(moments)) if math.isfinite(max(moments)) else None
