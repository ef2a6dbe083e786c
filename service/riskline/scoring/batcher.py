"""Merges concurrent work into batches, with no timer."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

from riskline.domain import limits
from riskline.domain.errors import UnavailableError

Item = TypeVar("Item")
Result = TypeVar("Result")


class Batcher(Generic[Item, Result]):
    """Runs `process` on one worker thread. What arrives while it is busy is the next batch."""

    def __init__(
        self,
        process: Callable[[list[Item]], Sequence[Result | Exception]],
        most_rows: int = limits.ROWS_PER_CALL,
    ) -> None:
        self._process, self._most_rows = process, most_rows
        self._worker = ThreadPoolExecutor(max_workers=1)
        self._waiting: dict[asyncio.Future[Result], tuple[Item, int]] = {}
        self._draining: asyncio.Task[None] | None = None

    async def submit(self, item: Item, rows: int) -> Result:
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._waiting[future] = (item, rows)
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        try:
            return await future
        finally:
            # A caller who gave up must not leave work behind.
            self._waiting.pop(future, None)

    async def close(self) -> None:
        if self._draining is not None:
            await self._draining
        self._worker.shutdown()

    async def _drain(self) -> None:
        loop = asyncio.get_running_loop()
        while batch := self._take():
            results = await loop.run_in_executor(self._worker, self._run, list(batch.values()))
            for future, result in zip(batch, results, strict=True):
                if future.cancelled():
                    continue
                if isinstance(result, Exception):
                    future.set_exception(result)
                else:
                    future.set_result(result)

    def _run(self, items: list[Item]) -> Sequence[Result | Exception]:
        return each_alone_on_failure(self._process, items)

    def _take(self) -> dict[asyncio.Future[Result], Item]:
        batch: dict[asyncio.Future[Result], Item] = {}
        total = 0
        for future, (item, rows) in self._waiting.items():
            total += rows
            if batch and total > self._most_rows:
                break
            batch[future] = item
        for future in batch:
            del self._waiting[future]
        return batch


def each_alone_on_failure(
    process: Callable[[list[Item]], Sequence[Result | Exception]], items: list[Item]
) -> Sequence[Result | Exception]:
    try:
        return process(items)
    except UnavailableError as error:
        return [UnavailableError(*error.args) for _ in items]
    except Exception as error:
        if len(items) == 1:
            return [error]
        # One caller's item may be at fault, so each gets a run of its own.
        return [each_alone_on_failure(process, [item])[0] for item in items]
