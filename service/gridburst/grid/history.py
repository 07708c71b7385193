"""Past runs, followed in the accounting file."""

import threading
from collections import defaultdict, deque
from functools import partial

from gridburst.cluster.runtimes import History, Run
from gridburst.grid.accounting import Record
from gridburst.grid.accounting_files import Cursor
from gridburst.grid.engine import GridEngine

FIRST_BYTES = 8 * 1024 * 1024
"""How much of the end of the file is read at start: some 25,000 jobs."""
RUNS_PER_HOST = 20


class AccountingHistory(History):
    def __init__(self, grid: GridEngine) -> None:
        super().__init__()
        self._grid = grid
        self._cursor: Cursor | None = None
        self._by_host: dict[str, deque[Run]] = defaultdict(partial(deque, maxlen=RUNS_PER_HOST))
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

    def _note(self, record: Record) -> None:
        result = record.result
        if not result.failure:
            self.add(record.owner, record.name, result.runtime)
        # A job that cannot be started at all is put in error, and is an instant failure too.
        is_telling = (result.conclusive or record.is_in_error) and not record.may_be_deletion
        who = (record.job, record.owner, record.name, record.submitted_at)
        host = (result.host or "").partition(".")[0]
        if record.is_bounced:
            self._by_host[host].append(Run(*who, record.submitted_at, 0, False, bounced=True))
        elif record.ended_at and is_telling:
            self._by_host[host].append(
                Run(*who, record.ended_at, result.runtime, not result.failure)
            )
