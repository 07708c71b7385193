"""Kill or cut off the service, nodes and qmaster under real jobs. Nodes cost $0.001 a second."""

import json
import time
from decimal import Decimal

import pytest

from gridburst.cloud.backstop import PAID_UNTIL_TAG, end_overdue
from gridburst.sandbox.backstop import Backstop
from tests.e2e.sandbox import POOL, until
from tests.e2e.test_bursting import lifetime

QMASTER = "$(pgrep -x sge_qmaster)"
TWO_HOST_JOB = """#$ -r y -pe mpi 2 -S /bin/sh
[ "$RESTARTED" = 1 ] && exit
hostname >first
for host in $(cut -d' ' -f1 $PE_HOSTFILE); do
  $SGE_ROOT/bin/$ARC/qrsh -inherit $host "touch $PWD/on-$host; sleep 600" &
done
wait"""


def start(sandbox, script):
    job = sandbox.submit(f"#$ -cwd -j y\n{script}\n")
    until(lambda: sandbox.job(job)["state"] == "running")
    return job


def only_instance(sandbox):
    (instance,) = sandbox.instances("running")
    return instance["InstanceId"]


@pytest.mark.lasts(90)
def test_after_kill_9_of_the_service_every_node_goes_by_itself_within_the_cap(new_sandbox):
    sandbox = new_sandbox(budget={"cap": "0.15"})
    endless = sandbox.submit("#$ -cwd -pe smp 2 -r y\nsleep 600\n")
    sandbox.qsub("sleep 12")
    until(lambda: sandbox.running() == 2)
    sandbox.kill_service()

    until(lambda: not sandbox.instances("running"))
    instances = sandbox.instances()
    assert [each["StateReason"]["Code"] for each in instances] == [
        "Client.InstanceInitiatedShutdown"
    ] * 2
    consoles = sandbox.sh("grep -h 'powering off' /run/gridburst/machines/i-*/console")
    assert "the lease has ended" in consoles
    assert "it is idle, and has lost the service" in consoles
    bill = sum(max(Decimal(lifetime(each)), 60) for each in instances) / 1000
    assert bill <= Decimal("0.15")

    sandbox.start_service()
    until(sandbox.is_clean)
    assert bill <= sandbox.money()["spent"] + Decimal("0.002") <= Decimal("0.152")
    until(lambda: "requeued, because" in str(sandbox.job(endless)["reason"]))
    assert sandbox.job(endless)["state"] == "queued"


@pytest.mark.slow
@pytest.mark.lasts(110)
def test_a_restart_within_the_allowance_loses_no_running_job(new_sandbox):
    sandbox = new_sandbox()
    # It outlives the lease that its node booted with, which was sized for five seconds of work.
    job = start(sandbox, "sleep 70; touch halfway; sleep 8; echo whole")
    sandbox.kill_service()
    until((sandbox.folder / "halfway").exists)
    sandbox.start_service()
    assert sandbox.ended(job)["state"] == "succeeded"
    assert sandbox.sh(f"gridburst output {job}") == "whole"
    until(sandbox.is_clean)
    assert len(sandbox.instances()) == 1


def test_a_killed_nodes_rerunnable_job_finishes_elsewhere_and_the_other_fails(new_sandbox):
    sandbox = new_sandbox()
    shared = "qconf -sq all.q; qconf -sp smp; qconf -sp mpi"
    configuration = sandbox.sh(shared)
    again = start(sandbox, '#$ -r y\nhostname; [ "$RESTARTED" = 1 ] || sleep 600')
    once = start(sandbox, "sleep 600")
    sandbox.sabotage(f"instances/{only_instance(sandbox)}/crash")

    assert sandbox.ended(again)["state"] == "succeeded"
    assert len(sandbox.sh(f"gridburst output {again}").split()) == len(sandbox.instances()) == 2
    failed = sandbox.ended(once)
    assert failed["state"] == "failed"
    assert "Server.InternalError" in failed["reason"]
    assert failed["reason"].endswith("not rerunnable")
    until(sandbox.is_clean)
    assert sandbox.sh(shared) == configuration


@pytest.mark.slow
def test_a_parallel_job_that_grid_engine_gave_up_says_so(new_sandbox):
    sandbox = new_sandbox(pool=[POOL | {"slots": 1}])
    job = start(sandbox, TWO_HOST_JOB)
    until(lambda: len(list(sandbox.folder.glob("on-*"))) == 2)
    first = (sandbox.folder / "first").read_text().strip()
    (victim,) = (node for node in sandbox.nodes() if node["host"] == first)
    sandbox.kill_service()
    sandbox.sabotage(f"instances/{victim['instance_id']}/crash")
    until(lambda: " dr " in sandbox.sh("qstat"))  # the other host's task is killed with its qrsh

    sandbox.start_service()
    ended = sandbox.ended(job)
    assert ended["state"] == "failed"
    assert ended["reason"].endswith("Grid Engine was already deleting it")
    until(sandbox.is_clean)


@pytest.mark.slow
def test_a_parallel_job_that_loses_all_its_nodes_is_requeued_once(new_sandbox):
    sandbox = new_sandbox(jobs={"max_requeues": 1})
    job = start(sandbox, '#$ -r y -pe mpi 8\n[ "$RESTARTED" = 1 ] || sleep 600')
    sandbox.sh("kill -STOP $GRIDBURST_PID")  # so that one tick finds all four gone
    for instance in sandbox.instances("running"):
        sandbox.sabotage(f"instances/{instance['InstanceId']}/crash")
    sandbox.sh("kill -CONT $GRIDBURST_PID")
    assert sandbox.ended(job)["state"] == "succeeded"


@pytest.mark.slow
@pytest.mark.lasts(120)
def test_a_parallel_job_that_loses_its_first_node_restarts_though_a_slot_is_free(new_sandbox):
    sandbox = new_sandbox(pool=[POOL | {"slots": 1, "billing": "10m", "price_per_hour": 1}])
    sandbox.ended(sandbox.submit("#$ -cwd -pe mpi 3\ntrue\n"))
    job = start(sandbox, TWO_HOST_JOB)
    until(lambda: len(list(sandbox.folder.glob("on-*"))) == 2)
    first = (sandbox.folder / "first").read_text().strip()
    before = sandbox.nodes()
    (victim,) = (node for node in before if node["host"] == first)
    sandbox.lose_power(victim["instance_id"])
    until(lambda: sandbox.job(job)["state"] == "succeeded", within=240)
    (partner,) = {file.name.removeprefix("on-") for file in sandbox.folder.glob("on-*")} - {first}
    (old,) = (node for node in before if node["host"] == partner)
    states = {node["id"]: node["state"] for node in sandbox.nodes()}
    assert states.get(old["id"]) != "ready"


@pytest.mark.slow
@pytest.mark.lasts(190)
def test_the_backstop_spares_a_paid_node_and_ends_it_once_it_is_frozen(new_sandbox):
    sandbox = new_sandbox(scaling={"outage_allowance": 0})
    refusal = {"action": "CreateTags", "code": "UnauthorizedOperation", "times": 1000}
    sandbox.sabotage("faults", errors=[refusal])
    start(sandbox, "sleep 900")
    instance = only_instance(sandbox)
    sandbox.call(tag_as_unpaid, instance)
    until(lambda: "tell the backstop" in str(sandbox.get("/status")["alarms"]))
    sandbox.call(run_backstop)
    assert only_instance(sandbox) == instance

    sandbox.kill_service()
    sandbox.sh("pkill -STOP -f 'gridburst_agents[.]node'")
    leases = sandbox.sh(f"grep -oP 'paid until \\K\\d+' /run/gridburst/machines/{instance}/console")
    until(lambda: not sandbox.instances("running"), within=300)
    (ended,) = sandbox.instances()
    late = ended["LaunchTime"].timestamp() + lifetime(ended) - int(leases.split()[-1])
    assert ended["StateReason"]["Code"] == "Client.UserInitiatedShutdown"
    assert 0 < late <= 15 + 120  # retire_margin and two minutes, as docs/money.md says


def tag_as_unpaid(instance):
    tags = [{"Key": PAID_UNTIL_TAG, "Value": "0"}]
    Backstop("gridburst").client.create_tags(Resources=[instance], Tags=tags)


def run_backstop():
    end_overdue(Backstop("gridburst").client, "gridburst", time.time())


@pytest.mark.slow
def test_a_spot_notice_closes_the_node_and_its_job_is_requeued(new_sandbox):
    sandbox = new_sandbox(pool=[POOL | {"spot": True}])
    job = start(sandbox, '#$ -r y\n[ "$RESTARTED" = 1 ] || sleep 600')
    sandbox.sabotage(f"instances/{only_instance(sandbox)}/reclaim?seconds=10")
    until(lambda: sandbox.sh("qselect -qs d || true"))
    assert "about to reclaim" in sandbox.nodes()[0]["reason"]
    assert sandbox.ended(job)["state"] == "succeeded"
    assert sandbox.nodes("?all=true")[-1]["reason"] == "EC2 reclaimed the spot instance"


@pytest.mark.slow
@pytest.mark.lasts(70)
def test_a_cut_network_runs_no_job_twice(new_sandbox):
    sandbox = new_sandbox()
    job = start(sandbox, "#$ -r y\necho began; sleep 25; touch nearly; sleep 5")
    instance = only_instance(sandbox)
    sandbox.sabotage(f"instances/{instance}/cut")
    until((sandbox.folder / "nearly").exists)
    sandbox.sabotage(f"instances/{instance}/mend")
    assert sandbox.ended(job)["state"] == "succeeded"
    assert sandbox.sh(f"gridburst output {job}") == "began"
    assert len(sandbox.instances()) == 1


@pytest.mark.slow
@pytest.mark.lasts(80)
def test_a_stopped_qmaster_buys_and_retires_nothing_and_loses_no_submission(new_sandbox):
    sandbox = new_sandbox(grid={"timeout": "4s"})
    job = start(sandbox, "sleep 45")
    sandbox.sh(f"kill -STOP {QMASTER}")
    try:
        body = {"script": "#$ -cwd\necho ran >>count; sleep 20\n", "workdir": str(sandbox.folder)}
        cut_off = sandbox.api.post("/jobs", json=body)
        until(lambda: sandbox.get("/status")["tasks"] is None)
        assert "Is sge_qmaster up?" in sandbox.sh("gridburst status")
        assert [each["State"]["Name"] for each in sandbox.instances()] == ["running"]
    finally:
        sandbox.sh(f"kill -CONT {QMASTER}")

    assert (cut_off.status_code, cut_off.json()["state"]) == (202, "submitting")
    assert sandbox.ended(cut_off.json()["id"])["state"] == "succeeded"
    assert sandbox.ended(job)["state"] == "succeeded"
    assert (sandbox.folder / "count").read_text() == "ran\n"


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["panics", "lacks a mount"])
def test_a_broken_image_trips_the_breaker_and_its_console_is_kept(new_sandbox, tmp_path, fault):
    paths = [str(tmp_path), "/data/missing"] if fault == "lacks a mount" else []
    mounts = [{"path": path, "source": f"files:{path}"} for path in paths]
    sandbox = new_sandbox(scaling={"join_deadline": "8s"}, mount=mounts)
    sandbox.sabotage("faults", broken_image=not mounts)
    sandbox.qsub("true", "-pe smp 2")
    until(lambda: "3 nodes in a row failed to join" in str(sandbox.get("/status")["alarms"]))
    until(sandbox.is_clean)
    assert len(sandbox.instances()) == 3
    assert " qw " in sandbox.sh("qstat")
    node = sandbox.nodes("?all=true")[0]
    console = sandbox.sh(f"gridburst console {node['id']}")
    assert ("on /data/missing: " if mounts else "Kernel panic") in console
    assert ("it cannot mount" if mounts else "had not joined") in node["reason"]


@pytest.mark.slow
def test_a_lost_launch_reply_buys_once_and_the_log_holds_no_secret(new_sandbox):
    sandbox = new_sandbox()
    lost = {"action": "RunInstances", "code": "InternalError", "after": True}
    sandbox.sabotage("faults", errors=[lost], listing_lag=8)
    assert sandbox.ended(sandbox.submit("#$ -cwd\ntrue\n"))["state"] == "succeeded"
    until(sandbox.is_clean)
    assert len(sandbox.instances()) == 1

    log = sandbox.sh("cat /run/gridburst/service.log")
    assert "warning" in {json.loads(line)["level"] for line in log.splitlines()}
    assert "gb_" not in log
    assert sandbox.env["AWS_SECRET_ACCESS_KEY"] not in log
