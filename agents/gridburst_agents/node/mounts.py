"""Mount the cluster's folders."""

from __future__ import annotations

import subprocess
from collections.abc import Iterable
from pathlib import PurePath

from gridburst_agents.node.brief import Mount

MOUNT_SECONDS = 60


def mount_all(mounts: Iterable[Mount], timeout: float = MOUNT_SECONDS) -> str | None:
    """Mount each folder, and return the first fault. Parents go first, or they hide children."""
    for mount in sorted(mounts, key=lambda mount: PurePath(mount["path"])):
        if complaint := _mount(mount, timeout):
            return f"it cannot mount {mount['source']} on {mount['path']}: {complaint}"
    return None


def _mount(mount: Mount, timeout: float) -> str | None:
    # mount makes the folder too, since that can hang on an outer mount and needs the same timeout.
    options = f"{mount['options']},X-mount.mkdir"
    command = ["mount", "-t", mount["type"], "-o", options, mount["source"], mount["path"]]
    # Before 3.11.5, Python stops all its threads, the lease's too, until a child has been
    # executed. So a local program searches PATH, which may lead to a dead mount.
    command.insert(0, "/usr/bin/env")
    try:
        done = subprocess.run(command, capture_output=True, errors="replace", timeout=timeout)
    except subprocess.TimeoutExpired:
        return f"no answer in {timeout:g} s"
    if not done.returncode:
        return None
    return done.stderr.strip().partition("\n")[0] or f"mount ended with status {done.returncode}"
