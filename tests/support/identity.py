"""`oidc-provider-mock` on loopback, made to check PKCE, which it does not do itself."""

import os
import threading
from contextlib import contextmanager
from operator import attrgetter
from unittest.mock import patch
from urllib.parse import parse_qsl, urlsplit

import flask
import oidc_provider_mock
import requests
from authlib.oauth2 import OAuth2Request
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from joserfc.jwk import RSAKey
from oidc_provider_mock._app import OpenIDCode
from werkzeug.serving import make_server

ROLES = ["admin=leads", "reviewer=analysts", "auditor=audit"]


class IdentityProvider:
    def __init__(self):
        self.app = oidc_provider_mock.app(require_client_registration=True, require_nonce=True)
        self.app.before_request(self._check_verifier)
        self.app.after_request(self._amend)
        # By path: what to make of its JSON reply.
        self.faults, self._challenges = {}, {}
        self.server = make_server("127.0.0.1", 0, self.app, threaded=True)
        # To a browser, this is another site than 127.0.0.1.
        self.issuer = f"http://localhost:{self.server.server_port}"

    def register(self, console_url):
        body = {"redirect_uris": [f"{console_url}/sign-in/callback"]}
        client = self.app.test_client().post("/oauth2/clients", json=body).json
        return client["client_id"], client["client_secret"]

    def set_account(self, subject, *groups, **claims):
        usual = {"email": f"{subject}@bank.example", "email_verified": True, "groups": groups}
        self.app.test_client().put(f"/users/{subject}", json=usual | claims)

    def authorize(self, address, subject):
        """Signs in at the provider, and returns the address that it sends the browser to."""
        assert address.startswith(self.issuer)
        return requests.post(address, {"sub": subject}, allow_redirects=False).headers["location"]

    def _check_verifier(self):
        form = flask.request.form
        if flask.request.path == "/oauth2/token":
            proof = ("S256", create_s256_code_challenge(form["code_verifier"]))
            if proof != self._challenges.get(form["code"]):
                return {"error": "invalid_grant"}, 400
        return None

    def _amend(self, response):
        asked = flask.request.args
        if code := parameters(response.location or "").get("code"):
            self._challenges[code] = asked["code_challenge_method"], asked["code_challenge"]
        if fault := self.faults.get(flask.request.path):
            response = flask.jsonify(fault(response.json))
        # Its pages name a style sheet on the internet, which no browser of ours may fetch.
        if response.mimetype == "text/html":
            response.set_data(response.get_data(as_text=True).replace("https://", "data:,"))
        return response


def parameters(address):
    return dict(parse_qsl(urlsplit(address).query))


@contextmanager
def _on_todays_authlib():
    """The mock's release uses names that Authlib 1.10 has replaced."""

    def config(code):
        return code.get_jwt_config(None)

    def client_claims(code, client):
        return {"iss": config(code)["iss"], "aud": client.get_client_id()}

    with (
        patch.multiple(
            OAuth2Request,
            create=True,
            redirect_uri=property(attrgetter("payload.redirect_uri")),
            data=property(attrgetter("payload.data")),
        ),
        patch.multiple(
            OpenIDCode,
            get_client_claims=client_claims,
            resolve_client_private_key=lambda code, *_, **__: RSAKey.import_key(
                config(code)["key"]
            ),
        ),
    ):
        yield


@contextmanager
def running_provider():
    provider = IdentityProvider()
    threading.Thread(target=provider.server.serve_forever, args=(0.05,), daemon=True).start()
    with patch.dict(os.environ, no_proxy="localhost,127.0.0.1"), _on_todays_authlib():
        try:
            yield provider
        finally:
            provider.server.shutdown()
            provider.server.server_close()
