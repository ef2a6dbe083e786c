"""A test here that takes `client` or `channel` runs on both fronts."""

from contextlib import closing

import pytest

from tests.support.json_front import JsonChannel, json_client
from tests.support.server import Server


@pytest.fixture(scope="module")
def sqlite_server(tmp_path_factory):
    """For modules to which the kind of store makes no difference."""
    with Server(f"sqlite:///{tmp_path_factory.mktemp('api')}/riskline.db") as running:
        yield running


@pytest.fixture(params=["grpc", "json"])
def front(request):
    return request.param


@pytest.fixture
def client(server, front):
    return server.client if front == "grpc" else json_client(server)


@pytest.fixture
def channel(server, front):
    if front == "grpc":
        yield server.channel
    else:
        with closing(JsonChannel(server)) as opened:
            yield opened
