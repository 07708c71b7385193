"""Make root file systems, and run commands in them."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def bootstrap(root, release="bookworm"):
    """Put the smallest Debian in `root`, with this machine's mirror and apt settings."""
    _apart("debootstrap", "--variant=minbase", release, root, _debian_mirror())
    shutil.copytree("/etc/apt/apt.conf.d", root / "etc/apt/apt.conf.d", dirs_exist_ok=True)


def within(root, script):
    mounts = 'mount -t proc proc "$0/proc"; mount --rbind /dev "$0/dev"; exec chroot "$0" "$@"'
    clean = ("env", "-i", "PATH=/usr/sbin:/usr/bin:/sbin:/bin", "AWS_EC2_METADATA_DISABLED=true")
    return _apart(*clean, "sh", "-ec", mounts, root, "sh", "-ec", script)


def build_wheels(folder, extras):
    """Put our wheel in `folder`, and those that it needs in `wheels`, so that pip works offline."""
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder)
    (wheel,) = folder.glob("*.whl")
    versions = re.findall(r"(?m)^[a-z][^\\\n]*", Path("requirements.txt").read_text())
    (folder / "versions").write_text("\n".join(versions))
    wanted = ("--constraint=versions", f"{wheel}[{extras}]")
    run(sys.executable, "-m", "pip", "wheel", "--wheel-dir=wheels", *wanted, cwd=folder)


def _apart(*command):
    """Run a command in its own namespaces, so that its mounts and processes end with it."""
    return run("unshare", "--mount", "--uts", "--pid", "--fork", "--kill-child", *command)


def _debian_mirror():
    query = ("--format", "$(REPO_URI)", "Label: Debian", "Created-By: Packages")
    mirrors = run("apt-get", "indextargets", *query).split()
    return mirrors[0] if mirrors else pytest.fail("apt knows no Debian mirror: apt-get update")
