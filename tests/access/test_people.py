"""Names, roles and keys in the store."""

import asyncio
import secrets

import pytest
from typer.testing import CliRunner

from riskline.access import keyring
from riskline.access.keyring import Keyring, create_key
from riskline.cli.keys import app
from riskline.domain import ids
from riskline.domain.cases import DAY, HOUR, EventKind
from riskline.domain.errors import NotFoundError, PermissionDeniedError, UnauthenticatedError
from riskline.domain.roles import Role
from riskline.store import keys, people, sessions
from riskline.store.log import events
from tests.support.stored import run_sql, verify

ISSUER = "https://id.example"


def sign_in(database, subject, name, role=Role.REVIEWER):
    """Returns a function that says whom the session is of by then."""
    session = sessions.New(secrets.token_bytes(32), ids.now() + HOUR)
    people.sign_in(database, people.Account(ISSUER, subject), name, role, session)
    return lambda issuer=ISSUER: sessions.person_of(database, session.digest, issuer)


def test_an_account_keeps_its_name_and_no_other_can_take_it(database):
    first = sign_in(database, "1", "first@bank")
    assert sign_in(database, "1", "married@bank")().name == "first@bank"
    with pytest.raises(PermissionDeniedError, match="belongs to another account"):
        sign_in(database, "2", "first@bank")
    assert first("https://another.example") is None

    people.unlink(database, "first@bank", "operator")
    assert sign_in(database, "2", "first@bank")().name == "first@bank"
    assert first() is None
    with pytest.raises(NotFoundError):
        people.unlink(database, "absent", "operator")
    assert [(event.kind, event.actor) for event in events.after(database, 0, 10)] == [
        (EventKind.SIGNED_IN, "first@bank"),
        (EventKind.SIGNED_IN, "first@bank"),
        (EventKind.KEY_REVOKED, "operator"),
        (EventKind.SIGNED_IN, "first@bank"),
    ]
    verify(database)


def test_the_latest_role_holds_in_every_session(database):
    earlier = sign_in(database, "1", "first", Role.ADMIN)
    sign_in(database, "1", "first", Role.AUDITOR)
    assert earlier().role is Role.AUDITOR
    people.shut_out(database, people.Account(ISSUER, "1"))
    assert earlier() is None


def test_a_sign_in_closes_even_a_replica_that_has_no_provider(database):
    assert asyncio.run(Keyring(database, open_without_keys=True).is_open())
    sign_in(database, "1", "first")
    assert not asyncio.run(Keyring(database, open_without_keys=True).is_open())


def test_under_four_eyes_a_key_gives_nobody_a_second_name(database):
    def caller(name, role):
        secret = create_key(database, name, role, "test")[1]
        ring = Keyring(database, open_without_keys=False, people_only=True)
        return asyncio.run(ring.caller(secret)).name

    sign_in(database, "1", "first@bank")
    assert caller("First@Bank", Role.ADMIN) == "first@bank"
    assert caller("payments", Role.SCORER) == "payments"
    for role in (Role.REVIEWER, Role.ADMIN):
        with pytest.raises(UnauthenticatedError, match="nobody has signed in there as first;"):
            caller("first", role)


def test_keys_commands_make_a_new_database_and_upgrade_no_other(database_url, monkeypatch):
    def run(*arguments):
        return CliRunner().invoke(app, [*arguments, "--database", database_url])

    monkeypatch.setattr(keyring, "FRESH_SECONDS", 0)
    create = ("create", "first", "--role", "admin")
    assert "The key expires at" in run(*create, "--expires-in-days", "90").stderr
    assert run(*create, "--expires-in-days", "0").exit_code == 2
    [(key_id, expiry)] = run_sql(database_url, "SELECT id, expire_time FROM api_keys")
    assert round((expiry - ids.now()) / DAY) == 90
    assert keys.Key("", b"", "", Role.ADMIN, 0, None, expiry).expiry[:10] in run("list").stdout

    run_sql(database_url, "UPDATE alembic_version SET version_num = '0009'")
    for command in (create, ("list",), ("revoke", key_id), ("unlink", "first")):
        assert "has format 0009" in str(run(*command).exception)
    assert run_sql(database_url, "SELECT version_num FROM alembic_version") == [("0009",)]
