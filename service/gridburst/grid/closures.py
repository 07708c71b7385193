"""Tell beforehand that a queue would give a new node no job."""

from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from gridburst.core.queue import Queue
from gridburst.core.rules import UNBORN_HOST, QueueRules, Rules
from gridburst.core.units import Seconds
from gridburst.grid import calendar

_BY_CALENDAR = frozenset("CD")
_BY_ADMIN = {"d": "is disabled on every local host", "s": "is suspended on every local host"}


def with_closures(rules: Rules, listing: Queue, now: float, boot_time: Seconds) -> Rules:
    """Rules are kept for minutes, but a queue opens and closes from one listing to the next."""
    queues = {
        pool: tuple(
            replace(each, closed_because=each.closed_because or _why(each, listing, now, boot_time))
            for each in own
        )
        for pool, own in rules.queues.items()
    }
    return replace(rules, queues=queues)


def _why(queue: QueueRules, listing: Queue, now: float, boot_time: Seconds) -> str | None:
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
