"""Keep an accepted plan to its deadline: act within what was accepted, and ask beyond it."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

from gridburst.cluster.needs import Need
from gridburst.common.units import Micros
from gridburst.plans.forecast.finish import Stage, forecast
from gridburst.plans.forecast.outlook import Outlook
from gridburst.plans.options import Course, cheapest, courses, fastest


@dataclass(frozen=True, slots=True)
class Terms:
    """What the person has accepted."""

    pool: str | None
    width: int
    allowance: Micros  # the top of the quoted range of cost
    keeps_deadline: bool  # False once lateness has been accepted


class Trouble(StrEnum):
    """What a plan can ask its owner about, most urgent first."""

    LOST = "lost_host"
    FAILED = "failed_tasks"
    SLOW = "slow_node"
    LATE = "late"
    DEAR = "dearer"


class Remedy(StrEnum):
    RESTART = "restart"
    WAIT = "wait"
    RERUN = "rerun"
    LEAVE = "leave"
    REPLACE = "replace"
    ADD_NODES = "add-nodes"
    BE_LATE = "be-late"
    GO_ON = "go-on"
    GO_LOCAL = "go-local"


class Question(NamedTuple):
    trouble: Trouble
    alternatives: Mapping[Remedy, Course]


@dataclass(frozen=True, slots=True)
class Situation:
    outlook: Outlook
    stages: Sequence[Stage]  # the one that is running, and those to come
    deadline: int
    terms: Terms
    spent: Micros
    money: Micros
    failed_tasks: int = 0  # that nobody has answered for yet
    awaited_hosts: Collection[str] = ()  # lost ones that the person has chosen to wait for
    asked: Trouble | None = None


def steer(now: Situation) -> Course:
    """Return the accepted course, widened if the deadline needs it and the allowance allows."""
    course = _as_accepted(now)
    if now.outlook.was_refused and not course.fits(now.money):
        everything = courses(now.outlook, now.stages)
        within_cap = fastest(each for each in everything if each.fits(now.money))
        return within_cap if within_cap and within_cap.width < course.width else course
    if course.meets(now.deadline) or not (now.terms.keeps_deadline and course.width):
        return course
    allowed = [
        each
        for each in courses(now.outlook, now.stages, narrowest=course.width)
        if each.pool == course.pool
        and each.fits(now.money)
        and now.spent + each.forecast.cost <= now.terms.allowance
    ]
    in_time = cheapest(each for each in allowed if each.meets(now.deadline))
    return in_time or _worth_it(fastest(allowed), course, now) or course


def question(now: Situation, course: Course) -> Question | None:
    first, ahead = now.stages[0], course.forecast
    if set(first.lost_hosts) - set(now.awaited_hosts):
        restart = _repair(now, _restarting(now, first.lost_hosts), course)
        return Question(Trouble.LOST, {Remedy.RESTART: restart, Remedy.WAIT: course})
    if now.failed_tasks:
        rerun = _repair(now, with_rerun(now.stages, now.failed_tasks), course)
        rest = Course(course.pool, course.width, forecast(now.outlook, [first], *course[:2]))
        return Question(Trouble.FAILED, {Remedy.RERUN: rerun, Remedy.LEAVE: rest})
    if first.lost_hosts:
        return None
    # A question opens when lateness is likely, and stays until being on time is safe again.
    still_open = now.asked in (Trouble.LATE, Trouble.SLOW)
    if now.terms.keeps_deadline and (ahead.latest if still_open else ahead.finish) > now.deadline:
        if first.slow_hosts:
            replaced = _repair(now, _restarting(now, first.slow_hosts), course)
            return Question(Trouble.SLOW, {Remedy.REPLACE: replaced, Remedy.BE_LATE: course})
        wider = _best(now, now.stages, course.width + 1)
        more = {Remedy.ADD_NODES: wider} if wider and _worth_it(wider, course, now) else {}
        return Question(Trouble.LATE, more | {Remedy.BE_LATE: course})
    if now.spent + ahead.least_cost > now.terms.allowance and first.tasks and course.width:
        local = Course(None, 0, forecast(now.outlook, now.stages, None, 0))
        if math.isfinite(local.forecast.latest):
            return Question(Trouble.DEAR, {Remedy.GO_ON: course, Remedy.GO_LOCAL: local})
    return None


def with_rerun(stages: Sequence[Stage], tasks: int) -> list[Stage]:
    """Insert a stage that reruns the failed tasks, once the present job has ended."""
    again = replace(stages[0], tasks=tasks, running={}, stuck_until={})
    return [stages[0], again, *stages[1:]]


def task_limit(outlook: Outlook, stage: Stage, width: int) -> int:
    """Return the `-tc` that keeps an array to its plan.

    Without it, an array at the head of the queue would take every node that is bought for the
    jobs behind it. The margin lets it catch local slots that come free between two ticks, and is
    withdrawn while it is being spent on other jobs' nodes instead.
    """
    if not width or not isinstance(outlook.need(stage.request), Need):
        return stage.most_at_once or 0  # it cannot reach a node, and 0 is no limit
    cloud = outlook.cloud_hosts()
    at_home = sum(len(starts) for host, starts in stage.running.items() if host not in cloud)
    soon = outlook.now + outlook.scaling.interval
    opening = sum(moment <= soon for moment in outlook.local_places(stage.request))
    away = sum(map(len, stage.running.values())) - at_home
    later = len(outlook.local_places(stage.request)) - opening
    margin = 0 if away > width else min(later, 2 + later // 8)
    return min(at_home + opening + width + margin, stage.most_at_once or 2**31 - 1)


def _as_accepted(now: Situation) -> Course:
    pool, width = now.terms.pool, now.terms.width
    return Course(pool, width, forecast(now.outlook, now.stages, pool, width))


def _restarting(now: Situation, hosts: Collection[str]) -> list[Stage]:
    first = now.stages[0]
    tasks = sum(len(first.running.get(host, ())) for host in hosts)
    rest = replace(
        first,
        tasks=first.tasks + (tasks if first.reruns else 0),
        running={host: each for host, each in first.running.items() if host not in hosts},
        stuck_until={host: each for host, each in first.stuck_until.items() if host not in hosts},
    )
    stages = [rest, *now.stages[1:]]
    return stages if first.reruns else with_rerun(stages, tasks)


def _repair(now: Situation, stages: Sequence[Stage], course: Course) -> Course:
    """Forecast changed stages on the present course, or on a better one if that is late."""
    same = course._replace(forecast=forecast(now.outlook, stages, course.pool, course.width))
    if same.meets(now.deadline) or not now.terms.keeps_deadline:
        return same
    return _worth_it(_best(now, stages, course.width), same, now) or same


def _best(now: Situation, stages: Sequence[Stage], narrowest: int) -> Course | None:
    """Choose a course: in time within the cap, else in time unless refused, else the soonest."""
    wider = courses(now.outlook, stages, narrowest)
    affordable = [each for each in wider if each.fits(now.money)]
    askable = affordable if now.outlook.was_refused else wider
    return (
        cheapest(each for each in affordable if each.meets(now.deadline))
        or cheapest(each for each in askable if each.meets(now.deadline))
        or fastest(affordable)
    )


def _worth_it(other: Course | None, course: Course, now: Situation) -> Course | None:
    gain = course.forecast.latest - other.forecast.latest if other else 0
    return other if gain > now.outlook.scaling.interval else None
