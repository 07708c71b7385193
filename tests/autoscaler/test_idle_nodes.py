"""A node with no job is kept while that pays, or by its pool's schedule."""

import time
from decimal import Decimal

import pytest

from gridburst.autoscaler import operations as autoscaler
from gridburst.common.errors import Invalid
from gridburst.common.units import HOUR, MINUTE
from gridburst.config import validate
from tests.autoscaler.decision.builders import decision, job
from tests.world.world import ADMIN, HOURLY, NOON, POOL

BY_DEFAULT = {"idle_time": None}
WARM = {"warm": [{"nodes": 2, "during": "mon-fri=12:30-15"}]}


@pytest.fixture(autouse=True)
def in_utc():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()


def run_stage(world, gap):
    last = world.grid.qsub(4, runtime=300, h_rt=600)
    world.run_until(lambda: last.ending)
    world.run(gap)


@pytest.mark.parametrize(("scaling", "nodes"), [(BY_DEFAULT, 2), ({"idle_time": 0}, 6)])
def test_the_same_nodes_serve_each_stage_of_a_pipeline(new_world, scaling, nodes):
    world = new_world(scaling=scaling)
    for _ in range(3):
        run_stage(world, gap=70)
    world.run(3 * MINUTE)
    assert (len(world.ec2.boxes), world.ec2.running()) == (nodes, [])
    assert set(world.charged()) == {"daemon"}


@pytest.mark.parametrize(
    "settings",
    [
        {"scaling": BY_DEFAULT | {"max_wait": "4m"}},
        {"scaling": BY_DEFAULT, "budget": {"cap": "0.55"}},
    ],
)
def test_no_node_waits_for_work_where_jobs_wait_or_money_is_short(new_world, settings):
    world = new_world(**settings)
    run_stage(world, gap=70)
    assert not world.ec2.running()


def test_no_node_waits_for_work_at_the_cost_of_a_job_with_a_cap(new_world):
    world = new_world(scaling=BY_DEFAULT)
    job = world.submit(cap=50 * 10**6, runtime=300, h_rt=600)
    world.run_until(lambda: world.job(job).state == "succeeded")
    assert not world.ec2.running()


@pytest.mark.parametrize("pool", [POOL, HOURLY])
def test_warm_nodes_follow_the_schedule_and_the_site_pays_for_their_idle_time(new_world, pool):
    world = new_world(pool=[pool | WARM], scaling={"interval": "2m"})
    world.run(25 * MINUTE)
    assert not world.ec2.boxes
    world.run(HOUR)
    assert [each.state for each in world.nodes()] == ["ready"] * 2
    job = world.grid.qsub(runtime=360, h_rt=600, slots=2)
    world.run(3 * MINUTE)
    assert job.running
    world.run_until(world.settled, within=3 * HOUR)
    assert len(world.ec2.boxes) == 2
    assert all(box.ended_at >= NOON + 3 * HOUR for box in world.ec2.boxes.values())
    world.run(5 * MINUTE)
    assert Decimal("0.1") <= world.charged()["daemon"] <= Decimal("0.13")


def test_warm_nodes_stay_within_the_cap_and_ask_for_nothing(new_world):
    world = new_world(pool=[POOL | WARM], budget={"cap": "1"})
    world.run(90 * MINUTE)
    assert Decimal("0.7") < world.budget()["spent"] <= 1
    assert (world.ec2.running(), world.approvals()) == ([], [])
    assert len(world.ec2.boxes) <= 3


def test_a_pause_ends_warm_nodes(new_world):
    world = new_world(pool=[POOL | {"warm": [{"nodes": 1}]}])
    world.run(5 * MINUTE)
    autoscaler.pause(world.site, ADMIN)
    world.run(3 * MINUTE)
    assert (len(world.ec2.boxes), world.ec2.running()) == (1, [])


@pytest.mark.parametrize("during", ["weekdays", "mon-fri=8", "mon=8-25", "", "mon=8-9=off"])
def test_a_schedule_that_cannot_be_read_is_refused(during):
    with pytest.raises(Invalid, match="as in mon-fri=8-18"):
        validate({"pool": [POOL | {"warm": [{"nodes": 1, "during": during}]}]}, None)


@pytest.mark.parametrize(("measured", "longer"), [(30, 0), (600, 480)])
def test_a_lease_allows_for_a_boot_that_is_slower_than_the_setting(measured, longer):
    (plain,) = decision([job(time_limit=900)]).launches
    (timed,) = decision(
        [job(time_limit=900)], snapshot={"boot_times": {"small": measured}}
    ).launches
    assert timed.needed_until - plain.needed_until == longer
