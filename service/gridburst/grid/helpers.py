"""Start and talk to the per-user helpers of `gridburst.grid.helper`."""

import json
import os
import pwd
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Any

from gridburst.core.errors import Invalid, NotFound, Unavailable
from gridburst.grid.cell import Cell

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
        self._lock = threading.Lock()
        self._process: subprocess.Popen[str] | None = None

    def call(self, name: str, /, **arguments: Any) -> Any:
        if not self._lock.acquire(timeout=self._cell.settings.timeout):
            raise Unavailable(f"Earlier requests of {self._user} are still waiting. Try again.")
        try:
            if not self._process or self._process.poll() is not None:
                self._start()
            return self._exchange({"call": name, "arguments": arguments})
        except Unavailable:
            self.close()  # its session may be broken, and its next line a stale reply
            raise
        finally:
            self._lock.release()

    def close(self) -> None:
        if process := self._process:
            self._process = None
            _stop(process)
            with suppress(OSError, subprocess.TimeoutExpired):
                process.communicate(timeout=1)

    def _start(self) -> None:
        self.close()
        uid = unix_account(self._user).pw_uid
        sudo = [] if os.getuid() in (0, uid) else ["sudo", "-n", "-u", self._user]
        python = [sys.executable, "-I", "-X", "utf8", "-m", "gridburst.grid.helper"]
        self._process = subprocess.Popen(
            ["/usr/bin/env", *sudo, "/usr/bin/env", "-i", _TUNABLES, *python],
            env={"PATH": os.defpath},
            cwd="/",
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        library = str(self._cell.settings.drmaa_library)
        self._exchange({"user": self._user, "library": library, "cell": self._cell.environment()})

    def _exchange(self, request: dict[str, Any]) -> Any:
        process = self._process
        assert process and process.stdin and process.stdout
        deadline = threading.Timer(self._cell.settings.timeout, _stop, [process])
        deadline.start()
        try:
            print(json.dumps(request), file=process.stdin, flush=True)
            reply = json.loads(process.stdout.readline())
        except (OSError, ValueError) as error:
            raise Unavailable(
                f"The helper for {self._user} ended, or had no answer from Grid Engine in "
                f"{self._cell.settings.timeout} s. Check sge_qmaster and the service's sudo rule."
            ) from error
        finally:
            deadline.cancel()
        if "error" in reply:
            raise _ERRORS.get(reply["error"], Unavailable)(reply["message"])
        return reply["value"]


def _stop(process: subprocess.Popen[str]) -> None:
    # SIGTERM, because sudo passes that on to the helper, and could not pass on SIGKILL.
    with suppress(OSError):
        process.terminate()
