import asyncio
import threading

from riskline.scoring.batcher import Batcher


class HeldWorker:
    """Doubles numbers, and holds its first batch until it is released."""

    def __init__(self):
        self.batches, self.busy, self.release = [], threading.Event(), threading.Event()

    def __call__(self, items):
        self.busy.set()
        self.release.wait()
        items = [item[0] for item in items]
        self.batches.append(items)
        if "bad" in items:
            raise ValueError("bad item")
        return [2 * item for item in items]


def behind_a_busy_worker(items, *, rows=1, cancel=None):
    async def run():
        batcher = Batcher(worker, 10_000)
        first = batcher.submit([0])
        await asyncio.to_thread(worker.busy.wait)
        tasks = [batcher.submit([item] * rows) for item in items]
        await asyncio.to_thread(int)
        if cancel is not None:
            tasks[cancel].cancel()
            await asyncio.wait([tasks[cancel]])
        worker.release.set()
        results = await asyncio.gather(first, *tasks, return_exceptions=True)
        await batcher.close()
        return results[1:]

    worker = HeldWorker()
    return asyncio.run(run()), worker.batches[1:]


def test_what_arrives_during_a_batch_is_the_next_batch():
    assert behind_a_busy_worker([1, 2, 3]) == ([2, 4, 6], [[1, 2, 3]])


def test_a_batch_stops_at_the_row_limit():
    assert behind_a_busy_worker([1, 2, 3], rows=5000) == ([2, 4, 6], [[1, 2], [3]])


def test_a_cancelled_caller_leaves_no_work_behind():
    results, batches = behind_a_busy_worker([1, 2, 3], cancel=1)
    assert (results[::2], batches) == ([2, 6], [[1, 3]])


def test_an_item_that_fails_fails_alone():
    (one, bad, three), _ = behind_a_busy_worker([1, "bad", 3])
    assert (one, type(bad), three) == (2, ValueError, 6)
