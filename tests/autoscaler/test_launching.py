import pytest
from sqlalchemy import delete, update

from gridburst.autoscaler import operations as autoscaler
from gridburst.store.tables import LedgerRow, NodeRow, SiteRow
from tests.world.cloud import error, timeout
from tests.world.world import ADMIN, POOL

SPOT = POOL | {"name": "spot", "price_per_hour": "0.4", "spot": True}


def launches(world):
    return [request for name, request in world.ec2.calls if name == "run_instances"]


def places(world):
    return [
        (box.tags["gridburst:pool"], box.request["NetworkInterfaces"][0]["SubnetId"])
        for box in world.ec2.boxes.values()
    ]


@pytest.mark.parametrize("step", ["run_instances", "launched", "admit", "admitted"])
def test_a_crash_during_a_launch_buys_exactly_once(world, step):
    world.grid.qsub()
    world.crash_at(step)
    world.tick()
    assert not world.alive
    assert world.budget()["reserved"] > 0
    world.start_service()
    world.run_until(world.settled)
    assert len(world.ec2.boxes) == 1


def test_a_lost_reply_and_a_late_listing_neither_free_money_nor_buy_twice(world):
    world.ec2.lost_replies, world.ec2.listing_lag = 2, 240
    world.grid.qsub()
    world.run(100)
    assert world.budget()["reserved"] > 0
    assert launches(world)[0] == launches(world)[1]
    world.run_until(world.settled)
    assert len(world.ec2.boxes) == 1


def test_a_launch_that_is_no_longer_wanted_is_not_replayed(world):
    world.ec2.errors["run_instances"].append(timeout())
    job = world.grid.qsub()
    world.tick()
    job.ending = "deleted"
    world.run(280)
    assert world.budget()["reserved"] > 0
    world.run(120)
    assert (len(launches(world)), world.nodes()) == (1, [])
    assert world.budget()["spent"] == world.budget()["reserved"] == 0


def test_a_refusal_after_a_timeout_leaves_the_outcome_unknown(world):
    world.ec2.lost_replies, world.ec2.listing_lag = 1, 200
    world.grid.qsub()
    world.tick()
    world.ec2.errors["run_instances"].append(error("RequestLimitExceeded", 503))
    world.run(90)
    assert [node.state for node in world.nodes()] == ["launching"]


def test_a_spot_quota_falls_back_to_on_demand(new_world):
    world = new_world(pool=[POOL, SPOT])
    world.ec2.errors["run_instances"].append(error("MaxSpotInstanceCountExceeded"))
    world.grid.qsub(rerun=True)
    world.run(5)
    bid = launches(world)[0]["InstanceMarketOptions"]["SpotOptions"]["MaxPrice"]
    assert bid == "0.397619"  # the pool's price, less that of its 16 GB volume
    assert places(world) == [("small", "subnet-a")]


def test_throttling_backs_off(world):
    world.ec2.errors["run_instances"].extend([error("RequestLimitExceeded", 503)] * 100)
    world.grid.qsub(20)
    world.run(1200)
    assert 4 <= len(launches(world)) <= 8
    assert world.budget()["reserved"] == world.budget()["spent"] == 0


def test_bad_credentials_stop_launches_and_raise_an_alarm(world):
    world.ec2.errors["run_instances"].append(error("UnauthorizedOperation", 403))
    world.grid.qsub(4)
    world.run(240)
    assert len(launches(world)) == 1
    assert "UnauthorizedOperation" in world.status().alarms[0]


def test_a_broken_image_trips_the_breaker_and_keeps_its_console(world):
    world.ec2.on_launch = lambda box: setattr(box, "hung", True)
    world.grid.qsub(2)
    world.run(3600)
    assert (len(world.ec2.boxes), world.ec2.running()) == (3, [])
    assert "3 nodes in a row failed to join" in world.status().alarms[0]
    failed = world.nodes(ended_too=True)[-1]
    assert "had not joined Grid Engine after 10m" in failed.reason
    world.ec2.down = True
    assert autoscaler.console(world.site, ADMIN, failed.id) == "console of i-0000"


def test_after_failed_boots_one_node_proves_itself_before_the_rest(world):
    world.ec2.on_launch = lambda box: setattr(box, "fault", "/home is not mounted")
    world.grid.qsub(10, runtime=900)
    world.run(300)
    assert [node.reason for node in world.nodes(ended_too=True)] == ["/home is not mounted"] * 5
    world.ec2.on_launch = lambda box: None
    autoscaler.resume(world.site, ADMIN)
    world.run(30)
    assert len(world.ec2.running()) == 1
    world.run(180)
    assert len(world.ec2.running()) == 5


def test_another_installations_instances_are_left_alone_and_stop_buying(world):
    world.grid.qsub(runtime=3000)
    world.run(120)
    (box,) = world.ec2.running()
    box.hung = True
    with world.database.write() as session:
        session.execute(delete(LedgerRow))
        session.execute(delete(NodeRow))
        session.execute(update(SiteRow).values(installation="fresh"))
    world.start_service()
    world.grid.qsub(4)
    world.run(600)
    assert list(world.ec2.boxes.values()) == world.ec2.running() == [box]
    assert "another database has 1 instance" in world.status().alarms[0]


def test_after_a_restore_unrecorded_instances_are_charged_ended_and_reported(world):
    job = world.grid.qsub(runtime=3000, rerun=True)
    world.run(600)
    with world.database.write() as session:
        session.execute(delete(LedgerRow))
        session.execute(delete(NodeRow))
    world.run(300)
    world.violations.clear()  # the job is cut short, which is the price of a lost record
    assert (world.ec2.running(), job.host, job.ending) == ([], None, None)
    assert world.budget()["spent"] >= 600 / 3600
    assert "compare `gridburst budget`" in world.status().paused_because


def test_a_job_that_grid_engine_will_not_start_stops_buying_and_holding_nodes(world):
    world.grid.qsub(startable=False)
    world.run(3600)
    assert (len(world.ec2.boxes), world.ec2.running()) == (1, [])
    assert world.budget()["spent"] < 0.1
    assert "did not use a free cloud slot" in world.status().notes[0]
    world.grid.jobs[1].startable = True
    autoscaler.resume(world.site, ADMIN)
    world.run_until(world.settled)


def test_nodes_that_end_during_an_outage_do_not_trip_the_breaker(world):
    world.grid.qsub(8)
    world.tick()
    world.alive = False
    world.run(1200)
    world.start_service()
    world.run_until(world.settled)
    assert len(world.ec2.boxes) == 8


def test_a_host_that_cannot_be_admitted_does_not_block_the_others(world):
    world.grid.unresolvable = {"ip-10-0-0-4"}
    world.grid.qsub(6, runtime=600)
    world.run(130)
    assert sorted(node.state for node in world.nodes()) == ["booting", "ready", "ready"]


def test_nothing_is_bought_unless_a_tunnel_is_up_with_its_routes(new_world):
    world = new_world(cloud={"vpn_connection": "vpn-1"})
    world.ec2.tunnels = {"198.51.100.1": ("DOWN", 0), "198.51.100.2": ("UP", 0)}
    world.grid.qsub()
    world.run(120)
    assert (world.ec2.boxes, "no tunnel" in world.status().alarms[0]) == ({}, True)
    world.ec2.tunnels["198.51.100.2"] = ("UP", 1)
    world.ec2.errors["describe_vpn_connections"].append(error("InternalError", 500))
    assert (len(world.tick().launches), len(world.tick().launches)) == (0, 1)
    assert world.status().tunnels == {"198.51.100.1": False, "198.51.100.2": True}
