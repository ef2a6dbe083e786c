import sys

import pytest

from riskline.client import UnavailableError
from tests.support.accounts import CLEAR, transaction
from tests.support.server import PATIENCE, Server

# As a fatal CUDA error does, this fails one run and then every later one.
POISONED = """
from riskline.cli.app import main
from riskline.engines.onnx_engine import OnnxSession

call, broken = OnnxSession.call, []
def poisoned(self, inputs):
    if broken or (inputs["features"] == 666).any():
        broken.append(True)
        raise RuntimeError("an illegal memory access was encountered")
    return call(self, inputs)
OnnxSession.call = poisoned
main()
"""


def test_a_server_whose_engine_cannot_run_again_exits_with_a_failure(sqlite_url):
    with Server(sqlite_url, command=(sys.executable, "-c", POISONED)) as server:
        assert server.client.score([transaction()])
        with pytest.raises(UnavailableError):
            server.client.score([transaction(CLEAR | {"sent_tnx": 666})])
        assert server.process.wait(PATIENCE) != 0
        assert "illegal memory access" in server.log
