"""Real Grid Engine enforces the permits, and its own accounting agrees with the charges."""

import csv
import re
from collections import Counter
from decimal import Decimal

import pytest

from gridburst.cluster.permits import JobClass, Permit
from gridburst.grid.cell import Cell
from gridburst.grid.permits import Permits
from tests.e2e.sandbox import POOL, running_sandbox, settings_inside, until

USERS = ["ann", "bob", "cat", "dan"]
JSV = """#!/bin/sh
while read -r command rest; do
  case $command in START) echo STARTED;; BEGIN) echo RESULT STATE ACCEPT;; QUIT) exit;; esac
done
"""
PROJECT = "name {}\noticket 0\nfshare 0\nacl NONE\nxacl NONE\n"


@pytest.fixture
def new_site(as_root, open_folder):
    return lambda **settings: running_sandbox(open_folder, sandbox={"users": USERS}, **settings)


def qsub(sandbox, user, options, script):
    command = f'runuser -u {user} -- env "PATH=$PATH" qsub -terse -cwd -j y -S /bin/sh {options}'
    return int(sandbox.sh(command, script + "\n").partition(".")[0])


def request(sandbox, job):
    def naming_it():
        pending = sandbox.get("/approvals?state=pending")["items"]
        return next((each for each in pending if job in each["jobs"]), None)

    return until(naming_it)


def slot_seconds(sandbox):
    """Return each job's slot-seconds on each host, from `qacct`."""
    used = Counter()
    for text in sandbox.sh("qacct -j '*'").split("=====\n")[1:]:
        if "jobnumber" not in (row := dict(re.findall(r"(?m)^(\w+) +(\S+)", text))):
            continue  # the totals
        seconds = float(row["ru_wallclock"].rstrip("s"))
        used[row["hostname"], row["owner"], row["project"]] += seconds * int(row["slots"])
    return used


@pytest.mark.lasts(70)
def test_under_a_jsv_three_users_pay_their_share_by_qacct_and_a_fourth_is_kept_off(new_site):
    budget = {"users": {"*": {"cap": "5"}, "dan": {"cap": "0"}}}
    with new_site(pool=[POOL | {"slots": 4, "max_nodes": 2}], budget=budget) as sandbox:
        (sandbox.folder / "jsv").write_text(JSV)
        (sandbox.folder / "jsv").chmod(0o755)
        for project in ("maps", "genes"):
            sandbox.sh("cat >project; qconf -Aprj project", PROJECT.format(project))
        sandbox.sh('qconf -sconf | sed "1d; s|^jsv_url.*|jsv_url $PWD/jsv|" >global')
        sandbox.sh("qconf -Mconf global; gridburst pause")
        penniless = qsub(sandbox, "dan", "-l h_rt=20", "touch rode")
        qsub(sandbox, "ann", "-P maps -pe smp 3 -l h_rt=60", "sleep 12")
        qsub(sandbox, "bob", "-P maps -l h_rt=90", "sleep 25")
        qsub(sandbox, "cat", "-P genes -t 1-6 -l h_rt=30", "sleep 4")
        qsub(sandbox, "ann", "-P genes -l h_rt=30", "sleep 1")
        assert sandbox.run(f"qalter -l h_rt=9 {penniless}").returncode
        sandbox.sh("gridburst resume")
        until(lambda: len(sandbox.sh("qstat -u '*'").splitlines()) == 3 and sandbox.is_clean())

        nodes, used, owed = sandbox.nodes("?all=true"), slot_seconds(sandbox), Counter()
        costs = {node["host"]: Decimal(node["cost"]) for node in nodes}
        assert len(costs) == len(nodes) == 2
        for (host, user, project), amount in used.items():
            on_host = sum(each for place, each in used.items() if place[0] == host)
            owed[user, project] += float(costs[host]) * amount / on_host

        def charged():
            totals = Counter()
            for row in csv.DictReader(sandbox.sh("gridburst ledger --since 2020-01-01").split()):
                totals[row["user"], row["project"]] += Decimal(row["cost"])
            return totals

        # Each UTC day is shared by itself, so a run over midnight can only be summed.
        if len({node[end][:10] for node in nodes for end in ("launched_at", "ended_at")}) == 1:
            until(lambda: {k: float(v) for k, v in charged().items()} == pytest.approx(owed, 0.02))
        assert charged().total() == sum(costs.values())
        assert not (sandbox.folder / "rode").exists()
        assert request(sandbox, penniless)["scope"] == "user:dan"


@pytest.mark.slow
def test_denied_jobs_stay_off_their_owners_approved_nodes_until_a_top_up(new_site):
    with new_site(budget={"cap": "0"}) as sandbox:
        denied = [
            qsub(sandbox, "ann", options, "touch rode.$JOB_ID")
            for options in ("", "-l h_rt=900", "-pe mpi 2", "-pe mpi 2 -l h_rt=900")
        ]
        sandbox.sh(f"gridburst deny {request(sandbox, denied[-1])['id']}")
        approved = [
            qsub(sandbox, "ann", options, "sleep 3; touch done.$JOB_ID")
            for options in ("-l h_rt=30", "-pe mpi 3 -l h_rt=30")
        ]
        sandbox.sh(f"gridburst approve {request(sandbox, approved[-1])['id']}")
        until(lambda: len([*sandbox.folder.glob("done.*")]) == 2)
        until(sandbox.is_clean)
        assert not [*sandbox.folder.glob("rode.*")]
        assert "gridburst_unfunded" not in sandbox.sh(f"qstat -j {denied[0]}")

        sandbox.sh("gridburst top-up site 9")
        until(lambda: len([*sandbox.folder.glob("rode.*")]) == 4)


def permit_parallel_jobs(user, hosts):
    permit = Permit(JobClass(user, None, is_parallel=True), slots=1, time_limit=None)
    Permits(Cell(settings_inside().grid)).enforce(dict.fromkeys(hosts, (permit,)), {}, True)


@pytest.mark.slow
def test_a_parallel_job_starts_on_its_nodes_whichever_other_node_is_closed(new_sandbox):
    pool = POOL | {"slots": 1, "billing": "10m", "price_per_hour": 1}
    sandbox = new_sandbox(pool=[pool], scaling={"retire_margin": "5m"})
    sandbox.ended(sandbox.submit("#$ -cwd -pe mpi 3\ntrue\n"))
    hosts = {node["host"] for node in sandbox.nodes()}
    sandbox.kill_service()
    assert len(hosts) == 3
    for closed in hosts:
        sandbox.call(permit_parallel_jobs, sandbox.sh("id -un"), hosts - {closed})
        sandbox.sh("timeout 60 qsub -sync y -cwd -j y -pe mpi 2", "cut -d' ' -f1 $PE_HOSTFILE >on")
        assert set(sandbox.sh("cat on").split()) == hosts - {closed}


@pytest.mark.slow
def test_a_job_past_its_budget_is_taken_off_a_live_node_and_settings_reload(new_site):
    with new_site(budget={"cap": "50", "users": {"bob": {"cap": "0.05"}}}) as sandbox:
        sandbox.sh("gridburst pause")
        qsub(sandbox, "ann", "-l h_rt=600", "until [ -e go ]; do sleep 1; done; touch done")
        endless = qsub(sandbox, "bob", "", "while :; do date >beat; sleep 1; done")
        sandbox.sh("gridburst resume")
        assert "will be stopped at" in until(
            lambda: (found := request(sandbox, endless))["stopping"] and found["terms"]
        )
        until(lambda: "user:bob budget ran out" in sandbox.sh(f"gridburst why {endless}"))
        until(lambda: sandbox.sh("find beat -not -newermt '-5 seconds'"))
        (sandbox.folder / "go").touch()
        until((sandbox.folder / "done").exists)

        sandbox.sh("cp $GRIDBURST_CONFIG good; echo '[budgett]' >>$GRIDBURST_CONFIG")
        assert "budgett is not a setting" in sandbox.run("gridburst reload").stderr
        sandbox.sh("sed '/^cap/s/50/60/' good >$GRIDBURST_CONFIG")
        sandbox.sh("kill -HUP $GRIDBURST_PID")
        until(lambda: sandbox.money()["cap"] == 60)
        assert "not changed" in sandbox.sh("gridburst reload")


@pytest.mark.slow
@pytest.mark.parametrize("unfunded", [("bob", ""), ("ann", "-P broke")], ids=["user", "project"])
def test_an_unfunded_job_does_not_hold_up_a_look_alike_of_another_payer(new_site, unfunded):
    budget = {"users": {"bob": {"cap": 0}}, "projects": {"broke": {"cap": 0}}}
    with new_site(budget=budget) as sandbox:
        if unfunded[1]:  # with any project defined, a first permit happens to sort jobs afresh
            sandbox.sh("cat >project; qconf -Aprj project", PROJECT.format("broke"))
        for user, options in (unfunded, ("ann", "")):
            qsub(sandbox, user, f"-l h_rt=60 {options}", "touch ran-$JOB_ID")
        until((sandbox.folder / "ran-2").exists, within=45)
        assert not (sandbox.folder / "ran-1").exists()
