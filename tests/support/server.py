"""A real `riskline serve` process on loopback."""

import os
import signal
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import grpc
from prometheus_client.parser import text_string_to_metric_families

from riskline.client import Client
from riskline.domain import limits
from tests.support.forked import Forked

RISKLINE = (sys.executable, "-m", "riskline")
PATIENCE = 90


def environment(extra=None):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("RISKLINE_")}
    return inherited | (extra or {})


def can_fork(command, env):
    """Other variables are read as Python or a library starts, so they need a new interpreter."""
    return command is None and all(name.startswith(("RISKLINE_", "XDG_")) for name in env or ())


def riskline(*arguments, env=None, command=None, cwd=None, **options):
    """Given a `command`, such as RISKLINE, it starts from nothing, as a user's does."""
    arguments = list(map(str, arguments))
    if options or not can_fork(command, env):
        return subprocess.run(
            [*(command or RISKLINE), *arguments],
            capture_output=True,
            encoding="utf-8",
            env=environment(env),
            cwd=cwd,
            timeout=3 * PATIENCE,
            check=False,
            **options,
        )
    with (
        tempfile.TemporaryFile("a+", encoding="utf-8") as stdout,
        tempfile.TemporaryFile("a+", encoding="utf-8") as stderr,
    ):
        process = Forked(arguments, env=environment(env), cwd=cwd, stdout=stdout, stderr=stderr)
        try:
            status = process.wait(3 * PATIENCE)
        finally:
            process.send_signal(signal.SIGKILL)
        stdout.seek(0)
        stderr.seek(0)
        return subprocess.CompletedProcess(arguments, status, stdout.read(), stderr.read())


def refusal(result):
    """The one-line message of a command that had to fail."""
    assert result.returncode != 0
    assert result.stdout == ""
    [message] = result.stderr.splitlines()
    return message


def eventually(condition):
    """Polls for a state that nothing announces, and returns it."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


class Server:
    def __init__(self, database, *arguments, env=None, command=None, cwd=None):
        self.database = database
        self._resources = ExitStack()
        self._log = self._resources.enter_context(tempfile.NamedTemporaryFile("a+"))  # noqa: SIM115
        ports = {"RISKLINE_PORT": "0", "RISKLINE_HTTP_PORT": "0", "RISKLINE_DATABASE": database}
        arguments = ["serve", *map(str, arguments)]
        reading, writing = os.pipe()
        self.stdout = self._resources.enter_context(os.fdopen(reading))
        with os.fdopen(writing, "w") as stdout:
            start = (
                partial(Forked, arguments)
                if can_fork(command, env)
                else partial(
                    subprocess.Popen, [*(command or RISKLINE), *arguments], process_group=0
                )
            )
            env = environment(ports | (env or {}))
            self.process = start(env=env, cwd=cwd, stdout=stdout, stderr=self._log)
        self.banner = ""
        for line in self.stdout:
            self.banner += line
            if " review list" in line:
                break
        assert "Riskline is ready." in self.banner, self.log
        shown = dict(line.split()[:2] for line in self.banner.splitlines() if line.startswith("  "))
        self.address, self.http = shown["gRPC"], shown["metrics"].removesuffix("/metrics")
        self.port = int(self.address.rpartition(":")[2])
        self.client = self.connect()
        self.channel = self._resources.enter_context(
            grpc.insecure_channel(self.address, limits.GRPC_OPTIONS)
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            self.kill()
        self._resources.close()

    @property
    def log(self):
        # By name, since a seek on the server's own descriptor would move where it writes.
        return Path(self._log.name).read_text()

    def connect(self, **options):
        options = {"retries": 0, "timeout": PATIENCE} | options
        return self._resources.enter_context(Client(self.address, **options))

    def kill(self):
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def stop(self):
        self.process.terminate()
        return self.process.wait(PATIENCE)

    def get(self, path):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            response = opener.open(self.http + path, timeout=PATIENCE)
        except urllib.error.HTTPError as refused:
            response = refused
        with response:
            return response.status, response.read().decode()

    def metric(self, name, **labels):
        """The sum of the matching series; None where there are none."""
        values = [
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics")[1])
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        ]
        return sum(values) if values else None
