"""A test here that takes `client` or `channel` runs on both fronts."""

from contextlib import closing

import pytest

from tests.support.json_front import JsonChannel, json_client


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
