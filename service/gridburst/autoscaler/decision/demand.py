"""What is wanted: the waiting tasks that lack nothing but a host."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from gridburst.autoscaler.decision.snapshot import Snapshot
from gridburst.autoscaler.decision.unschedulable import Unschedulable
from gridburst.cluster.host_types import pool_host_types, spot_users
from gridburst.cluster.matching import Matcher
from gridburst.cluster.needs import Need
from gridburst.cluster.prospects import Prospects
from gridburst.cluster.queue import Activity, Queue, Work
from gridburst.cluster.quotas import LimitTally
from gridburst.cluster.reasons import Code, PendingReason, because
from gridburst.cluster.tasks import SINGLE
from gridburst.common.settings import Settings

_NOT_QUEUED = {Activity.HELD: Code.HELD, Activity.ERROR: Code.IN_ERROR}
_UNWELCOME = (Code.OFF_MOUNTS, Code.NOT_OPTED_IN)


class Wanted(NamedTuple):
    work: Work
    need: Need
    task_count: int


class Demand(NamedTuple):
    wanted: Sequence[Wanted]  # in order of priority
    passed_over: dict[int, PendingReason]  # by job, why the other waiting tasks get no node
    matcher: Matcher
    unwelcome: Sequence[Work]  # must stay off nodes, though Grid Engine would start it on one


def find_demand(snapshot: Snapshot, settings: Settings, backoff: Unschedulable) -> Demand:
    """Match each waiting job to the pools, as far as licences, quotas and `-tc` let it start."""
    queue, grid = snapshot.queue or Queue(), settings.grid
    pools = pool_host_types(settings.priced_pools(snapshot.prices), queue.config, grid)
    has_spot = snapshot.queue and any(pool.spot for pool in settings.pools)
    on_spot = spot_users(queue) if has_spot else frozenset()
    matcher = Matcher(queue, pools, settings, on_spot)
    wanted, passed_over = _sort_out(queue, matcher, backoff, snapshot.lacking_users)
    for job in snapshot.targets.keys() & passed_over:
        if passed_over[job].code is Code.AT_TASK_LIMIT:  # the limit is its plan's
            passed_over[job] = because(Code.PLANNED)
    unwelcome = [
        work
        for work in (queue.pending if passed_over else ())
        if work.job in passed_over and passed_over[work.job].code in _UNWELCOME
    ]
    return Demand(_taking_turns(wanted, snapshot, queue), passed_over, matcher, unwelcome)


def _taking_turns(wanted: list[Wanted], snapshot: Snapshot, queue: Queue) -> list[Wanted]:
    """Keep Grid Engine's order, but let an array take turns with other users' jobs of its priority.

    Grid Engine ranks an array as one job, so its thousandth task would otherwise go before them.
    """
    if all(each.work.tasks is SINGLE for each in wanted):
        return wanted
    on_nodes = (work for node in snapshot.nodes for work in queue.work_on(node.host))
    ahead = Counter(work.request.owner for work in on_nodes if work.tasks != SINGLE)
    ordered = []
    for _, group in groupby(wanted, key=lambda each: each.work.priority):
        equals = list(group)
        if len({each.work.request.owner for each in equals}) > 1:
            turns = [turn for each in equals for turn in _turns(each, ahead)]
            equals = [each for _, each in sorted(turns, key=lambda turn: turn[0])]
        ordered += equals
    return ordered


def _turns(wanted: Wanted, ahead: Counter[str]) -> Iterator[tuple[int, Wanted]]:
    """Split an array into rounds. Each round doubles the array tasks that its owner has."""
    owner, left = wanted.work.request.owner, wanted.task_count
    if wanted.work.tasks == SINGLE:
        yield ahead[owner].bit_length(), wanted
        return
    while left:
        round_ = ahead[owner].bit_length()
        count = min(left, 2**round_ - ahead[owner])
        yield round_, wanted._replace(task_count=count)
        ahead[owner], left = ahead[owner] + count, left - count


def _sort_out(
    queue: Queue, matcher: Matcher, backoff: Unschedulable, lacking_users: frozenset[str]
) -> tuple[list[Wanted], dict[int, PendingReason]]:
    wanted: list[Wanted] = []
    passed_over: dict[int, PendingReason] = {}
    limits, prospects = LimitTally(matcher.limits), Prospects(queue, matcher)
    started = queue.running_tasks() + queue.cut_short_tasks()
    for work in queue.pending:
        job, _, activity, _, request, numbers, _, _, _ = work
        if job in queue.unreadable:
            passed_over[job] = because(Code.UNREADABLE)
            continue
        if activity is Activity.HELD and job in queue.cut_short:
            passed_over[job] = because(Code.CUT_SHORT, job=job, cause=queue.cut_short[job])
            continue
        if activity in _NOT_QUEUED:
            is_dependent = activity is Activity.HELD and job in queue.predecessors
            code = Code.DEPENDENT if is_dependent else _NOT_QUEUED[activity]
            passed_over.setdefault(job, because(code))
            continue
        needs = matcher.needs(request, job not in backoff.locally)
        count = 1 if numbers is SINGLE else _startable(work, queue, started[job])
        if job in queue.postponed:
            passed_over[job] = because(Code.POSTPONED)
        elif job in queue.in_reservations:
            passed_over[job] = because(Code.IN_RESERVATION)
        elif count <= 0:
            passed_over.setdefault(job, because(Code.AT_TASK_LIMIT))
        elif isinstance(needs, PendingReason):
            passed_over[job] = prospects.told(request, needs)
        elif job in queue.off_mounts:
            passed_over[job] = because(Code.OFF_MOUNTS)
        elif request.owner in lacking_users:
            passed_over[job] = because(Code.NO_ACCOUNT)
        elif job in backoff.in_the_cloud:
            passed_over[job] = because(Code.DECLINED)
        else:
            for need in needs:
                if tasks := limits.take(need.draws, count) if need.draws else count:
                    wanted.append(Wanted(work, need, tasks))
                    count -= tasks
                    if numbers is not SINGLE:
                        started[job] += tasks
            if count:
                passed_over[job] = limits.why_not(needs[0].draws)
    return wanted, passed_over


def _startable(work: Work, queue: Queue, started: int) -> int:
    limits = (queue.task_limits.get(work.job), queue.config.tasks_per_array)
    return min([len(work.tasks), *(limit - started for limit in limits if limit)])
