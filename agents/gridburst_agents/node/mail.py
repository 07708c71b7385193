"""Collect the mail that `sge_execd` sends for `qsub -m`. A node can reach no mail server."""

import logging
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from gridburst_agents.node.links import Unreachable

FOLDER = Path("/run/gridburst-mail")
MOST_CHARACTERS = 4000

# It is called as `mailer -s SUBJECT RECIPIENT`. Only root can write there, so jobs cannot send any.
_STAND_IN = f"""#!/bin/sh
draft=$(mktemp {FOLDER}/out/.XXXXXXXX) || exit
{{ printf '%s\\n' "$3" "$2"; cat; }} >"$draft" && mv "$draft" "{FOLDER}/out/$(date +%s%N)-$$"
"""

log = logging.getLogger("gridburst-node")


def stand_in_for(mailer: str) -> None:
    if Path(mailer).name in ("true", "false"):  # the site has turned mail off
        return
    try:
        (FOLDER / "out").mkdir(mode=0o700, parents=True)
        (program := FOLDER / "mailer").write_text(_STAND_IN)
        program.chmod(0o755)
        if not Path(mailer).exists():
            Path(mailer).touch()
        subprocess.run(["/usr/bin/env", "mount", "--bind", program, mailer], check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        log.warning("jobs' mail will be lost, since %s cannot be replaced: %s", mailer, error)


def relay(send: Callable[[dict[str, str]], None]) -> None:
    """Pass on each message, oldest first, for as long as the node runs."""
    while FOLDER.exists():
        time.sleep(1)
        with suppress(Unreachable):
            for file in sorted(FOLDER.glob("out/[0-9]*")):
                text = file.read_text(errors="replace")[:MOST_CHARACTERS]
                send(dict(zip(("to", "subject", "body"), text.split("\n", 2))))
                file.unlink()
