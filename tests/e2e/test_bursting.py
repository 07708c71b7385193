"""Buy and retire nodes on a real Grid Engine. A 60 s period at $3.60 an hour costs $0.06."""

import base64
import subprocess
from datetime import datetime
from decimal import Decimal

import boto3
import pytest
from playwright.sync_api import expect

from gridburst.autoscaler.tick import Controller
from gridburst.grid.accounting import parse_row
from gridburst.grid.engine import GridEngine
from gridburst.site import Site
from tests.e2e.sandbox import POOL, settings_inside, until

PERIODIC = [POOL | {"billing": "60s"}]
PERIOD_COST = Decimal("0.06")


def fill_local_slots(sandbox):
    sandbox.qsub("sleep 600", "-N resident", times=2)
    until(lambda: sandbox.running() == 2)


def results(sandbox, jobs):
    """Return each job's recorded host, `failed` and `exit_status`, or None until all have ended."""
    rows = map(parse_row, sandbox.sh("cat $SGE_ROOT/default/common/accounting* || :").splitlines())
    found = {row.job: (row.host, str(row.failed), str(row.exit_status)) for row in rows if row}
    return [found[job] for job in jobs] if found.keys() >= set(jobs) else None


def lifetime(instance):
    ended = datetime.fromisoformat(instance["StateTransitionReason"][-24:-5] + "Z")
    return (ended - instance["LaunchTime"]).total_seconds()


def attribute(instance, name):
    return boto3.client("ec2").describe_instance_attribute(InstanceId=instance, Attribute=name)


@pytest.mark.lasts(90)
def test_twenty_qsub_jobs_buy_exactly_ten_nodes_which_go_before_they_bill_again(new_sandbox):
    sandbox = new_sandbox(sandbox={"local_slots": 2}, pool=PERIODIC)
    fill_local_slots(sandbox)
    assert sandbox.instances() == []
    jobs = sandbox.qsub("sleep 25", "-h -l h_rt=30", times=20)
    sandbox.sh(f"qrls {','.join(map(str, jobs))}")  # so that one tick sees all, and makes one call

    until(lambda: sandbox.running() == 22)
    assert sandbox.sh("qconf -sh") == "master"
    subnets = sandbox.call(settings_inside).cloud.subnets
    for instance in sandbox.instances():
        tags = {tag["Key"]: tag["Value"] for tag in instance["Tags"]}
        assert (tags["gridburst:cluster"], tags["gridburst:pool"]) == ("gridburst", "small")
        assert instance["SubnetId"] in subnets
        assert not instance.get("PublicIpAddress")
        assert instance["MetadataOptions"]["HttpTokens"] == "required"
    shutdown = sandbox.call(attribute, instance["InstanceId"], "instanceInitiatedShutdownBehavior")
    assert shutdown["InstanceInitiatedShutdownBehavior"]["Value"] == "terminate"
    user_data = sandbox.call(attribute, instance["InstanceId"], "userData")["UserData"]["Value"]
    assert sandbox.token.encode() not in base64.b64decode(user_data)

    recorded = until(lambda: results(sandbox, jobs))
    assert {(host[:3], *statuses) for host, *statuses in recorded} == {("ip-", "0", "0")}
    until(sandbox.is_clean)
    instances = sandbox.instances()
    assert len(instances) == 10
    tags = [tag for each in instances for tag in each["Tags"]]
    assert len({tag["Value"] for tag in tags if tag["Key"] == "gridburst:node"}) == 1  # one call
    assert all(30 < lifetime(instance) < 60 for instance in instances)
    assert {each["StateReason"]["Code"] for each in instances} == {"Client.UserInitiatedShutdown"}
    assert (sandbox.money()["spent"], sandbox.money()["reserved"]) == (10 * PERIOD_COST, 0)


@pytest.mark.lasts(110)
def test_a_cap_worth_four_periods_buys_four_and_the_rest_after_an_approval(new_sandbox, page):
    sandbox = new_sandbox(sandbox={"local_slots": 2}, pool=PERIODIC, budget={"cap": "0.24"})
    page.goto(f"{sandbox.url}/approvals")
    page.get_by_label("Token").fill(sandbox.token)
    page.get_by_role("button", name="Log in").click()
    fill_local_slots(sandbox)
    jobs = sandbox.qsub("sleep 28", "-l h_rt=30", times=20)

    until(lambda: sandbox.running() == 10)
    until(lambda: [each["amount"] for each in sandbox.get("/approvals")["items"]] == ["0.36"])
    assert len(sandbox.instances()) == 4
    page.reload()
    expect(page.get_by_text("It buys 6 new small nodes")).to_be_visible()
    page.get_by_role("button", name="Approve $0.36").click()
    expect(page.get_by_role("cell", name="approved", exact=True)).to_be_visible()

    assert {tuple(row[1:]) for row in until(lambda: results(sandbox, jobs))} == {("0", "0")}
    until(sandbox.is_clean)
    assert len(sandbox.instances()) == 10
    assert list(sandbox.money().values()) == [n * PERIOD_COST for n in (4, 6, 10, 0)]


def tick_while_a_job_lands(folder):
    """One production tick, with a real job landing between its qstat and its qmod."""
    site = Site.open(settings_inside())
    close = site.grid.hosts.close

    def close_too_late(hosts):
        # As for a scheduling run that began while the node still had a permit.
        subprocess.run(["qconf", "-drqs", "gridburst"], stdout=subprocess.DEVNULL, check=True)
        subprocess.run(
            ["qsub", "-cwd", "-N", "late"],
            input=b"sleep 6; echo done",
            cwd=folder,
            stdout=subprocess.DEVNULL,
        )
        until(lambda: site.grid.read_queue().work_on(hosts[0]))
        close(hosts)

    site.grid.hosts.close = close_too_late
    return [each.to for each in Controller(site).tick().transitions]


@pytest.mark.lasts(60)
def test_a_job_that_lands_on_a_node_being_retired_survives(new_sandbox):
    sandbox = new_sandbox(scaling={"interval": "1h"})
    sandbox.kill_service()
    sandbox.start_service(options="--no-autoscaler")  # so that the test says when each tick falls
    first = sandbox.qsub("true")
    sandbox.sh("gridburst tick")
    until(lambda: results(sandbox, first))

    decided = sandbox.call(tick_while_a_job_lands, sandbox.folder)
    assert decided == ["ready", "retiring"]
    (node,) = sandbox.nodes()
    assert node["reason"] == "a job landed on it as it was being retired"

    assert until(lambda: results(sandbox, [2])) == [(node["host"], "0", "0")]
    assert (sandbox.folder / "late.o2").read_text() == "done\n"
    until(lambda: sandbox.sh("gridburst tick") and sandbox.is_clean())
    assert len(sandbox.instances()) == 1


@pytest.mark.slow
def test_a_parallel_job_spans_new_nodes_and_a_node_is_no_admin_host(new_sandbox):
    sandbox = new_sandbox()
    script = "#$ -cwd -j y -pe mpi 5\nwc -l <$PE_HOSTFILE\n$SGE_BINARY_PATH/qconf -am evil\n"
    job = sandbox.submit(script)
    assert sandbox.ended(job)["state"] == "failed"
    hosts, refusal = sandbox.sh(f"gridburst output {job}").splitlines()[:2]
    assert hosts == "3"
    assert "no admin host" in refusal or "neither submit nor admin host" in refusal
    until(sandbox.is_clean)
    assert len(sandbox.instances()) == 3


def create_hosts(names):
    return GridEngine(settings_inside()).hosts.create({name: {"slots": 3} for name in names})


def test_neither_a_bad_name_nor_a_host_that_exists_holds_up_its_batch(new_sandbox):
    sandbox, good = new_sandbox(), [f"ip-10-20-16-{n}" for n in range(4, 9)]
    assert sandbox.call(create_hosts, good[:1]) == {}
    refusals = sandbox.call(create_hosts, [*good[:2], "nowhere", *good[2:4], "nohow", good[4]])
    assert list(refusals) == ["nowhere", "nohow"]
    assert sandbox.sh("qconf -sel | grep ip-").split() == good
