"""Find the queues that would give a new node no job: disabled, suspended or closed by calendar."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, date, datetime, time

from gridburst.cluster.configuration import UNBORN_HOST, ClusterConfig, QueueConfig
from gridburst.cluster.queue import Queue
from gridburst.common.units import Seconds

_BY_CALENDAR = frozenset("CD")
_BY_ADMIN = {"d": "is disabled on every local host", "s": "is suspended on every local host"}

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_STATES = ("on", "off", "suspended")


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


def is_open(year: str, week: str, now: datetime) -> bool:
    """Whether a calendar has its queues open. See calendar_conf(5).

    The week counts only while no entry of the year applies. Among entries, `on` wins. Raises
    `ValueError` for text that is not a calendar.
    """
    states = set(_states(year, now, _has_date)) or set(_states(week, now, _has_weekday))
    return not states or "on" in states


def _states(entries: str, now: datetime, has_day: Callable[[str, date], bool]) -> Iterator[str]:
    """Yield the state of each ``[days=][times=]state`` entry that applies; `off` if left out."""
    for entry in entries.lower().split():
        parts = entry.split("=")
        state = parts.pop() if parts[-1] in _STATES else "off"
        if entry != "none" and all(_covers(part, now, has_day) for part in parts):
            yield state


def _covers(spans: str, now: datetime, has_day: Callable[[str, date], bool]) -> bool:
    if spans.strip("0123456789:,-"):
        return any(has_day(span, now.date()) for span in spans.split(","))
    return any(_has_time(span, now.time()) for span in spans.split(","))


def _has_date(span: str, day: date) -> bool:
    first, _, last = span.partition("-")
    return _date(first) <= day <= _date(last or first)


def _has_weekday(span: str, day: date) -> bool:
    first, _, last = span.partition("-")
    start, end = _WEEKDAYS.index(first[:3]), _WEEKDAYS.index((last or first)[:3])
    return (day.weekday() - start) % 7 <= (end - start) % 7


def _has_time(span: str, now: time) -> bool:
    """Whether the time is in the span. ``20-6`` is the evening and the morning of one day."""
    start, end = map(_seconds, span.split("-"))
    second = _seconds(f"{now:%H:%M:%S}")
    return start <= second < end if start <= end else not end <= second < start


def _date(text: str) -> date:
    day, month, year = text.split(".")
    number = int(month) if month.isdecimal() else _MONTHS.index(month[:3]) + 1
    return date(int(year), number, int(day))


def _seconds(text: str) -> int:
    return sum(int(part) * unit for part, unit in zip(text.split(":"), (3600, 60, 1), strict=False))
