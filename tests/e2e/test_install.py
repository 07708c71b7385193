"""The install page, followed on a cell that has never seen Gridburst."""

import getpass
import json
import os
import re
import tomllib
from pathlib import Path

import boto3
import pytest

from gridburst.config import merged, validate
from gridburst.setup.doctor import examine
from gridburst.site import Site
from tests.deploy.stack import described_with
from tests.e2e.sandbox import POOL, running_sandbox, settings_inside, until
from tests.e2e.test_demand import why
from tests.e2e.test_same_as_qsub import RENAME, configured, new_jsv

DUMP = """
for list in -sm -ss -sh -sel -sul -shgrpl -sc -ssconf -sconf; do qconf $list; done 2>&1
qconf -sq all.q; qconf -se global; cat /etc/hosts
"""


def commands():
    """Return the install page's shell blocks that begin with a `gridburst` command."""
    blocks = re.findall(r"(?s)```sh\n(.*?)```", Path("docs/install.md").read_text())
    return [block for block in blocks if re.match("gridburst ", block)]


@pytest.mark.slow
@pytest.mark.lasts(70)
def test_the_page_leads_to_a_first_burst_and_back(new_sandbox, as_root, open_folder):
    sandbox = new_sandbox(pool=[], sandbox={"users": ["ann"]})
    sandbox.kill_service()
    sandbox.sh("grep -v ' ip-' /etc/hosts >hosts; cat hosts >/etc/hosts")
    before, facts = sandbox.sh(DUMP), sandbox.call(settings_inside)
    (sandbox.folder / "stack.json").write_text(described_with(facts.cloud.model_dump(), "campus"))
    # What the sandbox cannot be: an NFS server, the Pricing API, or the owner of /var/lib.
    pool = POOL | {"name": "c7a-large", "max_nodes": 10}
    stand_ins = {
        "IMAGE": facts.cloud.image,
        "OWNER": "ann",
        "GRIDBURST_MOUNT": json.dumps([mount.model_dump() for mount in facts.mount]),
        "GRIDBURST_POOL": json.dumps([pool]),
        "GRIDBURST_SERVICE__STATE_DIR": sandbox.folder / "state",
        "GRIDBURST_SERVICE__LISTEN": facts.service.listen,
        "GRIDBURST_SCALING__INTERVAL": "2s",
    }
    exports = "".join(f"export {name}='{value}'\n" for name, value in stand_ins.items())
    settings, cell, checks, canary, drain, uninstall = commands()
    serve = "gridburst serve >>/run/gridburst/service.log 2>&1 </dev/null & service=$!\n"
    serve += "timeout 120 sh -c 'until curl -sf $GRIDBURST_URL/healthz; do sleep 1; done'\n"
    again = "gridburst grid install\ngridburst grid install --json\n"
    page = [settings, cell, again, serve, checks, f"cd {open_folder}\n", canary, drain]
    said = sandbox.sh("set -e\n" + exports + "".join([*page, "kill $service\n", uninstall]))

    assert "qconf -aattr queue seq_no [@gridburst.c7a-large=9000] all.q" in said
    assert "Nothing was changed" in said and "There is nothing to change." in said
    assert re.search(r"ip-\S+ joined within \d+s, ran a job, .* It cost \$0.06\.", said)
    assert [each["State"]["Name"] for each in sandbox.instances()] == ["terminated"]
    assert sandbox.sh(DUMP) == before


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    with running_sandbox(tmp_path_factory.mktemp("doctor")) as sandbox:
        yield sandbox


def failures(changes, user):
    """Return the doctor's checks that fail under these settings. This runs in the sandbox."""
    table = tomllib.loads(Path(os.environ["GRIDBURST_CONFIG"]).read_text())
    with Site.visit(validate(merged(table, changes), None)) as site:
        return {each.check: each.found for each in examine(site, [user]) if not each.ok}


def failing(sandbox, user=None, **changes):
    return sandbox.call(failures, changes, user or getpass.getuser())


@pytest.mark.xdist_group("doctor")
def test_each_of_doctors_checks_fails_on_wrong_settings(healthy):
    assert failing(healthy) == {}
    unpriced = {name: value for name, value in POOL.items() if name != "price_per_hour"}
    found = failing(
        healthy,
        user="no-such-user",
        service={"node_listen": "127.0.0.1:1"},
        grid={"drmaa_library": "/no/libdrmaa.so"},
        pool=[unpriced | {"slots": 3, "max_nodes": 600, "memory": "1TiB"}],
        mount=[{"path": "/run/gridburst/cell", "source": "master:/cell"}],
    )
    expected = {"settings", "drmaa", "cell", "submission", "exports", "image", "quota", "prices"}
    assert found.keys() == expected
    assert "no NFS server answers at master" in found["exports"]


@pytest.mark.xdist_group("doctor")
def test_doctor_finds_a_server_jsv_that_forbids_holds(healthy):
    with configured(healthy, "jsv_url", new_jsv(healthy, RENAME)):
        assert failing(healthy) == {}
        healthy.sh("qconf -sconf | sed '/^jsv_allowed_mod/s/ .*/ ac/' >global; qconf -Mconf global")
        assert failing(healthy).keys() == {"holds"}


@pytest.mark.xdist_group("doctor")
def test_doctor_reads_a_record_and_names_what_would_not_work(healthy):
    healthy.sh("cp -rL $SGE_ROOT/default $SGE_ROOT/other; cd $SGE_ROOT/other/common; rm -f acc*")
    healthy.sh("cd $SGE_ROOT/other/common; echo 'job 7 ended' | tee accounting accounting.jsonl")
    assert "is no record" in failing(healthy, grid={"cell": "other"})["accounting"]
    for mode in ("munge", "tls", "munge,tls"):
        healthy.sh(f"sed -i '/^security_mode/s/ .*/ {mode}/' $SGE_ROOT/other/common/bootstrap")
        done = healthy.run("GRIDBURST_GRID__CELL=other gridburst doctor")
        assert done.returncode == 1 and f"The security mode is {mode}," in done.stdout
        assert "Traceback" not in done.stderr and "not understood" not in done.stdout
    assert {"security", "queue"} <= failing(healthy, grid={"cell": "missing"}).keys()
    assert "zones" in failing(healthy, pool=[POOL | {"instance_type": "hpc7a.96xlarge"}])


@pytest.mark.xdist_group("doctor")
def test_the_rest_of_doctors_checks_fail_on_a_broken_site_where_nothing_is_bought(healthy):
    refusal = {"action": "RunInstances", "code": "UnauthorizedOperation", "status": 403}
    healthy.sabotage("faults", tunnels_down=2, backstop=False, errors=[refusal])
    healthy.call(make_public, healthy.call(settings_inside).cloud.subnets[0])
    healthy.sh(
        "grep -v ' ip-' /etc/hosts >hosts; cat hosts >/etc/hosts;"
        "qconf -sconf | sed s/accounting=true/accounting=false/ >global; qconf -Mconf global"
    )
    found = healthy.run("LOGNAME=stranger gridburst doctor")
    failed = set(re.findall(r"FAILED (\w+)", found.stdout))
    in_aws = {"subnets", "permissions", "backstop", "tunnel"}
    assert failed == {"manager", "accounting", "names", *in_aws}
    assert (found.returncode, "qconf -am stranger" in found.stdout) == (1, True)

    until(lambda: set(healthy.get("/status")["tunnels"].values()) == {False})
    (job,) = healthy.qsub("true")
    why(healthy, job, "no tunnel")
    assert "gridburst_tunnel_up" in healthy.api.get(f"{healthy.url}/metrics").text
    assert healthy.instances() == []


def make_public(subnet):
    boto3.client("ec2").modify_subnet_attribute(
        SubnetId=subnet, MapPublicIpOnLaunch={"Value": True}
    )
