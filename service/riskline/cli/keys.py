"""riskline keys. It works on the database itself, since the first key has no key to ask with."""

import time
from contextlib import closing
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from riskline.cli import databases
from riskline.cli.options import DEFAULT_DATABASE, DatabaseOption
from riskline.cli.remote import login_name
from riskline.domain.roles import Role
from riskline.terminal import note, print_table

if TYPE_CHECKING:
    pass

app = typer.Typer(no_args_is_help=True, help="Create, list and revoke API keys.")


@app.command()
def create(
    name: Annotated[str, typer.Argument(help="The person or system, as the audit trail names it.")],
    role: Annotated[Role, typer.Option()],
    expires_in_days: Annotated[
        int | None, typer.Option(min=1, max=3650, help="Without it, the key lasts until revoked.")
    ] = None,
    database: DatabaseOption = DEFAULT_DATABASE,
) -> None:
    """Print a new key. From the first key on, every call needs one."""
    from riskline.access.keyring import FRESH_SECONDS, create_key
    from riskline.domain import ids
    from riskline.domain.cases import DAY
    from riskline.store import bundles, keys
    from riskline.store.backends.database import Database

    with closing(Database(database, upgrade=False)) as store:
        if keys.is_new_database(store):
            Database(database).close()
    with databases.current(database) as store:
        expire_time = ids.now() + expires_in_days * DAY if expires_in_days else None
        key, secret = create_key(store, name, role, login_name(), expire_time)
        if not bundles.versions(store):
            note(
                f"No service has used {store.location} yet. If one is running, give its --database."
            )
    time.sleep(FRESH_SECONDS)
    if expire_time:
        note(f"The key expires at {key.expiry}.")
    note(f"Created {role} key {key.id} for {key.name} in {store.location}. It is shown only once:")
    print(secret)


@app.command("list")
def list_keys(database: DatabaseOption = DEFAULT_DATABASE) -> None:
    """List the keys, without their secrets."""
    from riskline.store import keys

    with databases.current(database) as store:
        found = keys.every(store)
    print_table(
        ["id", "name", "role", "created (UTC)", "expires (UTC)", "revoked (UTC)"],
        (
            [k.id, k.name, k.role, *map(_clock, (k.create_time, k.expire_time, k.revoke_time))]
            for k in found
        ),
    )


@app.command()
def revoke(
    key_id: Annotated[str, typer.Argument(help="From riskline keys list.")],
    database: DatabaseOption = DEFAULT_DATABASE,
) -> None:
    """Revoke a key. No replica accepts it once this returns."""
    from riskline.access.keyring import FRESH_SECONDS
    from riskline.store import keys

    with databases.current(database) as store:
        key = keys.revoke(store, key_id, login_name())
    time.sleep(FRESH_SECONDS)
    print(f"Revoked key {key.id} of {key.name}.")


@app.command()
def unlink(
    name: Annotated[str, typer.Argument(help="As the audit trail has it.")],
    database: DatabaseOption = DEFAULT_DATABASE,
) -> None:
    """End a person's single sign-on sessions, and let another account take their name."""
    from riskline.store import people

    with databases.current(database) as store:
        people.unlink(store, name.lower(), login_name())
    print(f"Unlinked {name.lower()}. Their keys, if any, are not revoked.")


def _clock(moment: int | None) -> str:
    return f"{datetime.fromtimestamp(moment / 1e6, UTC):%Y-%m-%d %H:%M:%S}" if moment else ""
