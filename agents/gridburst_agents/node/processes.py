"""What runs on this node."""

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
        """Each running job has an `sge_shepherd`. A job cannot fake one, since they are root's."""
        return self.name.startswith("sge_shepherd") and self.uid == os.getuid()

    @property
    def is_a_users(self) -> bool:
        return self.uid >= FIRST_USER_ID and self.uid not in (NOBODY, os.getuid())


def list_processes() -> list[Process]:
    """Reads only `status`, since `stat` and `cmdline` can wait for a process that is stuck."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # it ended as we looked
            lines = (folder / "status").read_bytes().decode(errors="replace").split("\n")
            fields = dict(line.partition(":\t")[::2] for line in lines)
            if not fields["State"].startswith("Z"):
                pid, parent, uid = (int(fields[key].split()[0]) for key in ("Pid", "PPid", "Uid"))
                found.append(Process(pid, parent, uid, fields["Name"]))
    return found


def offer_jobs_to_oom_killer(processes: list[Process]) -> None:
    """Have the kernel end any job's process before `sge_execd` or a shepherd.

    Lowering the daemon's own score would not do, since every job would be born with it.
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
