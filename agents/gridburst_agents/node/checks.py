"""Checks that a node must pass to take jobs."""

from __future__ import annotations

import os
import pwd
import socket
from pathlib import Path

from gridburst_agents.node.brief import Brief

LEAST_FREE_BYTES = 16 * 2**20


def first_fault(brief: Brief, host: str) -> str | None:
    for user, uid in brief.users.items():
        try:
            if (found := pwd.getpwnam(user).pw_uid) != uid:
                return f"the user {user} has id {found} here, but {uid} on the cluster"
        except KeyError:
            return f"it has no user {user}"
    pointer = Path(brief.cell["SGE_ROOT"], brief.cell["SGE_CELL"], "common", "act_qmaster")
    try:
        qmaster = pointer.read_text().strip()
    except OSError as error:
        return f"it cannot read {pointer}: {error.strerror}"
    return _resolution_fault(qmaster) or _resolution_fault(host)


def disk_fault(root: str = "/") -> str | None:
    """A file that one job has left behind would otherwise fail every job that comes after it."""
    disk = os.statvfs(root)
    lacks_room = disk.f_bavail * disk.f_frsize < LEAST_FREE_BYTES
    lacks_inodes = disk.f_files and not disk.f_favail
    is_writable = not disk.f_flag & os.ST_RDONLY
    return "its disk is full" if is_writable and (lacks_room or lacks_inodes) else None


def _resolution_fault(name: str) -> str | None:
    """Check that forward and reverse DNS agree, since Grid Engine refuses a host otherwise."""
    try:
        primary, aliases, _ = socket.gethostbyaddr(socket.gethostbyname(name))
    except OSError:
        return f"it cannot resolve {name}"
    if name.partition(".")[0] not in {each.partition(".")[0] for each in (primary, *aliases)}:
        return f"the address of {name} resolves back to {primary}"
    return None
