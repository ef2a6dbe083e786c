"""A second admin's answer to a proposal, by the same steps as sending the change again."""

import asyncio
from collections.abc import Collection
from functools import partial

from riskline.domain.errors import ConflictError
from riskline.domain.policy import ProposedChange, ProposedEntries, ProposedPolicy, ProposedUrls
from riskline.domain.roles import Author
from riskline.routing import changes, list_urls
from riskline.store import proposals
from riskline.store.backends.database import Connection, Database
from riskline.store.ledger import state


async def approve(
    database: Database, digest: str, seen_version: int, feature_names: Collection[str], actor: str
) -> ProposedChange:
    """`seen_version` is that of the list or the policy, as the approver saw it."""

    def find() -> ProposedChange | None:
        with database.read() as connection:
            return proposals.find(connection, digest)[1]

    author = Author(actor, four_eyes=True)
    match change := await asyncio.to_thread(find):
        case ProposedPolicy():
            apply = partial(changes.apply_policy, seen_version=change.version, approving=digest)
            await database.changing(apply, database, change.text, feature_names, author)
        case ProposedEntries():
            await database.changing(
                changes.approve_entries, database, digest, change, seen_version, author
            )
        case ProposedUrls():
            await list_urls.set_urls(
                database,
                change.name,
                change.kind,
                change.source,
                author,
                allow_shrink=change.allow_shrink,
                seen_version=seen_version,
                approving=digest,
            )
        case None:
            raise ConflictError("only this proposal's summary is kept; send the same change")
    return change


def decline(database: Database, digest: str, actor: str) -> None:
    def write(connection: Connection) -> None:
        state.hold(connection)
        proposals.decline(connection, digest, actor)

    # A change of the policy is made alone, and any other under the ledger's lock.
    database.write(write, alone=True)
