"""Which waiting tasks lack nothing but a host."""

from typing import NamedTuple

from gridburst.autoscaler.decision.unschedulable import Unschedulable
from gridburst.cluster import reasons
from gridburst.cluster.matching import Matcher, Need
from gridburst.cluster.queue import Activity, Queue, Work
from gridburst.cluster.reasons import PendingReason
from gridburst.cluster.tasks import SINGLE

_NOT_QUEUED = {Activity.HELD: reasons.HELD, Activity.ERROR: reasons.IN_ERROR}


class Demand(NamedTuple):
    work: Work
    need: Need
    task_count: int


def demands(
    queue: Queue, matcher: Matcher, declines: Unschedulable
) -> tuple[list[Demand], dict[int, PendingReason]]:
    """In order of priority; and by job, why the rest buys nothing."""
    wanted: list[Demand] = []
    passed_over: dict[int, PendingReason] = {}
    started = queue.running_tasks() + queue.cut_short_tasks()
    for work in queue.pending:
        job, _, activity, _, request, numbers, _ = work
        if job in queue.unreadable:
            passed_over[job] = reasons.UNREADABLE
            continue
        if activity is Activity.HELD and job in queue.cut_short:
            passed_over[job] = reasons.cut_short(job, queue.cut_short[job])
            continue
        if activity in _NOT_QUEUED:
            passed_over.setdefault(job, _NOT_QUEUED[activity])
            continue
        needs = matcher.needs(request, job not in declines.locally)
        count = 1 if numbers is SINGLE else _startable(work, queue, started[job])
        if job in queue.postponed:
            passed_over[job] = reasons.POSTPONED
        elif job in queue.in_reservations:
            passed_over[job] = reasons.IN_RESERVATION
        elif count <= 0:
            passed_over.setdefault(job, reasons.AT_TASK_LIMIT)
        elif isinstance(needs, PendingReason):
            passed_over[job] = needs
        elif job in queue.off_mounts:
            passed_over[job] = reasons.OFF_MOUNTS
        elif job in declines.in_the_cloud:
            passed_over[job] = reasons.DECLINED
        else:
            for need in needs:
                if tasks := matcher.limits.take(need.draws, count) if need.draws else count:
                    wanted.append(Demand(work, need, tasks))
                    count -= tasks
                    if numbers is not SINGLE:
                        started[job] += tasks
            if count:
                passed_over[job] = matcher.limits.why_not(needs[0].draws)
    return wanted, passed_over


def _startable(work: Work, queue: Queue, started: int) -> int:
    limits = (queue.task_limits.get(work.job), queue.config.tasks_per_array)
    return min([len(work.tasks), *(limit - started for limit in limits if limit)])
