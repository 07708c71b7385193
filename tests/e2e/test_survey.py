"""A survey on the real Grid Engine, whose only slots are on cloud nodes."""

import json
import shlex
from pathlib import Path
from unittest.mock import ANY

import pytest
from playwright.sync_api import expect

from tests.e2e.sandbox import POOL, until

EXAMPLES = Path("examples").absolute()
DAVIDSON = Path("../shared/data/text/davidson2017.csv").absolute()


def survey(verb, data, options):
    return f"gridburst survey {verb} {shlex.quote(str(data))} --text text --label label {options}"


def assert_as_local(sandbox, command, findings):
    local = json.loads(sandbox.sh(f"{command} --local --out local --json"))
    assert local["usage"][0]["host"] not in [each["host"] for each in findings["usage"]]
    assert float(findings["cost"]) > 0
    assert findings | {"usage": None} == local | {"usage": None, "id": "s1", "cost": ANY}


@pytest.mark.slow
@pytest.mark.lasts(120)
def test_a_survey_bursts_with_the_results_of_a_local_one_and_qsub_can_finish_it(new_sandbox, page):
    sandbox = new_sandbox(pool=[POOL | {"max_nodes": 1}])
    sample, grid = EXAMPLES / "posts.csv", f"--grid {shlex.quote(str(EXAMPLES / 'grid.toml'))}"
    planned = f"{grid} --out 'a b' --deadline 1h --option cheapest --json"
    findings = json.loads(sandbox.sh(survey("run", sample, planned)))
    assert [job["state"] for job in sandbox.get("/jobs")["items"]] == ["succeeded"] * 3
    assert_as_local(sandbox, survey("run", sample, f"{grid} --workers 2"), findings)

    page.goto(f"{sandbox.url}/jobs/j2")
    page.get_by_label("Token").fill(sandbox.token)
    page.keyboard.press("Enter")
    page.get_by_role("link", name="The report of survey s1").click()
    expect(page.get_by_text(findings["verdict"]["text"])).to_be_visible()
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    sandbox.sh("rm 'a b'/results/3.json 'a b'/findings.json")
    sandbox.sh(survey("prepare", sample, f"{grid} --out 'a b'"))
    sandbox.sh("qsub 'a b'/tasks.sh && qsub -sync y 'a b'/summary.sh")
    again = json.loads((sandbox.folder / "a b/findings.json").read_text())
    assert again["curves"] == findings["curves"]


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.skipif(not DAVIDSON.exists(), reason="the public data is absent")
@pytest.mark.lasts(600)
def test_the_default_survey_of_real_posts_survives_a_killed_node(new_sandbox):
    sandbox = new_sandbox(pool=[POOL | {"max_nodes": 1}])
    command = survey("run", DAVIDSON, "")
    sandbox.sh(f"({command} --out cloud --json >found.json; touch ended) >log 2>&1 </dev/null &")
    ended, results = sandbox.folder / "ended", sandbox.folder / "cloud/results"
    until(lambda: ended.exists() or (any(results.glob("*.json")) and sandbox.running()), 600)
    assert not ended.exists(), (sandbox.folder / "log").read_text()
    (victim,) = sandbox.instances("running")
    sandbox.sabotage(f"instances/{victim['InstanceId']}/crash")
    until(ended.exists, 1200)

    print((sandbox.folder / "log").read_text())
    findings = json.loads((sandbox.folder / "found.json").read_text())
    assert len(sandbox.instances()) > 1
    assert findings["test_macro_f1"] >= 0.74
    assert_as_local(sandbox, command, findings)
