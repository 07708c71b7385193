import sys

import pytest

from tests.e2e.sandbox import opened_up, running_sandbox, until

REPORT = "#!/bin/sh\n#$ -cwd -V -j y\nid -un; hostname; env\n"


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


def test_an_unprivileged_service_acts_as_users_through_the_documented_sudo_rule(
    as_root, open_folder
):
    helper = (
        "/usr/bin/env -i GLIBC_TUNABLES\\=glibc.rtld.optional_static_tls\\=16384 "
        f"{sys.executable} -I -X utf8 -m gridburst.grid.helper"
    )
    users = {"users": ["service", "alice", "bob"]}
    with running_sandbox(open_folder, opened_up(open_folder), sandbox=users) as sandbox:
        alice, bob = (
            sandbox.client(sandbox.sh(f"gridburst token create {user}"))
            for user in ("alice", "bob")
        )
        sandbox.kill_service()
        # The rule is mounted over /etc/sudoers inside the sandbox alone.
        rule = f"service ALL = (alice) NOPASSWD: {helper}\n"
        sandbox.sh(
            "cat >/run/sudoers; chmod 440 /run/sudoers; mount --bind /run/sudoers /etc/sudoers",
            rule,
        )
        sandbox.sh("chown -R service: /run/gridburst/state; qconf -am service")
        sandbox.start_service("setpriv --reuid service --regid service --clear-groups")

        job = sandbox.submit(REPORT, alice)
        assert sandbox.ended(job)["state"] == "succeeded"
        who, host = alice.get(f"/jobs/{job}/output").text.split()[:2]
        assert (who, host[:3]) == ("alice", "ip-")
        refused = bob.post("/jobs", json={"script": "true", "workdir": "/"})
        assert (refused.status_code, "with sudo" in refused.json()["detail"]) == (503, True)
        until(sandbox.is_clean)
