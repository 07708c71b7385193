"""The service's time."""

import time
from collections.abc import Callable

from gridburst.common.units import MINUTE, Moment, Seconds

TOLERATED_SKEW: Seconds = 2 * MINUTE


def _uptime() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


class Clock:
    """Reads the wall clock once and then counts, so a step of the system clock moves no deadline.

    It starts no earlier than `not_before`, the last moment charged to a node that still runs.
    """

    def __init__(
        self,
        not_before: Moment = 0,
        wall: Callable[[], float] = time.time,
        uptime: Callable[[], float] = _uptime,
    ) -> None:
        self._wall = wall
        self._uptime = uptime
        self._origin = max(wall(), not_before) - uptime()
        self.is_checked = False

    def now(self) -> Moment:
        return int(self._origin + self._uptime())

    def align(self, reference: Moment) -> None:
        """Follow AWS's clock, which is the one that bills, in case ours started wrong.

        A reading from AWS is always a little old, so it takes a large gap to set us back.
        """
        self.is_checked = True
        gap = reference - (self._origin + self._uptime())
        if gap > 1 or gap < -TOLERATED_SKEW:
            self._origin += gap

    def skew(self) -> Seconds:
        return abs(round(self._wall() - self._origin - self._uptime()))
