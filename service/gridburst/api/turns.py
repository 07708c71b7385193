"""Run the routes that call a user's helper in that user's own thread, one after another.

All other routes share a few threads, which requests that wait on a hung helper would fill.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar

from gridburst.auth.tokens import Caller
from gridburst.common.errors import TooOften

MOST_REQUESTS = 100
"""Of one user's that may be under way or waiting."""
LONGEST_WAIT_SECONDS = 60
"""A client that has waited much longer has gone, and would not learn of its job."""

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


@dataclass
class _Queue:
    thread: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(1))
    requests: int = 0


class Turns:
    """A queue for each user who has a request under way. Only the event loop touches it."""

    def __init__(self, longest_wait_seconds: float = LONGEST_WAIT_SECONDS) -> None:
        self._longest_wait_seconds = longest_wait_seconds
        self._queues: dict[str, _Queue] = {}

    async def run(self, user: str, work: Callable[[], Result]) -> Result:
        queue, arrived = self._queues.setdefault(user, _Queue()), time.monotonic()
        if queue.requests >= MOST_REQUESTS:
            raise TooOften(
                f"{MOST_REQUESTS} requests of {user} are waiting already. Try again shortly."
            )

        def unless_too_late() -> Result:
            if time.monotonic() - arrived > self._longest_wait_seconds:
                raise TooOften(
                    f"Earlier requests of {user} took too long, so nothing was done. Try again."
                )
            return work()

        queue.requests += 1
        try:
            return await asyncio.wrap_future(queue.thread.submit(unless_too_late))
        finally:
            queue.requests -= 1
            if not queue.requests:
                self._queues.pop(user).thread.shutdown(wait=False)


_usual, _cancelling = Turns(), Turns()


def in_turn(route: Callable[Arguments, Result]) -> Callable[Arguments, Awaitable[Result]]:
    """Mark a route that may call a helper. It must take a `caller` or a `visit`."""
    return _queued(route, _usual)


def in_turn_to_cancel(route: Callable[Arguments, Result]) -> Callable[Arguments, Awaitable[Result]]:
    """As `in_turn`, in a queue of its own, since cancelling has a helper of its own."""
    return _queued(route, _cancelling)


async def take_turn(caller: Caller, work: Callable[[], Result]) -> Result:
    return await _usual.run(caller.user, work)


def _queued(
    route: Callable[Arguments, Result], turns: Turns
) -> Callable[Arguments, Awaitable[Result]]:
    @wraps(route)
    async def queued(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        given: dict[str, Any] = kwargs
        caller = given["visit"].caller if "visit" in given else given["caller"]
        return await turns.run(caller.user, partial(route, *args, **kwargs))

    return queued
