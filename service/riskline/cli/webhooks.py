"""riskline webhooks. Like the keys, endpoints are the operator's, so it works on the database."""

from typing import TYPE_CHECKING, Annotated

import typer

from riskline.cli import databases
from riskline.cli.options import DEFAULT_DATABASE, DatabaseOption
from riskline.domain.errors import InvalidInputError
from riskline.terminal import print_table

if TYPE_CHECKING:
    from riskline.store.backends.database import Database
    from riskline.store.webhooks import Known, Undelivered

app = typer.Typer(no_args_is_help=True, help="See what each webhook is owed, and settle it.")

_MOST_COUNTED = 1_000_000
_Endpoint = Annotated[str, typer.Argument(help="Its name in riskline webhooks list, or its URL.")]


@app.command("list")
def list_endpoints(database: DatabaseOption = DEFAULT_DATABASE) -> None:
    """List each endpoint's backlog, and why it waits."""
    from riskline.store import webhooks
    from riskline.store.log import cursors

    rows = []
    with databases.current(database) as store:
        for name, endpoint in webhooks.every(store).items():
            progress = endpoint.progress
            owed = _owed(store, progress.position)
            place = [name, _state(endpoint, owed), cursors.at(store, progress.position)]
            backlog = [f"{owed.events:,}", f"{owed.age_seconds:,.0f}"]
            rows.append([*place, *backlog, str(progress.failures), progress.last_failure])
    header = ["endpoint", "state", "cursor", "backlog", "oldest (s)", "failures", "last failure"]
    print_table(header, rows)


@app.command()
def resend(
    endpoint: _Endpoint,
    after: Annotated[
        str, typer.Option(metavar="CURSOR", help="A message's webhook-id, or start for all.")
    ],
    database: DatabaseOption = DEFAULT_DATABASE,
) -> None:
    """Deliver every event after a cursor, now. A later cursor skips the events before it."""
    from riskline.store import webhooks
    from riskline.store.log import cursors

    if not after:
        raise InvalidInputError("--after is empty; give a cursor, or start for every event")
    with databases.current(database) as store:
        name = _find(store, endpoint).name
        position = 0 if after == "start" else cursors.position_of(store, after)
        webhooks.rewind(store, name, position)
        _print_waiting(store, name, position)


@app.command()
def resume(endpoint: _Endpoint, database: DatabaseOption = DEFAULT_DATABASE) -> None:
    """Go on delivering now, after a 410 or during a pause."""
    from riskline.store import webhooks

    with databases.current(database) as store:
        found = _find(store, endpoint)
        webhooks.resume(store, found.name)
        _print_waiting(store, found.name, found.progress.position)


@app.command()
def move(
    endpoint: _Endpoint,
    heir: Annotated[str, typer.Argument(help="The endpoint that gets its backlog.")],
    database: DatabaseOption = DEFAULT_DATABASE,
) -> None:
    """Give the backlog of an endpoint that no service has to another, and forget the first."""
    from riskline.store import webhooks

    with databases.current(database) as store:
        name = _find(store, heir).name
        _print_waiting(store, name, webhooks.move(store, _find(store, endpoint).name, name))


@app.command()
def forget(endpoint: _Endpoint, database: DatabaseOption = DEFAULT_DATABASE) -> None:
    """Drop an endpoint that no service has, with all that it is owed."""
    from riskline.store import webhooks
    from riskline.store.log import cursors

    with databases.current(database) as store:
        name = _find(store, endpoint).name
        position = webhooks.forget(store, name)
        cursor = cursors.at(store, position) or "start"
        dropped = _owed(store, position).events
    print(f"Forgot endpoint {name}. Events after {cursor} that it never got: {dropped:,}")


def _find(store: "Database", endpoint: str) -> "Known":
    from riskline.store import webhooks
    from riskline.webhooks.endpoints import digest_of

    digest = digest_of(endpoint) if "://" in endpoint else endpoint
    if found := webhooks.find(store, endpoint, digest):
        return found
    raise webhooks.unknown()


def _owed(store: "Database", position: int) -> "Undelivered":
    from riskline.store import webhooks
    from riskline.webhooks.messages import TYPES

    return webhooks.undelivered(store, position, TYPES, _MOST_COUNTED)


def _state(endpoint: "Known", owed: "Undelivered") -> str:
    if not endpoint.is_served:
        return "STRANDED" if owed.events else "unserved"
    return "PAUSED" if endpoint.is_paused else "served"


def _print_waiting(store: "Database", name: str, position: int) -> None:
    print(f"Events that now wait for endpoint {name}: {_owed(store, position).events:,}")
