"""An ordinary Unix user runs a survey and a training from the pages, on the real Grid Engine."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.e2e.browser import Person
from tests.e2e.sandbox import POOL, opened_up, running_sandbox, until

GRID = 'features = "char1-3"\nweighting = "tf-idf"\nc = 2\npercent = 100'
HOME = "/run/gridburst/home/ann"


def log_in(person, sandbox, user):
    as_user = f"env -u GRIDBURST_TOKEN setpriv --reuid {user} --regid {user} --init-groups"
    person.page.goto(sandbox.sh(f"{as_user} gridburst login"))
    person.press(f"Continue as {user}")


def start(person, kind, typed):
    person.follow(f"{kind.capitalize()}s")
    person.follow(f"Start a {kind}")
    person.page.get_by_text("More options").click()
    for label, text in typed.items():
        person.page.get_by_label(label).first.fill(text)
    person.press("Continue")
    expect(person.page.get_by_role("alert")).to_have_count(0)


def await_end(person, sandbox, path, state):
    until(lambda: sandbox.get(path)["state"] != "active", within=300, every=1)
    person.go(path)
    expect(person.page.get_by_role("heading", level=1)).to_contain_text(state)


@pytest.mark.lasts(150)
@pytest.mark.timeout(600)
def test_a_researcher_runs_a_survey_and_a_training_from_the_pages(as_root, open_folder, page):
    shutil.copy(Path("examples/posts.csv"), open_folder)
    y = np.arange(200) % 2
    np.savez(open_folder / "x.npz", x=np.random.default_rng(0).normal(4 * y, size=(3, 200)).T, y=y)
    posts = {"File of posts": f"{open_folder}/posts.csv", "Column of posts": "text", "Grid": GRID}
    samples = {"Data": f"{open_folder}/x.npz", "Folder": "~/run", "Epochs": "12", "Ranks": "2"}
    settings = {
        "sandbox": {"users": ["ann", "bob"]},
        "jobs": {"allow_root": False},
        "pool": [POOL | {"max_nodes": 1}],
    }
    with running_sandbox(open_folder, opened_up(open_folder), **settings) as sandbox:
        person = Person(page, None, sandbox.url)
        log_in(person, sandbox, "ann")
        sandbox.api.post("/pause").raise_for_status()  # until all three are asked for
        start(person, "training", samples)
        start(person, "training", samples)  # it finds the first one's model when it starts
        start(person, "survey", posts | {"Column of labels": "label", "Folder": "first"})
        sandbox.api.post("/resume").raise_for_status()

        await_end(person, sandbox, "/trainings/t1", "succeeded")
        person.sees("12 of 12")
        expect(page.locator(".chart .scatterlayer .trace")).to_have_count(1)
        await_end(person, sandbox, "/trainings/t2", "failed")
        person.sees(f"{HOME}/run holds a model that another run finished")
        expect(page.locator(".chart")).to_have_count(0)
        await_end(person, sandbox, "/surveys/s3", "succeeded")
        person.sees("Confusion matrix")
        person.sees(re.compile("^ip-"))
        owners = sandbox.sh(f"stat -c %U {HOME}/run/model.npz {HOME}/first/model.skops")
        assert owners.split() == ["ann", "ann"]

        person.press("Log out")
        log_in(person, sandbox, "bob")
        for kind in ("Surveys", "Trainings"):
            person.follow(kind)
            person.sees("None yet")
        person.go("/trainings/t1")
        person.sees("There is no training t1 of yours")
