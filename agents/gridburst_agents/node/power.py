"""Power the node off in time, whatever is stuck.

An orderly shutdown is never used: it can hang on NFS, and would let Grid Engine record the jobs
that it kills as having failed by themselves.
"""

import ctypes
import logging
import os
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

MAX_FLUSH_SECONDS = 5.0
RESET_SECONDS = 30
"""A kernel that has not cut the power this long after it was asked to is stuck in a driver."""

_RB_POWER_OFF = 0x4321FEDC
_MCL_CURRENT = 1

log = logging.getLogger("gridburst-node")


def flush_seconds(shutdown_seconds: float) -> float:
    """Return how long to let unwritten data reach its disk or file server before power-off."""
    return min(shutdown_seconds / 4, MAX_FLUSH_SECONDS)


class Step(NamedTuple):
    after_seconds: float
    act: Callable[[], object]


class Switch:
    """Runs each power-off step at its time after `turn_off`, even if earlier ones hang or fail.

    Each step's thread is started in advance, since by power-off jobs may have used up the memory or
    the process ids that a new thread needs.
    """

    def __init__(self, steps: Iterable[Step]) -> None:
        self._turned_off = threading.Event()
        for step in steps:
            threading.Thread(target=self._take, args=(step,), daemon=True).start()

    def turn_off(self, reason: str) -> None:
        self._turned_off.set()
        log.warning("powering off: %s", reason)

    def _take(self, step: Step) -> None:
        self._turned_off.wait()
        time.sleep(step.after_seconds)
        step.act()


def steps_off(shutdown_seconds: float) -> list[Step]:
    """Return the power-off steps for this machine.

    Kernel calls are used only if the node image's systemd unit asks for them. SysRq ignores
    namespaces, so in a sandbox or a container it would power off the host.
    """
    flush = flush_seconds(shutdown_seconds)
    if os.environ.get("GRIDBURST_POWER_OFF") == "kernel":
        return _through_the_kernel(flush)
    return [Step(0, lambda: _run("sync")), Step(flush, _run_poweroff_and_exit)]


def set_watchdog(seconds: float) -> None:
    """Have systemd kill the agent, and so power off, unless this is called again in that time."""
    if not (address := os.environ.get("NOTIFY_SOCKET")):
        return
    message = f"WATCHDOG_USEC={max(round(seconds * 1e6), 1)}"  # 0 would mean never
    with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.sendto(message.encode(), socket.MSG_DONTWAIT, address.replace("@", "\0", 1))


def _through_the_kernel(flush: float) -> list[Step]:
    """Return power-off steps that call the kernel directly: they start no program, read no disk."""
    libc = ctypes.CDLL(None)
    libc.mlockall(_MCL_CURRENT)  # or memory pressure would evict the code that they run
    reboot = libc.reboot
    return [
        Step(0, lambda: set_watchdog(flush + RESET_SECONDS + 1)),  # put the watchdog last
        Step(0, os.sync),
        Step(flush, lambda: reboot(_RB_POWER_OFF)),
        # This takes no lock that a stuck reboot(2) holds.
        Step(2 * flush, lambda: _sysrq("o")),
        # A reset waits for no device. The next boot has no agent, so the watchdog powers it off.
        Step(flush + RESET_SECONDS, lambda: _sysrq("b")),
    ]


def _sysrq(key: str) -> None:
    Path("/proc/sysrq-trigger").write_text(key)


def _run_poweroff_and_exit() -> None:
    try:
        _run("poweroff", "--force", "--no-sync")
    finally:
        os._exit(1)  # the agent's supervisor may still be able to power off


def _run(*command: str) -> None:
    subprocess.run(["/usr/bin/env", *command], check=False)  # `mounts` explains the `env`
