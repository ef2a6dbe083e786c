"""The URLs that lists are downloaded from, and whose turn it is to do so."""

from typing import Any

import sqlalchemy as sa

from riskline.domain.policy import Download, ListSource
from riskline.store.ledger.list_tables import list_sources

_own = list_sources.c


def every(connection: sa.Connection) -> dict[str, Download]:
    """By the list's name."""
    return {row.list: _download(row) for row in connection.execute(sa.select(list_sources))}


def save(connection: sa.Connection, name: str, download: Download) -> None:
    drop(connection, name)
    source = download.source
    connection.execute(
        sa.insert(list_sources).values(
            list=name,
            urls=" ".join(source.urls),
            category=source.category,
            interval_seconds=source.interval_seconds,
            due_time=download.due_time,
            failure=download.failure,
        )
    )


def drop(connection: sa.Connection, name: str) -> None:
    connection.execute(sa.delete(list_sources).where(_own.list == name))


def _download(row: sa.Row[Any]) -> Download:
    source = ListSource(tuple(row.urls.split()), row.category, row.interval_seconds)
    return Download(source, row.due_time, row.failure)
