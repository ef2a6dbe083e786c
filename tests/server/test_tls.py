import ssl
import urllib.request

import pytest
import trustme

from riskline.client import Client, InvalidInputError, Tls, UnavailableError
from tests.support.accounts import transaction
from tests.support.json_front import GET_MODEL, post
from tests.support.server import Server, refusal, riskline


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    home, ours, theirs = tmp_path_factory.mktemp("tls"), trustme.CA(), trustme.CA()
    ours.cert_pem.write_to_path(home / "ca")
    theirs.cert_pem.write_to_path(home / "other-ca")
    for name, authority in (("server", ours), ("client", ours), ("stranger", theirs)):
        issued = authority.issue_cert("127.0.0.1")
        issued.cert_chain_pems[0].write_to_path(home / name)
        issued.private_key_pem.write_to_path(home / f"{name}.key")
    return home


def serving(pem):
    return "--tls-cert", pem / "server", "--tls-key", pem / "server.key"


def test_tls_covers_both_ports_and_refuses_plaintext(pem, sqlite_url):
    with Server(sqlite_url, *serving(pem)) as server:
        assert server.connect(tls=Tls(pem / "ca")).score([transaction()])
        for tls in (None, Tls(), Tls(pem / "other-ca")):
            with pytest.raises(UnavailableError, match="check the TLS options"):
                server.connect(tls=tls).get_model()
        assert all(line.startswith("{") for line in server.log.splitlines())

        https = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=pem / "ca"))
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), https)
        with opener.open(server.http) as page:
            assert "Secure" in page.headers["set-cookie"]


def test_mutual_tls_admits_only_its_own_authoritys_clients(pem, sqlite_url):
    with Server(sqlite_url, *serving(pem), "--tls-client-ca", pem / "ca") as server:
        for tls in (None, Tls(pem / "ca"), Tls(pem / "ca", pem / "stranger", pem / "stranger.key")):
            with pytest.raises(UnavailableError):
                server.connect(tls=tls).score([transaction()])
        client = server.connect(tls=Tls(pem / "ca", pem / "client", pem / "client.key"))
        assert list(client.list_decisions()) == []

        flags = ["--tls-ca", pem / "ca", "--client-cert", pem / "client"]
        flags += ["--client-key", pem / "client.key", "--server", server.address]
        assert riskline("demo", "--count", 3, *flags).returncode == 0
        assert len(list(client.list_decisions())) == 3

        def over_http(name, path=GET_MODEL, method="POST"):
            context = ssl.create_default_context(cafile=pem / "ca")
            if name:
                context.load_cert_chain(pem / name, pem / f"{name}.key")
            return post(server, path, method=method, tls=context)

        assert over_http("client").status == 200
        assert "needs a client certificate" in over_http(None).json["message"]
        assert over_http(None, "/readyz", "GET").status == 200
        with pytest.raises((ssl.SSLError, ConnectionError)):
            over_http("stranger")


def test_wrong_pem_files_are_named(pem, sqlite_url):
    def serve(*flags):
        return refusal(riskline("serve", "--database", sqlite_url, *flags))

    assert "both --tls-cert and --tls-key" in serve("--tls-client-ca", pem / "ca")
    assert "its own unencrypted key" in serve(*serving(pem)[:3], pem / "client.key")
    with pytest.raises(InvalidInputError, match="absent"):
        Client(tls=Tls(pem / "absent"))
