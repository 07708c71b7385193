"""This node's `sge_execd`."""

import os
import socket
import subprocess
from pathlib import Path


class Execd:
    def __init__(self, host: str, cell: dict[str, str]) -> None:
        socket.sethostname(host)
        binaries = sorted(map(str, Path(cell["SGE_ROOT"]).glob("bin/*/")))
        path = os.pathsep.join([*binaries, "/usr/local/bin", "/usr/sbin", "/usr/bin", "/bin"])
        # Jobs inherit this environment. SGE_ND keeps the daemon in the foreground, as our child.
        self._process = subprocess.Popen(
            ["sge_execd"], env=cell | {"PATH": path, "SGE_ND": "1"}, stdin=subprocess.DEVNULL
        )

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    @property
    def busy(self) -> bool:
        """Each running job has an `sge_shepherd`, whose parent is the daemon."""
        return any(_is_shepherd_of(self._process.pid, f) for f in Path("/proc").glob("[0-9]*/stat"))


def _is_shepherd_of(parent: int, stat: Path) -> bool:
    try:
        name, _, rest = stat.read_bytes().rpartition(b") ")
    except OSError:  # it ended as we looked
        return False
    return b"(sge_shepherd" in name and int(rest.split()[1]) == parent
