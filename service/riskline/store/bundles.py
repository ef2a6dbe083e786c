"""Bundles, kept beside the decisions that they made."""

from typing import NamedTuple

import sqlalchemy as sa

from riskline.bundle import folder
from riskline.domain import ids
from riskline.domain.cases import Event, EventKind
from riskline.domain.errors import InvalidInputError, NotFoundError, quoted
from riskline.store.backends.bulk import insert_rows
from riskline.store.backends.database import Database
from riskline.store.log import events
from riskline.store.tables import bundle_files, model_versions


class Version(NamedTuple):
    version: str
    model: str
    schema_id: str
    create_time: int


def keep(database: Database, bundle: folder.Bundle, actor: str = "") -> None:
    stored = sa.select(model_versions).where(model_versions.c.version == bundle.version)
    entry = Version(bundle.version, bundle.manifest.name, bundle.manifest.inputs.id, ids.now())

    def insert(connection: sa.Connection) -> None:
        # A stored copy that was damaged is mended by registering the good one again.
        if _files(connection, bundle.version) != dict(bundle.files):
            connection.execute(sa.delete(bundle_files).filter_by(version=bundle.version))
            rows = [(bundle.version, name, content) for name, content in bundle.files.items()]
            insert_rows(connection, bundle_files, bundle_files.c.keys(), rows)
        if connection.execute(stored).first() is None:
            connection.execute(sa.insert(model_versions), entry._asdict())
            kind = EventKind.MODEL_REGISTERED
            events.append(connection, Event(kind, ids.now(), actor, entry.version, entry.model))

    database.write(insert, alone=True)


def load(database: Database, version: str) -> folder.Bundle:
    with database.read() as connection:
        files = _files(connection, version)
    if not files:
        raise NotFoundError(f"no model has the version {quoted(version)}; register it first")
    return folder.from_files(files)


def damaged(database: Database) -> list[str]:
    """The versions whose stored files do not match their hashes."""

    def is_whole(version: str) -> bool:
        try:
            return load(database, version).version == version
        except (InvalidInputError, NotFoundError):
            return False

    return [stored.version for stored in versions(database) if not is_whole(stored.version)]


def versions(database: Database) -> list[Version]:
    """Newest first."""
    query = sa.select(model_versions).order_by(model_versions.c.create_time.desc())
    with database.read() as connection:
        return [Version(*row) for row in connection.execute(query)]


def feature_names(connection: sa.Connection, version: str) -> tuple[str, ...]:
    manifest = sa.select(bundle_files.c.content).where(
        bundle_files.c.version == version, bundle_files.c.name == folder.MANIFEST
    )
    return folder.feature_names(connection.execute(manifest).scalar_one())


def _files(connection: sa.Connection, version: str) -> dict[str, bytes]:
    query = sa.select(*bundle_files.c["name", "content"]).filter_by(version=version)
    return {row.name: row.content for row in connection.execute(query)}
