"""The node agent beside a real `sge_execd`. Leases here outlast the tests."""

import pytest

from tests.e2e.sandbox import POOL, until

PATIENCE = 12  # seconds, for which an idle node outlasts the service. Jobs must start in fewer
WAIT = "until [ -e {0} ]; do sleep 0.2; done"
WAIT_FOR_OOM_SCORE = "until [ $(cat /proc/self/oom_score_adj) -gt 0 ]; do sleep 0.2; done"
LOOSE = """
qconf -sp mpi | sed 's/^pe_name.*/pe_name loose/; s/^control_slaves.*/control_slaves FALSE/' >pe
qconf -Ap pe && qconf -aattr queue pe_list loose all.q
"""


@pytest.fixture
def sandbox(new_sandbox):
    pool = POOL | {"slots": 1, "billing": "hourly", "price_per_hour": 1}
    return new_sandbox(scaling={"retire_margin": PATIENCE}, pool=[pool])


def said(sandbox, words):
    """How often the nodes' consoles have these words."""
    return sandbox.sh("cat /run/gridburst/machines/i-*/console").count(words)


def on_the_node(sandbox, command):
    agent = "$(pgrep -of 'gridburst_agents[.]node')"
    return sandbox.sh(f"nsenter --target {agent} --preserve-credentials --mount --pid {command}")


@pytest.mark.slow
@pytest.mark.lasts(110)
def test_an_execd_is_restarted_under_a_job_and_one_that_cannot_start_ends_the_node(sandbox):
    (job,) = sandbox.qsub(f"{WAIT.format('go')}; {WAIT_FOR_OOM_SCORE}; exit 7")
    until(sandbox.running)
    (node,) = until(lambda: [each for each in sandbox.nodes() if each["state"] == "ready"])
    sandbox.sh(f"qconf -ke {node['host']}")
    until(lambda: said(sandbox, "starting up ") == 2)
    on_the_node(sandbox, "sh -c 'kill -9 $(pgrep -x sge_execd)'")
    until(lambda: said(sandbox, "starting up ") == 3)
    sandbox.sh("touch go")
    status = until(lambda: sandbox.sh(f"qacct -j {job} | grep -E '^(failed|exit_status)' || true"))
    assert status.split()[:4] == ["failed", "0", "exit_status", "7"]

    sandbox.qsub(f"touch began; {WAIT.format('go-on')}; touch whole")
    until((sandbox.folder / "began").exists)
    execd = sandbox.sh("realpath $(which sge_execd)")
    on_the_node(sandbox, f"mount --bind /bin/false {execd}")
    sandbox.sh(f"qconf -ke {node['host']}")
    until(lambda: "sge_execd ended 5 times in a row" in sandbox.nodes()[0]["reason"])
    sandbox.sh("touch go-on")
    until(lambda: not sandbox.instances("running"))
    assert (sandbox.folder / "whole").exists()
    assert said(sandbox, "powering off: its sge_execd ended") == 1
    assert len(sandbox.instances()) == 1


@pytest.mark.slow
def test_without_the_service_a_node_that_holds_only_slave_slots_stays(sandbox):
    sandbox.sh(LOOSE)
    sandbox.qsub(WAIT.format("never"), "-pe loose 2")
    (first,) = sandbox.qsub(WAIT.format("go"), "-pe mpi 3")
    until(lambda: sum(node["slots_used"] for node in sandbox.nodes()) == 5)
    # It takes two of the first one's three nodes, with no service there to see it.
    sandbox.qsub(f"touch landed; {WAIT.format('go-on')}", f"-pe mpi 2 -hold_jid {first}")
    for _ in range(2):  # by then each node has had the count
        ticked = sandbox.get("/status")["ticked_at"]
        until(lambda ticked=ticked: sandbox.get("/status")["ticked_at"] != ticked)
    sandbox.kill_service()
    sandbox.sh("qconf -drqs gridburst; touch go")  # as if the nodes had been left with permits
    until((sandbox.folder / "landed").exists)

    until(lambda: said(sandbox, "it is idle, and has lost the service"))
    missed = said(sandbox, "no answer")
    until(
        lambda: said(sandbox, "no answer") >= missed + 4 * (PATIENCE + 1)
    )  # longer than their patience
    assert len(sandbox.instances("running")) == 4

    sandbox.sh("touch go-on")
    until(lambda: len(sandbox.instances("running")) == 2)
    assert sandbox.running() == 1
