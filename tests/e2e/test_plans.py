"""Deadlines on a real Grid Engine. Nodes have four slots, and bill by the second at $0.001."""

import json
from datetime import datetime
from decimal import Decimal

import pytest

from tests.e2e.sandbox import POOL, until

SITE = {"sandbox": {"local_slots": 2}, "pool": [POOL | {"slots": 4}]}
SWEEP = "#$ -cwd -j y -o /dev/null -t 1-40\nsleep 12\n"

# Half way through, one task on a node names its host and waits to be killed.
DOOMED = SWEEP.replace(
    "sleep",
    """case $HOSTNAME in ip-*) [ $SGE_TASK_ID -gt 20 ] && mkdir doomed && {
  echo $HOSTNAME >doomed/name; mv doomed/name doomed/host; sleep 600; };; esac
sleep""",
)


def offer(sandbox, script, within, runtime):
    body = {"script": script, "workdir": str(sandbox.folder), "task_runtime": runtime}
    response = sandbox.api.post("/plans", json=body | {"deadline": within})
    assert response.is_success, response.text
    return response.json()


def accept(sandbox, plan, option):
    response = sandbox.api.post(f"/plans/{plan['id']}/accept", json={"option": option})
    assert response.is_success, response.text
    return response.json()["id"]


def ended(sandbox, plan):
    path = f"/plans/{plan['id']}"
    return until(lambda: (found := sandbox.get(path))["state"] != "active" and found, within=240)


def was_in_time(sandbox, plan):
    finished_at = sandbox.job(plan["jobs"][-1])["finished_at"]
    return datetime.fromisoformat(finished_at) <= datetime.fromisoformat(plan["deadline"])


def kill_a_node_half_way(sandbox):
    until((file := sandbox.folder / "doomed/host").exists, within=240)
    (node,) = (each for each in sandbox.nodes() if each["host"] == file.read_text().strip())
    sandbox.sabotage(f"instances/{node['instance_id']}/crash")


@pytest.mark.slow
@pytest.mark.lasts(100)
def test_a_40_task_array_meets_its_deadline_within_15_percent_of_the_quote(new_sandbox):
    # A quote pays for `boot_time`, so it is set as a site would: a little above the real 2 s.
    sandbox = new_sandbox(**SITE, scaling={"boot_time": "5s"})
    plan = offer(sandbox, SWEEP, within=110, runtime=12)
    accept(sandbox, plan, "cheapest")
    plan = ended(sandbox, plan)
    until(sandbox.is_clean)
    assert (plan["state"], was_in_time(sandbox, plan)) == ("succeeded", True)
    assert len(sandbox.instances()) == plan["accepted"]["nodes"]
    quote = Decimal(plan["accepted"]["cost"])
    assert sandbox.money()["spent"] == pytest.approx(quote, rel=Decimal("0.15"))


@pytest.mark.slow
@pytest.mark.lasts(100)
def test_with_a_node_killed_half_way_a_rerunnable_array_is_still_in_time(new_sandbox):
    sandbox = new_sandbox(**SITE)
    plan = offer(sandbox, "#$ -r y\n" + DOOMED, within=110, runtime=12)
    accept(sandbox, plan, "cheapest")
    kill_a_node_half_way(sandbox)
    plan = ended(sandbox, plan)
    assert (plan["state"], was_in_time(sandbox, plan)) == ("succeeded", True)


@pytest.mark.slow
@pytest.mark.lasts(150)
def test_with_a_node_killed_under_other_tasks_their_rerun_is_offered_in_time(new_sandbox):
    sandbox = new_sandbox(**SITE)
    plan = offer(sandbox, DOOMED, within=240, runtime=12)
    accept(sandbox, plan, "cheapest")
    kill_a_node_half_way(sandbox)
    question = until(lambda: sandbox.get(f"/plans/{plan['id']}")["question"])
    rerun = question["alternatives"][0]
    assert (question["kind"], rerun["id"], rerun["meets_deadline"]) == (
        "failed_tasks",
        "rerun",
        True,
    )
    sandbox.sh(f"gridburst answer {plan['id']} rerun")
    plan = ended(sandbox, plan)
    assert (plan["state"], was_in_time(sandbox, plan)) == ("succeeded", True)


@pytest.mark.slow
@pytest.mark.lasts(170)
def test_a_denied_overrun_spends_nothing_past_the_cap(new_sandbox):
    sandbox = new_sandbox(**SITE, budget={"cap": "0.07"})
    plan = offer(sandbox, SWEEP.replace("1-40", "1-24"), within=60, runtime=12)
    accept(sandbox, plan, "overrun")
    (request,) = until(lambda: sandbox.get("/approvals")["items"])
    sandbox.sh(f"gridburst deny {request['id']}")
    assert ended(sandbox, plan)["state"] == "succeeded"
    until(sandbox.is_clean)
    assert 0 < sandbox.money()["spent"] <= Decimal("0.07")
    assert len(sandbox.get("/approvals")["items"]) == len(sandbox.instances()) == 1


def test_the_command_line_asks_waits_and_reruns_only_what_failed(new_sandbox):
    sandbox = new_sandbox(sandbox={"local_slots": 4})
    script = "#$ -cwd -j y -t 2-12:2\necho $SGE_TASK_ID/$SGE_TASK_STEPSIZE >>runs\n"
    script += "case $SGE_TASK_ID in 4|10) test -e mended || exit 7;; esac\n"
    (sandbox.folder / "a.sh").write_text(script)
    (sandbox.folder / "b.sh").write_text("#$ -cwd -j y\nsort -n runs | xargs >summary\n")
    command = "gridburst submit a.sh --then b.sh --runtime 2s --runtime 1s --deadline 10m --wait"

    assert "Nothing was submitted" in sandbox.run(command).stderr
    first = sandbox.run(command, stdin="local\n")
    assert "6 tasks of 2s (as given)" in first.stdout and " $0.00 " in first.stdout
    assert (first.returncode, "gridburst answer p2" in first.stderr) == (7, True)

    sandbox.sh("touch mended; gridburst answer j1 rerun")
    assert ended(sandbox, {"id": "p2"})["jobs"] == ["j1", "j2", "j3"]
    assert sandbox.sh("cat summary") == "2/2 4/2 4/2 6/2 8/2 10/2 10/2 12/2"
    assert json.loads(sandbox.sh("gridburst plans --json"))["items"][0]["state"] == "succeeded"
    completing = "COMP_WORDS='gridburst why j' COMP_CWORD=2 _GRIDBURST_COMPLETE=complete_bash"
    assert sandbox.sh(f"{completing} gridburst").split() == ["j3", "j2", "j1"]
    assert sandbox.instances() == []
