"""Changes that can clear more. Under four eyes, two admins must each ask for one."""

import hashlib
from collections.abc import Mapping
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from riskline.domain import ids
from riskline.domain.cases import HOUR, Event, EventKind
from riskline.domain.errors import ConflictError, NotFoundError
from riskline.domain.policy import (
    Entry,
    Proposal,
    ProposedChange,
    ProposedEntries,
    ProposedPolicy,
    ProposedUrls,
)
from riskline.domain.roles import Author
from riskline.store.backends import bulk
from riskline.store.log import events
from riskline.store.tables import Text, keyed_table

# By the digest of what they do. `content` is JSON of the record that `topic` names. It may hold a
# list's URLs, so only `find` reads it.
proposals = keyed_table(
    "proposals",
    1,
    digest=Text,
    proposer=Text,
    summary=Text,
    expire_time=sa.BigInteger,
    topic=Text,
    content=Text,
)
# `action` is what would happen to the entry, such as "removed".
proposed_entries = keyed_table(
    "proposed_entries",
    2,
    digest=Text,
    key=Text,
    action=Text,
    written=Text,
    reason=Text,
    category=Text,
    name=Text,
)

_VALID_HOURS = 24
_TOPICS: dict[str, type[ProposedChange]] = {
    "policy": ProposedPolicy,
    "entries": ProposedEntries,
    "urls": ProposedUrls,
}


class AwaitsApprovalError(ConflictError):
    """The change has become a proposal."""

    def __init__(self, message: str, digest: str) -> None:
        super().__init__(message)
        self.digest = digest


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
    connection: sa.Connection,
    wanted: Consent,
    author: Author,
    summary: str,
    change: ProposedChange | None = None,
    entries: Mapping[str, Mapping[str, Entry]] | None = None,
) -> AwaitsApprovalError:
    """Returns the error to raise once this has committed. It takes the end of the chain.

    With its `change`, it can be approved without being sent again. `entries` are by action and key.
    """
    if _proposer(connection, wanted.digest) is None:
        now = ids.now()
        _delete(connection, proposals.c.expire_time <= now)
        connection.execute(
            sa.insert(proposals).values(
                digest=wanted.digest,
                proposer=author.name,
                summary=summary,
                expire_time=now + _VALID_HOURS * HOUR,
                topic=next((name for name, own in _TOPICS.items() if type(change) is own), ""),
                content=msgspec.json.encode(change).decode(),
            )
        )
        rows = [
            (wanted.digest, key, action, *entry)
            for action, own in (entries or {}).items()
            for key, entry in own.items()
        ]
        bulk.insert_rows(connection, proposed_entries, proposed_entries.c.keys(), rows)
        details = {"proposal": wanted.digest}
        event = Event(EventKind.CHANGE_PROPOSED, now, author.name, summary, details=details)
        events.append(connection, event)
    return AwaitsApprovalError(
        f"this can clear more, so it awaits a second admin: {summary}. An admin other than "
        f"{author.name} must send the same change within {_VALID_HOURS} hours"
        + (", or approve it in the console" if change else ""),
        wanted.digest,
    )


def check_approves(given: Consent, digest: str) -> None:
    """An approval must do what its proposal says, and never become a proposal itself."""
    if given.digest != digest:
        raise ConflictError(
            "what this would change has changed since it was proposed; decline it, and propose "
            "it again"
        )
    if given.missing:
        raise ConflictError("only a waiting proposal of another admin's can be approved")


def use(connection: sa.Connection, given: Consent, event: Event) -> Event:
    """A proposal serves once. Returns the change's event, which now names both admins."""
    if not given.proposer:
        return event
    _delete(connection, proposals.c.digest == given.digest)
    details = (event.details or {}) | {"proposer": given.proposer, "proposal": given.digest}
    return event._replace(note=f"{event.note}; proposed by {given.proposer}", details=details)


def decline(connection: sa.Connection, digest: str, actor: str) -> None:
    """Hold the locks that guard its change."""
    proposal, _ = find(connection, digest)
    _delete(connection, proposals.c.digest == digest)
    note = f"{proposal.summary}; proposed by {proposal.proposer}"
    details = {"proposal": digest, "proposer": proposal.proposer}
    event = Event(EventKind.CHANGE_DECLINED, ids.now(), actor, note, details=details)
    events.append(connection, event)


def waiting(connection: sa.Connection) -> list[Proposal]:
    query = sa.select(*proposals.c[Proposal._fields]).where(proposals.c.expire_time > ids.now())
    return list(map(Proposal._make, connection.execute(query.order_by(proposals.c.expire_time))))


def find(connection: sa.Connection, digest: str) -> tuple[Proposal, ProposedChange | None]:
    own = proposals.c
    query = sa.select(proposals).where(own.digest == digest, own.expire_time > ids.now())
    if (row := connection.execute(query).first()) is None:
        raise NotFoundError(
            "this proposal is not waiting: it has been approved or declined, or has expired"
        )
    change = msgspec.json.decode(row.content, type=_TOPICS[row.topic]) if row.topic else None
    return Proposal(row.proposer, row.summary, row.expire_time, row.digest), change


def entries_of(connection: sa.Connection, digest: str) -> dict[str, dict[str, Entry]]:
    """By action and key."""
    found: dict[str, dict[str, Entry]] = {}
    query = sa.select(proposed_entries).where(proposed_entries.c.digest == digest)
    for row in connection.execute(query):
        entry = Entry(row.written, row.reason, row.category, row.name)
        found.setdefault(row.action, {})[row.key] = entry
    return found


def _delete(connection: sa.Connection, which: sa.ColumnElement[bool]) -> None:
    digests = sa.select(proposals.c.digest).where(which)
    connection.execute(sa.delete(proposed_entries).where(proposed_entries.c.digest.in_(digests)))
    connection.execute(sa.delete(proposals).where(which))


def _proposer(connection: sa.Connection, digest: str) -> str | None:
    own = proposals.c
    query = sa.select(own.proposer).where(own.digest == digest, own.expire_time > ids.now())
    proposer: str | None = connection.scalar(query)
    return proposer
