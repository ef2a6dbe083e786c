"""Changes that can clear more. Under four eyes, two admins must each ask for one."""

import hashlib
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from riskline.domain import ids
from riskline.domain.cases import HOUR, Event, EventKind
from riskline.domain.errors import ConflictError
from riskline.domain.policy import Proposal
from riskline.domain.roles import Author
from riskline.store.log import events
from riskline.store.tables import proposals

_VALID_HOURS = 24


class Consent(NamedTuple):
    """Whether a change may be made. The default is for one that needs nobody else."""

    # The author is the first to ask.
    missing: bool = False
    # The other admin, who asked first.
    proposer: str = ""
    digest: str = ""


def consent(connection: sa.Connection, author: Author, *change: object) -> Consent:
    """`change` is JSON values that say what it does. Hold the lock that guards it."""
    if not author.four_eyes:
        return Consent()
    digest = hashlib.sha256(msgspec.json.encode(change)).hexdigest()
    proposer = _proposer(connection, digest)
    if proposer in (None, author.name):
        return Consent(missing=True, digest=digest)
    return Consent(proposer=proposer or "", digest=digest)


def propose(
    connection: sa.Connection, wanted: Consent, author: Author, summary: str
) -> ConflictError:
    """Returns the error to raise once this has committed. It takes the end of the chain."""
    if _proposer(connection, wanted.digest) is None:
        now = ids.now()
        connection.execute(sa.delete(proposals).where(proposals.c.digest == wanted.digest))
        row = wanted.digest, author.name, summary, now + _VALID_HOURS * HOUR
        connection.execute(sa.insert(proposals).values(row))
        details = {"proposal": wanted.digest}
        event = Event(EventKind.CHANGE_PROPOSED, now, author.name, summary, details=details)
        events.append(connection, event)
    return ConflictError(
        f"this can clear more, so it awaits a second admin: {summary}. An admin other than "
        f"{author.name} must send the same change within {_VALID_HOURS} hours"
    )


def use(connection: sa.Connection, given: Consent, event: Event) -> Event:
    """A proposal serves once. Returns the change's event, which now names both admins."""
    if not given.proposer:
        return event
    connection.execute(sa.delete(proposals).where(proposals.c.digest == given.digest))
    details = (event.details or {}) | {"proposer": given.proposer, "proposal": given.digest}
    return event._replace(note=f"{event.note}; proposed by {given.proposer}", details=details)


def waiting(connection: sa.Connection) -> list[Proposal]:
    query = sa.select(*proposals.c[Proposal._fields]).where(proposals.c.expire_time > ids.now())
    return list(map(Proposal._make, connection.execute(query.order_by(proposals.c.expire_time))))


def _proposer(connection: sa.Connection, digest: str) -> str | None:
    own = proposals.c
    query = sa.select(own.proposer).where(own.digest == digest, own.expire_time > ids.now())
    proposer: str | None = connection.scalar(query)
    return proposer
