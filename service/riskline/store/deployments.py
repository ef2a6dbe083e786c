"""Which version of each model is live, which shadows it, and how the two compare."""

import json
from typing import NamedTuple

import sqlalchemy as sa

from riskline.store.backends.database import Database
from riskline.store.tables import deployments, shadow_tallies


class Deployment(NamedTuple):
    # The live version is last. While this is empty, --model decides.
    promoted: tuple[str, ...] = ()
    shadow: str | None = None


class ShadowTally(NamedTuple):
    compared_rows: int = 0
    disagreed_rows: int = 0
    live_review_rows: int = 0
    shadow_review_rows: int = 0
    shed_rows: int = 0


def by_model(connection: sa.Connection) -> dict[str, Deployment]:
    return {
        row.model: Deployment(tuple(json.loads(row.promoted_versions)), row.shadow_version)
        for row in connection.execute(sa.select(deployments))
    }


def save(connection: sa.Connection, model: str, deployment: Deployment) -> None:
    connection.execute(sa.delete(deployments).where(deployments.c.model == model))
    connection.execute(
        sa.insert(deployments).values((model, json.dumps(deployment.promoted), deployment.shadow))
    )


def add_tally(database: Database, live: str, shadow: str, tally: ShadowTally) -> None:
    columns = shadow_tallies.c
    increase = (
        sa.update(shadow_tallies)
        .where(columns.live_version == live, columns.shadow_version == shadow)
        .values({name: columns[name] + count for name, count in tally._asdict().items()})
    )

    def add(connection: sa.Connection) -> None:
        if connection.execute(increase).rowcount == 0:
            connection.execute(sa.insert(shadow_tallies).values((live, shadow, *tally)))

    database.write(add)


def tallies(database: Database) -> dict[tuple[str, str], ShadowTally]:
    """By live and shadow version."""
    with database.read() as connection:
        rows = connection.execute(sa.select(shadow_tallies))
        return {(live, shadow): ShadowTally(*counts) for live, shadow, *counts in rows}
