"""riskline store"""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from riskline.cli import terminal
from riskline.cli.options import DEFAULT_DATABASE, DatabaseOption
from riskline.cli.remote import login_name

app = typer.Typer(no_args_is_help=True, help="Prune and back up the database, while it serves.")


@app.command()
def prune(
    older_than_days: Annotated[int, typer.Option(metavar="DAYS", help="At least 7.")],
    database: DatabaseOption = DEFAULT_DATABASE,
) -> None:
    """Delete old CLEAR decisions, but none that has a case or that a kept decision cites."""
    from riskline.store.backends.database import Database
    from riskline.store.log import retention

    with closing(Database(database, create=False)) as store, terminal.progress() as advance:
        deleted = retention.prune(
            store, older_than_days, login_name(), lambda count: advance(f"Deleted {count:,}", 0)
        )
    print(f"Deleted {deleted:,} CLEAR {'decision' if deleted == 1 else 'decisions'}.")


@app.command()
def backup(file: Path, database: DatabaseOption = DEFAULT_DATABASE) -> None:
    """Write a consistent copy: a SQLite file, or an archive for pg_restore."""
    from riskline.store.backends.database import Database

    with closing(Database(database, create=False)) as store:
        store.back_up(file)
    print(f"Wrote {file}.")
