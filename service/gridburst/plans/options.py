"""The distinct sensible ways to run a chain of jobs by a deadline."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, Self

from gridburst.cluster.needs import Need
from gridburst.common.units import Micros, Moment
from gridburst.plans.forecast.finish import Forecast, Layout, Stage, forecast, most_at_once
from gridburst.plans.forecast.outlook import Outlook

LADDER_STEP = 1.1
"""Each number of nodes that is tried is this many times the last, or one more."""


class Kind(StrEnum):
    LOCAL = "local"
    CHEAPEST = "cheapest"
    FASTEST = "fastest"
    OVERRUN = "overrun"


class Course(NamedTuple):
    """Keep `width` tasks on nodes of one pool, and run the rest as local slots come free."""

    pool: str | None
    width: int
    forecast: Forecast

    def meets(self, deadline: float) -> bool:
        return self.forecast.latest <= deadline

    def fits(self, money: Micros) -> bool:
        return self.forecast.needs <= money


@dataclass(frozen=True, slots=True)
class Quote:
    """A course as it is offered and stored. Its costs include what has been spent."""

    id: str
    pool: str | None
    width: int
    nodes: int
    cost: Micros
    least_cost: Micros
    most_cost: Micros
    needs: Micros
    finish_at: Moment | None
    earliest_at: Moment | None
    latest_at: Moment | None
    meets_deadline: bool
    needs_approval: bool

    @classmethod
    def of(cls, id: str, course: Course, deadline: Moment, money: Micros, spent: int = 0) -> Self:
        ahead = course.forecast
        finish, earliest, latest = (
            math.ceil(moment) if math.isfinite(moment) else None
            for moment in (ahead.finish, ahead.earliest, ahead.latest)
        )
        return cls(
            id=id,
            pool=course.pool,
            width=course.width,
            nodes=ahead.nodes,
            cost=spent + ahead.cost,
            least_cost=spent + ahead.least_cost,
            most_cost=spent + ahead.most_cost,
            needs=ahead.needs,
            finish_at=finish,
            earliest_at=earliest,
            latest_at=latest,
            meets_deadline=course.meets(deadline),
            needs_approval=not course.fits(money),
        )

    def is_honoured_by(self, fresh: "Quote") -> bool:
        """Whether a fresh quote is good enough that its chooser need not be asked again."""
        return (
            fresh.cost <= self.most_cost
            and fresh.meets_deadline >= self.meets_deadline
            and fresh.needs_approval <= self.needs_approval
        )


def options(courses: Sequence[Course], deadline: Moment, money: Micros) -> dict[Kind, Course]:
    """Pick the course for each kind of option. Two kinds may get the same one."""
    affordable = [course for course in courses if course.fits(money)]
    in_time = cheapest(course for course in affordable if course.meets(deadline))
    past_cap = None if in_time else cheapest(each for each in courses if each.meets(deadline))
    found = {
        Kind.LOCAL: next((course for course in courses if not course.width), None),
        Kind.CHEAPEST: in_time,
        Kind.FASTEST: fastest(affordable),
        Kind.OVERRUN: past_cap or (None if affordable else fastest(courses)),
    }
    return {kind: course for kind, course in found.items() if course}


def courses(outlook: Outlook, stages: Sequence[Stage], narrowest: int = 0) -> list[Course]:
    """Forecast each pool at each width, and return the courses that finish at all."""
    ways = [(None, 0), *_widths(outlook, stages)]
    found = (
        Course(pool, width, forecast(outlook, stages, pool, width))
        for pool, width in ways
        if width >= narrowest
    )
    return [course for course in found if math.isfinite(course.forecast.latest)]


def cheapest(among: Iterable[Course]) -> Course | None:
    return min(among, key=lambda each: (each.forecast.cost, each.width), default=None)


def fastest(among: Iterable[Course]) -> Course | None:
    return min(
        among, key=lambda each: (each.forecast.latest, each.forecast.cost, each.width), default=None
    )


def _widths(outlook: Outlook, stages: Sequence[Stage]) -> Iterator[tuple[str, int]]:
    """Yield the widths to try in each pool, in whole nodes for the stage with the most work."""
    needs = {
        index: need
        for index, stage in enumerate(stages)
        if isinstance(need := outlook.need(stage.request), Need)
    }
    if not needs:
        return
    tasks = [stage.tasks + sum(map(len, stage.running.values())) for stage in stages]
    need = needs[max(needs, key=lambda index: tasks[index] * stages[index].estimate.seconds)]
    most = max(min(tasks[index], most_at_once(outlook, stages[index])) for index in needs)
    for host_type in need.pools:
        layout = Layout.of(need, host_type.pool.name)
        top = min(math.ceil(most / layout.tasks), host_type.pool.max_nodes // layout.nodes)
        groups = 0
        while groups < top:
            groups = min(max(int(groups * LADDER_STEP), groups + 1), top)
            yield host_type.pool.name, groups * layout.tasks
