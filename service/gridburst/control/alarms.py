"""What went wrong in a tick. One failed step must not keep the others from running."""

from collections.abc import Iterator
from contextlib import contextmanager

from gridburst.core.errors import GridburstError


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
        except GridburstError as error:
            self.raise_(str(error))
