"""The manual's site on virtual machines: systemd, cloud-init, kernel IPsec and NFS are real."""

import re
import time
import tomllib
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.e2e.hosts import Hosts
from tests.e2e.vpn import learned_routes
from tests.machines import disks
from tests.machines.manual import from_the_manual
from tests.machines.qemu import press_power_button
from tests.machines.site import SERVICE, Site, until

pytestmark = pytest.mark.outside_ci

WAIT = "hostname >{0}.host; until [ -e {0}.go ]; do sleep 1; done"
MIB = 2**20


@pytest.fixture(scope="module")
def site(tmp_path_factory, workshop, debian, node_disk):
    campus_disk = disks.campus_disk(debian, workshop / "campus")
    with Hosts() as hosts:
        site = Site(hosts, tmp_path_factory.mktemp("site"), campus_disk, node_disk)
        site.install()
        yield site


@pytest.fixture(autouse=True)
def service_log(site):
    yield
    print(site.campus.run("journalctl -u gridburst -n 60; qstat -f -u '*'").stdout)


def start_waiting(site, name, then=""):
    """Start a job of ann's that waits for a file, and return it with its node."""
    job = site.submit(f"{WAIT.format(name)}\n{then}")
    return job, node_named(site, site.wait_for_file(f"/home/ann/{name}.host"))


def holding(mib, command):
    return f'python3 -c \'import os; held = b"x" * {mib * MIB}; os.system("{command}")\''


def node_named(site, host):
    return next(node for node in site.nodes() if node["host"] == host)


def let_finish(site, name, job):
    site.campus.sh(f"touch {name}.go", user="ann")
    return site.ended(job)["state"]


@contextmanager
def service_stopped(site):
    site.campus.sh("systemctl stop gridburst")
    try:
        yield
    finally:
        site.campus.sh("systemctl start gridburst")
        until(site.is_healthy)


def paid_until(site, node):
    """Read from the books, once the service has stopped, until when a node's money is held."""
    query = f"SELECT max(lease_until, told_until) FROM nodes WHERE id = '{node['id']}'"
    read = f"import sqlite3; print(*sqlite3.connect('gridburst.db').execute({query!r}).fetchone())"
    return int(site.campus.sh("python3", read, user="gridburst"))


def test_doctor_passes_and_the_canary_flies(site):
    until(lambda: learned_routes(site.campus))
    doctor = site.campus.sh(f"{SERVICE}gridburst doctor --user ann", user="gridburst")
    assert "FAILED" not in doctor
    canary = site.campus.sh(f"GRIDBURST_TOKEN={site.token} gridburst canary", user="ann")
    assert re.search(r"ip-\S+ joined within .*, ran a job", canary)


def test_a_users_job_works_on_nfs_through_kernel_ipsec_and_the_node_retires(site):
    capture = site.folder / "wire.pcap"
    site.aws.internet.start(f"tcpdump -i campus -U -Z root -w {capture}")
    site.campus.sh(f"yes a patient record | head -c {4 * MIB} >in", user="bob")
    site.qsub("bob", "tr a-z A-Z <in >out; echo $(hostname; id -un; stat -fc %T .) >done")
    host, *facts = site.wait_for_file("/home/bob/done").split()
    node = node_named(site, host)
    site.aws.internet.sh("pkill -x tcpdump")

    assert facts == ["bob", "nfs"]
    assert site.campus.sh("tr a-z A-Z <in | cmp - out; stat -c %U out", user="bob") == "bob"
    assert capture.stat().st_size > 8 * MIB
    assert b"a patient record" not in capture.read_bytes().lower()
    encrypted = re.findall(r"(\d+)\(bytes\), \d+\(packets\)", site.campus.sh("ip -s xfrm state"))
    assert sum(map(int, encrypted)) > 8 * MIB
    site.off_at(node["instance_id"])
    until(lambda: not site.nodes() and "ip-" not in site.campus.sh("qconf -sel"))


def test_the_unit_restarts_a_killed_service_and_no_job_is_lost(site):
    running, _ = start_waiting(site, "restart", then="echo once >>restart.runs")
    waiting = site.submit("#$ -t 1-3\necho $SGE_TASK_ID >>restart.runs")
    main_pid = "systemctl show --value --property MainPID gridburst"
    killed = site.campus.sh(f"{main_pid}; kill -9 $({main_pid})")
    until(lambda: site.is_healthy() and site.campus.sh(main_pid) != killed)

    assert let_finish(site, "restart", running) == site.ended(waiting)["state"] == "succeeded"
    assert site.campus.sh("sort restart.runs", user="ann").split() == ["1", "2", "3", "once"]


def test_a_survey_started_by_the_api_makes_its_own_folder(site):
    site.campus.sh("cat >posts.csv", Path("examples/posts.csv").read_text(), user="ann")
    grid = tomllib.loads(Path("examples/grid.toml").read_text())
    grid |= {"features": ["char1-3"], "classifier": ["logistic"], "c": [1]}
    columns = {"data": "/home/ann/posts.csv", "text": "text", "label": "label"}
    survey = site.api("/surveys", columns | {"out": "/home/ann/new/survey", "grid": grid})
    ended = until(
        lambda: (found := site.api(f"/surveys/{survey['id']}"))["state"] != "active" and found
    )

    assert ended["state"] == "succeeded", ended
    assert ended["findings"]["usage"][0]["host"].startswith("ip-")
    assert site.campus.sh("stat -c %U /home/ann/new/survey") == "ann"


def test_a_job_that_exhausts_memory_harms_no_other(site):
    bystander = site.submit(holding(300, WAIT.format("memory")))
    host = site.wait_for_file("/home/ann/memory.host")
    hogs = {
        "one": f"python3 -c 'held = [b\"x\" * {8 * MIB} for _ in range(1000)]'",
        "many": f"for _ in $(seq 12); do {holding(80, 'sleep 999')} & done; wait -n",
    }
    for name, hog in hogs.items():
        site.qsub("bob", f"{hog}; echo $? $HOSTNAME >{name}; kill -9 0")
        assert site.wait_for_file(f"/home/bob/{name}") == f"137 {host}"
    assert let_finish(site, "memory", bystander) == "succeeded"
    assert site.campus.sh("gridburst jobs --source qsub", user="bob").count(host) >= len(hogs)


def test_a_job_that_fills_the_disk_harms_no_other_and_no_later_one(site):
    bystander, node = start_waiting(site, "disk")
    site.qsub("bob", "cat /dev/zero >/tmp/left-behind 2>disk.said; hostname >disk")
    assert site.wait_for_file("/home/bob/disk") == node["host"]
    assert "No space left" in site.campus.sh("cat /home/bob/disk.said")
    until(lambda: "disk is full" in node_named(site, node["host"])["reason"], within=180)
    later = site.submit(f"head -c {8 * MIB} /dev/zero >$TMPDIR/scratch")

    assert let_finish(site, "disk", bystander) == site.ended(later)["state"] == "succeeded"
    site.off_at(node["instance_id"])


def test_a_reclaimed_nodes_job_runs_again_and_cron_buys_its_next_node(site):
    drop_in = "/etc/systemd/system/gridburst.service.d"
    restart = "systemctl daemon-reload; systemctl restart gridburst"
    job = site.submit(f"#$ -r y\n{WAIT.format('again')}; echo $RESTARTED >again.restarted")
    node = node_named(site, site.wait_for_file("/home/ann/again.host"))
    site.campus.sh(
        f"mkdir {drop_in}; cat >{drop_in}/override.conf; {restart}\n"
        "install -m 644 /upload/deploy/crontab /etc/cron.d/gridburst",
        from_the_manual("running.md", "[Service]"),
    )
    try:
        until(site.is_healthy)
        press_power_button(site.folder / node["instance_id"])
        site.off_at(node["instance_id"])
        assert let_finish(site, "again", job) == "succeeded"
        assert site.wait_for_file("/home/ann/again.restarted") == "1"
    finally:
        site.campus.sh(f"rm -r {drop_in} /etc/cron.d/gridburst; {restart}")
        until(site.is_healthy)


def test_with_the_link_cut_under_a_writing_job_the_node_is_off_by_its_leases_end(site):
    job = site.submit("hostname >cut.host; while sleep 0.2; do date; done >cut.data", "-r n")
    node = node_named(site, site.wait_for_file("/home/ann/cut.host"))
    instance = node["instance_id"]
    with service_stopped(site):
        site.ec2(f"sandbox/instances/{instance}/cut")
        assert time.time() < site.off_at(instance) <= paid_until(site, node)

    assert until(lambda: site.ended_itself(instance))
    assert "powering off: the lease has ended" in site.console(instance)
    assert site.ended(job)["state"] == "failed"


def test_a_node_whose_agent_never_starts_goes(site):
    launched_at, instance = time.time(), site.launch_by_hand()
    assert 5 * 60 < site.off_at(instance) - launched_at < 6 * 60
    assert until(lambda: site.ended_itself(instance))


def test_the_campus_comes_back_from_a_reboot_and_a_job_outlives_a_lost_tunnel(site):
    boot = "cat /proc/sys/kernel/random/boot_id"
    before = site.campus.sh(f"{boot}; systemd-run --on-active=2 systemctl reboot")
    until(lambda: site.campus.is_up() and site.campus.sh(boot) != before)
    until(site.is_healthy)
    job, _ = start_waiting(site, "tunnel")
    site.aws.cut(1)
    try:
        assert let_finish(site, "tunnel", job) == "succeeded"
    finally:
        site.aws.mend(1)


def test_a_sites_own_older_image_runs_a_job_and_goes_though_its_agent_is_frozen(
    site, workshop, upload, node_disk
):
    own = disks.own_node_disk(disks.bootable(workshop / "own", upload, "bullseye"))
    until(lambda: not site.nodes())
    site.use_image(own)
    try:
        site.qsub("bob", "echo $(python3 -V; systemctl --version) >own")
        assert re.match(r"Python 3\.9\.\d+ systemd 247", site.wait_for_file("/home/bob/own"))
        site.campus.sh("qconf -sconf | sed '/^min_[ug]id/s/ .*/ 0/' >global; qconf -Mconf global")
        job = site.qsub("root", "pkill -STOP -x gridburst-node; sleep 3600", options="-wd /home")
        until(lambda: " r " in site.campus.sh("qstat -u root"))
    finally:
        site.use_image(node_disk)

    (node,) = site.nodes()
    with service_stopped(site):
        assert site.off_at(node["instance_id"]) <= paid_until(site, node)
    assert "powering off: the agent is not running" in site.console(node["instance_id"])
    site.campus.run(f"qdel {job}")
