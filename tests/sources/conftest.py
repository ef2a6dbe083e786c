from contextlib import closing

import pytest

from riskline.sources import tracer, wire
from riskline.store.backends.database import Database


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(tracer, "FINALITY_SECONDS", 0)
    monkeypatch.setattr(wire, "LONGEST_PAUSE_SECONDS", 0)


@pytest.fixture
def ledger_file(sqlite_url):
    """For what does not depend on the kind of store."""
    with closing(Database(sqlite_url)) as opened:
        yield opened
