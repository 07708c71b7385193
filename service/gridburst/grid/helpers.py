"""Start and talk to the per-user helpers of `gridburst.grid.helper`."""

import json
import os
import pwd
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Any

from gridburst.core.errors import Invalid, NotFound, Unavailable
from gridburst.grid.cell import Cell

MAX_REPLY_BYTES = 16 * 1024 * 1024

_ERRORS = {kind.__name__: kind for kind in (Invalid, NotFound, Unavailable)}
# libdrmaa links jemalloc, which can be loaded late only if thread-local room was set aside.
_TUNABLES = "GLIBC_TUNABLES=glibc.rtld.optional_static_tls=16384"


def unix_account(user: str) -> pwd.struct_passwd:
    try:
        return pwd.getpwnam(user)
    except (KeyError, ValueError):
        raise Invalid(f"There is no Unix user {user!r} on the service's host.") from None


class HelperProcess:
    """One user's helper, started on first use and again whenever it has gone."""

    def __init__(self, cell: Cell, user: str) -> None:
        self._cell = cell
        self._user = user
        self._timeout = cell.settings.timeout
        self._lock = threading.Lock()
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    def call(self, name: str, /, **arguments: Any) -> Any:
        if not self._lock.acquire(timeout=self._timeout):
            raise Unavailable(f"Earlier requests of {self._user} are still waiting. Try again.")
        try:
            if not self._running or self._running[0].poll() is not None:
                self._start()
            return self._exchange({"call": name, "arguments": arguments})
        except Unavailable:
            self.close()  # its session may be broken, and its next line a stale reply
            raise
        finally:
            self._lock.release()

    def close(self) -> None:
        if not self._running:
            return
        (process, line), self._running = self._running, None
        line.close()
        # It ends by itself unless it is stuck. sudo passes SIGTERM on, but could not SIGKILL.
        for stop in (process.terminate, process.kill):
            with suppress(subprocess.TimeoutExpired):
                process.wait(timeout=1)
            with suppress(OSError):
                stop()

    def _start(self) -> None:
        self.close()
        uid = unix_account(self._user).pw_uid
        sudo = [] if os.getuid() in (0, uid) else ["sudo", "-n", "-u", self._user]
        python = [sys.executable, "-I", "-X", "utf8", "-m", "gridburst.grid.helper"]
        ours, theirs = socket.socketpair()  # unlike a pipe, it takes a timeout
        ours.settimeout(self._timeout)
        with theirs:
            process = subprocess.Popen(
                ["/usr/bin/env", *sudo, "/usr/bin/env", "-i", _TUNABLES, *python],
                env={"PATH": os.defpath},
                cwd="/",
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                start_new_session=True,
            )
        self._running = process, ours
        library = str(self._cell.settings.drmaa_library)
        self._exchange({"user": self._user, "library": library, "cell": self._cell.environment()})

    def _exchange(self, request: dict[str, Any]) -> Any:
        assert self._running
        _, line = self._running
        try:
            line.sendall(json.dumps(request).encode() + b"\n")
            with line.makefile("rb") as replies:
                reply = json.loads(replies.readline(MAX_REPLY_BYTES))
        except TimeoutError as error:
            raise Unavailable(
                f"DRMAA got no answer in {self._timeout} s. Is sge_qmaster up?"
            ) from error
        except (OSError, ValueError) as error:
            raise Unavailable(
                f"The helper that acts as {self._user} ended. Check that the service may run it "
                "with sudo; the service's log has its last words."
            ) from error
        if reply.get("last"):
            self.close()
        if "error" in reply:
            raise _ERRORS.get(reply["error"], Unavailable)(reply["message"])
        return reply["value"]
