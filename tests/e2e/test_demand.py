"""Nodes are bought only for jobs that a real Grid Engine would start on them."""

import json
from decimal import Decimal

import pytest
import tomli_w

from gridburst.sandbox.defaults import with_defaults
from tests.e2e.sandbox import POOL, SETTINGS, until
from tests.e2e.test_bursting import results

SMALL = POOL | {"memory": "4GiB"}
LARGE = POOL | {"name": "large", "memory": "64GiB", "price_per_hour": "7.20"}
COMPLEXES = """
qconf -sc | sed 's/^h_vmem.*/h_vmem h_vmem MEMORY <= YES YES 1G 0/' >complexes
echo 'matlab matlab INT <= YES JOB 0 0' >>complexes && qconf -Mc complexes
qconf -mattr exechost complex_values matlab=1 global
"""
QUOTA = "{\nname fair\ndescription NONE\nenabled TRUE\nlimit projects lean to slots=1\n}\n"


def add_project(sandbox, name):
    fields = f"name {name}\noticket 0\nfshare 0\nacl NONE\nxacl NONE\n"
    sandbox.sh("cat >project && qconf -Aprj project", fields)


def why(sandbox, job, phrase):
    """Wait until `gridburst why` prints the phrase, and return all that it printed."""
    until(lambda: phrase in sandbox.api.get(f"/jobs/{job}/why").text)  # cheaper to repeat
    return until(lambda: phrase in (text := sandbox.run(f"gridburst why {job}").stdout) and text)


@pytest.mark.lasts(70)
def test_only_jobs_that_a_node_would_start_buy_one_and_why_names_the_rest(new_sandbox):
    sandbox = new_sandbox(sandbox={"local_slots": 2}, pool=[SMALL, LARGE])
    sandbox.sh(f"set -e; {COMPLEXES} cat >quota", QUOTA)
    add_project(sandbox, "lean")
    sandbox.sh("qconf -Arqs quota")
    for options in ("-l matlab=1", "-P lean"):
        sandbox.qsub("sleep 600", options)
    until(lambda: sandbox.running() == 2)

    causes = {
        "-l matlab=1": "the licence or global resource matlab (0 of 1 free)",
        "-P lean": "under the quota fair/1 (0 of 1 free)",
        "-a $(date -d tomorrow +%Y%m%d%H%M)": "not due to start yet (-a)",
        "-wd /srv": "in a folder that cloud nodes do not mount",
        "-hold_jid 1": "on hold",
        "-l h_vmem=100G": "h_vmem=100G, which no pool can give",
    }
    waiting = {sandbox.qsub("true", options)[0]: cause for options, cause in causes.items()}
    for job, cause in waiting.items():
        assert "more nodes would not help" in why(sandbox, job, cause)
    assert sandbox.instances() == []

    (hungry,) = sandbox.qsub("sleep 600", "-pe smp 2 -l h_vmem=20G")
    why(sandbox, hungry, "running")
    (node,) = sandbox.nodes()
    assert node["pool"] == "large"
    assert "h_vmem=65536M" in sandbox.sh(f"qconf -se {node['host']}")

    array = sandbox.sh("qsub -terse -cwd -t 1-1000 -tc 3", "sleep 600").partition(".")[0]
    why(sandbox, array, "as many tasks as -tc")
    until(lambda: sandbox.running() == 6)  # `why` also counts a task that is still in `t`
    assert sorted(each["pool"] for each in sandbox.nodes("?all=true")) == ["large", *["small"] * 2]


@pytest.mark.slow
def test_local_only_work_stays_off_free_cloud_slots(new_sandbox, as_root, open_folder):
    sandbox = new_sandbox(
        sandbox={"local_slots": 1, "users": ["medic"]},
        pool=[POOL | {"slots": 8}],
        local_only={"users": ["medic"], "projects": ["patients"]},
    )
    add_project(sandbox, "patients")
    sandbox.qsub("sleep 600")
    until(sandbox.running)
    as_medic = f"cd {open_folder} && setpriv --reuid=medic --regid=medic --clear-groups"
    private = [
        *sandbox.qsub("true", "-l local_only"),
        *sandbox.qsub("true", "-P patients"),
        int(sandbox.sh(f"{as_medic} qsub -terse -cwd", "true")),
    ]
    for job in private:
        why(sandbox, job, "kept on local hosts")
    assert sandbox.instances() == []

    sandbox.qsub("sleep 600")
    until(lambda: sandbox.running() == 2)
    later = sandbox.qsub("true")  # once this has run, the scheduler has passed over those ahead
    assert until(lambda: results(sandbox, later))[0][0].startswith("ip-")
    sandbox.sh("qdel 1")
    assert {host for host, *_ in until(lambda: results(sandbox, private))} == {"local1"}


@pytest.mark.slow
def test_shadow_mode_and_plan_change_nothing(new_sandbox):
    sandbox = new_sandbox(scaling={"shadow": True})
    dump = "qconf -sel; qconf -sul; qconf -sq all.q; qconf -shgrp @gridburst.small"
    before = sandbox.sh(dump)
    sandbox.qsub("true", times=3)
    until(lambda: "It would launch 2 small nodes" in sandbox.sh("gridburst events"))
    plan = json.loads(sandbox.sh("gridburst plan --json"))
    assert (plan["pending_tasks"], plan["launch"]) == (3, [{"pool": "small", "count": 2}])
    assert (sandbox.instances(), sandbox.sh(dump)) == ([], before)


@pytest.mark.slow
@pytest.mark.lasts(110)
def test_a_live_run_and_the_replay_of_its_accounting_file_agree(new_sandbox):
    sandbox = new_sandbox(sandbox={"local_slots": 2})
    jobs = sandbox.qsub("sleep 75", times=2)
    until(lambda: sandbox.running() == 2)
    jobs += [*sandbox.qsub("sleep 65", "-pe smp 2"), *sandbox.qsub("sleep 20", "-pe smp 2")]
    jobs += sandbox.qsub("sleep 10", "-pe smp 2")
    until(lambda: results(sandbox, jobs))
    until(sandbox.is_clean)

    local = {"boot_time": "5s", "local_hosts": 1, "local_slots_per_host": 2}
    site = with_defaults(SETTINGS) | {"simulation": local}
    (sandbox.folder / "replay.toml").write_text(tomli_w.dumps(site))
    command = "gridburst simulate $SGE_ROOT/default/common/accounting* --config replay.toml"
    replayed = json.loads(sandbox.sh(f"{command} --out out --no-compare --json"))
    nodes = (sandbox.folder / "out/nodes.csv").read_text().splitlines()[1:]
    assert (replayed["jobs"], len(nodes)) == (5, len(sandbox.instances()))
    assert Decimal(replayed["cost"]) == pytest.approx(sandbox.money()["spent"], rel=Decimal("0.15"))
