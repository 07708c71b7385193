"""Nodes that cannot work are not bought again without end."""

import pytest

from gridburst.autoscaler import operations as autoscaler
from tests.world import checker
from tests.world.cloud import error
from tests.world.world import ADMIN, POOL


def test_three_useless_nodes_stop_their_pool_until_it_is_resumed(world):
    world.grid.prolog_fails = True
    job = world.grid.qsub()
    world.run(3600)
    assert (len(world.ec2.boxes), world.nodes()) == (3, [])
    (alarm,) = world.status().alarms
    assert "Pool small has stopped" in alarm and "failed in prolog" in alarm
    world.start_service()
    world.run(600)
    assert len(world.ec2.boxes) == 3

    world.grid.prolog_fails = False
    autoscaler.resume(world.site, ADMIN)
    world.run_until(world.settled)
    assert (job.ending, world.status().alarms) == ("finished", [])


def test_a_stopped_pool_leaves_the_others_buying(new_world):
    world = new_world(pool=[POOL, POOL | {"name": "dear", "price_per_hour": "2"}])

    def spoil_small_nodes(box):
        world.grid.prolog_fails = box.tags["gridburst:pool"] == "small"

    world.ec2.on_launch = spoil_small_nodes
    world.grid.qsub()
    world.run_until(world.settled)
    assert [box.tags["gridburst:pool"] for box in world.ec2.boxes.values()] == [
        *["small"] * 3,
        "dear",
    ]


def test_nodes_that_die_under_every_job_stop_their_pool(world):
    job = world.grid.qsub(runtime=10**5, rerun=True)
    world.grid.qsub(runtime=10**5, slots=2, startable=False)
    for _ in range(120):
        world.run(30)
        for box in world.ec2.running():
            if world.grid.exec_hosts.get(box.host) and world.now > box.started_at + 200:
                world.ec2.end(box, "Client.InstanceInitiatedShutdown")
    assert len(world.ec2.boxes) <= 4 and not job.ending
    assert "Pool small has stopped" in world.status().alarms[0]


def test_a_job_that_finishes_starts_the_count_again(world):
    world.ec2.on_launch = lambda _: setattr(world.grid, "prolog_fails", len(world.ec2.boxes) % 3)
    for _ in range(2):
        world.grid.qsub()
        world.run_until(world.settled)
    assert len(world.ec2.boxes) == 6


def test_an_image_gets_ten_nodes_until_it_has_run_a_job(new_world):
    world = new_world(pool=[POOL | {"max_nodes": 30}])
    world.boot_seconds = 200
    world.grid.qsub(60, runtime=3000, h_rt=3600)
    world.run(200)
    assert len(world.ec2.boxes) == 10
    world.run(200)
    assert len(world.ec2.boxes) == 30


def test_a_node_that_fails_every_job_at_once_is_drained(world):
    world.grid.qsub(60, runtime=200)
    world.run(30)
    world.grid.exec_hosts["ip-10-0-0-4"].black_hole = True
    world.run_until(lambda: not world.ec2.boxes["i-0000"].on, within=600)
    assert world.grid.queued()
    assert any("fails every job at once" in node.reason for node in world.nodes(ended_too=True))


def test_jobs_that_fail_at_once_everywhere_drain_no_node(world):
    world.grid.qsub(200, runtime=1, exit_status=1)
    world.run_until(world.settled)
    assert not any("fails every job" in node.reason for node in world.nodes(ended_too=True))


def test_a_host_that_cannot_be_deleted_keeps_neither_instance_nor_books_open(world):
    world.grid.undeletable.add("ip-10-0-0-4")
    for _ in range(2):  # the second node is given the same name
        job = world.grid.qsub()
        world.run_until(world.settled)
        assert (job.ending, world.ec2.running(), world.budget()["reserved"]) == ("finished", [], 0)
        (alarm,) = world.status().alarms
        assert "1 closed host" in alarm and "still referenced" in alarm
    world.grid.undeletable.clear()
    world.run(60)
    assert (checker.leaks(world), world.status().alarms) == ([], [])


@pytest.mark.parametrize(
    "code", ["AuthFailure.ServiceLinkedRoleCreationNotPermitted", "UnauthorizedOperation"]
)
def test_a_refusal_of_spot_does_not_rest_on_demand_pools(new_world, code):
    world = new_world(pool=[POOL | {"name": "spot", "spot": True, "price_per_hour": "0.3"}, POOL])
    world.ec2.errors["run_instances"].append(error(code))
    world.grid.qsub(rerun=True)
    world.run(60)
    assert [node.pool for node in world.nodes()] == ["small"]


@pytest.mark.parametrize("nodes", [1, 3])
def test_a_typo_in_a_script_that_used_to_work_stops_no_pool(new_world, nodes):
    world = new_world(local_slots=1, pool=[POOL | {"max_nodes": nodes}])
    for _ in range(4):
        world.grid.qsub(name="sim", runtime=20)
        world.run(60)
    world.grid.qsub(runtime=10**5, owner="nobody")
    world.grid.qsub_array(120, name="sim", runtime=1, exit_status=127)
    world.run_until(lambda: len(world.grid.queued()) == 1)
    is_drained = any("fails every job" in node.reason for node in world.nodes(ended_too=True))
    assert is_drained == (nodes == 1)  # several nodes clear one another
    assert not any("has stopped" in alarm for alarm in world.status().alarms)


@pytest.mark.parametrize("is_proven", [False, True])
def test_one_job_that_will_not_start_stops_no_pool(world, is_proven):
    if is_proven:
        world.grid.qsub()
        world.run_until(world.settled)
    world.grid.qsub(slots=6, spans_hosts=True, startable=False)
    world.run(1800)
    assert (len(world.ec2.boxes), world.nodes()) == (3 + is_proven, [])
    job = world.grid.qsub(owner="nobody")
    world.run_until(lambda: job.ending)


def test_nodes_that_are_lost_together_stop_no_pool(world):
    world.grid.qsub(6, runtime=900, rerun=True)
    world.run(400)
    for box in world.ec2.running():
        world.ec2.end(box, "Server.InternalError")
    world.run_until(world.settled)
    assert {job.ending for job in world.grid.jobs.values()} == {"finished"}


@pytest.mark.parametrize(("alarm_seconds", "nodes"), [(200, 1), (600, 2)])
def test_a_node_may_cool_down_after_booting_but_not_for_ever(world, alarm_seconds, nodes):
    job = world.grid.qsub()
    world.tick()
    (host,) = (host for name, host in world.grid.exec_hosts.items() if name != "local")
    host.in_alarm = True
    world.run(alarm_seconds)
    host.in_alarm = False
    world.run_until(world.settled)
    assert (job.ending, len(world.ec2.boxes)) == ("finished", nodes)


def test_an_image_that_fails_what_local_hosts_can_run_stops_its_pool(new_world):
    world = new_world(local_slots=1, pool=[POOL | {"max_nodes": 1}])

    def spoil_nodes(_):
        for name, host in world.grid.exec_hosts.items():
            host.black_hole = name != "local"

    world.on_step = spoil_nodes
    world.grid.qsub_array(200, runtime=30)
    world.run_until(lambda: any("has stopped" in alarm for alarm in world.status().alarms))
    assert len(world.ec2.boxes) == 3
