"""Make this node like a campus host before it takes jobs."""

from __future__ import annotations

import subprocess
from typing import TypedDict

from gridburst_agents.node import mail
from gridburst_agents.node.accounts import Account


class Campus(TypedDict, total=False):
    """What the service knows of the campus. It sends this again whenever it changes."""

    version: int
    accounts: dict[str, Account | None]
    environment: dict[str, str]
    mailer: str | None
    spool: str | None
    boot_script: str | None


def finish(campus: Campus) -> str | None:
    """Do what needs the mounts, and return any fault. The service's join deadline limits it."""
    if script := campus.get("boot_script"):
        command = ["/usr/bin/env", script]  # `mounts` explains the `env`
        if status := subprocess.run(command, stdin=subprocess.DEVNULL, cwd="/").returncode:
            return f"its boot script {script} ended with status {status}"
    if mailer := campus.get("mailer"):
        mail.stand_in_for(mailer)
    return None
