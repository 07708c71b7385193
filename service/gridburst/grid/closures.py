"""Tell beforehand that a queue would give a new node no job."""

from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from gridburst.cluster.configuration import UNBORN_HOST, ClusterConfig, QueueConfig
from gridburst.cluster.queue import Queue
from gridburst.common.units import Seconds
from gridburst.grid import calendar

_BY_CALENDAR = frozenset("CD")
_BY_ADMIN = {"d": "is disabled on every local host", "s": "is suspended on every local host"}


def with_closures(
    config: ClusterConfig, listing: Queue, now: float, boot_time: Seconds
) -> ClusterConfig:
    """Mark the queues that are closed now. The rest of the configuration is cached for minutes."""
    queues = {
        pool: tuple(
            replace(each, closed_because=each.closed_because or _why(each, listing, now, boot_time))
            for each in own
        )
        for pool, own in config.queues.items()
    }
    return replace(config, queues=queues)


def _why(queue: QueueConfig, listing: Queue, now: float, boot_time: Seconds) -> str | None:
    local = [
        host.states[queue.name]
        for name, host in listing.hosts.items()
        if queue.name in host.states and not name.startswith(UNBORN_HOST)
    ]
    for letter, reason in _BY_ADMIN.items():
        if local and all(letter in state for state in local):
            return reason
    if not (own := queue.calendar):
        return None
    is_open = [True, True]  # now, and once a node would have booted
    with suppress(ValueError):
        moments = (datetime.fromtimestamp(at, UTC).astimezone() for at in (now, now + boot_time))
        is_open = [calendar.is_open(own.year, own.week, moment) for moment in moments]
    # Grid Engine's own word comes first, since qmaster may be in another time zone.
    if local and own.is_everywhere and _BY_CALENDAR.isdisjoint(local[0]) != is_open[0]:
        is_open = [not is_open[0]]
    if all(is_open):
        return None
    return f"is {'about to be ' if is_open[0] else ''}closed by the calendar {own.name}"
