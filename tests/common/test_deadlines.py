import time

import pytest

from gridburst.common.deadlines import parse_deadline, parse_runtime
from gridburst.common.errors import Invalid
from tests.world.world import NOON


@pytest.fixture(autouse=True)
def in_tokyo():
    """Where NOON is 21:00."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "JST-9")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("text", "hours"),
    [
        ("09:00", 12),
        ("9:00:00", 12),
        ("12am", 3),
        ("9 AM", 12),
        ("11:30pm", 2.5),
        ("21:00", 24),
        ("2h30m", 2.5),
        ("2026-03-11 09:00", 12),
        ("2026-03-11T09:00Z", 21),
    ],
)
def test_deadlines_as_people_type_them(text, hours):
    assert parse_deadline(text, NOON) == NOON + hours * 3600


@pytest.mark.parametrize("text", ["9", "25:00", "2026-03-11", "11/03/2026 09:00", "", "soon"])
def test_an_ambiguous_deadline_is_refused(text):
    with pytest.raises(Invalid, match="is not a deadline"):
        parse_deadline(text, NOON)


def test_run_times_may_be_written_as_for_h_rt():
    assert [parse_runtime(text) for text in ("10m", "600", "0:10:00")] == [600] * 3
