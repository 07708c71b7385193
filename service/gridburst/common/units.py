"""Money and time as integers, and their spellings for people."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from decimal import Decimal
from typing import TypeAlias

Micros: TypeAlias = int
"""Millionths of a dollar."""
Moment: TypeAlias = int
"""Seconds since the Unix epoch."""
Seconds: TypeAlias = int

MINUTE = 60
HOUR = 3600
DAY = 86400
MICROS_PER_DOLLAR = 1_000_000

_UNIT_SECONDS = {"d": DAY, "h": HOUR, "m": MINUTE, "s": 1}


def micros(amount: Decimal) -> Micros:
    return int(amount * MICROS_PER_DOLLAR)


def dollars(amount: Micros) -> str:
    """Format an exact decimal with two to six places: ``1.50``, ``0.000412``."""
    whole, _, fraction = f"{Decimal(amount) / MICROS_PER_DOLLAR:.6f}".partition(".")
    return f"{whole}.{fraction.rstrip('0'):0<2}"


def parse_duration(text: str) -> Seconds:
    """Read ``90s``, ``5m``, ``1h30m`` or a bare number of seconds."""
    compact = text.replace(" ", "").lower()
    if compact.isdecimal():
        return int(compact)
    if not re.fullmatch(r"(\d+[dhms])+", compact):
        raise ValueError(f'{text!r} is not a duration; write it like "90s", "5m" or "1h30m"')
    return sum(int(n) * _UNIT_SECONDS[unit] for n, unit in re.findall(r"(\d+)(\w)", compact))


def duration(seconds: Seconds) -> str:
    """Format the two largest units: ``1h30m``, ``45s``."""
    parts = []
    for unit, size in _UNIT_SECONDS.items():
        count, seconds = divmod(seconds, size)
        if count:
            parts.append(f"{count}{unit}")
    return "".join(parts[:2]) or "0s"


def utc(moment: Moment) -> datetime:
    return datetime.fromtimestamp(moment, UTC)


def round_up(value: int, step: int) -> int:
    return -(-value // step) * step


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def few(names: Sequence[str], most: int) -> str:
    """List the first names: ``ann, bob and 3 others``."""
    more = f" and {counted(len(names) - most, 'other')}" if names[most:] else ""
    return ", ".join(names[:most]) + more


def time_of_day(moment: float, now: float) -> str:
    """Format a local time, such as ``06:00``, with its day unless that is plain."""
    local = datetime.fromtimestamp(moment, UTC).astimezone()
    ahead = moment - now
    is_today = local.date() == datetime.fromtimestamp(now, UTC).astimezone().date()
    day = "" if is_today or -HOUR < ahead < 20 * HOUR else f"{local:%a} {local.day} {local:%b} "
    return f"{day}{local:%H:%M}"


def about(amount: Micros) -> str:
    """Format dollars to the cent, or small amounts to two figures: ``$15.20``, ``$0.0042``."""
    value = amount / MICROS_PER_DOLLAR
    return f"${value:,.2f}" if value >= 0.1 or not value else f"${dollars(round(amount, -2))}"
