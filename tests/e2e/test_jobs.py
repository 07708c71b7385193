"""How jobs end, on local slots and with no cloud node up."""

import json

import pytest

from tests.e2e.sandbox import GRID_ROOT, running_sandbox, until

pytestmark = [pytest.mark.xdist_group(__name__), pytest.mark.lasts(150)]


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    folder = tmp_path_factory.mktemp("with space")
    settings = {"sandbox": {"local_slots": 8}, "grid": {"accounting_wait": "4s"}}
    with running_sandbox(folder, scaling={"interval": "1s"}, **settings) as sandbox:
        yield sandbox
        assert sandbox.instances() == []


def test_a_script_runs_as_it_was_when_submitted(sandbox):
    script = "#!/bin/sh\n#$ -cwd -h\necho old $1; pwd; echo oops >&2\n"
    job = json.loads(sandbox.sh("cat >a.sh; gridburst submit --json a.sh first", script))
    until(lambda: sandbox.job(job["id"])["state"] == "held")
    sandbox.sh(f"echo 'echo new' >a.sh; qrls {job['grid_id']}")
    assert sandbox.ended(job["id"])["state"] == "succeeded"
    assert sandbox.sh(f"gridburst output {job['id']}") == f"old first\n{sandbox.folder}"
    assert sandbox.sh(f"gridburst output {job['id']} --stderr") == "oops"
    assert (sandbox.folder / f"a.sh.o{job['grid_id']}").exists()


@pytest.mark.parametrize(
    ("script", "status", "reason"),
    [
        ("exit 3", 3, "exit status 3"),
        ("#$ -pe mpi 2\nexec sh -c 'exit 3'", 3, "exit status 3"),
        ("#$ -l h_rt=2\nsleep 60", 137, "killed at its limit h_rt=2"),
        ("#$ -wd /no/such/folder\ntrue", 1, "Eqw: can't chdir to /no/such/folder"),
        ("#$ -o /no/such/file\ntrue", 1, "Eqw: can't open output file"),
    ],
)
def test_a_failure_has_its_reason(sandbox, script, status, reason):
    done = sandbox.run("gridburst submit --wait --json -", f"#$ -cwd\n{script}\n")
    job = json.loads(done.stdout)
    assert (done.returncode, job["state"]) == (status, "failed")
    assert job["reason"].startswith(reason)


def test_a_job_in_eqw_that_is_put_right_is_followed_to_its_true_end(sandbox):
    job = sandbox.submit("#$ -cwd -j y -o later/log\ntrue\n")
    sandbox.sh(f"mkdir later; qmod -cj {sandbox.ended(job)['grid_id']} || true")
    until(lambda: sandbox.job(job)["state"] == "succeeded")


def test_each_task_of_an_array_has_its_status_and_output(sandbox):
    sandbox.sh("mkdir logs")
    options = "#$ -cwd -t 1-5:2 -o logs -e $JOB_NAME-$TASK_ID.err\n"
    job = sandbox.submit(
        options + "echo out $SGE_TASK_ID; ls $SGE_TASK_ID; [ $SGE_TASK_ID != 3 ]\n"
    )
    assert sandbox.ended(job)["reason"] == "task 3: exit status 1"
    tasks = json.loads(sandbox.sh(f"gridburst status {job} --tasks --json"))["items"]
    assert [(each["task"], each["state"], each["host"]) for each in tasks] == [
        (1, "succeeded", "local1"),
        (3, "failed", "local1"),
        (5, "succeeded", "local1"),
    ]
    assert sandbox.sh(f"gridburst output {job} --task 5") == "out 5"
    assert "'3'" in sandbox.sh(f"LC_ALL=C gridburst output {job} --task 3 --stderr")
    assert "has the tasks 1-5:2" in sandbox.run(f"gridburst output {job}").stderr


def test_each_task_of_a_tightly_integrated_array_has_its_true_status(sandbox):
    script = (
        "#!/bin/bash\n#$ -cwd -pe mpi 2 -t 1-2\ntrap 'echo tidied' EXIT\n((SGE_TASK_ID == 1))\n"
    )
    job = sandbox.ended(sandbox.submit(script))
    assert job["task_counts"] == {"succeeded": 1, "failed": 1}
    assert job["reason"] == "task 2: exit status 1"
    until(lambda: not any(sandbox.folder.glob(".gridburst-*")))


def test_a_tightly_integrated_job_that_is_killed_says_why(sandbox):
    job = sandbox.ended(sandbox.submit("#$ -cwd -pe smp 2 -l h_rt=2\nsleep 60\n"))
    assert (job["state"], job["reason"]) == ("failed", "killed at its limit h_rt=2")


def test_a_tightly_integrated_job_in_another_language_is_no_false_success(sandbox):
    job = sandbox.ended(
        sandbox.submit("#!/usr/bin/perl\n#$ -cwd -pe mpi 2\nprint 6 * 7; exit 3;\n")
    )
    assert job["state"] == ("unknown" if GRID_ROOT else "failed")
    assert sandbox.sh(f"gridburst output {job['id']}") == "42"


def test_a_dependent_job_waits_for_its_predecessor(sandbox):
    sandbox.submit("#$ -cwd -N maker\nsleep 3; echo made >thing\n")
    job = sandbox.submit("#$ -cwd -hold_jid maker\ncat thing\n")
    assert sandbox.ended(job)["state"] == "succeeded"


def test_exit_status_100_keeps_dependent_jobs_waiting_as_it_does_with_qsub(sandbox):
    gate = sandbox.submit("#$ -cwd -N gate\nexit 100\n")
    behind = sandbox.submit("#$ -cwd -hold_jid gate\ntrue\n")
    assert sandbox.ended(gate)["reason"].startswith("Eqw")
    assert sandbox.job(behind)["state"] == "held"


def test_a_job_for_tomorrow_buys_nothing(sandbox):
    (job,) = sandbox.qsub("true", "-a 203501011200 -pe mpi 20")
    until(lambda: f"Job {job} is not due to start yet" in sandbox.sh("gridburst status"))


def test_cancelling_reaches_grid_engine_and_is_confirmed(sandbox):
    job = sandbox.submit("#$ -cwd -t 1-2000 -tc 2 -N doomed\nsleep 600\n")
    until(lambda: sandbox.job(job)["task_counts"].get("running") == 2)
    assert "cancelling" in sandbox.sh(f"gridburst cancel {job}")
    assert sandbox.ended(job)["task_counts"] == {"cancelled": 2000}
    assert "doomed" not in sandbox.sh("qstat")


def test_a_job_deleted_behind_our_back_is_never_a_success(sandbox):
    waiting, running = sandbox.submit("#$ -h\ntrue\n"), sandbox.submit("#$ -cwd\nsleep 600\n")
    until(lambda: sandbox.job(running)["state"] == "running")
    sandbox.sh(f"qdel -f {sandbox.job(waiting)['grid_id']} {sandbox.job(running)['grid_id']}")
    assert [sandbox.ended(job)["state"] for job in (waiting, running)] == ["unknown", "failed"]


@pytest.mark.parametrize(
    "command",
    ["status", "jobs", "nodes", "budget", "approvals", "events", "ledger", "tick", "token list"],
)
def test_each_report_has_a_plain_and_a_json_form(sandbox, command):
    assert sandbox.sh(f"gridburst {command}")
    assert json.loads(sandbox.sh(f"gridburst {command} --json"))
