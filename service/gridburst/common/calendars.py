"""Read a calendar, as calendar_conf(5) defines it."""

from collections.abc import Callable, Iterator
from datetime import date, datetime, time

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_STATES = ("on", "off", "suspended")


def is_open(year: str, week: str, now: datetime) -> bool:
    """Whether a calendar has its queues open. See calendar_conf(5).

    The week counts only while no entry of the year applies. Among entries, `on` wins. Raises
    `ValueError` for text that is not a calendar.
    """
    states = set(_states(year, now, _has_date)) or set(_states(week, now, _has_weekday))
    return not states or "on" in states


def is_during(week: str, now: datetime) -> bool:
    """Whether a moment is in one of a week's stretches, such as ``mon-fri=8-18 sat``."""
    return bool([*_states(week, now, _has_weekday)])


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
