"""Run the provisioning script in a fresh Debian, and boot a sandbox's nodes from the result."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gridburst.sandbox import layout
from tests.e2e.sandbox import running_sandbox, until

pytestmark = [pytest.mark.outside_ci, pytest.mark.timeout(1800)]

SETUP = "useradd --uid 1000 --no-create-home ann; echo from the site >/opt/greeting"
JOB = """#!/bin/sh
#$ -cwd -pe mpi 4 -o said -e complained
cat /opt/greeting
ps -C gridburst-node -o args=
mpirun --allow-run-as-root --bind-to none /opt/gridburst/bin/python -c '
import sklearn
from mpi4py import MPI
hosts = MPI.COMM_WORLD.gather(MPI.Get_processor_name())
if hosts:
    print(*hosts)'
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def apart(*command):
    """Run a command in its own namespaces, so that its mounts and processes end with it."""
    return run("unshare", "--mount", "--uts", "--pid", "--fork", "--kill-child", *command)


def within(root, script):
    mounts = 'mount -t proc proc "$0/proc"; mount --rbind /dev "$0/dev"; exec chroot "$0" "$@"'
    clean = ("env", "-i", "PATH=/usr/sbin:/usr/bin", "AWS_EC2_METADATA_DISABLED=true")
    return apart(*clean, "sh", "-ec", mounts, root, "sh", "-ec", script)


def debian_mirror():
    query = ("--format", "$(REPO_URI)", "Label: Debian", "Created-By: Packages")
    mirrors = run("apt-get", "indextargets", *query).split()
    return mirrors[0] if mirrors else pytest.fail("apt knows no Debian mirror: apt-get update")


def upload(folder):
    """Gather the files that Packer would upload, and wheels so that pip can work offline."""
    shutil.copytree("ami", folder)
    shutil.copy("requirements.txt", folder)
    (folder / "site/hosts").write_text(f"{layout.MASTER_ADDRESS} {layout.MASTER}")
    (folder / "site/setup.sh").write_text(SETUP)
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder)
    (wheel,) = folder.glob("*.whl")
    versions = re.findall(r"(?m)^[a-z][^\\\n]*", Path("requirements.txt").read_text())
    (folder / "versions").write_text("\n".join(versions))
    wanted = ("--constraint=versions", f"{wheel}[survey,train]")
    run(sys.executable, "-m", "pip", "wheel", "--wheel-dir=wheels", *wanted, cwd=folder)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    if os.getuid() or not shutil.which("debootstrap") or sys.version_info[:2] != (3, 11):
        pytest.fail("this needs root, debootstrap, and Python 3.11 as in the image")
    root = tmp_path_factory.mktemp("image") / "root"
    upload(root / "upload")
    apart("debootstrap", "--variant=minbase", "bookworm", root, debian_mirror())
    shutil.copytree("/etc/apt/apt.conf.d", root / "etc/apt/apt.conf.d", dirs_exist_ok=True)
    subnets = " ".join(map(str, layout.SUBNETS))
    within(
        root,
        f"""
        useradd --uid 1000 --create-home admin
        mkdir -p /home/admin/.ssh /etc/ssh /etc/sudoers.d
        touch /home/admin/.ssh/authorized_keys /etc/ssh/ssh_host_ed25519_key
        touch /etc/sudoers.d/90-cloud-init-users
        cd /upload
        export PIP_NO_INDEX=1 PIP_FIND_LINKS=wheels SUBNETS='{subnets}' EXTRAS=survey,train
        ./provision.sh *.whl requirements.txt site
        """,
    )
    yield root
    shutil.rmtree(root)


def test_the_images_own_programs_join_a_sandbox_and_run_an_mpi_job(root, tmp_path):
    with running_sandbox(tmp_path) as sandbox:
        sandbox.sabotage("image", root=str(root))
        job = sandbox.ended(sandbox.submit(JOB))
        assert job["state"] == "succeeded", sandbox.sh("cat complained")
        greeting, *agent, ranks = sandbox.sh("cat said").splitlines()
        assert greeting == "from the site"
        assert "/usr/libexec/gridburst/gridburst-node" in agent[0]
        assert (len(ranks.split()), len(set(ranks.split()))) == (4, 2)
        until(sandbox.is_clean)


def test_only_the_watchdog_starts_by_itself_and_the_units_are_sound(root):
    units = "gridburst-watchdog.timer gridburst-node.service gridengine-exec.service ssh.service"
    states = within(root, f"systemctl is-enabled {units}")
    assert states.split() == ["enabled", "static", "masked", "masked"]
    assert within(root, "systemd-analyze verify /etc/systemd/system/gridburst-* 2>&1") == ""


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
    assert within(root, "id -un 1000") == "ann\n"
