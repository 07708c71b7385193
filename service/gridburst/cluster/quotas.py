"""Amounts that tasks draw on, and those of them that no new node adds to."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from gridburst.cluster.complexes import amount, how_many_fit
from gridburst.cluster.configuration import ClusterConfig, QuotaContext
from gridburst.cluster.queue import Queue, Request
from gridburst.cluster.reasons import Code, PendingReason, because


class Limit(NamedTuple):
    name: str  # for people, and so unique
    capacity: float


class Draw(NamedTuple):
    limit: Limit
    amount: float


def consumption(
    request: Request, slots: int, config: ClusterConfig, whole: bool = True
) -> dict[str, float]:
    """Return what so many slots of a task consume. Per-job consumables need the `whole` task.

    A part of a task is taken to be slaves' slots, since only one part has the master's.
    """
    slaves = dict(request.resources + request.slave_resources)
    first = dict(request.resources + request.master_resources) if whole else slaves
    consumed = {}
    for name, resource in config.complexes.items():
        if resource.consumed_per:
            one, other = (amount(a.get(name) or resource.default or "0") for a in (first, slaves))
            if resource.consumed_per == "slot":
                total = (other or 0) * slots + ((one or 0) - (other or 0))
            else:
                total = (one or 0) * (whole or resource.consumed_per == "host")
            if total:
                consumed[name] = total
    return consumed | {"slots": slots}


def quota_draws(
    context: QuotaContext, consumed: Mapping[str, float], config: ClusterConfig, per_host: bool
) -> Iterator[Draw]:
    """Yield a task's draws on the quotas that apply per host, or on those that span hosts."""
    for quota in config.quotas_on(context):
        if ("hosts" in quota.each) == per_host:
            whose = "".join(
                f" for {getattr(context, kind)}" for kind in quota.each if kind != "hosts"
            )
            for name, text in quota.limits.items():
                if name in consumed and (capacity := amount(text)) is not None:
                    limit = Limit(f"{name} under the quota {quota.name}{whose}", capacity)
                    yield Draw(limit, consumed[name])


class ClusterLimits:
    """The limits that no new node raises: licences, quotas, `maxujobs` and a PE's slots."""

    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self._config = queue.config
        values = {**queue.global_values, **queue.config.global_values}
        self._global = {
            name: Limit(f"the licence or global resource {name}", capacity)
            for name, text in values.items()
            if (capacity := amount(text)) is not None
        }

    def draws(self, request: Request, context: QuotaContext, slots: int) -> tuple[Draw, ...]:
        """Return what one waiting task would take of each limit."""
        consumed = consumption(request, slots, self._config)
        shared = (
            Draw(self._global[name], consumed[name]) for name in consumed.keys() & self._global
        )
        return *sorted(shared), *self._counted_draws(context, consumed, first=True)

    def free(self, limit: Limit) -> float:
        """Return what the running tasks leave of a limit."""
        return limit.capacity - self._used[limit]

    def _counted_draws(
        self, context: QuotaContext, consumed: Mapping[str, float], first: bool
    ) -> Iterator[Draw]:
        config = self._config
        yield from quota_draws(context, consumed, config, per_host=False)
        if config.tasks_per_user and first:
            yield Draw(
                Limit(f"a place under maxujobs for {context.users}", config.tasks_per_user), 1
            )
        environment = config.environments.get(context.pes or "")
        if environment and environment.slots < float("inf"):
            name = f"slots of the parallel environment {context.pes}"
            yield Draw(Limit(name, environment.slots), consumed["slots"])

    @cached_property
    def _used(self) -> dict[Limit, float]:
        """The use of each limit: from qstat for global resources, else summed over tasks."""
        used: dict[Limit, float] = defaultdict(float)
        for name, limit in self._global.items():
            if (left := amount(self._queue.global_values.get(name, ""))) is not None:
                used[limit] = limit.capacity - left
        seen = set()
        for name, host in self._queue.hosts.items():
            for work in host.work:
                request, first = work.request, (work.job, work.tasks) not in seen
                seen.add((work.job, work.tasks))
                context = QuotaContext(
                    request.owner, request.project, request.environment, work.queue, name
                )
                consumed = consumption(request, request.slots, self._config, whole=first)
                for limit, each in self._counted_draws(context, consumed, first):
                    used[limit] += each
        return used


class LimitTally:
    """Counts waiting tasks against the cluster's limits, in order of priority."""

    def __init__(self, limits: ClusterLimits) -> None:
        self._limits = limits
        self._taken: dict[Limit, float] = defaultdict(float)

    def take(self, draws: Sequence[Draw], tasks: int) -> int:
        """Count as many of the tasks as the limits let start, and return that number."""
        for limit, each in draws:
            tasks = how_many_fit(each, self._free(limit), tasks)
        for limit, each in draws if tasks else ():
            self._taken[limit] += each * tasks
        return tasks

    def why_not(self, draws: Sequence[Draw]) -> PendingReason:
        """Name the limit that has room for the fewest tasks."""
        limit = min(draws, key=lambda draw: how_many_fit(draw.amount, self._free(draw.limit), 1))[0]
        free, capacity = _figure(self._free(limit)), _figure(limit.capacity)
        after = " after the jobs ahead of it" if self._taken[limit] else ""
        return because(Code.LIMITED, limit=limit.name, free=free, capacity=capacity, after=after)

    def _free(self, limit: Limit) -> float:
        return max(self._limits.free(limit) - self._taken[limit], 0)


def _figure(value: float) -> str:
    return f"{value / 2**30:.3g}G" if value >= 2**20 else f"{value:g}"
