"""Whether Grid Engine has given a job slots on this node, even one with no process here."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, TimeoutError
from pathlib import Path

SPOOL_SECONDS = 1


class Slots:
    """Detects used slots from the spool of `sge_execd` and from the service's last count.

    The spool lists a job until qmaster has its result, and that includes the slave slots of a
    tightly integrated job. The daemon is never told of a loosely integrated job's slave slots, so
    only the service's count shows those.
    """

    def __init__(self, spool: Callable[[], Path | None]) -> None:
        self._spool = spool
        self._reader = ThreadPoolExecutor(max_workers=1)  # the spool may be on a dead mount
        self._reading: Future[float] | None = None
        self._counted_at: int | None = None
        self._has_unseen = False

    @property
    def held(self) -> bool:
        return self._has_unseen or self._in_spool() != 0

    def hear(self, used: int | None, counted_at: int | None) -> None:
        """Record whether the service counts more used slots than the spool shows.

        Each count is compared only once, since it omits jobs that started after it was taken.
        """
        if used is None or counted_at == self._counted_at:
            return
        self._counted_at = counted_at
        self._has_unseen = used > 0 and used > (self._in_spool() or 0)

    def _in_spool(self) -> float | None:
        """Return the number of slots that the spool lists, or None if reading it fails or hangs."""
        if not (spool := self._spool()):
            return 0
        if self._reading and not self._reading.done():
            return None
        self._reading = self._reader.submit(_count, spool)
        try:
            return self._reading.result(SPOOL_SECONDS)
        except (OSError, TimeoutError):
            return None


def slots_of(job: Path) -> int | None:
    """Return the slots of the job with this spool folder. A slave's are not recorded."""
    try:
        config = (job / "config").read_bytes()
    except FileNotFoundError:
        return None
    found = re.search(rb"(?m)^host_slots=(\d+)$", config)
    return max(int(found[1]), 1) if found else 1


def _count(spool: Path) -> float:
    return sum(slots_of(job) or math.inf for job in spool.glob("active_jobs/*"))
