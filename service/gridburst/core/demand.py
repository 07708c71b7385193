"""Which waiting tasks lack nothing but a host."""

from typing import NamedTuple

from gridburst.core import verdicts
from gridburst.core.declines import Declines
from gridburst.core.needs import Matcher, Need
from gridburst.core.queue import Activity, Queue, Work
from gridburst.core.tasks import SINGLE
from gridburst.core.verdicts import Verdict

_NOT_QUEUED = {Activity.HELD: verdicts.HELD, Activity.ERROR: verdicts.IN_ERROR}


class Demand(NamedTuple):
    work: Work
    need: Need
    task_count: int


def demands(
    queue: Queue, matcher: Matcher, declines: Declines
) -> tuple[list[Demand], dict[int, Verdict]]:
    """In order of priority; and by job, why the rest buys nothing."""
    wanted: list[Demand] = []
    passed_over: dict[int, Verdict] = {}
    started = queue.running_tasks() + queue.cut_short_tasks()
    for work in queue.pending:
        job, _, activity, _, request, numbers, _ = work
        if job in queue.unreadable:
            passed_over[job] = verdicts.UNREADABLE
            continue
        if activity is Activity.HELD and job in queue.cut_short:
            passed_over[job] = verdicts.cut_short(job, queue.cut_short[job])
            continue
        if activity in _NOT_QUEUED:
            passed_over.setdefault(job, _NOT_QUEUED[activity])
            continue
        needs = matcher.needs(request, job not in declines.locally)
        count = 1 if numbers is SINGLE else _startable(work, queue, started[job])
        if job in queue.postponed:
            passed_over[job] = verdicts.POSTPONED
        elif job in queue.in_reservations:
            passed_over[job] = verdicts.IN_RESERVATION
        elif count <= 0:
            passed_over.setdefault(job, verdicts.AT_TASK_LIMIT)
        elif isinstance(needs, Verdict):
            passed_over[job] = needs
        elif job in queue.off_mounts:
            passed_over[job] = verdicts.OFF_MOUNTS
        elif job in declines.in_the_cloud:
            passed_over[job] = verdicts.DECLINED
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
    limits = (queue.task_limits.get(work.job), queue.rules.tasks_per_array)
    return min([len(work.tasks), *(limit - started for limit in limits if limit)])
