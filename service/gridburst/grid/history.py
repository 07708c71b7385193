"""Past runs, followed in the accounting file."""

import threading
from collections import Counter, defaultdict, deque
from functools import partial

from gridburst.cluster.batches import Batches, Siblings
from gridburst.cluster.queue import Queue, Request
from gridburst.cluster.runtimes import History, Run
from gridburst.common.units import MINUTE, Moment, Seconds
from gridburst.grid.accounting import Record
from gridburst.grid.accounting_files import Cursor
from gridburst.grid.engine import GridEngine

FIRST_BYTES = 8 * 1024 * 1024
"""How much of the end of the file is read at start: some 25,000 jobs."""
RUNS_PER_HOST = 20
MOST_UNSTARTED = 10_000
BATCH_MEMORY: Seconds = 10 * MINUTE
"""A batch with no job in the queue is forgotten so long after its last was submitted."""


class AccountingHistory(History):
    def __init__(self, grid: GridEngine) -> None:
        super().__init__()
        self._grid = grid
        self._cursor: Cursor | None = None
        self._by_host: dict[str, deque[Run]] = defaultdict(partial(deque, maxlen=RUNS_PER_HOST))
        self._unstarted: deque[tuple[int, str]] = deque(maxlen=MOST_UNSTARTED)
        self._batches = Batches()
        self._unbatched: list[Record] = []
        self._lock = threading.Lock()

    def catch_up(self) -> None:
        with self._lock:
            start = self._cursor or self._grid.accounting_end(FIRST_BYTES) or Cursor()
            end = self._grid.accounting_end()
            for record in self._grid.accounting_after(start):
                self._note(record)
            self._cursor = end or self._cursor

    def by_host(self) -> dict[str, tuple[Run, ...]]:
        with self._lock:
            return {host: tuple(runs) for host, runs in self._by_host.items()}

    def refusing_hosts(self) -> dict[int, str]:
        """Return, by job, the host that last failed to start one of its tasks."""
        with self._lock:
            return dict(self._unstarted)

    def siblings(self, queue: Queue, now: Moment) -> dict[int, Siblings]:
        """Return what each listed job's batch has shown so far."""
        with self._lock:
            batches, listed = self._batches, {work.job for work in queue.all_work()}
            self._note_batches(queue)
            batches.keep_only(listed, since=now - BATCH_MEMORY)
            for batch in (in_use := set(batches.of_job.values())):
                batch.running.clear()
            running = (work for host in queue.hosts.values() for work in host.work)
            for work in sorted(running, key=lambda work: (work.since, work.job)):
                own = batches.of_job.get(work.job)
                if own := own or batches.likeliest(work.name, work.request, work.since):
                    own.running |= {(work.job, task): work.since for task in work.tasks}
            shown = {batch: batch.siblings(now) for batch in in_use}
            return {job: shown[batches.of_job[job]] for job in listed & batches.of_job.keys()}

    def _note_batches(self, queue: Queue) -> None:
        """Add the new jobs in order of submission, or one batch would be taken for several."""
        batches, ended, self._unbatched = self._batches, self._unbatched, []
        jobs, tasks = {}, Counter[int]()
        for run in ended:
            request = Request(run.owner, run.slots, time_limit=run.time_limit)
            jobs[run.job] = run.name, request, run.submitted_at
            tasks[run.job] += 1
        for work in (work for work in queue.pending if work.job not in batches.of_job):
            jobs[work.job] = work.name, work.request, work.since
            tasks[work.job] += len(work.tasks)
        for job in sorted(jobs, key=lambda job: jobs[job][-1]):
            batches.add(job, *jobs[job], tasks[job])
        for run in ended:
            task, result = (run.job, run.task), run.result
            batches.of_job[run.job].note_end(
                task, run.started_at, result.runtime, not result.failure
            )

    def _note(self, record: Record) -> None:
        result = record.result
        if not result.failure:
            self.add(record.owner, record.name, result.runtime)
        if record.ended_at:
            self._unbatched.append(record)
        # A job that cannot be started at all is put in error, and is an instant failure too.
        is_telling = (result.conclusive or record.is_in_error) and not record.may_be_deletion
        who = (record.job, record.owner, record.name, record.submitted_at)
        host = (result.host or "").partition(".")[0]
        if result.failure and not record.ended_at:
            self._unstarted.append((record.job, host))
        if record.is_bounced:
            self._by_host[host].append(Run(*who, record.submitted_at, 0, False, bounced=True))
        elif record.ended_at and is_telling:
            self._by_host[host].append(
                Run(*who, record.ended_at, result.runtime, not result.failure)
            )
