"""A queue that would give a new node no job is known beforehand."""

from datetime import UTC, datetime

import pytest

from gridburst.cluster.configuration import Calendar, ClusterConfig, QueueConfig
from gridburst.cluster.queue import Host, Queue
from gridburst.common.calendars import is_open
from gridburst.grid.closures import with_closures
from tests.autoscaler.decision.builders import bought, job

TUESDAY_NOON = datetime(2026, 3, 10, 12, tzinfo=UTC)
ALWAYS_OFF = Calendar("shut", "NONE", "mon-sun=off", is_everywhere=True)
ALWAYS_ON = Calendar("shut", "NONE", "NONE", is_everywhere=True)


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


@pytest.mark.parametrize(
    ("states", "calendar", "why"),
    [
        ({"a": "d", "b": "du"}, None, "is disabled on every local host"),
        ({"a": "s"}, None, "is suspended on every local host"),
        ({"a": "d", "b": ""}, None, None),
        ({"a": "d", "ip-10-0-0-4": ""}, None, "is disabled on every local host"),
        ({"ip-10-0-0-4": "d"}, None, None),
        ({}, ALWAYS_OFF, "is closed by the calendar shut"),
        ({"a": "D"}, ALWAYS_ON, "is closed by the calendar shut"),  # qmaster knows better
        ({"a": ""}, ALWAYS_OFF, None),
    ],
)
def test_nothing_is_bought_for_a_closed_queue(states, calendar, why):
    listing = Queue({name: Host(0, states={"all.q": state}) for name, state in states.items()})
    config = ClusterConfig(queues={"small": (QueueConfig("all.q", calendar=calendar),)})
    queues = with_closures(config, listing, TUESDAY_NOON.timestamp(), boot_time=120).queues
    assert [queue.closed_because for queue in queues["small"]] == [why]
    assert bought([job()], config={"queues": queues}) == ({} if why else {"small": 1})
