"""Forms that are safe to send twice, and that always end in a redirect.

Each form carries a random `once`. A repeat of the same body from the same browser waits for the
first, and gets its answer. What the next page is to show, such as a refusal beside what was typed,
waits for it in memory. Only the event loop touches any of this.
"""

import asyncio
import hashlib
import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from cachetools import TTLCache
from fastapi import Response

from gridburst.common.errors import GridburstError
from gridburst.common.units import HOUR, MINUTE

MOST_ANSWERS = 10_000
MOST_FLASH_BYTES = 64 * 1024 * 1024


@dataclass(frozen=True, slots=True)
class Flash:
    """What the page at `path` is to show, once."""

    path: str
    error: GridburstError | None = None
    values: Mapping[str, Any] = field(default_factory=dict)
    typed: Mapping[str, str] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return 1000 + sum(len(name) + len(text) for name, text in self.typed.items())


@dataclass(frozen=True, slots=True)
class Answer:
    response: Response
    flash: Flash | None = None


class AskFirst(Exception):
    """What the form would do cannot be undone. It is shown again, to be sent with `sure`."""

    def __init__(self, question: str, yes: str) -> None:
        self.question, self.yes = question, yes


class Forms:
    def __init__(self) -> None:
        self.flashes: TTLCache[str, Flash]
        self.flashes = TTLCache(MOST_FLASH_BYTES, HOUR, getsizeof=lambda flash: flash.size)
        """By the browser's cookie."""
        self._answers: TTLCache[bytes, asyncio.Future[Answer]] = TTLCache(MOST_ANSWERS, 10 * MINUTE)

    async def once(self, request: bytes, handle: Callable[[], Awaitable[Answer]]) -> Answer:
        """Handle a form, unless the same one has succeeded or is under way."""
        key = hashlib.sha256(request).digest()
        if (answer := self._answers.get(key)) is None:
            answer = self._answers[key] = asyncio.ensure_future(handle())
        is_final = False
        try:
            done = answer.result() if answer.done() else await asyncio.shield(answer)
            is_final = not (done.flash and (done.flash.error or done.flash.typed))
            return done
        finally:
            if answer.done() and not is_final:
                self._answers.pop(key, None)


def local_path(text: object) -> str:
    """Return a path that a form gave, unless it could lead to another site."""
    return text if isinstance(text, str) and re.fullmatch(r"/(\w[!-~]*)?", text) else "/"
