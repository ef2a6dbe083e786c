"""What is believed of an identity provider, and of the settings that name it."""

import asyncio
import json
import time

import pytest
from joserfc import jws, jwt
from joserfc.jwk import OctKey, RSAKey

from riskline.access import oidc_settings
from riskline.access.oidc import Attempt, Provider
from riskline.domain.errors import (
    InvalidInputError,
    PermissionDeniedError,
    UnauthenticatedError,
    UnavailableError,
)
from tests.support.identity import ROLES, parameters, running_provider

CONSOLE = "https://console.example"
DISCOVERY = "/.well-known/openid-configuration"
KEY, OTHER_KEY = (RSAKey.generate_key(2048, {"kid": "one"}) for _ in "12")


def settings(**changes):
    usual = {
        "issuer": "https://id.example",
        "client_id": "riskline",
        "client_secret": "the-client-secret",
        "console_url": CONSOLE,
        "roles": ROLES,
        "roles_claim": "groups",
        "name_claim": "email",
        "scopes": "email",
        "session_minutes": 60,
    }
    return oidc_settings.from_options(**usual | changes)


@pytest.fixture(scope="module")
def shared_mock():
    with running_provider() as mock:
        mock.set_account("first", "analysts")
        yield mock


@pytest.fixture
def mock(shared_mock):
    shared_mock.faults.clear()
    return shared_mock


def begin(mock, **changes):
    client_id, secret = mock.register(CONSOLE)
    own = {"issuer": mock.issuer, "client_id": client_id, "client_secret": secret}
    provider, attempt = Provider(settings(**own | changes), "/sign-in/callback"), Attempt.of("a")
    back = mock.authorize(asyncio.run(provider.address_for(attempt)), "first")
    return lambda **other: asyncio.run(
        provider.claims(attempt._replace(**other), parameters(back)["code"])
    )


def reissue(mock, key=KEY, algorithm="RS256", **changes):
    def amend(reply):
        claims = json.loads(jws.extract_compact(reply["id_token"].encode()).payload)
        token = jwt.encode({"alg": algorithm, "kid": "one"}, claims | changes, key)
        return reply | {"id_token": token}

    mock.faults["/oauth2/token"] = amend
    mock.faults["/jwks"] = lambda _: {"keys": [KEY.as_dict(private=False)]}


def test_a_code_serves_once_and_only_with_its_verifier(mock):
    finish = begin(mock)
    with pytest.raises(UnauthenticatedError):
        finish(verifier=Attempt.of("b").verifier)
    assert finish()["sub"] == "first"
    with pytest.raises(UnauthenticatedError):
        finish()


@pytest.mark.parametrize(
    "fault",
    [
        {"nonce": "another"},
        {"aud": "another"},
        {"iss": "https://another.example"},
        {"exp": int(time.time()) - 120},
        {"sub": "a\0"},
        {"key": OTHER_KEY},
        {"key": OctKey.generate_key(256), "algorithm": "HS256"},
    ],
    ids=lambda fault: "-".join(fault),
)
def test_a_token_that_is_not_for_this_sign_in_is_refused(mock, fault):
    reissue(mock)
    assert begin(mock)()["sub"] == "first"
    reissue(mock, **fault)
    with pytest.raises(UnauthenticatedError):
        begin(mock)()


@pytest.mark.parametrize(
    "reply",
    [{"access_token": "a", "token_type": "Bearer"}, {"id_token": "a.b.c"}, {"id_token": 1}, []],
)
def test_a_reply_without_a_token_is_refused(mock, reply):
    mock.faults["/oauth2/token"] = lambda _: reply
    with pytest.raises(UnauthenticatedError):
        begin(mock)()


def test_a_provider_must_be_the_one_named_and_use_tls(mock, caplog):
    with pytest.raises(UnauthenticatedError):
        begin(mock, issuer=f"{mock.issuer}/")
    assert "check --oidc-issuer" in caplog.text
    with pytest.raises(UnavailableError):
        begin(mock, issuer=f"{mock.issuer}/absent")
    mock.faults[DISCOVERY] = lambda own: own | {"authorization_endpoint": "http://id.invalid/"}
    with pytest.raises(UnauthenticatedError):
        begin(mock)
    assert "authorization_endpoint is not an https URL" in caplog.text


def test_the_secret_is_not_shown_even_if_the_provider_repeats_it(mock, caplog):
    complaint = {"error": "invalid_client", "error_description": "not the-client-secret"}
    mock.faults["/oauth2/token"] = lambda _: complaint
    with pytest.raises(UnauthenticatedError) as refused:
        begin(mock, client_secret="the-client-secret")()
    assert "invalid_client" in caplog.text
    assert "the-client-secret" not in f"{caplog.text} {refused.value} {settings()}"


@pytest.mark.parametrize(
    ("claim", "claims", "role"),
    [
        ("groups", {"groups": ["staff", "audit", "analysts"]}, "reviewer"),
        ("groups", {"groups": "leads"}, "admin"),
        ("realm.roles", {"realm": {"roles": ["audit"]}}, "auditor"),
        ("https://bank.example/roles", {"https://bank.example/roles": ["audit"]}, "auditor"),
        ("groups", {"groups": ["admin", "Leads", "team-leads", ["leads"]]}, None),
        ("groups", {"groups": {"leads": False}}, None),
        ("groups", {}, None),
    ],
)
def test_only_a_listed_value_gives_a_role(claim, claims, role):
    assert settings(roles_claim=claim).role_in(claims) == role


def test_a_name_has_one_spelling_and_an_address_must_be_verified():
    assert settings().name_in({"email": "K@Bank", "email_verified": True}) == "k@bank"
    assert settings(name_claim="upn").name_in({"upn": "K"}) == "k"
    for claims in (
        {"email": "k@bank"},
        {"email": "k@bank", "email_verified": "false"},
        {"email": "\N{KELVIN SIGN}@bank", "email_verified": True},
        {"email_verified": True},
    ):
        with pytest.raises(PermissionDeniedError):
            settings().name_in(claims)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"client_secret": ""}, "needs RISKLINE_OIDC_CLIENT_SECRET"),
        ({"issuer": "", "roles": []}, "needs --oidc-issuer, --oidc-role"),
        ({"issuer": "http://id.example"}, "--oidc-issuer must be"),
        ({"console_url": "http://console.example"}, "--oidc-console-url must be"),
        ({"console_url": f"{CONSOLE}/desk"}, "no path"),
        ({"roles": ["scorer=staff"]}, "one of admin, reviewer, auditor"),
        ({"roles": ["admin="]}, "give ROLE=VALUE"),
    ],
)
def test_partial_or_unsafe_settings_are_refused(changes, message):
    with pytest.raises(InvalidInputError, match=message):
        settings(**changes)
