"""Read the whole queue, asking qmaster for little beyond one listing."""

import io
import re
import threading
import time
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import UTC
from os.path import normpath
from pathlib import PurePath
from typing import NamedTuple

from gridburst.cluster.configuration import ClusterConfig
from gridburst.cluster.queue import Activity, Queue, Request
from gridburst.common.settings import ON_EVERY_MACHINE, Settings
from gridburst.common.units import MINUTE, Seconds
from gridburst.grid import qstat
from gridburst.grid.cell import Cell
from gridburst.grid.closures import with_closures
from gridburst.grid.configuration import read_configuration

JOBS_PER_REPORT = 1000
MOST_REREAD = 10
CACHE_SECONDS: Seconds = 5 * MINUTE
"""While no new job is queued, a `qalter` or a `qconf` change may go unseen for this long."""

_SECTION = re.compile(r"(?m)^job_number: +(?=\d{1,18}$)")


class _Details(NamedTuple):
    """The facts about a job that only `qstat -j` shows."""

    task_limit: int | None = None
    rerun: bool | None = None  # None leaves it to the queue
    is_off_mounts: bool = False
    in_reservation: bool = False


class QueueReader:
    def __init__(self, cell: Cell, settings: Settings) -> None:
        self._cell = cell
        self._settings = settings
        self._pools = settings.pools
        self._config = ClusterConfig()
        self._details: dict[int, _Details] = {}  # by the number of a queued job
        self._requests: set[Request] = set()  # that the configuration was read for
        self._held: set[int] = set()  # jobs with a task on hold, at the last reading
        self._expires_at = 0.0
        self._lock = threading.Lock()  # ticks and quotes share the cache

    def listing(self) -> Queue:
        """Return the running and waiting jobs, without the configuration."""
        text = io.StringIO(self._cell.run(*qstat.COMMAND))
        return qstat.parse_queue(text, self._settings.node_queues, UTC)

    def read(self, planned: Collection[Request]) -> Queue:
        """Return the queue, with a configuration that also covers the `planned` requests."""
        with self._lock:
            queue = self.listing()
            held = {work.job for work in queue.pending if work.activity is Activity.HELD}
            for job in self._held - held:  # it may have been moved into or out of a reservation
                self._details.pop(job, None)
            self._held = held
            queued = any(work.activity is Activity.QUEUED for work in queue.pending)
            return self._with_config(queue, planned) if queued or planned else queue

    def report(self, jobs: Sequence[int]) -> str:
        """Return `qstat -j` as text, since a job's environment can make its XML unreadable."""
        return self._cell.run("qstat", "-j", ",".join(map(str, jobs)), harmless=("do not exist",))

    def note_task_limit(self, job: int, limit: int) -> None:
        with self._lock:
            if job in self._details:
                self._details[job] = self._details[job]._replace(task_limit=limit)

    def _with_config(self, queue: Queue, planned: Collection[Request]) -> Queue:
        if self._refresh(queue, planned):
            queue = self._with_late_holds(queue)
        # The listing shows a job that is held back by -a as plain `qw`.
        postponed = self._cell.jobs_in_state("ha")
        spot = (self._config.queues[pool.name] for pool in self._pools if pool.spot)
        reruns = all(each.reruns for queues in spot for each in queues)
        details = self._details.items()
        return replace(
            queue,
            config=with_closures(
                self._config, queue, time.time(), self._settings.scaling.boot_time
            ),
            postponed=frozenset(map(int, postponed)),
            task_limits={job: each.task_limit for job, each in details if each.task_limit},
            off_mounts=frozenset(job for job, each in details if each.is_off_mounts),
            in_reservations=frozenset(job for job, each in details if each.in_reservation),
            rerunnable=frozenset(
                job for job, each in details if each.rerun or (each.rerun is None and reruns)
            ),
        )

    def _with_late_holds(self, queue: Queue) -> Queue:
        """Mark the jobs held since the listing, whose details may be those of after a move."""
        late = set(map(int, self._cell.jobs_in_state("hu"))) - self._held
        self._held |= late
        held = (w._replace(activity=Activity.HELD) if w.job in late else w for w in queue.pending)
        return replace(queue, pending=tuple(held)) if late else queue

    def _refresh(self, queue: Queue, planned: Collection[Request]) -> bool:
        """Reread the configuration for each new job, so that none buys on a stale one.

        Return whether anything was read.
        """
        if time.monotonic() >= self._expires_at:
            self._details, self._requests = {}, set()
            self._expires_at = time.monotonic() + CACHE_SECONDS
        new = [work for work in queue.pending if work.job not in self._details]
        if not new and self._requests.issuperset(planned):
            return False
        requests = {*planned, *(work.request for work in queue.all_work())}
        self._config = read_configuration(self._cell, self._pools, requests, queue.hosts)
        self._requests = requests
        found = self._read_details(sorted({work.job for work in new}))
        self._details |= {work.job: found.get(work.job, _Details(rerun=False)) for work in new}
        return True

    def _read_details(self, jobs: Sequence[int]) -> dict[int, _Details]:
        found: dict[int, _Details] = {}
        for first in range(0, len(jobs), JOBS_PER_REPORT):
            sections = _SECTION.split(self.report(jobs[first : first + JOBS_PER_REPORT]))[1:]
            numbers = [int(section.partition("\n")[0]) for section in sections]
            found |= dict(zip(numbers, map(self._details_in, sections), strict=True))
            # A job's context or environment can imitate the section of another.
            doubled = [job for job, count in Counter(numbers).items() if count > 1]
            found |= {job: self._details_in(self.report([job])) for job in doubled[:MOST_REREAD]}
        return found

    def _details_in(self, section: str) -> _Details:
        limit = re.search(r"(?m)^(?:maximum |task_)concurrency: +([1-9]\d{0,9})$", section)
        rerun = re.search(r"(?m)^restart: +([yn])$", section)
        return _Details(
            int(limit[1]) if limit else None,
            rerun[1] == "y" if rerun else None,
            not all(map(self._settings.nodes_see, _paths_in(section))),
            bool(re.search(r"(?m)^ar_id: +\d+$", section)),
        )


def _paths_in(section: str) -> list[str]:
    """Return the job's folder, files and shell, less those that every machine has."""
    # Without -cwd or -wd, a job runs in its owner's home.
    if not (folders := re.findall(r"(?m)^(?:sge_o_home|cwd): +(.*)$", section)):
        return []
    folder = PurePath(*folders[:2])
    lists = re.findall(r"(?m)^(?:std(?:in|out|err)_path|shell)_list: +(.*)$", section)
    # An entry that names a host, as in `node1:/scratch/out`, does not apply to ours.
    named = (path for text in lists for path in re.findall(r"(?:^|,)(?:NONE:)+([^,]+)", text))
    paths = (normpath(folder / path) for path in named if not path.startswith("$"))
    return [str(folder), *(path for path in paths if not path.startswith(ON_EVERY_MACHINE))]
