"""The stack's backstop, run each minute against the in-memory EC2."""

import pytest

from gridburst.cloud.backstop import PAID_UNTIL_TAG, end_overdue
from tests.world.cloud import error

BOUND = 7 * 60  # as docs/money.md states it, for the default retire_margin


def run_watched(world, seconds, cluster="gridburst"):
    for _ in range(seconds // 60):
        world.run(60)
        end_overdue(world.ec2, cluster, world.now)


@pytest.fixture
def world(new_world):
    return new_world(scaling={"outage_allowance": "10m"})


def busy_box(world, runtime=10**6):
    job = world.grid.qsub(runtime=runtime)
    world.run_until(lambda: job.running)
    (box,) = world.ec2.running()
    return box, job


@pytest.mark.parametrize("age", [0, 1000, 3333])
def test_a_hung_node_goes_soon_after_its_lease_although_the_service_is_dead(world, age):
    box, _ = busy_box(world)
    world.run(age)
    box.hung, world.alive = True, False
    run_watched(world, 2 * 3600)
    assert box.lease_until < box.ended_at <= box.lease_until + BOUND + 60  # a tick it never heard


def test_a_node_whose_agent_never_starts_goes_too(world):
    world.grid.qsub()
    world.tick()
    (box,), world.alive = world.ec2.running(), False
    box.hung = True
    run_watched(world, 3600)
    assert box.lease_until < box.ended_at <= int(box.tags[PAID_UNTIL_TAG]) + 120


def test_a_paid_node_runs_on_although_its_tag_cannot_be_changed(world):
    box, job = busy_box(world, runtime=7200)
    world.ec2.refuses_tags = True
    run_watched(world, 7000)
    assert int(box.tags[PAID_UNTIL_TAG]) < world.now - 3600
    assert (box.on, job.running, job.starts) == (True, True, 1)
    assert "tell the backstop" in world.status().alarms[0]


def test_a_paid_node_runs_on_although_its_console_says_nothing(world):
    box, _ = busy_box(world)
    world.ec2.get_console_output = lambda **_: {}
    run_watched(world, 7000)
    assert box.on


@pytest.mark.parametrize("last_line", ["", "gridburst-node: paid until 17"])
def test_only_the_last_whole_line_of_a_console_counts(world, last_line):
    box, _ = busy_box(world)
    box.tags[PAID_UNTIL_TAG] = "0"
    said = "".join(f"gridburst-node: paid until {at}.\r\n" for at in (1, box.lease_until))
    world.ec2.get_console_output = lambda **_: {"Output": said + last_line}
    end_overdue(world.ec2, "gridburst", world.now)
    assert box.on


def test_what_cannot_be_judged_is_left_and_holds_up_no_other(world):
    for _ in range(4):
        world.grid.qsub(2, runtime=10**6)
    world.run(600)
    untagged, garbled, unreadable, overdue = world.ec2.running()
    for box in world.ec2.running():
        box.hung, world.alive = True, False
    world.run(3600)
    del untagged.tags[PAID_UNTIL_TAG]
    garbled.tags[PAID_UNTIL_TAG] = "never"
    world.ec2.errors["get_console_output"].append(error("RequestLimitExceeded", 503))
    end_overdue(world.ec2, "another cluster", world.now)
    assert overdue.on
    end_overdue(world.ec2, "gridburst", world.now)
    assert world.ec2.running() == [untagged, garbled, unreadable]
