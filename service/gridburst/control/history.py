"""Past run times, followed in the accounting file."""

import threading

from gridburst.core.runtimes import History
from gridburst.grid.engine import GridEngine

FIRST_BYTES = 8 * 1024 * 1024
"""How much of the end of the file is read at start: some 25,000 jobs."""


class Chronicle(History):
    def __init__(self, grid: GridEngine) -> None:
        super().__init__()
        self._grid = grid
        self._offset: int | None = None
        self._lock = threading.Lock()

    def catch_up(self) -> None:
        with self._lock:
            if self._offset is None:
                self._offset = max(0, self._grid.accounting_end() - FIRST_BYTES)
            records, self._offset = self._grid.accounting_after(self._offset)
            for record in records:
                if not record.result.failure:
                    self.add(record.owner, record.name, record.result.runtime)
