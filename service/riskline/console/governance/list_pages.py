"""The lists, as they are and as they were."""

from datetime import UTC, datetime

from starlette.responses import Response

from riskline.console.governance import fields
from riskline.console.governance.showing import show
from riskline.console.visitors import Visitor
from riskline.domain.cases import SECOND
from riskline.domain.errors import InvalidInputError, NotFoundError, quoted
from riskline.domain.policy import Download
from riskline.store import proposals
from riskline.store.backends.database import Connection, Database
from riskline.store.ledger import backlog, list_history, list_reading, list_sources, policies

_CONFLICTS_SHOWN = 10


class ListPages:
    def __init__(self, database: Database) -> None:
        self._database = database

    def every(self, visitor: Visitor) -> Response:
        time = _time(visitor.request.query_params.get("at", ""))
        with self._database.read() as connection:
            if time is None:
                lists, downloads = policies.every_list(connection), _downloads(connection, visitor)
            else:
                lists, downloads = list_history.lists_at(connection, time), {}
            waiting, pending = proposals.waiting(connection), backlog.pending(connection)
        return show(
            visitor,
            "lists.html",
            lists=lists.values(),
            downloads=downloads,
            time=time,
            waiting=waiting,
            pending=pending,
        )

    def one(self, visitor: Visitor) -> Response:
        name, query = visitor.request.path_params["name"], visitor.request.query_params
        with self._database.read() as connection:
            if (own := policies.every_list(connection).get(name)) is None:
                raise NotFoundError(f"there is no list {quoted(name)}")
            version = fields.version(query, own.version)
            versions = list_reading.versions(connection, name, version, fields.VERSIONS_SHOWN + 1)
            if not versions or version > policies.versions(connection).lists:
                raise NotFoundError(f"list {name} has no version {version}; see its history")
            page = list_reading.of_list(connection, name, version, fields.wanted(query))
            download = _downloads(connection, visitor).get(name)
            # Only after a change: it reads the whole list.
            is_news = "done" in query
            conflicts = (
                policies.conflicts(connection, own, None, _CONFLICTS_SHOWN) if is_news else []
            )
        return show(
            visitor,
            "list.html",
            own=own,
            is_past=version < own.version,
            versions=versions,
            versions_shown=fields.VERSIONS_SHOWN,
            page=page,
            download=download,
            conflicts=conflicts,
        )


def _downloads(connection: Connection, visitor: Visitor) -> dict[str, Download]:
    """A URL may hold a key, so it reaches only an admin's template."""
    every = list_sources.every(connection)
    if fields.is_admin(visitor):
        return every
    return {name: own._replace(source=own.source._replace(urls=())) for name, own in every.items()}


def _time(text: str) -> int | None:
    if not text:
        return None
    try:
        moment = datetime.fromisoformat(text)
        moment = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise InvalidInputError(f"at is {quoted(text)}; give YYYY-MM-DDTHH:MM, in UTC") from None
    if moment > datetime.now(UTC):
        raise InvalidInputError("the time is in the future; give a past one, in UTC")
    return round(moment.timestamp() * SECOND)
