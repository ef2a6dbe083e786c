"""Commands as real processes, forked from one that has made their imports already.

The imports are most of what a short command costs, and the tests run over a thousand.
"""

import atexit
import multiprocessing
import os
import signal
import subprocess
import sys
from multiprocessing.reduction import DupFd
from pathlib import Path

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["tests.support.preloaded"])


class _Inherited:
    """A file descriptor, which the child has as a number of its own."""

    def __init__(self, file):
        self._file = file

    def __reduce__(self):
        return _detached, (DupFd(self._file.fileno()),)


def _detached(duplicate):
    return duplicate.detach()


def _become_riskline(arguments, env, cwd, stdout, stderr):
    from riskline.cli.app import main

    os.setsid()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for descriptor, standard in (stdout, 1), (stderr, 2):
        os.dup2(descriptor, standard)
        os.close(descriptor)
    # The old one remembers what kind of file it had.
    sys.stdout = os.fdopen(1, "w", closefd=False)
    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    sys.argv = ["riskline", *arguments]
    try:
        main()
    finally:
        atexit._run_exitfuncs()


class Forked:
    """As much of `subprocess.Popen` as the tests use. It leads a process group."""

    def __init__(self, arguments, *, env, cwd, stdout, stderr):
        self.args = arguments
        self._process = _FORKS.Process(
            target=_become_riskline,
            args=(
                arguments,
                env,
                Path(cwd or "").resolve(),
                _Inherited(stdout),
                _Inherited(stderr),
            ),
        )
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)
