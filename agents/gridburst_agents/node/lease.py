"""The lease timer, which powers the node off unless the service renews the lease."""

import threading
import time
from collections.abc import Callable


class Lease:
    """Calls `expire` when the lease ends, whatever the rest of the agent is doing.

    The service's time is mapped to the monotonic clock once, so that no later step of either
    machine's wall clock can stretch the lease.
    """

    def __init__(
        self, until: int, now: float, shutdown_seconds: int, expire: Callable[[], None]
    ) -> None:
        self.until = until
        self._origin = now - time.monotonic()
        self._shutdown_seconds = shutdown_seconds
        self._expire = expire
        self._changed = threading.Condition()
        threading.Thread(target=self._watch, daemon=True).start()

    def move_to(self, until: int) -> None:
        with self._changed:
            self.until = until
            self._changed.notify()

    def _watch(self) -> None:
        with self._changed:
            while (left := self.seconds_left()) > 0:
                self._changed.wait(left)
        self._expire()

    def seconds_left(self) -> float:
        """Return the seconds until power-off must begin."""
        return self.until - self._shutdown_seconds - (self._origin + time.monotonic())
