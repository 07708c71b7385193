"""List this node's processes."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

FIRST_USER_ID = 1000
NOBODY = 65534


class Process(NamedTuple):
    pid: int
    parent: int
    uid: int
    name: str
    resident_kib: int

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
                resident = int(fields.get("VmRSS", "0").split()[0])  # kernel threads have none
                found.append(Process(pid, parent, uid, fields["Name"], resident))
    return found
