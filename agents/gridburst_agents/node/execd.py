"""This node's `sge_execd`."""

import os
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

STOP_SECONDS = 10


class Execd:
    def __init__(self, cell: dict[str, str]) -> None:
        self._cell = cell
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def started(self) -> bool:
        return self._process is not None

    @property
    def died(self) -> bool:
        return self._process is not None and self._process.poll() is not None

    @property
    def busy(self) -> bool:
        """Each running job has an `sge_shepherd`. A job cannot fake one, since they are root's."""
        return any(map(_is_our_shepherd, Path("/proc").glob("[0-9]*/status")))

    def start(self, host: str) -> None:
        socket.sethostname(host)
        # Looked for only now, since the cell may be on a mount.
        binaries = sorted(map(str, Path(self._cell["SGE_ROOT"]).glob("bin/*/")))
        path = os.pathsep.join([*binaries, "/usr/local/bin", "/usr/sbin", "/usr/bin", "/bin"])
        # Jobs inherit this environment. SGE_ND keeps the daemon in the foreground, as our child.
        environment = self._cell | {"PATH": path, "SGE_ND": "1"}
        self._process = subprocess.Popen(["sge_execd"], env=environment, stdin=subprocess.DEVNULL)

    def leave_if_idle(self) -> bool:
        """Sign off, so that qmaster sends nothing to a host that is about to vanish.

        If a job has slipped in meanwhile, the daemon is started again and takes it back.
        """
        if self._process:
            self._process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(STOP_SECONDS)
        if busy := self.busy:
            self.start(socket.gethostname())
        return not busy


def _is_our_shepherd(status: Path) -> bool:
    try:
        text = status.read_bytes()
    except OSError:  # it ended as we looked
        return False
    return text.startswith(b"Name:\tsge_shepherd") and b"\nUid:\t%d\t" % os.getuid() in text
