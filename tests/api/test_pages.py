"""What pages say, and what their forms do when they are refused or sent twice."""

import re
from dataclasses import replace

import pytest
from fastapi.testclient import TestClient

from gridburst.auth import tokens
from gridburst.common.errors import Invalid
from gridburst.common.units import HOUR
from gridburst.plans import operations as plans
from gridburst.store.database import site_row
from tests.api.clients import client_of, form_on
from tests.world import grid
from tests.world.world import ADMIN, MEMBER


def confirm(client, page, action):
    asked = client.post(action, data=form_on(page, action))
    return client.post(action, data=form_on(asked, action) | {"sure": "yes"})


def test_a_top_up_that_is_sent_twice_counts_once_and_a_second_one_counts(world):
    admin, top_up = client_of(world, ADMIN), {"scope": "site", "amount": "5"}
    form = form_on(admin.get("/spend"), "/spend/top-up") | top_up
    pages = [admin.post("/spend/top-up", data=form) for _ in range(2)]
    assert world.budget()["approved"] == 5
    assert all("has $5.00 more" in page.text for page in pages)
    admin.post("/spend/top-up", data=form_on(pages[1], "/spend/top-up") | top_up)
    assert world.budget()["approved"] == 10


def test_a_new_token_is_shown_once_and_not_to_a_refresh(world):
    member = client_of(world)
    form = form_on(member.get("/tokens"), "/tokens")
    member.post("/tokens", data=form, follow_redirects=False)
    pages = [member.get("/tokens", headers=each) for each in ({"X-Refreshing": "1"}, {}, {})]
    assert ["export GRIDBURST_TOKEN" in page.text for page in pages] == [False, True, False]


def test_a_refused_form_leads_back_to_its_page_with_what_was_typed(world):
    member = client_of(world)
    form = form_on(member.get("/submit"), "/submit") | {"script": "my work", "workdir": "here"}
    page = member.post("/submit", data=form)
    assert (page.history[0].status_code, page.url.path) == (303, "/submit")
    assert "Submit from: give an absolute path" in page.text and "my work" in page.text
    assert 'role="alert"' not in member.get("/submit").text


def test_a_script_outlives_an_expired_log_in_and_a_mistyped_token(world):
    member = client_of(world)
    browser = TestClient(member.app)
    token = member.headers["Authorization"].split()[1]
    page = browser.post("/login", data=form_on(browser.get("/submit"), "/login") | {"token": token})
    world.now += 13 * HOUR
    page = browser.post("/submit", data=form_on(page, "/submit") | {"script": "my work"})
    for typed in ("wrong", token):
        assert "my work" not in page.text
        page = browser.post("/login", data=form_on(page, "/login") | {"token": typed})
    assert "my work" in page.text


def test_a_log_in_by_link_leads_back_to_the_script(world):
    member = client_of(world)
    form = form_on(member.get("/submit"), "/submit") | {"script": "é" * 200_000}
    browser = TestClient(member.app)
    browser.get("/")
    browser.post("/submit", data=form)
    page = browser.get(member.post("/api/v1/logins").json()["link"])
    assert form["script"] in browser.post("/login", data=form_on(page, "/login")).text


@pytest.mark.parametrize("path", ["/spend", "/spend.csv"])
@pytest.mark.parametrize("query", ["since=9999-12-31", "before=0001-01-01", "since=soon"])
def test_an_impossible_day_is_refused(world, path, query):
    assert client_of(world, ADMIN).get(f"{path}?{query}").status_code == 422


def test_nothing_is_cancelled_denied_or_revoked_until_the_answer_is_yes(new_world):
    world = new_world(budget={"cap": 0})
    job, admin = world.submit(), client_of(world, ADMIN)
    world.tick()
    actions = {
        "/approvals": ("/approvals/1/deny", lambda: not world.pending()),
        f"/jobs/{job}": (f"/jobs/{job}/cancel", lambda: not world.grid.queued()),
        "/tokens": ("/tokens/1/revoke", lambda: tokens.list_tokens(world.database)[0].revoked_at),
    }
    for path, (action, is_done) in actions.items():
        asked = admin.post(action, data=form_on(admin.get(path), action))
        assert 'role="alertdialog"' in asked.text and not is_done()
        admin.post(action, data=form_on(asked, action) | {"sure": "yes"})
        assert is_done()
    assert "You logged in with it" in asked.text


def test_a_breaker_is_reset_without_ending_a_pause(world):
    with world.database.write() as session:
        site_row(session).failed_boots = 3
    admin = client_of(world, ADMIN)
    page = admin.post("/pause", data=form_on(admin.get("/"), "/pause"))
    assert "3 nodes in a row failed to join" in page.text
    admin.post("/breakers/reset", data=form_on(page, "/breakers/reset"))
    assert (world.status().breakers, world.status().paused_because) == ([], "root paused buying")


@pytest.mark.parametrize("action", ["/pause", "/resume", "/drain", "/breakers/reset"])
def test_a_member_has_no_levers(world, action):
    member = client_of(world)
    page = member.get("/")
    assert f'action="{action}"' not in page.text
    assert member.post(action, data=form_on(page, "/logout") | {"sure": "yes"}).status_code == 403


def test_an_earlier_periods_spend_is_shown_and_exported(world):
    world.grid.qsub()
    world.run_until(world.settled)
    world.now += 30 * 24 * HOUR
    admin = client_of(world, ADMIN)
    page = admin.get("/spend")
    assert "Nothing has been spent" in page.text and "Later period" not in page.text
    assert "?since=2026-03-01&amp;before=2026-04-01" in page.text
    assert "daemon" in admin.get("/spend?since=2026-03-01&before=2026-04-01").text
    assert ",daemon,1," in admin.get("/spend.csv?since=2026-03-01&before=2026-04-01").text
    assert client_of(world).get("/spend.csv").status_code == 403


def test_a_wrong_address_is_a_page_for_a_browser_only(world):
    member, html = client_of(world), {"Accept": "text/html"}
    for path in ("/nowhere", "/pause"):
        page = member.get(path, headers=html)
        assert (page.status_code, "no page at this address" in page.text) == (404, True)
    assert member.get("/api/v1/nowhere", headers=html).json()["status"] == 404


def test_every_page_says_when_ticks_have_stopped(world):
    world.tick()
    member = client_of(world)
    assert "No tick has finished" not in member.get("/jobs").text
    world.now += 600
    assert "No tick has finished since" in member.get("/jobs").text


def test_an_offer_is_no_longer_in_time_once_it_has_waited_too_long(world):
    offer, member = world.offer(HOUR, {"runtime": 600}), client_of(world)
    assert "In time" in member.get(f"/plans/{offer.id}").text
    world.now += 55 * 60
    assert "In time" not in member.get(f"/plans/{offer.id}").text
    world.now += 5 * 60
    page = member.get(f"/plans/{offer.id}").text
    assert "The deadline has passed" in page and "Choose" not in page


def test_a_late_plan_says_so_and_shows_what_was_agreed_last(world):
    plan = world.offer(1200, {"tasks": 2, "runtime": 1500, "expects": 300})
    world.accept(plan)
    world.run_until(lambda: world.plan(plan).question)
    dearer = max(world.plan(plan).question.alternatives, key=lambda each: each.most_cost)
    plans.answer(world.site, MEMBER, plan.id, dearer.id, None)
    world.run_until(lambda: world.plan(plan).state != "active")
    ended = world.plan(plan)
    assert float(ended.allowance) >= float(dearer.most_cost) > float(ended.accepted.most_cost)
    for path in ("/plans", f"/plans/{plan.id}", "/jobs/j1"):
        assert "succeeded late" in client_of(world).get(path).text


@pytest.mark.parametrize("exit_status", [0, 1], ids=["running", "asking about a failure"])
def test_a_plan_is_cancelled_with_its_later_jobs(world, exit_status):
    first = {"runtime": 60 if exit_status else 3000, "exit_status": exit_status}
    plan, member = world.offer(9 * HOUR, first, {"runtime": 60}), client_of(world)
    world.accept(plan)
    world.run(600)
    confirm(member, member.get(f"/plans/{plan.id}"), f"/plans/{plan.id}/cancel")
    assert member.post(f"/api/v1/plans/{plan.id}/cancel").json()["state"] == "cancelled"
    world.run(600)
    assert (len(world.grid.jobs), world.grid.queued()) == (1, [])


def test_a_plan_that_is_cancelled_while_its_job_is_submitted_leaves_none(world):
    def cancel(step):
        if step == "submit":
            world.on_step = lambda _: None
            plans.end(world.site, row, plans.PlanState.CANCELLED, "asked for")

    plan = world.offer(HOUR, {"runtime": 600})
    with world.database.read() as session:
        row = plans.visible(session, MEMBER, plan.id)
    world.on_step = cancel
    world.accept(plan)
    assert world.grid.queued() == []


def test_an_unknown_project_is_refused_before_it_is_priced(world, monkeypatch):
    monkeypatch.setattr(grid, "CONFIG", replace(grid.CONFIG, projects=frozenset(["bio"])))
    with pytest.raises(Invalid, match="no project boi"):
        world.offer(HOUR, {"runtime": 60, "placement": {"project": "boi"}})


def test_output_is_read_from_its_end_and_downloaded_whole(world):
    world.grid.output = b"first\n" + b"." * 3_000_000 + b"last\n"
    job, member = world.submit(), client_of(world)
    page = member.get(f"/jobs/{job}/output").text
    assert "last" in page and "first" not in page
    assert "first" in member.get(f"/jobs/{job}/output?offset=0").text
    assert member.get(f"/jobs/{job}/output.txt").content == world.grid.output
    tail = member.get(f"/api/v1/jobs/{job}/output?offset=-5")
    assert (tail.text, int(tail.headers["Next-Offset"])) == ("last\n", len(world.grid.output))
    assert client_of(world, ADMIN).get(f"/jobs/{job}/output.txt").status_code == 403


def test_a_search_keeps_its_filters_from_page_to_page(new_world):
    world = new_world(pool=[])
    world.grid.qsub(120, name="a&b")
    world.tick()
    page = client_of(world).get("/jobs?search=a%26&state=queued&offset=50").text
    assert "120 jobs, of which these are 51 to 100" in page
    assert re.findall(r'href="(.*)">(?:Previous|Next) page', page) == [
        "?search=a%26&amp;state=queued",
        "?search=a%26&amp;state=queued&amp;offset=100",
    ]
