"""The sandbox's own files, names and network. Call this only inside its namespaces."""

import os
import pwd
import shlex
import socket
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from gridburst.cluster.configuration import host_name
from gridburst.common.errors import Invalid, Unavailable
from gridburst.sandbox import layout
from gridburst.sandbox.packages import SYSTEM_PATH

TOOLS_PATH = f"{SYSTEM_PATH}:{layout.PACKAGES}/bin:{layout.PACKAGES}/usr/bin"
FIRST_ADDED_UID = 61000


def run(*command: str, cwd: Path | None = None, env: dict[str, str] | None = None) -> str:
    done = subprocess.run(
        command, cwd=cwd, env=env or {"PATH": TOOLS_PATH}, capture_output=True, text=True
    )
    if done.returncode:
        raise Unavailable(f"The sandbox's `{shlex.join(command)}` failed: {done.stderr.strip()}")
    return done.stdout


def mount_files(tree: Path) -> None:
    """A memory file system on /run holds everything, so not even `kill -9` leaves a file."""
    run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", "/run")
    layout.SCRATCH.mkdir(parents=True)
    if tree == Path("/"):
        layout.PACKAGES.symlink_to(tree)
        return
    layout.PACKAGES.mkdir()
    run("mount", "--bind", str(tree), str(layout.PACKAGES))
    try:
        # Debian compiles /usr/lib/gridengine into the daemons, so that is where it must appear.
        layers = "lowerdir=usr/lib:lib:/usr/lib"
        run("mount", "-t", "overlay", "-o", layers, "overlay", "/usr/lib", cwd=layout.PACKAGES)
    except Unavailable as error:
        raise Unavailable(
            f"{error} Install Debian's gridengine-master, -exec, -client and -drmaa1.0, "
            "which the sandbox then uses as they are."
        ) from error


def start_network() -> None:
    """One bridge with no route out, so nothing inside can reach AWS or anything else."""
    names = {
        "127.0.0.1": "localhost",
        layout.MASTER_ADDRESS: layout.MASTER,
        layout.LOCAL_ADDRESS: layout.LOCAL_HOST,
        **{str(each): host_name(str(each)) for subnet in layout.SUBNETS for each in subnet},
    }
    _replace(Path("/etc/hosts"), "".join(f"{address} {names[address]}\n" for address in names))
    socket.sethostname(layout.MASTER)
    run("ip", "link", "set", "lo", "up")
    # Without an address of its own a bridge borrows a port's, which changes as nodes come and go.
    run("ip", "link", "add", layout.BRIDGE, "address", "02:00:00:00:00:01", "type", "bridge")
    address = f"{layout.MASTER_ADDRESS}/{layout.NETWORK.prefixlen}"
    run("ip", "address", "add", address, "dev", layout.BRIDGE)
    run("ip", "link", "set", layout.BRIDGE, "up")


def add_users(users: Sequence[str]) -> None:
    if not users:
        return
    if taken := set(users) & {account.pw_name for account in pwd.getpwall()}:
        raise Invalid(f"sandbox.users names {', '.join(taken)}, whom this machine already has.")
    passwd, group = Path("/etc/passwd"), Path("/etc/group")
    accounts, groups = passwd.read_text(), group.read_text()
    for uid, user in enumerate(users, FIRST_ADDED_UID):
        home = layout.HOMES / user
        home.parent.mkdir(exist_ok=True)
        home.mkdir(mode=0o700)
        os.chown(home, uid, uid)
        accounts += f"{user}:*:{uid}:{uid}::{home}:/bin/bash\n"
        groups += f"{user}:x:{uid}:\n"
    _replace(passwd, accounts)
    _replace(group, groups)


def is_folder(path: Path) -> bool:
    """One that this user cannot reach is as good as missing."""
    try:
        return path.is_dir()
    except PermissionError:
        return False


def write_program(path: Path, script: str) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


def python_program(module: str) -> str:
    """A script that runs a module's `main` on this installation's Python."""
    command = [sys.executable, "-P", "-c", f"from {module} import main; main()"]
    return f'exec {shlex.join(command)} "$@"'


def _replace(file: Path, text: str) -> None:
    private = layout.HOME / file.name
    private.write_text(text)
    run("mount", "--bind", str(private), str(file))
