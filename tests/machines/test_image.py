"""What the provisioning script leaves in a fresh Debian."""

import shutil

import pytest

from tests.e2e.sandbox import running_sandbox, until
from tests.machines.roots import within

pytestmark = pytest.mark.outside_ci

JOB = """#!/bin/sh
#$ -cwd -pe mpi 4 -o said -e complained
cat /opt/greeting
ps -C gridburst-node -o args=
gather='
import sklearn
from mpi4py import MPI
hosts = MPI.COMM_WORLD.gather(MPI.Get_processor_name())
if hosts:
    print(MPI.get_vendor()[0], *hosts, sep=",")'
/opt/gridburst/bin/mpiexec /opt/gridburst/bin/python -c "$gather"
mpirun --allow-run-as-root --bind-to none -x MPI4PY_LIBMPI=libmpi.so.40 \\
    /opt/gridburst/bin/python -c "$gather"
"""


@pytest.fixture
def root(node_disk):
    return node_disk.root


def test_the_images_own_programs_join_a_sandbox_and_run_an_mpi_job(root, tmp_path):
    with running_sandbox(tmp_path) as sandbox:
        sandbox.sabotage("image", root=str(root))
        job = sandbox.ended(sandbox.submit(JOB))
        assert job["state"] == "succeeded", sandbox.sh("cat complained")
        greeting, *agent, mpich, open_mpi = sandbox.sh("cat said").splitlines()
        assert greeting == "from the site"
        assert "/usr/libexec/gridburst/gridburst-node" in agent[0]
        for line, expected in ((mpich, "MPICH"), (open_mpi, "Open MPI")):
            vendor, *hosts = line.split(",")
            assert (vendor, len(hosts), len(set(hosts))) == (expected, 4, 2)
        until(sandbox.is_clean)


def test_only_the_watchdog_starts_by_itself_and_the_units_are_sound(root):
    units = "gridburst-watchdog.timer gridburst-node.service gridengine-exec.service ssh.service"
    states = within(root, f"systemctl is-enabled {units}")
    assert states.split() == ["enabled", "static", "masked", "masked"]
    verify = "cd /etc/systemd/system; systemd-analyze verify gridburst-*.service gridburst-*.timer"
    assert within(root, f"{verify} 2>&1") == ""


def test_under_systemd_the_entry_point_hands_the_brief_to_the_agents_unit(root):
    script = """
        mount -t tmpfs tmpfs /run
        mkdir -p /run/systemd/system
        ln -s /bin/echo /run/systemctl
        echo the brief | PATH=/run:$PATH /usr/local/bin/gridburst-node
        brief=$(sed -n s/^StandardInput=file://p /etc/systemd/system/gridburst-node.service)
        cat $brief; stat -c %a $brief
    """
    started, *brief = within(root, script).splitlines()
    assert (started, brief) == ("start --no-block gridburst-node.service", ["the brief", "600"])


def test_a_site_that_has_not_named_its_qmaster_is_stopped(root):
    shutil.copytree("ami/site", root / "tmp/unedited")
    provision = "cd /upload; SUBNETS=10.1.0.0/22 ./provision.sh *.whl requirements.txt"
    said = within(root, f"{provision} /tmp/unedited 2>&1 || echo $?")
    assert said == "Name the qmaster in /tmp/unedited/hosts.\n1\n"


def test_it_keeps_no_key_and_no_way_in(root):
    leftovers = "-name authorized_keys -o -name 'ssh_host_*' -o -name '*-cloud-init-users'"
    assert within(root, f"find /etc /home /root {leftovers}; cat /etc/machine-id") == ""
    assert within(root, "id -un 1000") == "librarian\n"
