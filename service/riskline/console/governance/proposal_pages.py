"""A change that awaits a second admin: all that it does, and the answer to it."""

import asyncio
from collections.abc import Collection
from typing import Any

from starlette.responses import RedirectResponse, Response

from riskline.console.governance import comparing, fields
from riskline.console.governance.showing import show
from riskline.console.visitors import Visitor
from riskline.domain import limits
from riskline.domain.errors import ConflictError, InvalidInputError, RisklineError, quoted
from riskline.domain.policy import ProposedEntries, ProposedPolicy, ProposedUrls
from riskline.routing import approvals
from riskline.store import proposals
from riskline.store.backends.database import Connection, Database
from riskline.store.ledger import list_reading, list_sources, policies


class ProposalPages:
    def __init__(self, database: Database, features: Collection[str]) -> None:
        self._database, self._features = database, features

    def show(self, visitor: Visitor, refusal: RisklineError | None = None) -> Response:
        with self._database.read() as connection:
            proposal, change = proposals.find(connection, _digest(visitor))
            match change:
                case ProposedPolicy():
                    template, values = "proposed_policy.html", _policy(connection, change)
                case ProposedEntries():
                    template, values = (
                        "proposed_entries.html",
                        _entries(connection, change, visitor),
                    )
                case ProposedUrls():
                    template, values = "proposed_urls.html", _urls(connection, change, visitor)
                case None:
                    template, values = "proposal.html", {"change": None}
        return show(visitor, template, refusal, proposal=proposal, **values)

    async def answer(self, visitor: Visitor) -> Response:
        digest, actor = _digest(visitor), fields.admin_name(visitor)
        action = visitor.form.get("action", "")
        if action == "decline":
            await self._database.changing(approvals.decline, self._database, digest, actor)
            return RedirectResponse("/lists?done=declined", 303)
        if action != "approve":
            raise InvalidInputError(f"action is {quoted(action)}; give approve or decline")
        try:
            seen = fields.version(visitor.form)
            change = await approvals.approve(self._database, digest, seen, self._features, actor)
        except (ConflictError, InvalidInputError) as refusal:
            return await asyncio.to_thread(self.show, visitor, refusal)
        place = "/policy" if isinstance(change, ProposedPolicy) else f"/lists/{change.name}"
        return RedirectResponse(f"{place}?done=approved", 303)


def _digest(visitor: Visitor) -> str:
    return limits.check_text("the proposal", visitor.request.path_params["digest"])


def _policy(connection: Connection, change: ProposedPolicy) -> dict[str, Any]:
    return {
        "change": change,
        "version": policies.versions(connection).policy,
        "changes": comparing.diff(policies.text_of(connection, change.version), change.text),
    }


def _entries(connection: Connection, change: ProposedEntries, visitor: Visitor) -> dict[str, Any]:
    digest, wanted = _digest(visitor), fields.wanted(visitor.request.query_params)
    page = list_reading.of_proposal(connection, digest, wanted)
    return {
        "change": change,
        "version": _list_version(connection, change.name),
        "counts": list_reading.proposed_counts(connection, digest),
        "page": page,
        "present": policies.entries_among(connection, change.name, [own.key for own in page.lines]),
    }


def _urls(connection: Connection, change: ProposedUrls, visitor: Visitor) -> dict[str, Any]:
    download = list_sources.every(connection).get(change.name)
    present = download.source if download else None
    if not fields.is_admin(visitor):
        # A URL may hold a key.
        change = change._replace(source=change.source._replace(urls=()))
        present = present and present._replace(urls=())
    return {"change": change, "version": _list_version(connection, change.name), "present": present}


def _list_version(connection: Connection, name: str) -> int:
    own = policies.every_list(connection).get(name)
    return own.version if own else 0
