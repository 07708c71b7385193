"""Run this node's `sge_execd`, and restart it whenever it exits."""

from __future__ import annotations

import logging
import os
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

STOP_SECONDS = 10
START_SECONDS = 120
STEADY_SECONDS = 60
"""After this long running, the daemon counts as healthy and its exit count is reset."""
MAX_PAUSE_SECONDS = 60
ENDS_FOR_A_FAULT = 5

# The shell drops the agent's protection from the OOM killer, which jobs would inherit. It also
# searches PATH, which could block every thread if Python did it (see `mounts`).
_COMMAND = ("/bin/sh", "-c", "echo 0 >/proc/self/oom_score_adj; exec sge_execd")

log = logging.getLogger("gridburst-node")


def own_programs(root: Path) -> list[str]:
    """Return the folders of a Grid Engine's programs for this machine. It may have others' too."""
    machine = os.uname().machine
    names = {"x86_64": ("amd64",), "aarch64": ("arm64", "aarch64")}.get(machine, (machine,))
    return sorted(str(folder) for name in names for folder in root.glob(f"bin/*lx*-{name}"))


class Execd:
    def __init__(self, cell: dict[str, str], clock: Callable[[], float] = time.monotonic) -> None:
        self._cell = cell
        self._clock = clock
        self._environment: dict[str, str] | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._start_at = 0.0  # when the running daemon started, or when the next one may
        self._ends = 0  # consecutive exits
        self._spool: Path | None = None
        self.fault: str | None = None

    @property
    def started(self) -> bool:
        return self._environment is not None

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def spool(self) -> Path | None:
        """Return the daemon's spool directory, or None until the daemon has been seen in it."""
        self._spool = self._working_folder() or self._spool
        return self._spool

    def start(self, variables: dict[str, str]) -> None:
        # The cell may be on a mount, so its binaries cannot be listed any earlier.
        binaries = own_programs(Path(self._cell["SGE_ROOT"]))
        path = os.pathsep.join([*binaries, "/usr/local/bin", "/usr/sbin", "/usr/bin", "/bin"])
        # Jobs inherit this environment. SGE_ND keeps the daemon in the foreground, as our child.
        self._environment = variables | self._cell | {"PATH": path, "SGE_ND": "1"}
        self._spawn()

    def keep_running(self) -> None:
        """Restart the daemon if it has exited. Jobs survive under their shepherds meanwhile."""
        if not self._process:
            if self.started and self._clock() >= self._start_at:
                self._spawn()
        elif (status := self._process.poll()) is not None:
            self._back_off(f"by signal {-status}" if status < 0 else f"with status {status}")
        elif folder := self._working_folder():
            self._spool = folder
            if self._clock() - self._start_at >= STEADY_SECONDS:
                self._ends, self.fault = 0, None
        elif self._spool and self._clock() - self._start_at >= START_SECONDS:
            # Only a restart is timed here. The first start has the service's join deadline.
            self._process.kill()
            self._back_off(f"by being killed, as it had not started in {START_SECONDS} s")

    def stop(self) -> None:
        """Stop the daemon cleanly, so that qmaster sends no job to a host that is powering off."""
        if self._process:
            self._process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(STOP_SECONDS)

    def _spawn(self) -> None:
        self._start_at = self._clock()
        try:
            self._process = subprocess.Popen(
                _COMMAND, env=self._environment, cwd="/", stdin=subprocess.DEVNULL
            )
        except OSError as error:
            self._back_off(f"before it began ({error.strerror})")

    def _back_off(self, how: str) -> None:
        pause = min(2**self._ends, MAX_PAUSE_SECONDS)
        self._process, self._start_at, self._ends = None, self._clock() + pause, self._ends + 1
        log.warning("sge_execd ended %s, and starts again in %d s", how, pause)
        if self._ends >= ENDS_FOR_A_FAULT:
            self.fault = f"its sge_execd ended {self._ends} times in a row, last {how}"

    def _working_folder(self) -> Path | None:
        """Return the daemon's working directory, which is its spool once qmaster has named that."""
        with suppress(OSError):
            if self._process and (folder := Path(f"/proc/{self._process.pid}/cwd").readlink()).name:
                return folder
        return None
