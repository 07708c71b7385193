import pytest

from gridburst.autoscaler import operations as autoscaler
from gridburst.autoscaler.heartbeats import Heartbeat
from tests.world import checker
from tests.world.cloud import error
from tests.world.world import ADMIN, HOURLY, NOON, POOL


def start(world, **traits):
    """A job that is running on a node, and that node's instance."""
    job = world.grid.qsub(**traits)
    world.run_until(lambda: job.running)
    world.run(60)
    return job, world.ec2.running()[0]


@pytest.mark.parametrize("interval", ["60s", "7m", "13m"])
def test_an_idle_hourly_node_goes_at_minute_55_wherever_ticks_fall(new_world, interval):
    world = new_world(pool=[HOURLY], scaling={"interval": interval, "join_deadline": "30m"})
    _, box = start(world)
    world.run_until(world.settled)
    assert box.ended_at - box.started_at == 55 * 60
    assert world.budget()["spent"] == 1


def test_a_job_that_lands_on_a_retiring_node_survives(world):
    start(world, runtime=200)
    late = []

    def land(step):
        if step == "close" and not late:
            late.append(world.grid.force_onto_a_node(runtime=500))

    world.on_step = land
    world.run_until(world.settled)
    assert (late[0].ending, late[0].starts, len(world.ec2.boxes)) == ("finished", 1, 1)


@pytest.mark.parametrize(
    "step", ["close", "remove", "removed", "terminate_instances", "terminated"]
)
def test_a_removal_that_is_cut_off_is_finished(world, step):
    _, box = start(world)
    world.crash_at(step)
    world.run_until(lambda: not world.alive)
    world.start_service()
    world.run(60)
    assert box.end_code == "Client.UserInitiatedShutdown"
    assert checker.leaks(world) == []


def test_a_failed_termination_is_charged_and_retried_and_spoils_no_other(world):
    world.grid.qsub(4)
    world.run(30)
    stuck, other = world.ec2.running()
    stuck.protected = True
    world.run_until(lambda: not other.on)
    stuck.hung, spent = True, world.budget()["spent"]
    world.run(1800)
    assert [node.state for node in world.nodes()] == ["terminating"]
    assert world.budget()["spent"] - spent > 0.45
    assert "OperationNotPermitted" in world.status().alarms[0]
    stuck.protected = False
    world.run(60)
    assert checker.leaks(world) == []


def test_terminations_name_their_instances(world):
    start(world)
    world.run_until(world.settled)
    assert {tuple(ids) for name, ids in world.ec2.calls if name == "terminate_instances"} == {
        ("i-0000",)
    }


def test_with_the_service_dead_every_node_ends_by_itself_within_the_cap(new_world):
    world = new_world(budget={"cap": "2"})
    world.grid.qsub(6, runtime=10**6)
    world.run(300)
    world.alive = False
    world.run(3 * 3600)
    assert (len(world.ec2.boxes), world.ec2.running()) == (3, [])
    assert 1 < checker.real_cost(world) <= 2


def test_an_outage_within_the_allowance_kills_nothing(world):
    job, _ = start(world, runtime=3 * 3600)
    world.alive = False
    world.run(115 * 60)
    world.start_service()
    world.run_until(world.settled)
    assert (job.ending, job.starts) == ("finished", 1)


def test_a_hung_node_is_ended_when_its_lease_is(new_world):
    world = new_world(scaling={"outage_allowance": 0})
    job, box = start(world, runtime=10**6)
    box.hung = True
    world.run_until(lambda: not world.nodes())
    assert box.off_at <= box.ended_at < box.lease_until
    assert job.held


def test_a_dead_nodes_jobs_are_requeued_or_fail_with_the_cause(world):
    again, once = world.submit(runtime=600, rerun=True), world.submit(runtime=600)
    world.run(240)
    world.ec2.end(world.ec2.running()[0], "Server.SpotInstanceTermination")
    world.run(70)
    assert "requeued, because ip-10-0-0-4 ended" in world.job(again).reason
    world.run_until(lambda: world.job(again).state == "succeeded")
    assert (world.job(once).state, world.job(once).reason) == (
        "failed",
        "ip-10-0-0-4 ended under it: EC2 reclaimed the spot instance, and it is not rerunnable",
    )


def test_requeues_are_bounded(new_world):
    world = new_world(jobs={"max_requeues": 2})
    job = world.submit(runtime=10**6, rerun=True)
    for _ in range(3):
        world.run_until(lambda: world.grid.jobs[1].running)
        world.run(60)
        world.ec2.end(world.ec2.running()[0], "Server.InternalError")
    world.run(180)
    assert world.job(job).state == "failed"
    assert world.job(job).reason.endswith("it had had 2 requeues")


def test_a_reused_address_waits_until_its_old_host_is_cleared(world):
    job, box = start(world, runtime=600, rerun=True)
    world.grid.qsub(2)
    world.ec2.end(box, "Server.InternalError")
    world.run_until(world.settled)
    assert world.ec2.boxes["i-0001"].host == box.host
    assert (job.ending, job.starts) == ("finished", 2)


def test_a_reused_address_waits_even_while_the_old_instance_is_unlisted(world):
    job, box = start(world, runtime=600, rerun=True)
    world.grid.qsub(2, runtime=600)
    world.ec2.end(box, "Server.InternalError")
    box.listed_at = world.now + 240
    world.run(200)
    assert [node.state for node in world.nodes() if node.host == box.host] == ["booting", "ready"]
    world.run_until(world.settled)
    assert world.ec2.boxes["i-0001"].host == box.host
    assert (job.ending, job.starts) == ("finished", 2)


def test_a_stopped_instance_is_terminated_so_that_its_volume_stops_billing(world):
    _, box = start(world, runtime=600)
    world.ec2.end(box, "Server.ScheduledStop")
    box.stopped = True
    world.run(180)
    assert checker.leaks(world) == []


def test_a_cut_network_is_not_death(world):
    job, box = start(world, runtime=1500, rerun=True)
    box.cut_off, world.grid.exec_hosts[box.host].up = True, False
    world.run(1200)
    box.cut_off = False
    world.run_until(world.settled)
    assert (job.ending, job.starts, len(world.ec2.boxes)) == ("finished", 1, 1)


def test_a_spot_notice_closes_the_node_at_once(new_world):
    world = new_world(pool=[POOL | {"spot": True}], scaling={"interval": "5m"})
    _, box = start(world, runtime=3000, rerun=True)
    box.spot_notice = True
    world.run(35)
    assert world.grid.exec_hosts[box.host].closed


def test_a_node_that_is_born_with_a_rebalance_recommendation_runs_a_job_and_is_closed(new_world):
    world = new_world(pool=[POOL | {"spot": True}])
    world.ec2.on_launch = lambda box: box.reports.update(rebalance=True)
    job, box = start(world, runtime=3000, rerun=True)
    world.run(35)
    assert world.grid.exec_hosts[box.host].closed
    world.run_until(world.settled)
    assert (job.ending, job.starts, len(world.ec2.boxes)) == ("finished", 1, 1)


def test_a_stopped_qmaster_buys_and_retires_nothing_and_busy_nodes_stay_funded(new_world):
    world = new_world(scaling={"outage_allowance": 0})
    job, box = start(world, runtime=3000)
    world.grid.down = True
    world.grid.qsub(10)
    world.run(2000)
    assert (world.ec2.running(), len(world.ec2.boxes)) == ([box], 1)
    assert world.status().alarms == ["qmaster does not answer."]
    assert job.running


def test_a_stopped_qmaster_does_not_stop_the_cap(new_world):
    world = new_world(budget={"cap": "0.5"})
    _, box = start(world, runtime=10**6)
    world.grid.down = box.hung = True
    world.run(3600)
    assert not box.on
    assert checker.real_cost(world) <= 0.5


def test_a_full_disk_stops_launches_but_not_terminations(world):
    _, box = start(world)
    world.disk_full = True
    world.run(150)
    assert box.end_code == "Client.UserInitiatedShutdown"
    world.grid.qsub(4)
    world.run(300)
    assert len(world.ec2.boxes) == 1


def test_pause_stops_buying_and_drain_lets_jobs_finish(new_world):
    world = new_world(pool=[HOURLY])
    job, box = start(world, runtime=600)
    autoscaler.drain(world.site, ADMIN, None)
    world.run(5)
    later = world.grid.qsub()
    world.run(900)
    assert (job.ending, box.on, later.starts) == ("finished", False, 0)
    assert world.status().notes == ["Job 2 is waiting because root paused buying."]
    autoscaler.resume(world.site, ADMIN)
    world.run_until(lambda: later.ending)


def test_health_follows_the_last_finished_tick(world):
    assert not world.status().healthy
    world.ec2.errors["describe_instances"].append(error("InternalError", 500))
    world.tick()
    assert world.status().healthy
    world.alive = False
    world.run(241)
    assert not world.status().healthy


def test_the_token_in_the_user_data_is_useless_to_a_job(world):
    _, box = start(world, runtime=600)
    assert not world.enrol(box, "a secret of the job's own choosing", box.address)
    assert not world.hear(box, Heartbeat(number=999, lease_until=0, busy=True), box.brief["token"])


def test_a_heartbeat_cannot_lengthen_a_lease(world):
    _, box = start(world, runtime=600)
    granted, before = int(world.nodes()[0].lease_until.timestamp()), world.budget()
    greedy = Heartbeat(number=999, lease_until=NOON + 10**7, busy=True)
    orders = world.hear(box, greedy)
    world.tick()
    assert orders.lease_until == granted
    assert world.budget()["reserved"] <= before["reserved"]


def test_lowering_the_retire_margin_cuts_no_job_short(new_world):
    world = new_world(scaling={"retire_margin": "20m", "outage_allowance": 0})
    job, _ = start(world, runtime=3000)
    scaling = world.settings.scaling.model_copy(update={"retire_margin": 30})
    world.settings = world.settings.model_copy(update={"scaling": scaling})
    world.start_service()
    world.run_until(lambda: job.ending or job.cut_short)
    assert job.ending == "finished"
