"""Deadlines as people type them."""

import re
from contextlib import suppress
from datetime import datetime, time, timedelta

from gridburst.common.errors import Invalid
from gridburst.common.units import Moment, Seconds, parse_duration


def parse_deadline(text: str, now: Moment) -> Moment:
    """Read ``09:00`` as the next such time, ``2h`` as from now, or a date in ISO 8601.

    Without a zone of its own it is in this machine's. A bare number could be an hour of the day or
    a count of seconds, so it is refused.
    """
    text = text.strip().lower()
    with suppress(ValueError, OverflowError):
        if re.fullmatch(r"\d\d?(:\d\d){1,2}", text):
            return _next(time.fromisoformat(text.zfill(3 * text.count(":") + 2)), now)
        if half_day := re.fullmatch(r"(1[0-2]|0?[1-9])(?::(\d\d))? ?([ap])m", text):
            hour = int(half_day[1]) % 12 + 12 * (half_day[3] == "p")
            return _next(time(hour, int(half_day[2] or 0)), now)
        if re.fullmatch(r"\d{4}-\d\d-\d\d[ t].+", text):
            return int(datetime.fromisoformat(text.upper()).timestamp())
        if not text.isdecimal():
            return now + parse_duration(text)
    raise Invalid(f"{text!r} is not a deadline. Write it like 09:00, 2h30m or 2026-03-10T09:00.")


def parse_runtime(text: str) -> Seconds:
    """Read ``10m``, a number of seconds, or ``0:10:00`` as for `h_rt`."""
    try:
        if clock := re.fullmatch(r"(\d+):(\d\d?):(\d\d?)", text.strip()):
            return parse_duration("{}h{}m{}s".format(*clock.groups()))
        return parse_duration(text)
    except ValueError as error:
        raise Invalid(f"{error}.") from error


def _next(of_day: time, now: Moment) -> Moment:
    today = datetime.fromtimestamp(now).date()  # noqa: DTZ006 - the day where the person is
    moments = (datetime.combine(today + timedelta(days), of_day).timestamp() for days in (0, 1))
    return int(next(moment for moment in moments if moment > now))
