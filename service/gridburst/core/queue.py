"""The cluster as one reading of Grid Engine shows it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from gridburst.core.tasks import SINGLE, Tasks
from gridburst.core.units import Moment, Seconds


class Activity(StrEnum):
    """What a task that is still in the queue is doing."""

    QUEUED = "queued"
    HELD = "held"
    ERROR = "error"
    RUNNING = "running"  # anything that occupies slots: transferring and suspended too


@dataclass(frozen=True, slots=True)
class Work:
    """Tasks of one job that are doing the same thing: one row of `qstat`."""

    job: int
    owner: str
    name: str
    activity: Activity
    since: Moment  # started, if it runs; else submitted
    slots: int = 1
    tasks: Tasks = SINGLE
    project: str | None = None
    time_limit: Seconds | None = None
    parallel_environment: str | None = None
    queues: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Host:
    free_slots: int  # in the queues that cloud nodes also serve
    reachable: bool = True
    work: tuple[Work, ...] = ()


@dataclass(frozen=True, slots=True)
class Queue:
    hosts: Mapping[str, Host] = field(default_factory=dict)
    pending: tuple[Work, ...] = ()  # highest priority first
    allocation_rules: Mapping[str, str] = field(default_factory=dict)  # by parallel environment
    task_limits: Mapping[int, int] = field(default_factory=dict)  # -tc, by job
    postponed: frozenset[int] = frozenset()  # jobs whose -a is still ahead

    def work_on(self, host: str | None) -> tuple[Work, ...]:
        return self.hosts[host].work if host and host in self.hosts else ()

    def all_work(self) -> list[Work]:
        return [*(work for host in self.hosts.values() for work in host.work), *self.pending]


def host_name(address: str) -> str:
    """A node's name follows from its address, so a site can name a whole subnet in advance."""
    return "ip-" + address.replace(".", "-")
