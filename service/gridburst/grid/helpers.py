"""Start and talk to the per-user helpers of `gridburst.grid.helper`."""

import json
import os
import pwd
import select
import signal
import socket
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from gridburst.common.errors import Invalid, NotFound, Unavailable
from gridburst.grid.cell import Cell

MAX_REPLY_BYTES = 16 * 1024 * 1024
SLOW_SECONDS = 3.0
"""Nobody waits behind a call that has taken this long."""
GLANCE_SECONDS = 0.2
"""A hurried caller waits this long for a kind of call that hung the last time."""
REST_SECONDS = 5.0
"""After a hang, calls fail for this long, so that those queued behind it do not hang in turn."""

_ERRORS = {kind.__name__: kind for kind in (Invalid, NotFound, Unavailable)}
# libdrmaa links jemalloc, which can be loaded late only if thread-local room was set aside.
_TUNABLES = "GLIBC_TUNABLES=glibc.rtld.optional_static_tls=16384"
_is_hurried = ContextVar("is_hurried", default=False)


def unix_account(user: str) -> pwd.struct_passwd:
    try:
        return pwd.getpwnam(user)
    except (KeyError, ValueError):
        raise Invalid(f"There is no Unix user {user!r} on the service's host.") from None


@contextmanager
def hurried() -> Iterator[None]:
    """Give up on a slow helper early, for a caller that serves everybody and will try again.

    The call raises `Unavailable` but goes on, until it ends or `grid.timeout` is up. If it
    ends, the next one of its kind is given twice as long as it took.
    """
    token = _is_hurried.set(True)
    try:
        yield
    finally:
        _is_hurried.reset(token)


class HelperProcess:
    """One user's helper. A second one cancels, so that hung files cannot keep a job running."""

    def __init__(self, cell: Cell, user: str) -> None:
        self._cell = cell
        self._user = user
        self._usual = Channel(user, self._start_with, cell.settings.timeout)
        self._cancelling = Channel(user, self._start_with, cell.settings.timeout)

    def call(self, name: str, /, **arguments: Any) -> Any:
        channel = self._cancelling if name == "cancel" else self._usual
        # `status` waits for qmaster alone, as every other look at the queue does.
        return channel.call(name, arguments, _is_hurried.get() and name != "status")

    def close(self) -> None:
        self._usual.close()
        self._cancelling.close()

    def _start_with(self) -> tuple[list[str], dict[str, Any]]:
        uid = unix_account(self._user).pw_uid
        sudo = [] if os.getuid() in (0, uid) else ["sudo", "-n", "-u", self._user]
        python = [sys.executable, "-I", "-X", "utf8", "-m", "gridburst.grid.helper"]
        library = str(self._cell.settings.drmaa_library)
        return (
            ["/usr/bin/env", *sudo, "/usr/bin/env", "-i", _TUNABLES, *python],
            {"user": self._user, "library": library, "cell": self._cell.environment()},
        )


class Channel:
    """Takes calls to one helper in turn, and starts it on first use and whenever it has gone.

    `start_with` gives the command, and the first line to send to it.
    """

    def __init__(
        self,
        user: str,
        start_with: Callable[[], tuple[list[str], dict[str, Any]]],
        timeout: float,
        *,
        slow_seconds: float = SLOW_SECONDS,
        backoff_seconds: float = REST_SECONDS,
    ) -> None:
        self._user = user
        self._start_with = start_with
        self._timeout = timeout
        self._slow_seconds = slow_seconds
        self._rest_seconds = backoff_seconds
        self._turn = threading.Condition()
        self._busy_since: float | None = None
        self._running: _Process | None = None
        self._hung: _Process | None = None
        self._rests_until = 0.0
        self._patience: dict[str, float] = {}

    def call(self, name: str, arguments: dict[str, Any], is_hurried: bool = False) -> Any:
        patience = self._patience.get(name, self._slow_seconds) if is_hurried else None
        self._take_turn(self._slow_seconds if is_hurried else self._timeout)
        # A thread of its own sees the call through, so it is timed out even if we stop waiting.
        outcome: Future[Any] = Future()
        attend = threading.Thread(target=self._attend, args=(name, arguments, outcome), daemon=True)
        try:
            attend.start()
        except RuntimeError:
            self._end_turn()
            raise
        if not wait([outcome], patience).done:
            raise Unavailable(f"The helper that acts as {self._user} is slow to answer.")
        return outcome.result()

    def close(self) -> None:
        if running := self._running:
            running.end()

    def _take_turn(self, within_seconds: float) -> None:
        give_up_at = time.monotonic() + within_seconds
        with self._turn:
            while self._busy_since is not None:
                left = min(self._busy_since + self._slow_seconds, give_up_at) - time.monotonic()
                if left <= 0:
                    raise Unavailable(
                        f"An earlier request of {self._user} is still waiting. Try again."
                    )
                self._turn.wait(left)
            if self._hung and (time.monotonic() < self._rests_until or self._hung.lingers()):
                raise Unavailable(
                    f"The helper that acts as {self._user} hung, and is being replaced. Check "
                    "the file server, any JSV and sge_qmaster, and try again."
                )
            self._hung, self._busy_since = None, time.monotonic()

    def _end_turn(self) -> None:
        with self._turn:
            self._busy_since = None
            self._turn.notify_all()

    def _attend(self, name: str, arguments: dict[str, Any], outcome: Future[Any]) -> None:
        began, spent = time.monotonic(), None
        reply: dict[str, Any] = {}
        failure: Exception | None = None
        try:
            reply = self._exchange({"call": name, "arguments": arguments}, began + self._timeout)
            self._patience[name] = max(self._slow_seconds, 2 * (time.monotonic() - began))
            failure = _error_in(reply)
        except TimeoutError:
            self._hung, self._rests_until = self._running, time.monotonic() + self._rest_seconds
            self._patience[name] = GLANCE_SECONDS
            failure = Unavailable(
                f"The helper that acts as {self._user} got no answer in {self._timeout} s. "
                "Is sge_qmaster up? A file server or a JSV may also hang."
            )
        except (OSError, ValueError):
            failure = Unavailable(
                f"The helper that acts as {self._user} ended. Check that the service may run it "
                "with sudo; the service's log has its last words."
            )
        except Exception as error:
            failure = error
        # Its session may be broken, and its next line a stale reply.
        if reply.get("last") or (failure and not isinstance(failure, Invalid | NotFound)):
            spent, self._running = self._running, None
        if spent:
            spent.hang_up()
        self._end_turn()
        if failure:
            outcome.set_exception(failure)
        else:
            outcome.set_result(reply.get("value"))
        if spent:
            spent.end()

    def _exchange(self, request: dict[str, Any], deadline: float) -> dict[str, Any]:
        if not self._running or self._running.has_ended():
            command, opening = self._start_with()
            self._running = _Process(command)
            if "error" in (greeting := self._running.exchange(opening, deadline)):
                return greeting
        return self._running.exchange(request, deadline)


class _Process:
    """A running helper, and the socket that is its standard input and output."""

    def __init__(self, command: list[str]) -> None:
        self._line, theirs = socket.socketpair()  # unlike a pipe, it takes a timeout
        weakref.finalize(self, self._line.close)
        with theirs:
            self._process = subprocess.Popen(
                command,
                env={"PATH": os.defpath},
                cwd="/",
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                start_new_session=True,
            )

    def exchange(self, request: dict[str, Any], deadline: float) -> dict[str, Any]:
        self._line.settimeout(_seconds_until(deadline))
        self._line.sendall(json.dumps(request).encode() + b"\n")
        received = bytearray()
        while not received.endswith(b"\n") and len(received) < MAX_REPLY_BYTES:
            self._line.settimeout(_seconds_until(deadline))
            if not (chunk := self._line.recv(2**16)):
                break
            received += chunk
        return dict(json.loads(received))

    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def lingers(self) -> bool:
        """Whether it or its qsub still holds the socket, as one does that no signal can end.

        The process that we started may be only sudo, so its end proves nothing.
        """
        watched = select.poll()
        watched.register(self._line, select.POLLRDHUP)
        return not watched.poll(0) or not self.has_ended()

    def hang_up(self) -> None:
        with suppress(OSError):
            self._line.shutdown(socket.SHUT_WR)

    def end(self) -> None:
        self.hang_up()
        # It ends by itself unless it is stuck. sudo passes SIGTERM on, but could not SIGKILL.
        for number in (signal.SIGTERM, signal.SIGKILL):
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(timeout=2)
                return
            with suppress(OSError):
                os.killpg(self._process.pid, number)


def _error_in(reply: dict[str, Any]) -> Exception | None:
    return _ERRORS.get(reply["error"], Unavailable)(reply["message"]) if "error" in reply else None


def _seconds_until(deadline: float) -> float:
    if (left := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    return left
