"""Many nodes share a launch call and Grid Engine's commands, and each promise still holds."""

import math
from collections import Counter
from contextlib import suppress

import pytest

from gridburst.common.errors import Unavailable
from tests.autoscaler.test_launching import launches, places
from tests.world import checker
from tests.world.cloud import timeout
from tests.world.world import POOL

BALANCER = {"service": {"node_address": "10.9.9.9:8643"}}


def sizes(world):
    return [request["MaxCount"] for request in launches(world)]


def proven(world):
    world.grid.qsub()
    world.run_until(world.settled)
    world.ec2.calls.clear()
    return world


@pytest.fixture
def large(new_world):
    return proven(new_world(pool=[POOL | {"max_nodes": 2000}], budget={"cap": 10**4}))


def test_a_thousand_nodes_take_ten_calls_and_the_rest_keep_to_ec2s_allowance(large):
    steps = Counter()
    large.on_step = lambda name: steps.update([name])
    large.grid.qsub(1100, slots=2)
    large.tick()
    assert (sizes(large), steps["create"], steps["admit"]) == ([100] * 10, 2, 2)
    assert Counter(node.state for node in large.nodes()) == {"joining": 1000}
    large.now += 30
    large.start_service()  # which must not forget what it has used
    large.tick()
    assert 1050 <= sum(sizes(large)) <= 1060
    for job in large.grid.queued():
        job.ending = "deleted"
    steps.clear()
    large.run_until(large.settled)
    assert steps["remove"] <= 4
    assert (large.ec2.throttled, checker.leaks(large)) == (0, [])


def test_jobs_of_every_length_share_a_few_calls_and_each_node_gets_its_own_lease(large):
    jobs = [large.grid.qsub(slots=2, runtime=600, h_rt=3600 - 60 * n) for n in range(30)]
    large.run_until(lambda: all(job.running for job in jobs))
    assert sizes(large) == [30]
    boxes = {box.host: box for box in large.ec2.running()}
    assert all(boxes[job.host].off_at >= job.started_at + job.h_rt for job in jobs)
    assert len({box.lease_until for box in boxes.values()}) > 1


def test_a_short_jobs_lease_does_not_cut_a_long_jobs_boot_short(world):
    world.grid.qsub(slots=2, h_rt=10)
    world.grid.qsub(slots=2, h_rt=3600)
    world.tick()
    assert sizes(world) == [1, 1]


def test_a_partly_filled_call_keeps_what_came_and_tries_the_rest_elsewhere(world):
    world.ec2.capacity.append(2)
    world.grid.qsub(10)
    world.run(5)
    assert places(world) == [("small", "subnet-a")] * 2 + [("small", "subnet-b")] * 3
    assert sizes(world) == [5, 3]
    dropped = [node for node in world.nodes(ended_too=True) if node.ended_at]
    assert [node.cost for node in dropped] == ["0.00"] * 3
    assert "only 2 of the 5" in dropped[0].reason


@pytest.mark.parametrize("capacity", [5, 2])
@pytest.mark.parametrize(("lag", "stagger"), [(0, 0), (200, 0), (0, 200)])
def test_a_batch_whose_reply_is_lost_is_found_and_never_bought_twice(world, capacity, lag, stagger):
    ec2 = world.ec2
    ec2.lost_replies, ec2.listing_lag, ec2.listing_stagger = 1, lag, stagger
    ec2.capacity.append(capacity)
    jobs = [world.grid.qsub(slots=2, runtime=900) for _ in range(5)]
    world.run_until(lambda: all(job.running for job in jobs))
    assert {node.instance_id for node in world.nodes()} == set(ec2.boxes)
    world.run_until(world.settled)
    assert (len(ec2.boxes), checker.leaks(world), world.status().paused_because) == (5, [], None)
    assert checker.unbooked(world, world.budget()["spent"]) == []


@pytest.mark.parametrize("step", ["run_instances", "launched", "create", "admitted"])
def test_a_crash_during_a_batch_buys_it_exactly_once(world, step):
    world.grid.qsub(8)
    world.crash_at(step)
    world.tick()
    world.start_service()
    world.run_until(world.settled)
    assert len(world.ec2.boxes) == 4


def test_a_batch_is_not_repeated_for_a_part_of_it(world):
    world.ec2.errors["run_instances"].append(timeout())
    job = world.grid.qsub(3, slots=2)
    world.tick()
    job.ending = "deleted"
    world.run_until(world.settled)
    assert (sizes(world), len(world.ec2.boxes)) == ([3, 2], 2)


def test_a_quota_that_a_whole_batch_would_pass_is_still_used_up(large):
    large.ec2.quota = 7
    large.grid.qsub(100, slots=2, runtime=3000)
    large.run(120)
    assert len(large.ec2.running()) == 7
    assert "VcpuLimitExceeded" in large.status().alarms[0]
    calls = len(launches(large))
    large.run(300)
    assert len(launches(large)) == calls


def test_a_job_can_neither_enrol_as_a_sibling_nor_lock_one_out(world):
    world.ec2.on_launch = lambda box: setattr(box, "cut_off", len(world.ec2.boxes) == 1)
    world.grid.qsub(2, slots=2, runtime=900)
    world.run(120)
    late, early = world.ec2.running()
    assert late.request is early.request and world.grid.on(early.host) and not late.enrolled
    for address in (early.address, "10.0.0.1", "192.0.2.7", ""):
        assert not world.enrol(early, "the job's own secret", address)
    late.cut_off = False
    world.run(60)
    assert world.grid.on(late.host)


def test_behind_a_proxy_that_hides_addresses_each_node_has_its_own_token(new_world):
    world = new_world(**BALANCER)
    world.proxy_address = "10.9.9.9"
    proven(world).grid.qsub(20)
    world.run_until(world.settled)
    assert (sizes(world), world.ec2.throttled) == ([1] * 10, 0)


def test_behind_a_floating_address_batches_begin_once_a_node_has_shown_its_own(new_world):
    world = new_world(**BALANCER)
    world.grid.qsub(4)
    world.run_until(world.settled)
    world.grid.qsub(4)
    world.run_until(world.settled)
    assert sizes(world) == [1, 1, 2]


def test_one_host_that_cannot_be_deleted_holds_up_none_of_its_batch(world):
    world.grid.undeletable = {"ip-10-0-0-7"}
    world.grid.qsub(20)
    world.run_until(world.settled)
    assert set(world.grid.exec_hosts) == {"local", "ip-10-0-0-7"}


@pytest.mark.parametrize("is_named", [True, False])
def test_one_instance_that_cannot_be_terminated_holds_up_no_other(large, is_named):
    large.grid.qsub(1000, slots=2)
    large.tick()
    first, *_ = boxes = large.ec2.running()
    first.protected, first.listed_at = is_named, 0 if is_named else math.inf
    for _ in range(30):
        with suppress(Unavailable):
            large.site.cloud.terminate([box.id for box in boxes if box.on])
        large.now += 1
    assert large.ec2.running() == [first]


def test_a_repeated_batch_that_is_over_a_quota_is_not_sent_again_and_again(large):
    large.ec2.quota = 3
    large.ec2.errors["run_instances"].append(timeout())
    large.grid.qsub(5, slots=2, runtime=3000, h_rt=3600)
    large.run(480)
    assert (sizes(large).count(5), len(large.ec2.running())) == (2, 3)


def test_once_a_proxy_begins_to_hide_addresses_nodes_are_launched_singly(large):
    large.proxy_address = "10.9.9.9"
    large.grid.qsub(2, slots=2)
    large.run_until(large.settled)
    assert sizes(large) == [2, 1, 1]
