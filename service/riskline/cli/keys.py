"""riskline keys. It works on the database itself, since the first key has no key to ask with."""

import time
from contextlib import closing
from datetime import UTC, datetime
from typing import Annotated

import typer

from riskline.cli.options import DEFAULT_DATABASE, DatabaseOption
from riskline.cli.remote import login_name
from riskline.cli.terminal import note, print_table
from riskline.domain.roles import Role

app = typer.Typer(no_args_is_help=True, help="Create, list and revoke API keys.")


@app.command()
def create(
    name: Annotated[str, typer.Argument(help="The person or system, as the audit trail names it.")],
    role: Annotated[Role, typer.Option()],
    database: DatabaseOption = DEFAULT_DATABASE,
) -> None:
    """Print a new key. From the first key on, every call needs one."""
    from riskline.access.keyring import FRESH_SECONDS, create_key
    from riskline.store import bundles
    from riskline.store.backends.database import Database

    with closing(Database(database)) as store:
        key, secret = create_key(store, name, role, login_name())
        if not bundles.versions(store):
            note(
                f"No service has used {store.location} yet. If one is running, give its --database."
            )
    time.sleep(FRESH_SECONDS)
    note(f"Created {role} key {key.id} for {key.name} in {store.location}. It is shown only once:")
    print(secret)


@app.command("list")
def list_keys(database: DatabaseOption = DEFAULT_DATABASE) -> None:
    """List the keys, without their secrets."""
    from riskline.store import keys
    from riskline.store.backends.database import Database

    with closing(Database(database, create=False, upgrade=False)) as store:
        found = keys.every(store)
    print_table(
        ["id", "name", "role", "created (UTC)", "revoked (UTC)"],
        ([k.id, k.name, k.role, _clock(k.create_time), _clock(k.revoke_time)] for k in found),
    )


@app.command()
def revoke(
    key_id: Annotated[str, typer.Argument(help="From riskline keys list.")],
    database: DatabaseOption = DEFAULT_DATABASE,
) -> None:
    """Revoke a key. No replica accepts it once this returns."""
    from riskline.access.keyring import FRESH_SECONDS
    from riskline.store import keys
    from riskline.store.backends.database import Database

    with closing(Database(database, create=False)) as store:
        key = keys.revoke(store, key_id, login_name())
    time.sleep(FRESH_SECONDS)
    print(f"Revoked key {key.id} of {key.name}.")


def _clock(moment: int | None) -> str:
    return f"{datetime.fromtimestamp(moment / 1e6, UTC):%Y-%m-%d %H:%M:%S}" if moment else ""
