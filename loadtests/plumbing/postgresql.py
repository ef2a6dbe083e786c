"""A PostgreSQL server of a test's or a benchmark's own, on loopback."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path
from typing import Self

import psycopg


def programs() -> Path | None:
    """The folder that holds initdb; Debian keeps it off PATH."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    return Path(found).resolve().parent if found else None


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as trial:
        return int(trial.getsockname()[1])


class Postgresql:
    def __init__(self, standby_of: "Postgresql | None" = None) -> None:
        self.port = free_port()
        self._folder = Path(tempfile.mkdtemp(prefix="riskline-postgresql-"))
        self._names = (f"test_{number}" for number in itertools.count())
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if os.getuid() == 0 else None
        if self._user:
            shutil.chown(self._folder, self._user)
        if standby_of:
            self._run(
                "pg_basebackup", "-R", "--no-sync", "-c", "fast", "-d", standby_of._url("postgres")
            )
        else:
            self._run(
                "initdb", "--username=riskline", "--auth=trust", "--encoding=UTF8", "--no-sync"
            )
        self.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if (self._folder / "data" / "postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self._folder)

    def start(self) -> None:
        # The server's own default is unsafe, so that only the service's setting can pass a test.
        options = f"-p {self.port} -h 127.0.0.1 -k '' -c synchronous_commit=off"
        self._run("pg_ctl", "start", "--wait", f"--log={self._folder}/log", "-o", options)

    def stop(self, mode: str = "immediate") -> None:
        """By default as a crash does: with no checkpoint, and recovery at the next start."""
        self._run("pg_ctl", "stop", "--wait", f"--mode={mode}")

    def promote(self) -> None:
        self._run("pg_ctl", "promote", "--wait")

    def require_standbys(self) -> None:
        """From now on, a commit waits for one."""
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute("ALTER SYSTEM SET synchronous_standby_names = '*'")
            connection.execute("SELECT pg_reload_conf()")

    def has_synchronous_standby(self) -> bool:
        with psycopg.connect(self._url("postgres")) as connection:
            states = connection.execute("SELECT sync_state FROM pg_stat_replication")
            return states.fetchall() == [("sync",)]

    def new_database(self, copy_of: str = "") -> str:
        """Both are URLs."""
        name, template = next(self._names), copy_of.rpartition("/")[2] or "DEFAULT"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return self._url(name)

    def _url(self, name: str) -> str:
        return f"postgresql://riskline@127.0.0.1:{self.port}/{name}"

    def _run(self, program: str, *arguments: str) -> None:
        result = subprocess.run(
            [Path(programs() or "", program), *arguments, f"--pgdata={self._folder}/data"],
            user=self._user,
            cwd=self._folder,
            capture_output=True,
            text=True,
            check=False,
        )
        assert result.returncode == 0, result.stdout + result.stderr
