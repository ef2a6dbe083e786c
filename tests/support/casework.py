"""Cases, keys and events, made through the product's own doors."""

from contextlib import closing

from riskline.access.keyring import create_key
from riskline.client import EventKind
from riskline.domain.roles import Role
from riskline.store.backends.database import Database
from tests.support.accounts import REVIEW, transaction


def open_case(client, **fields):
    [decision] = client.score([transaction(REVIEW, **fields)])
    return client.get_case(decision.case_id).case


def history(client, case):
    return [(kind(event), event.actor) for event in client.get_case(case.id).history]


def kind(event):
    return EventKind.Name(event.kind).removeprefix("EVENT_KIND_")


def make_keys(database_url, **roles):
    """Takes name=role, and returns each name's secret."""
    with closing(Database(database_url)) as database:
        return {n: create_key(database, n, Role(role), "test")[1] for n, role in roles.items()}
