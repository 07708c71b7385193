"""The dashboard in Chromium, by keyboard, on a site whose states are quick to set up."""

import re
from contextlib import contextmanager
from decimal import Decimal
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from gridburst.auth import tokens
from gridburst.common.units import HOUR
from gridburst.market import orders
from gridburst.market.timetable import ItemRequest
from gridburst.plans.operations import get_plan
from gridburst.store.database import site_row
from gridburst.web import auth, autoscaler, budget, jobs, market, plans, workloads
from tests.api.clients import client_of
from tests.api.shell_grid import log_epochs, survey_in, with_shell_grid
from tests.e2e.browser import Person, serving
from tests.survey.builders import SAMPLE
from tests.world import trading
from tests.world.world import ADMIN, EVERYTHING, MEMBER, World

PAGES = (auth, autoscaler, budget, jobs, market, plans, workloads)
LONG_NAME = "a_very_long_name_" * 8
at_both_widths = pytest.mark.parametrize("person", [1280, 390], indirect=True)
as_each_role = pytest.mark.parametrize("caller", [MEMBER, ADMIN], ids=["member", "admin"])


@pytest.fixture
def world(tmp_path):
    """A running job, an array that failed, a plan that asks, a request, an offer and a bid."""
    world = World({"state_dir": str(tmp_path)}, **trading.SETTINGS, budget={"cap": "3"})
    with_shell_grid(world, trading.SETTINGS["local_slots"])
    trade = trading.Trading(world)
    trade.sell(start=trading.TWO)
    trade.buy("genomics", 9, ItemRequest(1, trading.TWO, None))
    trade.step()
    trade.buy("genomics", 1, ItemRequest(1, trading.THREE, None))
    failing = {"name": LONG_NAME, "tasks": 2, "runtime": 60, "exit_status": 1}
    world.accept(offer := world.offer(9 * HOUR, failing), offer.options[0].id)
    world.run(240)
    world.grid.qsub(4, name="filler", runtime=9000, local_only=True)
    world.grid.qsub(60, name="parked", held=True, project="bio")
    world.submit(name="running", runtime=3000, h_rt=3600)
    world.run(300)
    world.grid.qsub(name="dear", h_rt=90_000, runtime=90_000, slots=2)
    world.offer(9 * HOUR, {"runtime": 60})
    world.run(60)
    world.grid.output = b"first\n" + b"line\n" * 20_000 + b"x" * 300
    return world


@pytest.fixture
def runs(world, finished):
    """A survey that has succeeded, a training that has failed, and one that is yet to start."""
    http, out = client_of(world), finished.folder / LONG_NAME
    world.grid.traits["train"] = {"exit_status": 1}
    training = {"data": str(SAMPLE), "out": str(out)}
    http.post("/api/v1/surveys", json=survey_in(finished.folder))
    job = http.post("/api/v1/trainings", json=training).json()["jobs"][0]["grid_id"]
    log_epochs(out, job, [2, 1, 0.7])
    world.grid.log_of(job).write_text("The loss diverged in epoch 4. Try a smaller --rate.")
    world.run_until(lambda: http.get("/api/v1/surveys/s1").json()["findings"])
    return out, http.post("/api/v1/trainings", json=training).json()["jobs"][0]["grid_id"]


@pytest.fixture
def person(request, page, world):
    page.set_viewport_size({"width": getattr(request, "param", 1280), "height": 800})
    trouble = []
    page.on("pageerror", trouble.append)
    with serving(world) as url:
        yield Person(page, world, url)
    assert trouble == []


@pytest.mark.lasts(60)
@at_both_widths
@as_each_role
@pytest.mark.usefixtures("runs")
def test_nothing_is_off_screen_and_axe_finds_nothing_serious(person, world, caller):
    person.page.emulate_media(color_scheme="dark" if caller is ADMIN else "light")
    person.go("/")
    found = {"log-in": person.faults()}
    person.log_in(caller)
    paths = ["", "approvals", "jobs", "jobs/j1", "jobs/j2", "jobs/3", "jobs/j2/output", "plans"]
    paths += ["plans/p1", "plans/p2", "submit", "nodes", f"nodes/{world.nodes()[0].id}", "spend"]
    paths += ["surveys", "surveys/new", "surveys/s1"]
    paths += ["trainings", "trainings/new", "trainings/t2", "trainings/t3"]
    for path in (*paths, "market", "log", "nowhere", "tokens"):
        person.go(f"/{path}")
        found[path] = person.faults()
    person.press("Revoke")
    found["question"] = person.faults()
    person.go("/trainings/new")
    person.page.get_by_text("More options").click()
    for label, text in {"Data": LONG_NAME, "Folder": "out", "Seed": "x"}.items():
        person.page.get_by_label(label).first.fill(text)
    person.press("Continue")
    expect(person.page.get_by_label("Seed")).to_have_accessible_description(re.compile("integer"))
    found["refusal"] = person.faults()
    assert {path: faults for path, faults in found.items() if faults} == {}


@at_both_widths
@as_each_role
def test_jobs_are_found_and_a_plain_one_is_cancelled_after_a_question(person, world, caller):
    person.log_in(caller)
    person.follow("Jobs")
    person.type("Name or number", "PARK")
    person.type("Project", "bio")
    person.press("Search")
    person.follow("Next page")
    person.sees("60 jobs, of which these are 51 to 60")
    person.follow("Previous page")
    person.follow("66 parked")
    person.sees("on hold, by qhold")
    person.press("Cancel job")
    person.follow("No, go back")
    assert world.job("66").state == "held"
    person.press("Cancel job")
    person.press("Cancel it")
    assert world.job("66").state == "cancelling"

    person.follow("Nodes")
    person.follow("ip-")
    person.follow("j2 running")
    person.follow("Plans")
    person.follow("p1")
    person.press("Cancel plan")
    person.press("Cancel it")
    expect(person.page.get_by_role("heading", level=1)).to_contain_text("cancelled")


@at_both_widths
def test_output_is_followed_from_its_end_and_downloaded(person, world):
    person.log_in(MEMBER)
    person.go("/jobs/j2")
    person.follow("Output")
    world.grid.output += b"\nnews\n" * 50
    person.refresh()
    link = person.page.get_by_role("link", name="Download")
    expect(person.page.locator("pre")).to_contain_text("news")
    expect(link).to_be_in_viewport()
    person.tab_to(link)
    with person.page.expect_download() as download:
        person.page.keyboard.press("Enter")
    assert download.value.path().read_bytes() == world.grid.output
    person.follow("Start")
    expect(person.page.locator("pre")).to_contain_text("first")


@contextmanager
def every_form_sent_twice(page):
    """Send each form a second time before the browser gets an answer, as a double tap does."""
    sent = set()

    def twice(route):
        if route.request.method == "POST":
            sent.add(re.sub(r"/(\w?\d+|n-\w+)/", "/ID/", urlsplit(route.request.url).path))
            assert route.fetch(max_redirects=0).status == 303
        route.continue_()

    page.route("**/*", twice)
    yield sent
    page.unroute("**/*")


@pytest.mark.lasts(60)
@at_both_widths
def test_every_form_is_safe_to_send_twice(person, world, tmp_path):
    page = person.page

    def press(*buttons):
        for button in buttons:
            person.press(button)
            expect(page.get_by_role("alert")).to_have_count(0)

    with every_form_sent_twice(page) as sent:
        person.log_in(MEMBER)
        press("Choose: Rerun")
        for deadline in ("", "9h"):
            person.go("/submit")
            person.type("Script", '{"name": "typed"}')
            person.type("Deadline", deadline)
            press("Continue")
        assert page.url.endswith("/plans/p3")
        press("Choose", "Cancel job", "Cancel it")
        assert len([job for job in world.grid.jobs.values() if job.name == "typed"]) == 2
        for kind, data in (("survey", "File of posts"), ("training", "Data")):
            person.go(f"/{kind}s/new")
            person.type(data, str(SAMPLE))
            person.type("Folder", str(tmp_path / kind))
            if kind == "survey":
                person.type("Column of posts", "text")
                person.type("Column of labels", "label")
            press("Continue", "Cancel job", "Cancel it")
        names = [job.name for job in world.grid.jobs.values()]
        assert (names.count("survey-prepare"), names.count("train")) == (1, 1)
        person.go("/plans/p1")
        press("Cancel plan", "Cancel it")
        person.go("/market")
        person.type("At most", "2")
        press("Place bid", "Cancel order", "Cancel it")
        assert len(orders.list_orders(world.site, MEMBER, None, EVERYTHING).items) == 3
        person.go("/tokens")
        press("New token")
        person.sees("export GRIDBURST_TOKEN")
        page.reload()
        assert len(tokens.list_tokens(world.database)) == 2
        press("Revoke", "Revoke it", "Log out")

        with world.database.write() as session:
            site_row(session).failed_boots = 3
        person.log_in(ADMIN)
        amount = world.pending()[0].amount
        press("Reset the breaker", "Pause buying", "Resume buying", "Approve")
        person.go("/spend")
        person.type("Budget", "site")
        person.type("Dollars", "5")
        press("Top up")
        assert world.budget()["approved"] == Decimal(amount) + 5
        world.grid.qsub(h_rt=900_000, slots=2)
        world.run_until(world.pending)
        person.go(f"/nodes/{world.nodes()[0].id}")
        press("Drain", "Drain it")
        person.go("/approvals")
        press("Deny", "Deny it")
        person.go("/")
        press("Drain all nodes", "Drain them")
        assert world.status().paused_because and not world.pending()

    routes = (route for each in PAGES for route in each.router.routes if "POST" in route.methods)
    forms = {re.sub(r"{(id|name)}", "ID", route.path) for route in routes}
    assert forms - sent == {"/approvals/ID/{answer}"}
    assert {"/approvals/ID/approve", "/approvals/ID/deny"} <= sent


@at_both_widths
def test_an_admin_exports_a_period(person):
    person.log_in(ADMIN)
    person.follow("Spend")
    person.follow("Earlier period")
    person.sees("Nothing has been spent")
    person.follow("Later period")
    person.tab_to(person.page.get_by_role("link", name="Export"))
    with person.page.expect_download() as download:
        person.page.keyboard.press("Enter")
    assert download.value.suggested_filename == "spend-2026-03-01-to-2026-04-01.csv"
    assert ",daemon," in download.value.path().read_text()


def test_a_part_with_focus_is_refreshed_and_keeps_the_focus(person, world):
    person.log_in(MEMBER)
    person.go("/jobs/j2")
    person.tab_to(link := person.page.get_by_role("link", name="Errors"))
    world.run(HOUR)
    expect(person.page.locator("#tasks tbody")).to_contain_text("succeeded")  # by its own timer
    expect(link).to_be_focused()


def test_the_chart_of_the_loss_appears_with_the_first_epoch(person, runs):
    person.log_in(MEMBER)
    person.go("/trainings/t3")
    expect(person.page.locator(".chart")).to_have_count(0)
    log_epochs(*runs, [2, 1])
    person.refresh()
    person.sees("2 of 30")
    expect(person.page.locator(".chart .point")).to_have_count(2)


def test_a_request_that_has_grown_is_shown_afresh_and_the_page_stays_live(person, world):
    person.log_in(ADMIN)
    person.go("/approvals")
    person.page.evaluate("clearTimeout(timer)")
    world.grid.qsub(h_rt=90_000, slots=2)
    world.run(60)
    person.press("Approve")
    expect(person.page.get_by_role("alert")).to_contain_text("now asks for")
    person.tab_to(button := person.page.get_by_role("button", name="Approve"))
    world.grid.qsub(h_rt=90_000, slots=2)
    world.run(60)
    person.refresh()
    expect(button).not_to_be_focused()
    world.answer()
    person.refresh()
    expect(button).to_have_count(0)


def test_a_hung_service_is_announced_until_it_answers_again(person):
    person.log_in(MEMBER)
    person.page.route("**/*", lambda route: None)
    person.sees("The service is not answering")
    person.page.unroute("**/*")
    expect(person.page.get_by_text("The service is not answering")).to_be_hidden()


def test_a_half_typed_script_outlives_its_log_in(person, world):
    person.log_in(MEMBER)
    person.go("/submit")
    person.type("Script", '{"name": "kept"}')
    world.now += 13 * HOUR
    person.refresh()
    person.sees("Your log-in has ended")
    Person(person.page.context.new_page(), world, person.url).log_in(MEMBER)
    person.page.bring_to_front()
    person.refresh()
    person.press("Continue")
    expect(person.page.get_by_role("heading", level=1)).to_contain_text("kept")


def test_an_error_that_no_longer_holds_is_not_shown_as_live(person, world):
    person.log_in(MEMBER)
    person.go(f"/jobs/{world.grid.qsub().number}")
    world.tick()
    person.refresh()
    expect(person.page.get_by_role("link", name="Load it again")).to_be_visible()


def test_an_offer_that_was_taken_elsewhere_is_not_shown_as_live(person, world):
    person.log_in(MEMBER)
    person.go("/plans/p2")
    offer = get_plan(world.database, MEMBER, "p2")
    world.accept(offer, offer.options[0].id)
    person.refresh()
    expect(person.page.get_by_role("link", name="Load it again")).to_be_visible()
