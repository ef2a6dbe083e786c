"""Decisions written straight to a store, so that they can be old."""

import re
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
import psycopg

from loadtests.plumbing.postgresql import programs
from riskline.domain import ids
from riskline.domain.batches import ROUTE_CODE, Call, Decisions, Details
from riskline.domain.cases import DAY, ReviewSettings
from riskline.domain.decisions import Provenance, Thresholds, Versions
from riskline.store import bundles
from riskline.store.backends.database import Database
from riskline.store.cases import agreement
from riskline.store.ledger import list_proof
from riskline.store.log import proof, repeats, writing
from tests.support.accounts import BUNDLE, NAMES, fresh_id

PROVENANCE = Provenance(BUNDLE.manifest.name, BUNDLE.version, Thresholds(0.5, 0.1))


def store_call(
    database,
    *routes,
    days_old=0,
    lineages=(),
    audited=(),
    request_id="",
    names=None,
    subject="",
    attributes=None,
):
    if not bundles.versions(database):
        bundles.keep(database, BUNDLE)
    now = ids.stamp()
    moment = now.moment - days_old * DAY
    start = ids.first_at(moment)
    rows = (
        names or [fresh_id() for _ in routes],
        [subject] * len(routes),
        np.zeros((len(routes), len(NAMES)), np.float32),
    )
    call = Call(request_id, PROVENANCE.model, *rows)
    call.digest = repeats.digest(call)
    details = {row: Details(lineage=lineage) for row, lineage in enumerate(lineages)}
    if attributes:
        details = {row: Details(attributes=attributes) for row in range(len(routes))}
    made = Decisions(
        ids.Stamp(moment, start + now.prefix[len(start) :]),
        *(PROVENANCE, Versions(), *rows),
        np.tile([0.5, 0.5, 0.1, 50.0], (len(routes), 1)),
        [ROUTE_CODE[route] for route in routes],
        details,
    )
    needing = {row for row, route in enumerate(routes) if route == "REVIEW"}
    entry = writing.Entry.of(call, made, needing, audited)
    database.write(lambda connection: writing.record(connection, [entry], ReviewSettings()))
    return [made.stamp.id(row) for row in range(len(routes))]


def run_sql(url, *statements):
    """As someone with the database's password would. Returns the rows of the last statement."""
    if url.startswith("sqlite"):
        connection = sqlite3.connect(url.removeprefix("sqlite:///"), isolation_level=None)
    else:
        connection = psycopg.connect(url, autocommit=True)
    with closing(connection):
        for statement in statements:
            cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else []


def raw_bytes(url):
    """SQLite's files, or a dump of PostgreSQL with its binary columns decoded."""
    if url.startswith("sqlite"):
        path = Path(url.removeprefix("sqlite:///"))
        # Closing a file in this process would drop SQLite's locks on it.
        command = ["cat", *path.parent.glob(f"{path.name}*")]
        return subprocess.run(command, check=True, capture_output=True).stdout
    dump = subprocess.run([programs() / "pg_dump", url], check=True, capture_output=True).stdout
    return re.sub(rb"\\\\x([0-9a-f]+)", lambda found: bytes.fromhex(found[1].decode()), dump)


def drop_guards(url):
    if url.startswith("sqlite"):
        names = run_sql(url, "SELECT name FROM sqlite_master WHERE type = 'trigger'")
        run_sql(url, *(f"DROP TRIGGER {name}" for (name,) in names))
    else:
        run_sql(url, "DROP FUNCTION refuse_change CASCADE")


def verify(database, *checkpoints):
    """Returns the chain's end."""
    with database.read() as connection:
        end = proof.check_seal(connection, checkpoints, lambda _: None)
        agreement.check_cases(connection)
        list_proof.check_lists(connection)
        list_proof.check_policies(connection)
    return end


def assert_verifies(url):
    with closing(Database(url, upgrade=False)) as database:
        assert verify(database).position
