"""The parts of a site's Grid Engine configuration that say where a job may run."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import NamedTuple

from gridburst.cluster.complexes import Complex, seconds


@dataclass(frozen=True, slots=True)
class Access:
    """`user_lists`, `xuser_lists`, `projects` and `xprojects`."""

    user_lists: frozenset[str] = frozenset()
    barred_user_lists: frozenset[str] = frozenset()
    projects: frozenset[str] = frozenset()
    barred_projects: frozenset[str] = frozenset()

    def admits(self, user_lists: frozenset[str], project: str | None) -> bool:
        return (
            (not self.user_lists or not self.user_lists.isdisjoint(user_lists))
            and self.barred_user_lists.isdisjoint(user_lists)
            and (not self.projects or project in self.projects)
            and project not in self.barred_projects
        )


class Calendar(NamedTuple):
    name: str
    year: str
    week: str
    is_everywhere: bool  # the queue has it on all its hosts


@dataclass(frozen=True, slots=True)
class QueueConfig:
    """A queue's configuration on one type of host."""

    name: str
    environments: Collection[str] | None = None  # None for any
    values: Mapping[str, str] = field(default_factory=dict)  # its limits and complex_values
    limits: Collection[str] = ()  # those of them that bound each job, and are never used up
    access: Access = Access()
    reruns: bool = False
    takes_serial_jobs: bool = True
    calendar: Calendar | None = None
    closed_because: str | None = None  # why a new host would get no job from it


@dataclass(frozen=True, slots=True)
class Environment:
    """A parallel environment."""

    allocation_rule: str
    slots: float = math.inf
    access: Access = Access()


class QuotaContext(NamedTuple):
    """The values that a quota's filters are matched against, named as the filters are."""

    users: str
    projects: str | None
    pes: str | None
    queues: str
    hosts: str  # a host, or the host group of a node that is not there yet


@dataclass(frozen=True, slots=True)
class Quota:
    """One rule of a resource quota set. See sge_resource_quota(5)."""

    name: str
    limits: Mapping[str, str]
    filters: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    each: tuple[str, ...] = ()  # the filters in braces, whose members are counted apart


@dataclass(frozen=True, slots=True)
class ClusterConfig:
    complexes: Mapping[str, Complex] = field(default_factory=dict)
    queues: Mapping[str, tuple[QueueConfig, ...]] = field(default_factory=dict)  # by pool
    local_queues: Mapping[tuple[str, str], QueueConfig] = field(default_factory=dict)  # and host
    environments: Mapping[str, Environment] = field(default_factory=dict)
    global_values: Mapping[str, str] = field(default_factory=dict)
    global_access: tuple[Access, ...] = ()
    quota_sets: tuple[tuple[Quota, ...], ...] = ()
    host_groups: Mapping[str, frozenset[str]] = field(default_factory=dict)  # at every depth
    user_lists: Mapping[str, frozenset[str]] = field(default_factory=dict)  # that each user is on
    unix_groups: Mapping[str, str] = field(default_factory=dict)  # each user's, as ``@name``
    projects: frozenset[str] | None = None  # None if unknown
    tasks_per_user: int = 0  # maxujobs; 0 for no limit
    tasks_per_array: int = 0  # max_aj_instances
    dispatch_seconds: float = 0  # for which a freed slot stands empty, on average
    can_bar_jobs: bool = False  # `qalter -l` is allowed, and the complex for it is defined

    def time_limits(self) -> dict[str, int]:
        """Return each queue's `h_rt` on nodes. Under "" is the longest, if all have one."""
        limits: dict[str, float] = {}
        for queue in (queue for queues in self.queues.values() for queue in queues):
            limit = seconds(queue.values.get("h_rt", "")) or math.inf
            for name in (queue.name, ""):
                limits[name] = max(limit, limits.get(name, 0))
        return {name: int(limit) for name, limit in limits.items() if limit < math.inf}

    def is_host(self, host: str, pattern: str) -> bool:
        if pattern.startswith("@"):
            return fnmatchcase(host, pattern) or host in self.host_groups.get(pattern, ())
        name = UNBORN_HOST if host.startswith("@") else host
        return fnmatchcase(name, pattern.partition(".")[0])

    def quotas_on(self, context: QuotaContext) -> Iterator[Quota]:
        """Yield the first matching rule of each quota set, which is the only one that counts."""
        for quotas in self.quota_sets:
            for quota in quotas:
                if all(self._passes(context, kind, each) for kind, each in quota.filters.items()):
                    yield quota
                    break

    def _passes(self, context: QuotaContext, kind: str, patterns: tuple[str, ...]) -> bool:
        def matches(pattern: str) -> bool:
            if (value := getattr(context, kind)) is None:
                return False
            if kind == "hosts":
                return self.is_host(value, pattern)
            if kind == "users" and pattern.startswith("@"):
                return pattern[1:] in self.user_lists.get(value, ())
            return fnmatchcase(value, pattern)

        wanted = [pattern for pattern in patterns if not pattern.startswith("!")]
        barred = [pattern[1:] for pattern in patterns if pattern.startswith("!")]
        return (not wanted or any(map(matches, wanted))) and not any(map(matches, barred))


UNBORN_HOST = "ip-"
"""All that is known of a node's name before it is launched."""


def host_name(address: str) -> str:
    """Derive a node's name from its address, so that a site can name a subnet in advance."""
    return UNBORN_HOST + address.replace(".", "-")


def host_group(pool: str) -> str:
    return f"@gridburst.{pool}"
