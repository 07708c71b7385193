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
"""Once a call has taken this long, calls that are queued behind it fail."""
WAIT_AFTER_HANG_SECONDS = 0.2
"""A hurried caller waits this long for a kind of call that hung the last time."""
BACKOFF_SECONDS = 5.0
"""After a hang, calls fail for this long, so that those queued behind it do not hang in turn."""
IDLE_SECONDS = 300.0
MOST_RUNNING = 50
"""Past this many helpers, those that have been idle for longest are ended at once."""

_ERRORS = {kind.__name__: kind for kind in (Invalid, NotFound, Unavailable)}
# libdrmaa links jemalloc, which can be loaded late only if thread-local room was set aside.
_TUNABLES = "GLIBC_TUNABLES=glibc.rtld.optional_static_tls=16384"
# A virtual environment's Python has several names, and sudo's rule allows only this one.
_PYTHON = f"{sys.prefix}/bin/python" if sys.prefix != sys.base_prefix else sys.executable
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


class Helpers:
    """Every user's helper. A second one cancels jobs, so that a hung file keeps none running."""

    def __init__(
        self,
        open_channel: Callable[[str], "Channel"],
        idle_seconds: float = IDLE_SECONDS,
        most_running: int = MOST_RUNNING,
    ) -> None:
        self._open_channel = open_channel
        self._idle_seconds = idle_seconds
        self._most_running = most_running
        self._channels: dict[tuple[str, str], Channel] = {}  # by user and purpose

    def call(self, user: str, name: str, /, **arguments: Any) -> Any:
        # A session reports its own finished jobs as "done" or "failed". The one for `status`
        # submits nothing, so it answers for the queue alone, and "failed" can only mean Eqw.
        key = user, name if name in ("cancel", "status") else ""
        channel = self._channels.setdefault(key, self._open_channel(user))
        if not channel.is_running:
            self.reap(room=1)
        # `status` is never hurried: it waits only for qmaster, like any reading of the queue.
        return channel.call(name, arguments, _is_hurried.get() and name != "status")

    def reap(self, room: int = 0) -> None:
        """End the helpers that have long been idle, or that leave no room for so many more."""
        running = [each for each in list(self._channels.values()) if each.is_running]
        excess, now = len(running) + room - self._most_running, time.monotonic()
        for channel in sorted(running, key=lambda each: each.used_at):
            if excess > 0 or now - channel.used_at >= self._idle_seconds:
                excess -= channel.end_if_idle()

    def close(self) -> None:
        for channel in list(self._channels.values()):
            channel.close()


def channel_to(cell: Cell, user: str) -> "Channel":
    def start_with() -> tuple[list[str], dict[str, Any]]:
        sudo = [] if os.getuid() in (0, unix_account(user).pw_uid) else ["sudo", "-n", "-u", user]
        python = [_PYTHON, "-I", "-X", "utf8", "-m", "gridburst.grid.helper"]
        return (
            ["/usr/bin/env", *sudo, "/usr/bin/env", "-i", _TUNABLES, *python],
            {"user": user, "library": str(cell.settings.drmaa_library), "cell": cell.environment()},
        )

    return Channel(user, start_with, cell.settings.timeout)


class Channel:
    """Sends calls to one helper, one at a time, and starts it whenever it is not running.

    `start_with` gives the command, and the first line to send to it.
    """

    def __init__(
        self,
        user: str,
        start_with: Callable[[], tuple[list[str], dict[str, Any]]],
        timeout: float,
        *,
        slow_seconds: float = SLOW_SECONDS,
        backoff_seconds: float = BACKOFF_SECONDS,
    ) -> None:
        self._user = user
        self._start_with = start_with
        self._timeout = timeout
        self._slow_seconds = slow_seconds
        self._backoff_seconds = backoff_seconds
        self._condition = threading.Condition()
        self._busy_since: float | None = None
        self._running: _Process | None = None
        self._hung: _Process | None = None
        self._backoff_until = 0.0
        self._hurried_waits: dict[str, float] = {}  # in seconds, by kind of call
        self.used_at = time.monotonic()

    @property
    def is_running(self) -> bool:
        return self._running is not None

    def call(self, name: str, arguments: dict[str, Any], is_hurried: bool = False) -> Any:
        wait_seconds = self._hurried_waits.get(name, self._slow_seconds) if is_hurried else None
        self._acquire(self._slow_seconds if is_hurried else self._timeout)
        # The call runs in its own thread, so that it times out even if we stop waiting.
        outcome: Future[Any] = Future()
        thread = threading.Thread(target=self._serve, args=(name, arguments, outcome), daemon=True)
        try:
            thread.start()
        except RuntimeError:
            self._release()
            raise
        if not wait([outcome], wait_seconds).done:
            raise Unavailable(f"The helper that acts as {self._user} is slow to answer.")
        return outcome.result()

    def close(self) -> None:
        if running := self._running:
            running.end()

    def end_if_idle(self) -> bool:
        with self._condition:
            if self._busy_since is not None or not (running := self._running):
                return False
            self._running = None
        threading.Thread(target=running.end, daemon=True).start()
        return True

    def _acquire(self, within_seconds: float) -> None:
        give_up_at = time.monotonic() + within_seconds
        with self._condition:
            while self._busy_since is not None:
                left = min(self._busy_since + self._slow_seconds, give_up_at) - time.monotonic()
                if left <= 0:
                    raise Unavailable(
                        f"An earlier request of {self._user} is still waiting. Try again."
                    )
                self._condition.wait(left)
            if self._hung and (time.monotonic() < self._backoff_until or self._hung.holds_socket()):
                raise Unavailable(
                    f"The helper that acts as {self._user} hung, and is being replaced. Check "
                    "the file server, any JSV and sge_qmaster, and try again."
                )
            self._hung, self._busy_since = None, time.monotonic()

    def _release(self) -> None:
        with self._condition:
            self._busy_since, self.used_at = None, time.monotonic()
            self._condition.notify_all()

    def _serve(self, name: str, arguments: dict[str, Any], outcome: Future[Any]) -> None:
        began, discarded = time.monotonic(), None
        reply: dict[str, Any] = {}
        failure: Exception | None = None
        try:
            reply = self._exchange({"call": name, "arguments": arguments}, began + self._timeout)
            self._hurried_waits[name] = max(self._slow_seconds, 2 * (time.monotonic() - began))
            failure = _error_in(reply)
        except TimeoutError:
            self._hung = self._running
            self._backoff_until = time.monotonic() + self._backoff_seconds
            self._hurried_waits[name] = WAIT_AFTER_HANG_SECONDS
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
        # Discard the helper: its session may be broken, and its next line a stale reply.
        if reply.get("last") or (failure and not isinstance(failure, Invalid | NotFound)):
            discarded, self._running = self._running, None
        if discarded:
            discarded.hang_up()
        self._release()
        if failure:
            outcome.set_exception(failure)
        else:
            outcome.set_result(reply.get("value"))
        if discarded:
            discarded.end()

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
        self._socket, theirs = socket.socketpair()  # unlike a pipe, it takes a timeout
        weakref.finalize(self, self._socket.close)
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
        self._socket.settimeout(_seconds_until(deadline))
        self._socket.sendall(json.dumps(request).encode() + b"\n")
        received = bytearray()
        while not received.endswith(b"\n") and len(received) < MAX_REPLY_BYTES:
            self._socket.settimeout(_seconds_until(deadline))
            if not (chunk := self._socket.recv(2**16)):
                break
            received += chunk
        return dict(json.loads(received))

    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def holds_socket(self) -> bool:
        """Whether the helper or its qsub still holds the socket, as an unkillable process does.

        The process that we started may be only sudo, so its end proves nothing.
        """
        watched = select.poll()
        watched.register(self._socket, select.POLLRDHUP)
        return not watched.poll(0) or not self.has_ended()

    def hang_up(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)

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
