"""riskline webhooks. Like the keys, endpoints are the operator's, so it works on the database."""

from contextlib import closing
from typing import Annotated

import typer

from riskline.cli.options import DEFAULT_DATABASE, DatabaseOption
from riskline.domain.errors import InvalidInputError, NotFoundError
from riskline.terminal import print_table

app = typer.Typer(no_args_is_help=True, help="See what each webhook is owed, and resend events.")

_MOST_COUNTED = 1_000_000


@app.command("list")
def list_endpoints(database: DatabaseOption = DEFAULT_DATABASE) -> None:
    """List each endpoint's backlog, and why it waits."""
    from riskline.store import webhooks
    from riskline.store.backends.database import Database
    from riskline.store.log import cursors
    from riskline.webhooks.messages import TYPES

    rows = []
    with closing(Database(database, create=False, upgrade=False)) as store:
        store.require_current()
        for endpoint in webhooks.every(store).values():
            waiting = webhooks.undelivered(store, endpoint.position, TYPES, _MOST_COUNTED)
            backlog = [f"{waiting.events:,}", f"{waiting.age_seconds:,.0f}"]
            failures = [str(endpoint.failures), endpoint.last_failure]
            rows.append([endpoint.id, cursors.at(store, endpoint.position), *backlog, *failures])
    print_table(["endpoint", "cursor", "backlog", "oldest (s)", "failures", "last failure"], rows)


@app.command()
def resend(
    endpoint: Annotated[str, typer.Argument(help="Its URL, or its id in riskline webhooks list.")],
    after: Annotated[
        str, typer.Option(metavar="CURSOR", help="A message's webhook-id, or start for all.")
    ],
    database: DatabaseOption = DEFAULT_DATABASE,
) -> None:
    """Deliver every event after a cursor, now. A later cursor skips the events before it."""
    from riskline.store import webhooks
    from riskline.store.backends.database import Database
    from riskline.store.log import cursors
    from riskline.webhooks.endpoints import id_of
    from riskline.webhooks.messages import TYPES

    if not after:
        raise InvalidInputError("--after is empty; give a cursor, or start for every event")
    endpoint_id = id_of(endpoint) if "://" in endpoint else endpoint
    with closing(Database(database, create=False, upgrade=False)) as store:
        store.require_current()
        if endpoint_id not in webhooks.every(store):
            raise NotFoundError("no service has had that endpoint; see riskline webhooks list")
        position = 0 if after == "start" else cursors.position_of(store, after)
        waiting = webhooks.undelivered(store, position, TYPES, _MOST_COUNTED)
        webhooks.rewind(store, endpoint_id, position)
    print(f"Events that now wait for endpoint {endpoint_id}: {waiting.events:,}")
