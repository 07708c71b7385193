"""A site with several queues and pools, whose nodes must be like its local hosts."""

import json

import pytest

from tests.e2e.sandbox import POOL, running_sandbox, until
from tests.e2e.test_bursting import results
from tests.e2e.test_demand import why
from tests.e2e.test_money import qsub

ADD_USER = """
echo 'late:*:62000:62000::/tmp:/bin/sh' >>/etc/passwd
printf 'late:x:62000:\\nlab:x:62001:late\\n' >>/etc/group
"""
SET_MAILER = 'qconf -sconf | sed "1d; s|^mailer.*|mailer $PWD/mailer|" >global; qconf -Mconf global'


def write_program(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@pytest.mark.lasts(60)
def test_a_node_gets_the_campuss_users_time_zone_mail_and_boot_script(as_root, open_folder):
    write_program(open_folder / "boot", "cut -d: -f1 /etc/passwd >/run/users")
    write_program(
        open_folder / "mailer", f'{{ hostname; echo "$@"; cat; }} >>{open_folder}/mailbox'
    )
    with running_sandbox(
        open_folder,
        prefix=["env", "TZ=Asia/Tokyo"],
        sandbox={"users": ["ann"]},
        nodes={"boot_script": str(open_folder / "boot")},
        pool=[POOL | {"max_nodes": 1}],
    ) as sandbox:
        sandbox.sh(SET_MAILER)
        script = "date +%Z; grep -cx ann /run/users; until [ -e go ]; do sleep 1; done"
        qsub(sandbox, "ann", "-o ann.out -m b -M ann@example.org", script)
        until(sandbox.running)
        sandbox.sh(ADD_USER)
        flood = "head -c 3000000 /dev/zero | curl -s --data-binary @- -H Expect: $0 >/dev/null"
        endpoint = "http://master:5566/sandbox/faults"
        script = (
            f"id -Gn 2>/dev/null | cut -d' ' -f1,2; sh -c '{flood}' {endpoint}; touch go; sleep 5"
        )
        late = qsub(sandbox, "late", "-o late.out", script)
        until(lambda: results(sandbox, [late]))
        assert sandbox.sh("cat ann.out late.out").split() == ["JST", "1", "late", "lab"]
        mail = until(lambda: sandbox.run("cat mailbox").stdout)
        assert mail.startswith("master\n-s ") and "Started ann@example.org" in mail
        sent = until(lambda: json.loads(sandbox.sh("gridburst traffic --json"))["items"])
        assert sum(each["bytes"] for each in sent) >= 3_000_000


@pytest.mark.slow
def test_a_boot_script_that_fails_keeps_the_node_out(new_sandbox, tmp_path):
    write_program(tmp_path / "boot", "echo no licence server; exit 3")
    sandbox = new_sandbox(nodes={"boot_script": str(tmp_path / "boot")}, sandbox={"boot_delay": 4})
    sandbox.qsub("true")
    node = until(lambda: [each for each in sandbox.nodes("?all=true") if each["ended_at"]])[-1]
    assert "ended with status 3" in node["reason"]
    assert "no licence server" in sandbox.sh(f"gridburst console {node['id']}")
    assert " qw " in sandbox.sh("qstat")


@pytest.mark.slow
def test_pools_serve_their_own_queues_and_local_slots_in_any_queue_come_first(new_sandbox):
    gpu = {"name": "gpu", "instance_type": "g5.xlarge", "price_per_hour": 1, "queues": ["gpu.q"]}
    sandbox = new_sandbox(pool=[POOL, gpu], scaling={"idle_time": "10m"})
    never = sandbox.qsub("true", "-l arch=linux-x64")[0]
    assert "arch=linux-x64" in why(sandbox, never, "can never start")

    sandbox.sh("qconf -sq all.q | sed 's/all.q/long.q/' >q; gridburst pause; qconf -Aq q")
    sandbox.sh("qconf -rattr queue hostlist local1 long.q; qconf -mattr queue slots 4 long.q")
    sandbox.sh("qconf -rattr queue pe_list NONE long.q; qconf -ssconf >fast")
    sandbox.sh("sed '/^schedule_interval/s/0:0:1/0:0:10/' fast >slow; qconf -Msconf slow")
    sandbox.sh("gridburst resume")
    at_home = sandbox.qsub("true", times=3)
    assert {host for host, *_ in until(lambda: results(sandbox, at_home))} == {"local1"}
    assert sandbox.instances() == []

    sandbox.sh("qconf -Msconf fast")
    for _ in range(2):  # the second stage finds the nodes of the first
        jobs = [*sandbox.qsub("true", "-q gpu.q"), *sandbox.qsub("true", "-pe smp 2")]
        hosts = [until(lambda job=job: results(sandbox, [job]))[0][0] for job in jobs]
    nodes = {each["host"]: (each["pool"], each["slots"]) for each in sandbox.nodes("?all=true")}
    assert [nodes[host] for host in hosts] == [("gpu", 4), ("small", 2)]
    assert len(sandbox.instances()) == 2

    sandbox.sh("qmod -d long.q; gridburst pause")
    ordinary = sandbox.qsub("sleep 1", times=4)
    (special,) = sandbox.qsub("true", "-q gpu.q")
    sandbox.sh("gridburst resume")
    until(lambda: results(sandbox, [special, *ordinary]))
    assert sandbox.sh("qacct -j | grep -c '^qname *gpu.q'") == "3"


@pytest.mark.slow
def test_a_job_that_needs_what_nodes_lack_stays_local_or_is_sent_back(new_sandbox, tmp_path):
    (shared := tmp_path / "shared").mkdir()
    sandbox = new_sandbox(
        sandbox={"local_slots": 1},
        mount=[{"path": str(shared), "source": "files:/shared"}],
        opt_in={},
        pool=[POOL | {"max_nodes": 1}],
    )
    sandbox.sh("qconf -mattr queue shell_start_mode posix_compliant all.q")
    sandbox.qsub("sleep 600")
    until(sandbox.running)
    (shared / "shell").symlink_to(tmp_path / "campus-shell")
    (tmp_path / "campus-shell").symlink_to("/bin/sh")
    on_mount = f"-wd {shared}"
    (unasked,) = sandbox.qsub("true", on_mount)
    (off,) = sandbox.qsub("true", f"{on_mount} -l cloud -o {tmp_path}/out")
    why(sandbox, unasked, "the cloud is opt-in")
    why(sandbox, off, "cloud nodes do not mount")
    (returned,) = sandbox.qsub("true", f"{on_mount} -l cloud -S {shared}/shell")
    until(lambda: f"Job {returned} could not start on a" in sandbox.sh("gridburst events"))
    assert "Eqw" not in sandbox.sh("qstat")

    sandbox.sh("qdel 1")
    until(lambda: not sandbox.sh("qstat"))
    hosts = until(
        lambda: (found := sandbox.sh("qacct -j | grep ^hostname")).count("local1") == 4 and found
    )
    assert hosts.count("ip-") == 1
