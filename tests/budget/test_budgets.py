import csv
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from decimal import Decimal

import pytest

from gridburst.autoscaler.tick import Controller
from gridburst.budget import answers
from gridburst.budget import operations as budgets
from gridburst.common.errors import Conflict, Forbidden
from tests.world import checker
from tests.world.world import ADMIN, HOURLY, MEMBER, NOON, OTHER_MEMBER, POOL

MIDNIGHT = NOON + 12 * 3600


@pytest.fixture
def capped(new_world):
    """Twenty jobs of half an hour wait, and the cap has bought four of their ten nodes."""
    world = new_world(budget={"cap": "4", "approval_expiry": "10m"}, pool=[HOURLY])
    world.grid.qsub(20, runtime=1800, h_rt=1900)
    world.run(300)
    return world


def together(*calls):
    barrier = threading.Barrier(len(calls))

    def run(call):
        barrier.wait()
        with suppress(Conflict):
            call()

    with ThreadPoolExecutor(len(calls)) as pool:
        list(pool.map(run, calls))


@pytest.mark.sql_matters
def test_an_overrun_raises_one_request_and_not_one_a_tick(capped):
    (request,) = capped.approvals()
    assert (request.amount, request.jobs) == ("6.00", list(range(9, 21)))
    assert len(capped.ec2.boxes) == 4


def test_an_approval_buys_the_rest_and_a_second_one_adds_nothing(capped):
    request = capped.answer()
    answers.answer(capped.site, ADMIN, request.id, approve=True)
    capped.run_until(capped.settled)
    assert len(capped.ec2.boxes) == 10
    assert capped.budget() == {"cap": 4, "approved": 6, "spent": 10, "reserved": 0}


def test_a_denial_is_final(capped):
    request = capped.answer(approve=False)
    with pytest.raises(Conflict):
        answers.answer(capped.site, ADMIN, request.id, approve=True)
    capped.run(1200)
    assert (len(capped.approvals()), len(capped.ec2.boxes)) == (1, 4)


def test_silence_is_no_even_before_a_tick_has_noticed(capped):
    capped.alive = False
    capped.run(400)
    with pytest.raises(Conflict, match="expired"):
        capped.answer()
    capped.start_service()
    capped.run(600)
    assert [request.state for request in capped.approvals()] == ["expired"]
    assert len(capped.ec2.boxes) == 4


@pytest.mark.sql_matters
def test_a_request_that_has_grown_is_not_approved_unseen(capped):
    capped.grid.qsub(2)
    capped.run(60)
    with pytest.raises(Conflict, match=r"now asks for \$7\.00"):
        answers.answer(capped.site, ADMIN, 1, approve=True, shown=answers.Shown(6_000_000))


def test_a_request_is_withdrawn_when_its_jobs_have_gone(capped):
    for job in capped.grid.queued()[8:]:
        job.ending = "deleted"
    capped.run(60)
    assert [request.state for request in capped.approvals()] == ["withdrawn"]


@pytest.mark.sql_matters
def test_a_grant_is_tied_to_its_jobs(capped):
    capped.answer()
    for job in capped.grid.queued()[8:]:
        job.ending = "deleted"
    capped.grid.qsub(2)
    capped.run(120)
    assert len(capped.ec2.boxes) == 4
    assert [(request.amount, request.jobs) for request in capped.pending()] == [("1.00", [21, 22])]


def test_one_approval_is_enough_under_per_second_billing(new_world):
    world = new_world(budget={"cap": "0"})
    world.grid.qsub(8, runtime=500, h_rt=600)
    world.run(200)
    world.answer()
    world.run_until(world.settled)
    assert len(world.approvals()) == 1


def test_at_the_cap_dispatch_stops_and_then_jobs_are_requeued_with_the_reason(new_world):
    world = new_world(budget={"cap": "1"}, pool=[HOURLY])
    job = world.submit(runtime=10**6, rerun=True)
    world.run_until(world.pending)
    assert world.now - NOON < 45 * 60
    world.run_until(lambda: world.grid.exec_hosts["ip-10-0-0-4"].closed)
    assert world.grid.jobs[1].running
    world.run(400)
    assert world.job(job).state == "queued"
    assert "the budget could not renew it" in world.job(job).reason
    assert checker.real_cost(world) == world.budget()["spent"] == 1


@pytest.mark.sql_matters
def test_a_lease_over_midnight_is_charged_to_both_days(new_world):
    world = new_world(start=MIDNIGHT - 1800, budget={"cap": "5", "period": "day"})
    world.grid.qsub(runtime=3540)
    world.run(1799)
    assert Decimal("0.48") < world.budget()["spent"] + world.budget()["reserved"] <= Decimal("0.5")
    world.run_until(world.settled)
    assert Decimal("0.5") <= world.budget()["spent"] < Decimal("0.54")


@pytest.mark.sql_matters
def test_a_grant_lapses_with_its_period(new_world):
    world = new_world(start=MIDNIGHT - 7200, budget={"cap": "0", "period": "day"}, pool=[HOURLY])
    world.grid.qsub()
    world.tick()
    world.answer()
    world.alive = False
    world.run(7300)
    world.start_service()
    world.run(60)
    assert (world.budget()["approved"], len(world.ec2.boxes), len(world.pending())) == (0, 0, 1)


@pytest.mark.parametrize("jump", [-86400, 86400])
def test_a_clock_jump_moves_no_money_and_kills_no_job(new_world, jump):
    world = new_world(budget={"period": "day"})
    job = world.grid.qsub(slots=2, runtime=1800)
    world.run(600)
    world.clock_error = jump
    world.grid.qsub(slots=2)
    world.run_until(world.settled)
    assert (job.ending, len(world.ec2.boxes)) == ("finished", 1)
    assert float(world.budget()["spent"]) == pytest.approx(checker.real_cost(world), abs=0.001)
    assert "system clock" in world.status().alarms[0]


def test_a_service_that_starts_under_a_slow_clock_still_books_the_time_that_it_was_down(world):
    world.grid.qsub(runtime=1800)
    world.run(300)
    world.alive = False
    world.run(600)
    world.clock_error = -3600
    world.start_service()
    world.run_until(world.settled)
    assert world.budget()["spent"] >= checker.real_cost(world)


def test_a_projects_overrun_is_for_its_owner_and_others_go_on(new_world):
    projects = {"maps": {"cap": "1", "owners": [MEMBER.user]}}
    world = new_world(budget={"projects": projects}, pool=[HOURLY])
    world.grid.qsub(3, slots=2, project="maps", runtime=1500)
    world.grid.qsub(slots=2, runtime=1500)
    world.tick()
    assert len(world.ec2.boxes) == 2
    with pytest.raises(Forbidden, match="an owner of its project"):
        world.answer(caller=OTHER_MEMBER)
    assert world.answer(caller=MEMBER).scope == "project:maps"
    world.run_until(world.settled)
    project = world.budget("project:maps")
    assert project["cap"] < project["spent"] <= project["cap"] + project["approved"] == 3
    assert (world.budget()["approved"], world.budget()["spent"]) == (0, 4)


def test_a_members_approval_of_their_own_job_cannot_pass_the_sites_cap(new_world):
    world = new_world(budget={"cap": "0", "users": {MEMBER.user: {"cap": "0"}}}, pool=[HOURLY])
    world.submit(cap=0)
    world.tick()
    requests = {request.scope: request.id for request in world.pending()}
    assert requests.keys() == {"site", "user:daemon", "job:1"}
    answers.answer(world.site, MEMBER, requests.pop("job:1"), approve=True)
    for request in requests.values():
        world.run(60)
        assert not world.ec2.boxes
        with pytest.raises(Forbidden):
            answers.answer(world.site, MEMBER, request, approve=True)
        answers.answer(world.site, ADMIN, request, approve=True)
    world.run(60)
    assert len(world.ec2.boxes) == 1


def test_a_job_past_its_own_cap_does_not_take_its_neighbour_down(new_world):
    world = new_world(scaling={"outage_allowance": 0})
    neighbour = world.grid.qsub(runtime=3000)
    world.submit(cap=0, runtime=9000, h_rt=10000)
    world.run_until(lambda: neighbour.ending)
    assert neighbour.ending == "finished"
    assert world.budget("job:2")["spent"] == 0


@pytest.mark.sql_matters
def test_racing_answers_grant_once(capped):
    together(*[lambda: answers.answer(capped.site, ADMIN, 1, approve=True)] * 8)
    assert capped.budget()["approved"] == 6


@pytest.mark.sql_matters
def test_racing_controllers_cannot_overspend(new_world):
    world = new_world(budget={"cap": "4"}, pool=[HOURLY])
    world.grid.qsub(20)
    together(*(Controller(world.open_site()).tick for _ in range(4)))
    assert (len(world.ec2.boxes), len(world.approvals())) == (4, 1)


@pytest.mark.sql_matters
def test_a_controller_that_has_lost_its_lock_spends_nothing(new_world):
    world = new_world(budget={"cap": "4"}, pool=[HOURLY])
    world.grid.qsub(20)
    usurper = Controller(world.open_site())

    def take_over(step):
        if step == "describe_images":  # it has decided, but not yet recorded
            world.on_step = lambda step: None
            usurper.tick_holding_lock()

    world.on_step = take_over
    with pytest.raises(Conflict, match="taken over"):
        world.controller.tick()
    assert len(world.ec2.boxes) == 4


@pytest.mark.sql_matters
def test_the_export_adds_up_by_instance_and_project_and_holds_no_formula(new_world):
    world = new_world(pool=[HOURLY])
    world.grid.qsub(slots=2, project="maps")
    world.grid.qsub(slots=2, project="=cmd()")
    world.run_until(world.settled)
    rows = csv.DictReader(budgets.ledger_csv(world.site, ADMIN, budgets.THIS_PERIOD).splitlines())
    assert {(row["instance_id"], row["project"], row["cost"]) for row in rows} == {
        ("i-0000", "maps", "1.00"),
        ("i-0001", "'=cmd()", "1.00"),
    }


@pytest.mark.parametrize(("pool", "cap", "runtime"), [(HOURLY, "6", 3000), (POOL, "3.6", 1800)])
def test_the_last_money_starts_no_more_jobs_than_it_can_finish(new_world, pool, cap, runtime):
    world = new_world(budget={"cap": cap}, pool=[pool | {"slots": 1, "max_nodes": 5}])
    world.grid.qsub(15, runtime=runtime, h_rt=runtime + 10)
    world.run(9000)
    assert [job.ending for job in world.grid.jobs.values() if job.starts] == ["finished"] * 6


def test_an_approval_does_not_starve_the_jobs_that_were_within_the_cap(new_world):
    world = new_world(budget={"cap": "1.3"})
    world.boot_seconds = 280
    world.grid.qsub(12, runtime=1800, h_rt=1810)
    world.tick()
    world.answer()
    world.run_until(world.settled)
    assert {job.ending for job in world.grid.jobs.values()} == {"finished"}


def test_one_denial_answers_for_the_jobs_behind_max_nodes_too(new_world):
    world = new_world(budget={"cap": "0"}, pool=[POOL | {"max_nodes": 2}])
    world.grid.qsub(20)
    world.tick()
    world.answer(approve=False)
    world.run(300)
    assert len(world.approvals()) == 1


def test_a_jobs_cap_holds_when_its_submission_had_no_answer(world):
    world.grid.lost_replies = 1
    world.submit(cap=0)
    world.run(180)
    assert (world.ec2.boxes, [request.scope for request in world.pending()]) == ({}, ["job:1"])


def test_a_users_overrun_does_not_hold_up_the_sites_money(new_world):
    budget = {"cap": "10.2", "users": {"daemon": {"cap": "0.5"}}}
    world = new_world(budget=budget, scaling={"outage_allowance": 0})
    world.grid.qsub(slots=2, runtime=40000)
    world.run(120)
    world.grid.jobs[1].h_rt = 36000
    other = world.grid.qsub(owner="nobody")
    world.run(600)
    assert other.ending == "finished"


def test_ticks_from_cron_end_a_hung_node_before_it_passes_the_cap(new_world):
    world = new_world(budget={"cap": "1"}, scaling={"interval": "7m"}, pool=[HOURLY])
    world.blind_seconds = 420
    world.grid.qsub(runtime=10**6)
    world.run(600)
    world.ec2.running()[0].hung = True
    world.run(4000)
    world.violations.clear()  # its job is ended a little before the lease would have ended it
    assert checker.real_cost(world) == 1


def test_ticks_from_cron_give_a_first_lease_that_reaches_the_next_tick(new_world):
    world = new_world(scaling={"interval": "10m", "outage_allowance": 0})
    world.blind_seconds = 600
    world.grid.qsub(40, runtime=100, h_rt=110)
    world.tick()
    world.grid.qsub(400, runtime=100, h_rt=110)
    world.run(1300)
    assert not any(job.cut_short for job in world.grid.jobs.values())
