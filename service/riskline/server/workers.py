"""Several serving processes on the same ports, each replaced when it dies."""

import logging
import multiprocessing
import os
import signal
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import NamedTuple

from prometheus_client.multiprocess import mark_process_dead

from riskline.api.http.exposition import SHARED_FOLDER
from riskline.api.operations import DRAIN_SECONDS
from riskline.domain.errors import RisklineError
from riskline.server import process
from riskline.server.settings import Settings
from riskline.telemetry import logs

_log = logging.getLogger(__name__)

# A worker that cannot start is tried again no more often than this.
_SHORTEST_LIFE_SECONDS = 3.0


class _Worker(NamedTuple):
    process: BaseProcess
    report: Connection
    born: float


def supervise(
    settings: Settings,
    port: int,
    http_socket: socket.socket,
    announce: Callable[[process.Started], None],
) -> None:
    # gRPC and the runtimes keep threads, which do not survive a fork.
    context = multiprocessing.get_context("spawn")
    stop_asked, ask_stop = socket.socketpair()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: ask_stop.send(b"."))

    def spawn() -> _Worker:
        report, sender = context.Pipe(duplex=False)
        process = context.Process(target=_work, args=(settings, port, http_socket, sender))
        process.start()
        sender.close()
        _log.info("Worker started", extra={"fields": {"worker": process.pid}})
        return _Worker(process, report, time.monotonic())

    with tempfile.TemporaryDirectory(prefix="riskline-metrics-") as shared, stop_asked, ask_stop:
        os.environ[SHARED_FOLDER] = shared
        workers = [spawn() for _ in range(settings.workers)]
        try:
            # One that dies meanwhile is replaced like any other, since the rest may be serving.
            started = [report for worker in workers if (report := _await_start(worker))]
            if not started:
                raise RisklineError(
                    "every worker died while it started; the log has what they said"
                )
            announce(started[0])
            while stop_asked not in wait([stop_asked, *(w.process.sentinel for w in workers)]):
                for index, worker in enumerate(workers):
                    if not worker.process.is_alive():
                        _bury(worker, shared)
                        rest = worker.born + _SHORTEST_LIFE_SECONDS - time.monotonic()
                        if not wait([stop_asked], max(rest, 0)):
                            workers[index] = spawn()
        finally:
            _stop(workers, settings.shutdown_delay_seconds + DRAIN_SECONDS + 5)


def _await_start(worker: _Worker) -> process.Started | None:
    try:
        outcome: process.Started | RisklineError = worker.report.recv()
    except EOFError:
        return None
    if isinstance(outcome, RisklineError):
        raise outcome
    return outcome


def _bury(worker: _Worker, shared: str) -> None:
    fields = {"worker": worker.process.pid, "exit_code": worker.process.exitcode}
    _log.error("Worker died", extra={"fields": fields})
    # Its counts stay in the totals; its gauges go.
    mark_process_dead(worker.process.pid, shared)  # type: ignore[no-untyped-call]
    worker.report.close()


def _stop(workers: list[_Worker], patience: float) -> None:
    deadline = time.monotonic() + patience
    for worker in workers:
        worker.process.terminate()
    for worker in workers:
        worker.process.join(max(deadline - time.monotonic(), 0))
        worker.process.kill()


def _work(settings: Settings, port: int, http_socket: socket.socket, report: Connection) -> None:
    logs.configure(settings.log_format, every_call=settings.log_calls)
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    try:
        process.run(settings, port, http_socket, report.send)
    except RisklineError as error:
        _log.error("A worker cannot serve: %s", error)
        report.send(error)
        sys.exit(1)


def _stop_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
