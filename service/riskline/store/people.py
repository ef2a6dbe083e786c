"""Those who sign in through the identity provider. One account has one name, for good."""

from typing import NamedTuple

import sqlalchemy as sa

from riskline.domain import ids
from riskline.domain.cases import Event, EventKind
from riskline.domain.errors import NotFoundError, PermissionDeniedError, quoted
from riskline.domain.roles import CASE_WORKERS, Role
from riskline.store import leases, sessions
from riskline.store.backends.database import Database
from riskline.store.log import events
from riskline.store.tables import people


class Account(NamedTuple):
    """What a provider never changes or gives to another, unlike an email address."""

    issuer: str
    subject: str


def names(database: Database) -> frozenset[str]:
    with database.read() as connection:
        return frozenset(connection.scalars(sa.select(people.c.name)))


def sign_in(
    database: Database, account: Account, claimed: str, role: Role, session: sessions.New
) -> None:
    """The `claimed` name counts only the first time. The role holds for all their sessions."""

    def change(connection: sa.Connection) -> None:
        known = _find(connection, account)
        name = known.name if known else claimed
        if known:
            connection.execute(sa.update(people).where(people.c.name == name), {"role": str(role)})
        elif connection.scalar(sa.select(people.c.name).where(people.c.name == name)):
            raise PermissionDeniedError(
                f"the name {name} belongs to another account; if that was yours, ask an admin to "
                "run riskline keys unlink"
            )
        else:
            row = {"name": name, "role": str(role), **account._asdict()}
            connection.execute(sa.insert(people), row)
        sessions.add(connection, session, person=name)
        if known and known.role in CASE_WORKERS and role not in CASE_WORKERS:
            leases.free_all(connection, name, actor=name, why=f"{name} is now an {role}.")
        note = f"{role}, as {quoted(account.subject, 255)} of {account.issuer}"
        events.append(connection, Event(EventKind.SIGNED_IN, ids.now(), name, note))

    database.write(change, alone=True)


def shut_out(database: Database, account: Account) -> None:
    """For someone who turns out to have no role any more."""

    def change(connection: sa.Connection) -> None:
        if known := _find(connection, account):
            sessions.end_all_of(connection, known.name)
            why = f"{known.name} has no role any more."
            leases.free_all(connection, known.name, actor=known.name, why=why)

    database.write(change, alone=True)


def unlink(database: Database, name: str, actor: str) -> None:
    """Ends their sessions, and leaves the name to the next account that claims it."""

    def change(connection: sa.Connection) -> None:
        sessions.end_all_of(connection, name)
        if not connection.execute(sa.delete(people).where(people.c.name == name)).rowcount:
            raise NotFoundError(f"nobody named {quoted(name)} has signed in by OpenID Connect")
        leases.free_all(connection, name, actor=actor, why=f"The account of {name} was unlinked.")
        note = f"link of {name} to their account at the identity provider"
        events.append(connection, Event(EventKind.KEY_REVOKED, ids.now(), actor, note))

    database.write(change, alone=True)


def _find(connection: sa.Connection, account: Account) -> sa.Row[str, str] | None:
    same = people.c.issuer == account.issuer, people.c.subject == account.subject
    return connection.execute(sa.select(people.c.name, people.c.role).where(*same)).first()
