"""How the Python client connects."""

import pytest

from riskline.client import Client, UnavailableError, _connection
from tests.support.casework import open_case
from tests.support.receiver import Receiver
from tests.support.relay import Relay
from tests.support.server import eventually


@pytest.fixture(scope="module")
def server(sqlite_server):
    return sqlite_server


def test_a_watcher_leaves_a_connection_that_has_died_in_silence(server, monkeypatch):
    sooner = [(name, 1000 if value == 10_000 else value) for name, value in _connection._OPTIONS]
    monkeypatch.setattr(_connection, "_OPTIONS", sooner)
    open_case(server.client)
    with Relay(server.port) as relay, Client(relay.address, retries=0) as client:
        events = client.watch_events()
        next(events)
        relay.silent = True
        with pytest.raises(UnavailableError, match="ping timeout"):
            list(events)


def test_calls_are_spread_over_a_names_addresses(server):
    one, two = Relay(server.port), Relay(server.port)
    with one, two, Client(f"ipv4:{one.address},{two.address}") as client:
        eventually(lambda: client.get_model() and b"ethereum" in one.carried)
        eventually(lambda: client.get_model() and b"ethereum" in two.carried)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "dns:///localhost"])
def test_loopback_is_reached_without_the_proxy(server, monkeypatch, host):
    with Receiver() as refusing:
        for name in ("no_proxy", "no_grpc_proxy", "grpc_proxy"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("https_proxy", refusing.url)
        with Client(f"{host}:{server.port}", retries=0) as client:
            assert client.get_model().name == "ethereum"
