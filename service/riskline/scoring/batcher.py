"""Merges concurrent work into batches, with no timer."""

import asyncio
import queue
import threading
from collections.abc import Callable, Sequence, Sized
from typing import Generic, TypeVar

from riskline.domain.errors import UnavailableError

Item = TypeVar("Item", bound=Sized)
Result = TypeVar("Result")

# A smaller batch waits for the one in progress: a second thread would only take turns with it.
_ROWS_WORTH_A_THREAD = 200


class Batcher(Generic[Item, Result]):
    """Runs `process` on worker threads. What arrives while they are busy is the next batch.

    `process` may give None for items that must wait for the others. Those are run next.
    """

    def __init__(
        self,
        process: Callable[[list[Item]], Sequence[Result | Exception | None]],
        most_rows: int,
        threads: int = 1,
    ) -> None:
        self._process, self._most_rows, self._threads = process, most_rows, threads
        self._loop = asyncio.get_running_loop()
        self._waiting: list[tuple[asyncio.Future[Result], Item]] = []
        self._running: dict[int, list[tuple[asyncio.Future[Result], Item]]] = {}
        self._handed = queue.SimpleQueue[list[tuple[asyncio.Future[Result], Item]] | None]()
        self._scheduled, self._waiting_rows = False, 0
        self._workers = [threading.Thread(target=self._work, daemon=True) for _ in range(threads)]
        for worker in self._workers:
            worker.start()

    def submit(self, item: Item) -> asyncio.Future[Result]:
        """An item whose future is cancelled before its turn leaves no work behind."""
        future: asyncio.Future[Result] = self._loop.create_future()
        self._waiting.append((future, item))
        self._waiting_rows += len(item)
        if not self._scheduled and self._may_start():
            # Not at once, so that the calls which arrived together go together.
            self._scheduled = True
            self._loop.call_soon(self._hand_over)
        return future

    def fail_all(self, error: Callable[[], Exception]) -> None:
        """Answers every caller now. A batch in progress may still commit."""
        for batch in (self._waiting, *self._running.values()):
            for future, _ in batch:
                if not future.done():
                    future.set_exception(error())
        self._waiting, self._waiting_rows = [], 0

    async def close(self) -> None:
        for _ in self._workers:
            self._handed.put(None)
        for worker in self._workers:
            await asyncio.to_thread(worker.join)

    def _may_start(self) -> bool:
        enough = self._waiting_rows >= _ROWS_WORTH_A_THREAD
        return not self._running or (enough and len(self._running) < self._threads)

    def _hand_over(self) -> None:
        self._scheduled = False
        self._waiting = [entry for entry in self._waiting if not entry[0].done()]
        self._waiting_rows = sum(len(item) for _, item in self._waiting)
        while self._waiting and self._may_start():
            count = rows = 0
            for _, item in self._waiting:
                if count and rows + len(item) > self._most_rows:
                    break
                count, rows = count + 1, rows + len(item)
            self._waiting_rows -= rows
            batch, self._waiting = self._waiting[:count], self._waiting[count:]
            self._running[id(batch)] = batch
            self._handed.put(batch)

    def _work(self) -> None:
        while batch := self._handed.get():
            results: list[Result | Exception | None] = [None] * len(batch)
            while left := [index for index, result in enumerate(results) if result is None]:
                found = self._each_alone_on_failure([batch[index][1] for index in left])
                for index, result in zip(left, found, strict=True):
                    results[index] = result
            # One wake-up of the loop answers the whole batch.
            self._loop.call_soon_threadsafe(self._answer, batch, results)

    def _answer(
        self,
        batch: list[tuple[asyncio.Future[Result], Item]],
        results: list[Result | Exception | None],
    ) -> None:
        del self._running[id(batch)]
        self._hand_over()
        for (future, _), result in zip(batch, results, strict=True):
            if future.done():
                continue
            if isinstance(result, Exception):
                future.set_exception(result)
            elif result is not None:
                future.set_result(result)

    def _each_alone_on_failure(self, items: list[Item]) -> Sequence[Result | Exception | None]:
        try:
            return self._process(items)
        except UnavailableError as error:
            return [UnavailableError(*error.args) for _ in items]
        except Exception as error:
            if len(items) == 1:
                return [error]
            # One caller's item may be at fault, so each gets a run of its own.
            return [self._each_alone_on_failure([item])[0] for item in items]
