"""What went wrong in a tick. One failed step must not keep the others from running."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from gridburst.common.errors import GridburstError

log = logging.getLogger(__name__)


class Alarms:
    def __init__(self) -> None:
        self.messages: list[str] = []

    def raise_(self, message: str) -> None:
        if message not in self.messages:
            self.messages.append(message)

    @contextmanager
    def catching(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not isinstance(error, GridburstError):
                log.exception("A step of the tick failed.")
            self.raise_(describe(error))


def describe(error: Exception) -> str:
    if isinstance(error, GridburstError):
        return str(error)
    return f"A bug stopped part of the tick ({type(error).__name__}). See the log."
