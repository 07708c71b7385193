import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

from tests.e2e.sandbox import opened_up, running_sandbox, until

REPORT = "#!/bin/sh\n#$ -cwd -V -j y\nid -un; hostname; env\n"
HELD = "#$ -h\ntrue\n"


@pytest.fixture
def sandbox(as_root, open_folder):
    settings = {"sandbox": {"users": ["alice", "bob"]}, "jobs": {"allow_root": False}}
    with running_sandbox(open_folder, **settings) as sandbox:
        yield sandbox


def test_jobs_run_as_their_owners_and_see_no_secret_of_the_services(sandbox):
    apis = {u: sandbox.client(sandbox.sh(f"gridburst token create {u}")) for u in ("alice", "bob")}
    jobs = {user: sandbox.submit(REPORT, api, env={"MINE": user}) for user, api in apis.items()}
    secret = sandbox.env["AWS_SECRET_ACCESS_KEY"]
    assert secret in sandbox.sh("cat /proc/$GRIDBURST_PID/environ")

    for user, job in jobs.items():
        ended = sandbox.ended(job)
        assert ended["state"] == "succeeded"
        who, host, *variables = apis[user].get(f"/jobs/{job}/output").text.splitlines()
        assert (who, host[:3]) == (user, "ip-")
        assert f"MINE={user}" in variables
        assert not [v for v in variables if secret in v or v.startswith(("AWS_", "GRIDBURST_"))]
        assert sandbox.sh(f"stat -c %U STDIN.o{ended['grid_id']}") == user

    assert apis["bob"].get(f"/jobs/{jobs['alice']}/output").status_code == 404
    refused = sandbox.run("gridburst submit -", REPORT)
    assert "jobs do not run as root" in refused.stderr

    # Output is read as the job's owner, so naming another's file gives nothing away.
    sandbox.sh("echo private >/run/gridburst/home/alice/diary")
    nosy = sandbox.submit("#$ -h -o /run/gridburst/home/alice/diary\ntrue\n", apis["bob"])
    assert "Permission denied" in apis["bob"].get(f"/jobs/{nosy}/output").json()["detail"]
    elsewhere = {"script": "true", "workdir": "/run/gridburst/home/alice"}
    assert "bob cannot enter" in apis["bob"].post("/jobs", json=elsewhere).json()["detail"]


@pytest.mark.slow
def test_a_hung_helper_harms_only_its_user_and_leaves_no_process(as_root, open_folder):
    settings = {"sandbox": {"users": ["alice", "bob"]}, "grid": {"timeout": "10s"}}
    with running_sandbox(open_folder, **settings) as sandbox, ThreadPoolExecutor(50) as pool:
        alice, bob = (
            sandbox.client(sandbox.sh(f"gridburst token create {user}"))
            for user in ("alice", "bob")
        )
        earlier = sandbox.submit(HELD, alice)
        sandbox.sh("cat >jsv; chmod 755 jsv", "#!/bin/sh\nsleep 600\n")

        def post(api, script):
            body = {"script": script, "workdir": str(open_folder)}
            return api.post("/jobs", json=body | {"env": {"SGE_JSV_TIMEOUT": "600"}})

        def running(name):
            return sandbox.run(f"pgrep -u alice -x '{name}'").returncode == 0

        hung = pool.submit(post, alice, f"#$ -jsv {open_folder}/jsv\n")
        until(lambda: running("sleep"))
        behind = [pool.submit(post, alice, HELD) for _ in range(45)]
        assert "ticked_at" in httpx.get(f"{sandbox.url}/healthz").json()
        assert post(bob, HELD).status_code == 201
        assert not hung.done()
        assert alice.post(f"/jobs/{earlier}/cancel").is_success

        assert hung.result().status_code == 202
        assert {each.result().status_code for each in behind} == {503}
        until(lambda: not running("qsub|jsv|sleep"), within=30)
        until(lambda: post(alice, HELD).status_code == 201)
        assert sandbox.ended(earlier)["state"] == "cancelled"
        assert {each.status_code for each in pool.map(post, [bob] * 50, [HELD] * 50)} == {201}


@pytest.mark.slow
def test_an_unprivileged_service_acts_as_users_through_the_shipped_sudo_rule(as_root, open_folder):
    rule = Path("deploy/sudoers").read_text().replace("/opt/gridburst", sys.prefix)
    rule = rule.replace("%gridburst-users", "%alice, %root")
    (bounds,) = re.findall("BoundingSet=(.*)", Path("deploy/gridburst.service").read_text())
    bounds = ",".join(["-all", *bounds.lower().replace("cap_", "+").split()])
    users = {"users": ["gridburst", "alice", "bob"]}
    with running_sandbox(open_folder, opened_up(open_folder), sandbox=users) as sandbox:
        alice, bob = (
            sandbox.client(sandbox.sh(f"gridburst token create {user}"))
            for user in ("alice", "bob")
        )
        sandbox.kill_service()
        # The rule is mounted over /etc/sudoers inside the sandbox alone.
        sandbox.sh(
            "cat >/run/sudoers; chmod 440 /run/sudoers; mount --bind /run/sudoers /etc/sudoers",
            rule,
        )
        sandbox.sh("chown -R gridburst: /run/gridburst/state; qconf -am gridburst")
        as_service = "setpriv --reuid gridburst --regid gridburst --clear-groups"
        sandbox.start_service(f"{as_service} --bounding-set={bounds}")

        job = sandbox.submit(REPORT, alice)
        assert sandbox.ended(job)["state"] == "succeeded"
        who, host = alice.get(f"/jobs/{job}/output").text.split()[:2]
        assert (who, host[:3]) == ("alice", "ip-")
        refused = bob.post("/jobs", json={"script": "true", "workdir": "/"})
        assert (refused.status_code, "with sudo" in refused.json()["detail"]) == (503, True)
        doctor = f"{as_service} {sys.prefix}/bin/python3 -m gridburst doctor --user alice"
        assert re.search("(?m)^ok +submission", sandbox.run(doctor).stdout)
        helper = re.search("(?s)/usr/bin/env.*", rule)[0].strip()
        tried = (f"alice {helper}", f"root {helper}", f"alice {helper} -x", "alice id")
        said = [sandbox.run(f"{as_service} sudo -n -u {each}").stderr for each in tried]
        assert ["password is required" in each for each in said] == [False, True, True, True]
        until(sandbox.is_clean)
