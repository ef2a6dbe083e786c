"""riskline store"""

from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from riskline import terminal
from riskline.cli import databases
from riskline.cli.options import DEFAULT_DATABASE, DatabaseOption
from riskline.cli.remote import login_name
from riskline.domain.errors import InvalidInputError, TamperedError

app = typer.Typer(
    no_args_is_help=True, help="Verify, prune and back up the database, while it serves."
)


@app.command()
def prune(
    older_than_days: Annotated[int, typer.Option(metavar="DAYS", help="At least 7.")],
    database: DatabaseOption = DEFAULT_DATABASE,
    cases_older_than_days: Annotated[
        int | None,
        typer.Option(metavar="DAYS", help="Also delete cases closed and untouched for this long."),
    ] = None,
) -> None:
    """Delete old CLEAR decisions, but none that has a case or that a kept decision cites."""
    from riskline.store.log import case_retention, retention

    if cases_older_than_days is not None and cases_older_than_days < older_than_days:
        raise InvalidInputError("--cases-older-than-days must be at least --older-than-days")
    with (
        databases.current(database) as store,
        terminal.progress() as advance,
    ):
        deleted = retention.prune(
            store, older_than_days, login_name(), lambda count: advance(f"Deleted {count:,}", 0)
        )
        if cases_older_than_days is not None:
            advance("Deleting closed cases", 0)
            closed = case_retention.prune(store, cases_older_than_days, login_name())
    print(f"Deleted {terminal.counted(deleted, 'CLEAR decision')}.")
    if cases_older_than_days is not None:
        print(f"Deleted {terminal.counted(closed, 'closed case')}, with their decisions.")


@app.command()
def backup(file: Path, database: DatabaseOption = DEFAULT_DATABASE) -> None:
    """Write a consistent copy: a SQLite file, or an archive for pg_restore."""
    from riskline.store.backends.database import Database

    # As it is, so that a copy from before an upgrade can serve a rollback.
    with closing(Database(database, create=False, upgrade=False)) as store:
        store.back_up(file)
    print(f"Wrote {file}.")


@app.command()
def verify(
    database: DatabaseOption = DEFAULT_DATABASE,
    checkpoint: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Check the checkpoints in it, and then add today's."),
    ] = None,
    start: Annotated[
        bool, typer.Option("--start", help="Start the --checkpoint file, which has none yet.")
    ] = False,
) -> None:
    """Check the log against its hash chain, and cases, lists and policies against their events."""
    from riskline.store import bundles
    from riskline.store.cases import agreement
    from riskline.store.ledger import list_proof
    from riskline.store.log import amendments, checkpoints, proof

    kept = checkpoints.read(checkpoint) if checkpoint and checkpoint.exists() else []
    if start and (kept or not checkpoint):
        raise InvalidInputError("--start needs a --checkpoint file that is missing or empty")
    if checkpoint and not kept and not start:
        raise InvalidInputError(
            f"{checkpoint} is missing or empty; restore it, or add --start to begin a new one"
        )
    with databases.current(database) as store:
        try:
            with store.read() as connection, terminal.progress() as advance:
                end = proof.check_seal(connection, kept, partial(advance, "Checking the chain"))
                advance("Checking the cases", 0)
                cases, unsealed = agreement.check_cases(connection), proof.unsealed_rows(connection)
                advance("Checking the lists", 0)
                lists = list_proof.check_lists(connection)
                policies = list_proof.check_policies(connection)
                amended = amendments.since(connection, max(kept)) if kept else []
            for version in bundles.damaged(store):
                raise TamperedError(f"the stored model {version} does not match its hashes")
        except TamperedError as error:
            raise TamperedError(f"verification failed: {error}") from error
    print(
        f"Verified {end.position:,} links and {cases:,} cases. The chain ends at {end.hash.hex()}."
    )
    if lists or policies:
        print(
            f"{terminal.counted(lists, 'list')} and {terminal.counted(policies, 'policy version')} "
            "match the log."
        )
    if unsealed:
        print(f"{unsealed:,} rows from before the upgrade are not sealed yet; a server seals them.")
    if kept:
        print(
            f"Nothing up to position {max(kept).position:,} has changed since its checkpoint"
            + (", but by these events. Make sure that each was meant:" if amended else ".")
        )
        for event in amended:
            print(terminal.inert(f"- {event.id}, {event.kind} by {event.actor}: {event.note}"))
    else:
        lacking = (
            f"{checkpoint} holds no checkpoint yet" if checkpoint else "No --checkpoint was given"
        )
        print(f"{lacking}, so a rewritten or cut-off chain would have passed.")
    if checkpoint and end not in kept:
        try:
            checkpoints.add(checkpoint, end)
        except OSError:
            # An auditor's copy is rightly read-only.
            if not kept:
                raise
            print(f"{checkpoint} cannot be written, so no checkpoint was added.")
        else:
            print(f"Added a checkpoint to {checkpoint}. Keep it away from the database.")
