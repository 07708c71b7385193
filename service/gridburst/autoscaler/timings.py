"""Times for `/metrics`. They are kept in the database, so that every service reports the same."""

import time
from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy.orm import Session

from gridburst.common.units import Seconds
from gridburst.store.database import site_row

TO_JOIN = "node_join_seconds"
TO_START = "task_start_seconds"
BOUNDS = (15, 30, 60, 90, 120, 180, 300, 600, 1800, 3600, 4 * 3600, 24 * 3600, float("inf"))


class Stopwatch:
    def __init__(self) -> None:
        self.laps: dict[str, float] = {}  # in seconds
        self._since = time.monotonic()

    def lap(self, name: str) -> None:
        now = time.monotonic()
        self.laps[name], self._since = round(now - self._since, 4), now


class Histogram(NamedTuple):
    counts: list[int]  # of the times up to each of `BOUNDS`
    total: Seconds


def count(session: Session, name: str, times: Collection[Seconds]) -> None:
    if not times:
        return
    before, row = read(session, name), site_row(session)
    counts = [
        earlier + sum(each <= bound for each in times)
        for earlier, bound in zip(before.counts, BOUNDS, strict=True)
    ]
    total = before.total + sum(max(each, 0) for each in times)
    row.histograms = (row.histograms or {}) | {name: Histogram(counts, total)}


def read(session: Session, name: str) -> Histogram:
    return Histogram(*(site_row(session).histograms or {}).get(name, ([0] * len(BOUNDS), 0)))
