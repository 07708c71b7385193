"""List this node's processes, and set the OOM scores of jobs."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

JOB_OOM_SCORE = 500
FIRST_USER_ID = 1000
NOBODY = 65534


class Process(NamedTuple):
    pid: int
    parent: int
    uid: int
    name: str

    @property
    def is_shepherd(self) -> bool:
        """Whether this is a running job's `sge_shepherd`. Jobs cannot fake one: root owns it."""
        return self.name.startswith("sge_shepherd") and self.uid == os.getuid()

    @property
    def is_a_users(self) -> bool:
        return self.uid >= FIRST_USER_ID and self.uid not in (NOBODY, os.getuid())


def list_processes() -> list[Process]:
    """List live processes from `/proc/*/status`: `stat` and `cmdline` can block on a stuck one."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # the process has just exited
            lines = (folder / "status").read_bytes().decode(errors="replace").split("\n")
            fields = dict(line.partition(":\t")[::2] for line in lines)
            if not fields["State"].startswith("Z"):
                pid, parent, uid = (int(fields[key].split()[0]) for key in ("Pid", "PPid", "Uid"))
                found.append(Process(pid, parent, uid, fields["Name"]))
    return found


def offer_jobs_to_oom_killer(processes: list[Process]) -> None:
    """Raise jobs' OOM scores, so that the kernel kills them before `sge_execd` or a shepherd.

    Lowering the daemon's score would not work, since every job would inherit it.
    """
    family = {process.pid for process in processes if process.is_shepherd}
    while children := {each.pid for each in processes if each.parent in family} - family:
        family |= children
    for process in processes:
        if process.pid in family and not process.is_shepherd:
            score = Path(f"/proc/{process.pid}/oom_score_adj")
            with suppress(OSError):
                if int(score.read_text()) < JOB_OOM_SCORE:
                    score.write_text(str(JOB_OOM_SCORE))
