"""Serve many small requests with few transactions."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

Item = TypeVar("Item")
Answer = TypeVar("Answer")

PAUSE_SECONDS = 0.25
MOST_ITEMS = 2000


class Batcher(Generic[Item, Answer]):
    """Handles a lone item at once, and together all that arrive during that and a short pause."""

    def __init__(self, handle: Callable[[Sequence[Item]], Sequence[Answer]]) -> None:
        self._handle = handle
        self._waiting: list[tuple[Item, asyncio.Future[Answer]]] = []
        self._worker: asyncio.Task[None] | None = None

    def submit(self, item: Item) -> asyncio.Future[Answer]:
        self._waiting.append((item, answer := asyncio.get_running_loop().create_future()))
        if not self._worker or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return asyncio.shield(answer)

    async def _work(self) -> None:
        while batch := self._waiting[:MOST_ITEMS]:
            del self._waiting[:MOST_ITEMS]
            try:
                answers = await asyncio.to_thread(self._handle, [item for item, _ in batch])
            except Exception as error:
                for _, future in batch:
                    future.set_exception(error)
            else:
                for (_, future), answer in zip(batch, answers, strict=True):
                    future.set_result(answer)
            await asyncio.sleep(PAUSE_SECONDS)
