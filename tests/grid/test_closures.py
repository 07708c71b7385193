"""A queue that would give a new node no job is known beforehand."""

from datetime import UTC, datetime

import pytest

from gridburst.grid.calendar import is_open

TUESDAY_NOON = datetime(2026, 3, 10, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("year", "week", "expected"),
    [
        ("NONE", "NONE", True),
        ("NONE", "mon-sun=0-24=off", False),
        ("NONE", "mon-fri=6-20", False),
        ("NONE", "mon-fri=20-6=suspended", True),
        ("NONE", "sat-mon", True),
        ("NONE", "sun-tue=11:30-12:30=suspended", False),
        ("10.3.2026", "NONE", False),
        ("1.1.2026,9.March.2026-11.3.2026=on", "mon-fri", True),
        ("11.3.2026=off", "NONE", True),
    ],
)
def test_a_calendar(year, week, expected):
    assert is_open(year, week, TUESDAY_NOON) is expected
