"""The cluster as one reading of Grid Engine shows it."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from gridburst.cluster.configuration import ClusterConfig
from gridburst.cluster.tasks import SINGLE, TaskId, Tasks
from gridburst.common.billing import Payer
from gridburst.common.pools import ORDINARY, UNFUNDED
from gridburst.common.units import Moment, Seconds


class Activity(StrEnum):
    """What a task that is still in the queue is doing."""

    QUEUED = "queued"
    HELD = "held"
    ERROR = "error"
    RUNNING = "running"  # anything that occupies slots: transferring and suspended too


class Request(NamedTuple):
    """What a job asks for that affects where it may run. Most jobs share theirs with others."""

    owner: str
    slots: int = 1  # the fewest that it accepts; if it runs, those that it has on this host
    project: str | None = None
    time_limit: Seconds | None = None
    environment: str | None = None  # its parallel environment, which may be a pattern
    most_slots: int = 0  # the top of a `-pe` range
    queues: tuple[str, ...] = ()
    resources: tuple[tuple[str, str], ...] = ()  # its hard `-l` requests
    is_barred: bool = False  # we keep it off nodes, with a request that is not among those
    is_ordinary: bool = False  # we keep it off scarce pools in the same way
    # Open Cluster Scheduler's `-scope`: further requests, for its first slot or for the others.
    master_resources: tuple[tuple[str, str], ...] = ()
    slave_resources: tuple[tuple[str, str], ...] = ()

    @property
    def resources_of_any_slot(self) -> tuple[tuple[str, str], ...]:
        slaves = self.slave_resources if self.slots > 1 else ()
        return self.resources + self.master_resources + slaves

    def in_full(self) -> list[tuple[str, str]]:
        """Return its hard requests with ours, as `qalter -l` must be given them."""
        ours = {UNFUNDED: self.is_barred, ORDINARY: self.is_ordinary}
        return [*self.resources, *((name, "true") for name in ours if ours[name])]


class Work(NamedTuple):
    """Tasks of one job that are doing the same thing: one row of `qstat`."""

    job: int
    name: str
    activity: Activity
    since: Moment  # started, if it runs; else submitted
    request: Request
    tasks: Tasks = SINGLE
    queue: str = ""  # in which it runs
    priority: float = 0  # Grid Engine's, while it waits
    home_project: str | None = None  # that its owner's Unix group stands for

    @property
    def payer(self) -> Payer:
        return Payer(self.job, self.request.owner, self.request.project or self.home_project)


class Offer(NamedTuple):
    """What one queue has on one host."""

    slots: int
    free_slots: int  # none, unless it takes jobs now
    values: Mapping[str, str] = {}  # what is left of each resource


@dataclass(frozen=True, slots=True)
class Host:
    free_slots: int  # in the queues that cloud nodes also serve
    reachable: bool = True
    work: tuple[Work, ...] = ()
    values: Mapping[str, str] = field(default_factory=dict)  # what is left of its resources
    states: Mapping[str, str] = field(default_factory=dict)  # qstat's letters, by those queues
    unusable_because: str | None = None  # in Grid Engine's words, if none of them takes jobs
    offers: Mapping[str, Offer] = field(default_factory=dict)  # by each queue that it is in
    slots_left: int | None = None  # under a limit of its own, which its queues share

    @property
    def used_slots(self) -> int:
        return sum(work.request.slots for work in self.work)


@dataclass(frozen=True, slots=True)
class Queue:
    hosts: Mapping[str, Host] = field(default_factory=dict)
    pending: tuple[Work, ...] = ()  # highest priority first
    config: ClusterConfig = field(
        default_factory=ClusterConfig
    )  # read only while some job is queued, or a node runs
    global_values: Mapping[str, str] = field(default_factory=dict)  # what is left of them
    task_limits: Mapping[int, int] = field(default_factory=dict)  # -tc, by job
    postponed: frozenset[int] = frozenset()  # jobs whose -a is still ahead
    off_mounts: frozenset[int] = frozenset()  # waiting jobs with a path that no node has
    in_reservations: frozenset[int] = frozenset()  # waiting jobs with -ar
    rerunnable: frozenset[int] = frozenset()  # waiting jobs; read only if some pool is spot
    unreadable: frozenset[int] = frozenset()  # jobs of which only the number and place are known
    in_transfer: frozenset[TaskId] = frozenset()  # sent to a host that has yet to start them
    predecessors: Mapping[int, tuple[int, ...]] = field(default_factory=dict)  # still to end
    in_deletion: frozenset[TaskId] = frozenset()  # that Grid Engine is killing
    cut_short: Mapping[int, str] = field(default_factory=dict)  # jobs that we hold, and why

    def work_on(self, host: str | None) -> tuple[Work, ...]:
        return self.hosts[host].work if host and host in self.hosts else ()

    def all_work(self) -> list[Work]:
        return [*(work for host in self.hosts.values() for work in host.work), *self.pending]

    def work_by_job(self, jobs: Iterable[int]) -> dict[int, list[Work]]:
        """Return the rows of each of these jobs, and an empty list for one that is not listed."""
        listed: dict[int, list[Work]] = {job: [] for job in jobs}
        for work in self.all_work():
            if work.job in listed:
                listed[work.job].append(work)
        return listed

    def cut_short_tasks(self) -> Counter[int]:
        """Count the interrupted, held tasks by job. Grid Engine counts them against `-tc`."""
        tasks = Counter[int]()
        for work in self.pending if self.cut_short else ():
            if work.activity is Activity.HELD and work.job in self.cut_short:
                tasks[work.job] += len(work.tasks)
        return tasks

    def running_tasks(self) -> Counter[int]:
        """Count the running tasks by job. A parallel task is listed per host, but counts once."""
        tasks = {(work.job, work.tasks) for host in self.hosts.values() for work in host.work}
        return Counter(job for job, _ in tasks)
