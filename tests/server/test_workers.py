"""The supervisor, while its workers start."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil

from tests.support.server import Server, eventually


def test_a_worker_killed_while_it_starts_is_replaced(sqlite_url):
    def our_workers():
        found = []
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                ours = process.environ().get("RISKLINE_DATABASE") == sqlite_url
                if ours and "spawn_main" in " ".join(process.cmdline()):
                    found.append(process.pid)
        return found

    with ThreadPoolExecutor(1) as pool:
        # A worker takes over a second to import what it needs, so this one has not reported.
        killed = pool.submit(lambda: os.kill(eventually(our_workers)[0], signal.SIGKILL))
        with Server(sqlite_url, "--workers", 2) as server:
            killed.result()
            eventually(lambda: server.metric("riskline_ready_workers") == 2)
            assert server.log.count("Worker died") == 1
            assert server.stop() == 0
