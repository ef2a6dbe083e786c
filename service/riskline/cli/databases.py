"""Opens the database for commands that work on it directly."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from riskline.store.backends.database import Database


@contextmanager
def current(url: str) -> Iterator["Database"]:
    """Upgrading a database would stop the replicas of the release that serves it."""
    from riskline.store.backends.database import Database

    with closing(Database(url, create=False, upgrade=False)) as store:
        store.require_current()
        yield store
