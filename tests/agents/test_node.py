import os
import pwd
import subprocess
import sys
import threading
from dataclasses import replace

import pytest

from gridburst_agents.node.brief import Brief
from gridburst_agents.node.checks import disk_fault, first_fault
from gridburst_agents.node.lease import Lease
from gridburst_agents.node.mounts import mount_all

ME = pwd.getpwuid(os.getuid()).pw_name


@pytest.fixture
def brief(tmp_path):
    (tmp_path / "default/common").mkdir(parents=True)
    (tmp_path / "default/common/act_qmaster").write_text("localhost\n")
    cell = {"SGE_ROOT": str(tmp_path), "SGE_CELL": "default"}
    known = {"users": {ME: os.getuid()}, "cell": cell, "from_the_future": 1}
    return Brief.of(dict.fromkeys(Brief.__annotations__) | known)


def test_a_sound_node_passes_its_checks(brief):
    assert first_fault(brief, "localhost") is None


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"users": {"nonesuch": 1}}, "it has no user nonesuch"),
        ({"users": {ME: 54321}}, "but 54321 on the cluster"),
        ({"cell": {"SGE_ROOT": "/nowhere", "SGE_CELL": "default"}}, "cannot read /nowhere"),
    ],
)
def test_a_fault_is_named(brief, change, fault):
    assert fault in first_fault(replace(brief, **change), "localhost")


@pytest.mark.parametrize(
    ("options", "is_full"),
    [("size=64m", False), ("size=1m", True), ("nr_inodes=1", True), ("size=1m,ro", False)],
)
def test_a_disk_with_no_room_for_a_jobs_files_is_a_fault(tmp_path, options, is_full):
    check = f"from {disk_fault.__module__} import disk_fault; exit(disk_fault('{tmp_path}'))"
    script = f'mount -t tmpfs -o {options} disk {tmp_path} && exec "$@"'
    command = ["unshare", "-rm", "sh", "-c", script, "sh", sys.executable, "-c", check]
    said = subprocess.run(command, capture_output=True, text=True).stderr
    assert said == "its disk is full\n" * is_full


@pytest.fixture
def mount_program(tmp_path, monkeypatch):
    def install(script):
        (tmp_path / "mount").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "mount").chmod(0o755)

    monkeypatch.setenv("PATH", f"{tmp_path}:{os.defpath}")
    return install


def nfs(path):
    return {"path": path, "source": f"files:{path}", "type": "nfs4", "options": "hard"}


def test_outer_folders_are_mounted_first(mount_program, tmp_path):
    mount_program(f'echo "$@" >>{tmp_path}/calls')
    assert mount_all([nfs("/data/genomes"), nfs("/data")]) is None
    assert (tmp_path / "calls").read_text().splitlines() == [
        "-t nfs4 -o hard,X-mount.mkdir files:/data /data",
        "-t nfs4 -o hard,X-mount.mkdir files:/data/genomes /data/genomes",
    ]


@pytest.mark.parametrize(
    ("script", "timeout", "why"),
    [
        ("echo access denied >&2; echo see dmesg >&2; exit 32", 60, "access denied"),
        ("exit 32", 60, "mount ended with status 32"),
        ("sleep 5 & wait", 0.2, "no answer in 0.2 s"),
    ],
)
def test_a_mount_that_fails_or_hangs_is_a_fault(mount_program, script, timeout, why):
    mount_program(script)
    assert mount_all([nfs("/home")], timeout) == f"it cannot mount files:/home on /home: {why}"


def test_the_timer_fires_ahead_of_the_leases_end_and_follows_its_changes():
    expired = threading.Event()
    lease = Lease(until=1061, now=1000, shutdown_seconds=60, expire=expired.set)
    lease.move_to(5000)
    assert not expired.wait(1.3)
    lease.move_to(1060)
    assert expired.wait(10)


def test_the_agent_needs_only_the_standard_library():
    command = [sys.executable, "-S", "-c", "import gridburst_agents.node.main"]
    assert subprocess.run(command, cwd="agents").returncode == 0
