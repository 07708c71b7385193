"""Nodes that are lost, cannot run jobs or cannot be deleted, on a real Grid Engine."""

import pytest

from tests.e2e.sandbox import until
from tests.e2e.test_demand import why
from tests.e2e.test_failures import only_instance


def alarms(sandbox):
    return " ".join(sandbox.get("/status")["alarms"])


@pytest.mark.slow
def test_a_job_that_is_cut_short_holds_its_dependents_until_it_has_run_again(new_sandbox):
    sandbox = new_sandbox()
    (job,) = sandbox.qsub("[ -e half ] || { touch half; sleep 600; }; touch whole", "-S /bin/sh")
    sandbox.qsub("ls whole >seen", f"-S /bin/sh -hold_jid {job}")
    sandbox.sh("qrsh -now n -cwd 'touch interactive; sleep 600' </dev/null >/dev/null 2>&1 &")
    until(lambda: all((sandbox.folder / name).exists() for name in ("half", "interactive")))
    sandbox.sabotage(f"instances/{only_instance(sandbox)}/crash")

    assert "Server.InternalError" in why(sandbox, job, "cut short")
    until(sandbox.is_clean)
    assert sandbox.sh("qstat | awk 'NR > 2 {print $5}'").split() == ["hRq", "hqw"]
    assert "ended under it" in sandbox.sh(f"qstat -j {job} | grep ^context")

    sandbox.sh(f"qrls {job}")
    assert until(lambda: sandbox.sh("cat seen 2>/dev/null || true")) == "whole"


@pytest.mark.slow
def test_a_calendar_buys_nothing_and_a_failing_prolog_three_nodes(new_sandbox):
    sandbox = new_sandbox()
    sandbox.sh("cat >cal && qconf -Acal cal", "calendar_name shut\nyear NONE\nweek mon-sun=off\n")
    sandbox.sh(
        "qconf -mattr queue calendar shut all.q; qconf -mattr queue prolog /campus/only all.q"
    )
    (job,) = sandbox.qsub("true")
    why(sandbox, job, "closed by the calendar shut")
    assert sandbox.instances() == []

    sandbox.sh("qconf -mattr queue calendar NONE all.q")
    sandbox.qsub("true")  # a new job has the rules read again
    until(lambda: "Pool small has stopped" in alarms(sandbox), within=240)
    assert "QERROR" in alarms(sandbox)
    until(sandbox.is_clean)
    assert len(sandbox.instances()) == 3


@pytest.mark.slow
def test_a_host_that_is_still_referred_to_ends_and_its_name_serves_again(new_sandbox):
    sandbox = new_sandbox()
    sandbox.sh("cat >all && qconf -Ahgrp all", "group_name @allhosts\nhostlist NONE\n")
    sandbox.sh("qconf -aattr queue hostlist @allhosts all.q")
    sandbox.qsub("hostname >host; until [ -e go ]; do sleep 1; done", "-S /bin/sh")
    host = until(lambda: sandbox.sh("cat host 2>/dev/null || true"))
    sandbox.sh(f"qconf -aattr hostgroup hostlist {host} @allhosts; touch go")
    until(lambda: "still referenced" in alarms(sandbox))
    assert (sandbox.instances("running"), sandbox.money()["reserved"]) == ([], 0)

    assert sandbox.ended(sandbox.submit("#$ -cwd\ntrue\n"))["state"] == "succeeded"
    sandbox.sh(f"qconf -dattr hostgroup hostlist {host} @allhosts")
    until(sandbox.is_clean)


@pytest.mark.slow
@pytest.mark.lasts(130)
def test_a_prolog_that_sends_every_job_back_stops_the_pool(new_sandbox):
    sandbox = new_sandbox()
    sandbox.sh("cat >prolog; chmod +x prolog", "#!/bin/sh\nsleep 2; exit 99\n")
    sandbox.sh("qconf -mattr queue prolog $PWD/prolog all.q")
    sandbox.qsub("true")
    until(lambda: "Pool small has stopped" in alarms(sandbox), within=240)
    assert "exits 99" in alarms(sandbox)


@pytest.mark.slow
def test_a_job_that_is_refused_by_a_rule_that_we_do_not_model_buys_one_node(new_sandbox):
    sandbox = new_sandbox()
    commands = "".join(f"{each}_command none\n" for each in ("ckpt", "migr", "restart", "clean"))
    fields = f"ckpt_name own\ninterface userdefined\n{commands}ckpt_dir /tmp\nsignal none\nwhen s\n"
    sandbox.sh("cat >own && qconf -Ackpt own", fields)  # which no queue lists
    (job,) = sandbox.qsub("true", "-ckpt own")
    until(sandbox.instances)
    until(sandbox.is_clean)
    for _ in range(5):
        ticked = sandbox.get("/status")["ticked_at"]
        until(lambda ticked=ticked: sandbox.get("/status")["ticked_at"] != ticked)
    assert len(sandbox.instances()) == 1
    assert "more nodes would not help" in sandbox.run(f"gridburst why {job}").stdout
