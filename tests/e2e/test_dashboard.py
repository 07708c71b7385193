"""The dashboard in Chromium, on a real Grid Engine, at two widths."""

import re
from functools import partial

import pytest
from playwright.sync_api import expect

from tests.e2e.sandbox import running_sandbox, until

pytestmark = [pytest.mark.xdist_group(__name__), pytest.mark.lasts(140)]

HOSTILE = "<img src=x onerror=document.title=1>"


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dashboard")
    with running_sandbox(folder, sandbox={"local_slots": 1}, budget={"cap": 0}) as sandbox:
        yield sandbox


@pytest.fixture(params=[1280, 390], ids=["desktop", "phone"])
def visitor(request, page, sandbox):
    """A page that has logged in by a link."""
    page.set_viewport_size({"width": request.param, "height": 800})
    trouble = []
    page.on("pageerror", trouble.append)
    page.on("console", lambda line: "Content Security" in line.text and trouble.append(line.text))
    page.on("request", lambda call: call.url.startswith(sandbox.url) or trouble.append(call.url))
    page.goto(sandbox.sh("env -u GRIDBURST_TOKEN gridburst login"))
    expect(page.get_by_role("button", name="Continue as")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page).to_have_title("Overview · Gridburst")
    yield page
    assert trouble == []


def submit(page, sandbox, script, **fields):
    page.get_by_role("link", name="Submit", exact=True).click()
    for label, text in {"Script": script, "Submit from": sandbox.folder, **fields}.items():
        page.get_by_label(label).fill(str(text))
    page.get_by_role("button", name="Continue").click()


def cancel(page, job_page):
    page.goto(job_page)
    page.get_by_role("button", name="Cancel job").click()
    page.get_by_role("button", name="Cancel it").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("cancelled")


def answer_as_shown(page, answer):
    """Press the button. Return False if the request had grown, and the page shows it afresh.

    A plan needs more money as its deadline nears, and nobody may approve a sum unseen.
    """
    with page.expect_navigation():
        page.get_by_role("button", name=answer).click()
    if answer == "Deny":
        page.get_by_role("button", name="Deny it").click()
    grown = page.get_by_role("alert").filter(has_text="now asks for")
    expect(page.locator("#history td").or_(grown).first).to_be_visible()
    return not grown.is_visible()


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_plan_is_chosen_approved_and_cancelled_and_another_is_denied(visitor, sandbox):
    page = visitor
    for answer, outcome in (("Approve", "approved"), ("Deny", "denied")):
        fields = {"Deadline": "soon", "One task takes": "2m"}
        submit(page, sandbox, "#$ -cwd -t 1-3\nsleep 120", **fields)
        expect(page.get_by_role("alert")).to_contain_text("is not a deadline")
        page.get_by_label("Deadline").fill("5m")
        page.keyboard.press("Enter")
        expect(page.locator("#chart-options .point")).to_have_count(2)
        assert fits(page)
        page.get_by_role("form", name="Past the cap").get_by_role("button").click()
        expect(page.get_by_role("heading", name="Its plan")).to_be_visible()
        job_page = page.url

        page.get_by_role("link", name="Approvals").click()
        expect(page.get_by_role("heading", name=re.compile("more: done at"))).to_be_visible()
        assert fits(page)
        until(partial(answer_as_shown, page, answer))
        expect(page.locator("#history td").first).to_have_text(outcome)
        if outcome == "approved":
            page.get_by_role("link", name="Nodes").click()
            page.get_by_role("link", name="ip-").first.click()
            expect(page.get_by_text("no free slot for job")).to_be_visible()
        else:
            page.goto(job_page)
            expect(page.get_by_role("heading", name="Why is it waiting?")).to_be_visible()
        cancel(page, job_page)
        until(lambda: not sandbox.nodes())


@pytest.mark.parametrize("visitor", [390], indirect=True, ids=["phone"])
def test_names_and_output_stay_text_and_every_page_fits(visitor, sandbox):
    page, name = visitor, "<b>bold<i>"
    submit(page, sandbox, f"#$ -cwd -l local_only\necho '{HOSTILE}'", Name=name)
    expect(page.get_by_role("heading", level=1)).to_contain_text(f"{name} succeeded")
    page.get_by_role("link", name="Output").click()
    expect(page.locator("pre")).to_have_text(HOSTILE)
    for link in ("Jobs", "Nodes", "Spend", "Log", "Tokens", "Overview"):
        page.get_by_role("link", name=link, exact=True).click()
        expect(page).to_have_title(f"{link} · Gridburst")
        assert fits(page) and page.locator("main b, main img").count() == 0
    expect(page.locator(".chart .trace")).to_have_count(6)
    page.get_by_role("link", name="API").click()
    expect(page.get_by_text("/api/v1/plans/{id}/accept")).to_be_visible()
