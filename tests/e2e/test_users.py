import pytest

from tests.e2e.sandbox import running_sandbox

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
