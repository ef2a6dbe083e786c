"""Servers that a script starts on loopback, and stops again."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path

import psutil

from loadtests.plumbing import metrics, networks, postgresql
from loadtests.plumbing.channel import Endpoint
from loadtests.plumbing.generator import Load, Result, offer
from loadtests.plumbing.traffic import Traffic
from riskline.client import Client, Model
from riskline.domain.errors import UnavailableError

TOOLS = networks.ROOT / ".tools"
_START_SECONDS, _STOP_SECONDS = 120, 30
_SPARE_DISK_GIB = 2


@dataclass(frozen=True)
class Server:
    endpoint: Endpoint
    process: psutil.Process
    metrics_url: str = ""

    def offer(self, traffic: Traffic, load: Load) -> Result:
        return offer(self.endpoint, traffic, load, self.cpu_seconds)

    def cpu_seconds(self) -> float:
        return self._with_workers(lambda process: sum(process.cpu_times()[:2]))

    def memory_mib(self) -> float:
        return self._with_workers(lambda process: process.memory_info().rss) / 2**20

    def decisions(self) -> float:
        return metrics.total(self.metrics_url, metrics.DECISIONS)

    def model(self) -> Model:
        with Client(self.endpoint.address) as client:
            return client.get_model()

    def require_alive(self) -> None:
        if self.process.status() == psutil.STATUS_ZOMBIE:
            raise UnavailableError(f"the server at {self.endpoint.address} has died")

    def _with_workers(self, read: Callable[[psutil.Process], float]) -> float:
        self.require_alive()
        return sum(map(read, [self.process, *self.process.children(recursive=True)]))


class Store(StrEnum):
    SQLITE = "sqlite"
    POSTGRESQL = "postgresql"

    @property
    def label(self) -> str:
        return "SQLite" if self is Store.SQLITE else "PostgreSQL"

    @contextmanager
    def new_database(self) -> Iterator[str]:
        if self is Store.SQLITE:
            with scratch() as folder:
                yield f"sqlite:///{folder}/riskline.db"
        elif not postgresql.programs():
            raise UnavailableError(
                "PostgreSQL is not installed; install it, or give --store sqlite"
            )
        else:
            with postgresql.Postgresql() as server:
                yield server.new_database()


@contextmanager
def scratch() -> Iterator[Path]:
    """Not the system's temporary folder, which may be in memory, where a sync costs nothing."""
    TOOLS.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="loadtest-", dir=TOOLS) as folder:
        yield Path(folder)


@contextmanager
def riskline(bundle: Path, flags: Sequence[str] = (), database: str = "") -> Iterator[Server]:
    with scratch() as folder:
        port, http_port = free_ports(2)
        command = [sys.executable, "-m", "riskline"]
        settings = {"RISKLINE_DATABASE": database or f"sqlite:///{folder}/riskline.db"}
        settings["PYTHONPATH"] = str(networks.ROOT / "service")
        command += ["serve", f"--port={port}", f"--http-port={http_port}"]
        # Naming the shipped model of totals would give it the deposits too.
        command += [f"--model={bundle}"] * (bundle != networks.SHIPPED)
        with started([*command, *flags], port, settings, ready="Riskline is ready.") as server:
            yield replace(server, metrics_url=f"http://127.0.0.1:{http_port}/metrics")


@contextmanager
def empty() -> Iterator[Server]:
    [port] = free_ports(1)
    command = [sys.executable, "-m", "loadtests.plumbing.empty_server", str(port)]
    with started(command, port, {}, ready="Ready") as server:
        yield server


def require_disk_space() -> None:
    if shutil.disk_usage(TOOLS).free < _SPARE_DISK_GIB * 2**30:
        raise UnavailableError(
            f"under {_SPARE_DISK_GIB} GiB is free in {TOOLS}; make room or shorten the run"
        )


def free_ports(count: int) -> list[int]:
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [listening.getsockname()[1] for listening in sockets]
    for listening in sockets:
        listening.close()
    return ports


@contextmanager
def started(
    command: Sequence[str], port: int, settings: Mapping[str, str], *, ready: str
) -> Iterator[Server]:
    """Waits until the command has printed `ready`."""
    with tempfile.NamedTemporaryFile("a") as log:
        process = subprocess.Popen(
            command,
            stdout=log,
            stderr=log,
            env=_environment(settings),
            cwd=networks.ROOT,
            start_new_session=True,
        )
        try:
            deadline = time.monotonic() + _START_SECONDS
            while ready not in Path(log.name).read_text():
                if process.poll() is not None or time.monotonic() > deadline:
                    last = Path(log.name).read_text().strip().rpartition("\n")[2]
                    raise UnavailableError(f"a server did not start: {last}")
                time.sleep(0.05)
            yield Server(Endpoint(f"127.0.0.1:{port}"), psutil.Process(process.pid))
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(_STOP_SECONDS)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def wait_for_page(server: Server, url: str) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while time.monotonic() < deadline:
        server.require_alive()
        with suppress(OSError), metrics.direct().open(url, timeout=_START_SECONDS):
            return
        time.sleep(0.05)
    raise UnavailableError(f"{url} did not become ready in {_START_SECONDS} s")


def _environment(settings: Mapping[str, str]) -> dict[str, str]:
    """A deployment's own settings must not reach a server that is there to be flooded."""
    inherited = os.environ.items()
    return {k: v for k, v in inherited if not k.startswith(("RISKLINE_", "MLSERVER_"))} | {
        **settings
    }
