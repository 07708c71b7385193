"""Give `sge_execd` a spool of its own in memory, so that no job's full disk can stop it."""

from __future__ import annotations

import os
import pwd
import re
from pathlib import Path

from gridburst_agents.node.accounts import Accounts
from gridburst_agents.node.brief import Brief, Mount
from gridburst_agents.node.mounts import mount_all


def make_spool(spool: str, host: str, brief: Brief, accounts: Accounts) -> str | None:
    """Mount it for the cell's admin user, whom the image need not know. Return any fault."""
    bootstrap = Path(brief.cell["SGE_ROOT"], brief.cell["SGE_CELL"], "common", "bootstrap")
    try:
        found = re.search(r"(?m)^admin_user\s+(?!none\b)([\w.-]+)", bootstrap.read_text())
        if found:
            accounts.add_system_user(found[1])
    except OSError as error:
        return f"it cannot use {error.filename}: {error.strerror}"
    uid = pwd.getpwnam(found[1]).pw_uid if found else os.getuid()
    # Many cells spool on a shared folder, which nodes may mount read-only.
    is_shared = any(Path(mount["path"]) in Path(spool).parents for mount in brief.mounts)
    path = spool if is_shared else f"{spool}/{host}"
    options = f"size=10%,mode=755,uid={uid}"
    return mount_all([Mount(path=path, source="spool", type="tmpfs", options=options)])
