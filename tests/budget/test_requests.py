"""A request for an overrun tells the truth, and an answer binds only what was shown."""

from decimal import Decimal

import pytest

from gridburst.autoscaler import operations as autoscaler
from gridburst.budget import answers
from gridburst.common.errors import Conflict
from gridburst.common.units import HOUR, micros
from tests.world.world import ADMIN, POOL


@pytest.fixture
def penniless(new_world):
    return new_world(budget={"cap": "0"})


@pytest.mark.sql_matters
def test_a_request_names_its_people_its_costs_and_what_follows_from_no(penniless):
    penniless.grid.qsub(owner="ann", project="maps", slots=2, h_rt=4 * HOUR)
    penniless.grid.qsub(owner="bob", slots=2, h_rt=4 * HOUR)
    penniless.tick()
    (request,) = penniless.pending()
    assert (request.users, request.projects) == (["ann", "bob"], ["maps"])
    assert request.terms == (
        "It is for jobs 1-2 of ann, bob in project maps. It would spend at most $8.98. Past runs, "
        "or else a guess, suggest $4.17. If not, the jobs wait for local slots, or for money "
        "within the cap."
    )


def test_the_amount_that_is_shown_can_be_approved(penniless):
    penniless.grid.qsub(h_rt=1111)
    penniless.tick()
    (request,) = penniless.pending()
    shown = Decimal(request.benefit.split()[0].removeprefix("$"))
    assert 0 < shown - Decimal(request.amount) < Decimal("0.01")
    answers.answer(penniless.site, ADMIN, request.id, True, answers.Shown(micros(shown)))


def test_a_request_stands_while_other_jobs_have_all_the_nodes(new_world):
    world = new_world(budget={"users": {"bob": {"cap": "0"}}}, pool=[POOL | {"max_nodes": 1}])
    world.grid.qsub(owner="bob")
    world.tick()
    world.grid.qsub(owner="ann", slots=2, runtime=300)
    world.run(900)
    assert [request.state for request in world.approvals()] == ["pending"]


def test_a_request_says_that_buying_is_paused(penniless):
    penniless.grid.qsub()
    penniless.tick()
    autoscaler.pause(penniless.site, ADMIN)
    penniless.tick()
    assert "even if it is approved, because root paused buying" in penniless.pending()[0].terms


def test_a_request_for_a_running_job_comes_early_and_says_when_it_will_be_stopped(new_world):
    world = new_world(budget={"cap": "0.9"})
    job = world.grid.qsub(runtime=10 * HOUR)
    world.run_until(world.pending)
    (request,), asked_at = world.pending(), world.now
    assert (request.stopping, request.expires_at) == ([job.number], request.stops_at)
    assert "running at risk" in world.why(job)
    world.run_until(lambda: job.held)
    (run,) = world.grid.runs
    assert run.end - asked_at > 40 * 60
    assert abs(run.end - request.stops_at.timestamp()) <= 120
    (closed,) = world.approvals()
    assert (closed.state, "its running jobs ran out" in closed.reason) == ("expired", True)


def test_an_array_at_risk_still_says_why_its_other_tasks_wait(new_world):
    world = new_world(budget={"cap": "0.9"})
    job, *_ = world.grid.qsub_array(tasks=9, runtime=10 * HOUR)
    world.run_until(lambda: world.at_risk)
    assert "running at risk" in world.why(job)
    assert "It is also over budget" in world.why(job)


def test_approving_it_sees_the_job_through(new_world):
    world = new_world(budget={"cap": "0.9"})
    job = world.grid.qsub(runtime=HOUR)
    world.run_until(world.pending)
    world.answer()
    world.run_until(world.settled)
    assert (job.ending, job.starts) == ("finished", 1)


def test_a_denial_binds_only_the_jobs_that_were_shown(penniless):
    penniless.grid.qsub(owner="bob", slots=2)
    penniless.tick()
    (shown,) = penniless.pending()
    newer = penniless.grid.qsub(owner="ann", slots=2)
    penniless.tick()
    amount = micros(Decimal(shown.amount))
    with pytest.raises(Conflict, match="now asks for"):
        answers.answer(penniless.site, ADMIN, shown.id, False, answers.Shown(amount))
    answers.answer(penniless.site, ADMIN, shown.id, False, answers.Shown(amount, shown.jobs))
    penniless.tick()
    assert [request.jobs for request in penniless.pending()] == [[newer.number]]


def test_an_approval_does_not_pass_to_jobs_that_took_the_place_of_those_shown(penniless):
    first = penniless.grid.qsub(owner="bob")
    penniless.tick()
    (shown,) = penniless.pending()
    first.ending = "deleted"
    penniless.grid.qsub(owner="ann")
    penniless.tick()
    with pytest.raises(Conflict, match="other jobs"):
        answers.answer(penniless.site, ADMIN, shown.id, True, answers.Shown(None, shown.jobs))


def test_no_job_claims_to_await_a_request_that_does_not_name_it(new_world):
    budget = {"cap": "1", "users": {"*": {"cap": "0.5"}, "cat": {"cap": "9"}}}
    world = new_world(budget=budget, pool=[POOL | {"max_nodes": 2}])
    jobs = [world.grid.qsub(owner=who, h_rt=HOUR) for who in ("ann", "bob", "cat") * 4]
    world.run(120)
    named = {number for request in world.pending() for number in request.jobs}
    assert {job.number for job in jobs if "an approval" in world.why(job)} == named != set()
    assert {each.scope for each in world.pending()} == {"site", "user:ann", "user:bob"}
