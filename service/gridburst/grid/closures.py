"""Find the queues that would give a new node no job: disabled, suspended or closed by calendar."""

from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from gridburst.cluster.configuration import UNBORN_HOST, ClusterConfig, QueueConfig
from gridburst.cluster.queue import Queue
from gridburst.common.calendars import is_open
from gridburst.common.units import Seconds

_BY_CALENDAR = frozenset("CD")
_BY_ADMIN = {"d": "is disabled on every local host", "s": "is suspended on every local host"}


def with_closures(
    config: ClusterConfig, listing: Queue, now: float, boot_time: Seconds
) -> ClusterConfig:
    """Mark the queues that are closed now. The rest of the configuration is cached for minutes."""
    queues = {
        pool: tuple(
            replace(
                each,
                closed_because=each.closed_because
                or _closure_reason(each, listing, now, boot_time),
            )
            for each in own
        )
        for pool, own in config.queues.items()
    }
    return replace(config, queues=queues)


def _closure_reason(
    queue: QueueConfig, listing: Queue, now: float, boot_time: Seconds
) -> str | None:
    states = [  # the queue's, on each local host
        host.states[queue.name]
        for name, host in listing.hosts.items()
        if queue.name in host.states and not name.startswith(UNBORN_HOST)
    ]
    for letter, reason in _BY_ADMIN.items():
        if states and all(letter in state for state in states):
            return reason
    if not (own := queue.calendar):
        return None
    open_at = [True, True]  # now, and once a node would have booted
    with suppress(ValueError):
        moments = (datetime.fromtimestamp(at, UTC).astimezone() for at in (now, now + boot_time))
        open_at = [is_open(own.year, own.week, moment) for moment in moments]
    # The listed state overrides our reading, since qmaster may be in another time zone.
    if states and own.is_everywhere and _BY_CALENDAR.isdisjoint(states[0]) != open_at[0]:
        open_at = [not open_at[0]]
    if all(open_at):
        return None
    return f"is {'about to be ' if open_at[0] else ''}closed by the calendar {own.name}"
