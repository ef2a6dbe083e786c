"""riskline demo"""

import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import numpy as np
import typer

from riskline import terminal
from riskline.cli import invented
from riskline.cli.remote import PATIENCE, Remote, with_remote
from riskline.domain.arrays import Float64s
from riskline.domain.errors import ConflictError, PermissionDeniedError
from riskline.domain.features import FeatureSet
from riskline.v1.decision_pb2 import Decision, Route, Transaction
from riskline.v1.policy_pb2 import LIST_KIND_DENY, LIST_KIND_OWN, LIST_KIND_SERVICE, ListEntry

if TYPE_CHECKING:
    from riskline.client import Client, Model

_ORIGIN = "invented by riskline demo"
# Histories sent in one call; far fewer transfers than a call can take.
_HISTORIES = 50
_CHANNELS = ("deposit", "withdrawal", "internal transfer")


@with_remote
def demo(
    remote: Remote,
    count: Annotated[int, typer.Option(min=1, max=10_000, help="Transactions to send.")] = 400,
    model_name: Annotated[str, typer.Option(metavar="NAME", help="Where there are several.")] = "",
) -> None:
    """Send invented transactions, to fill the console. They are stored like any others."""
    random = np.random.default_rng()
    with remote.connect(timeout=PATIENCE) as client:
        model = client.get_model(model_name, for_transfers=True)
        from_ledger = FeatureSet.holding(feature.name for feature in model.features)
        is_graph = model.HasField("online_thresholds")
        send = _send_transfers if from_ledger and not is_graph else _send_rows
        made = send(client, model, count, random)
    routes = Counter(decision.route for decision in made)
    print(
        f"Scored {count:,} invented transactions: {routes[Route.ROUTE_CLEAR]:,} cleared, "
        f"{routes[Route.ROUTE_FLAG]:,} flagged and {routes[Route.ROUTE_REVIEW]:,} sent to review."
    )


def _send_transfers(
    client: "Client", model: "Model", count: int, random: np.random.Generator
) -> Sequence[Decision]:
    """Deposits, each after its sender's history."""
    from riskline.domain.messages import transfer_message

    world, deposits = invented.World(random), []
    _add_lists(client, world)
    for start in range(0, count, _HISTORIES):
        histories = list(map(world.history, range(start, min(start + _HISTORIES, count))))
        client.record_transfers(transfer_message(t) for history in histories for t in history)
        deposits += [transfer_message(history[-1]) for history in histories]
    for deposit in deposits:
        deposit.subject_id = _customer(random)
        deposit.attributes["origin"] = _ORIGIN
    return client.score_transfers(deposits, model=model.name)


def _add_lists(client: "Client", world: invented.World) -> None:
    thief = ListEntry(address=world.thief, name="Invented thief", category="stolen", reason=_ORIGIN)
    services = [
        ListEntry(address=world.pool, name="Invented pool", category="swap"),
        ListEntry(address=world.venue, name="Invented exchange", category="exchange"),
    ]
    try:
        client.change_list("demo-stolen", kind=LIST_KIND_DENY, add=[thief])
        client.change_list("demo-services", kind=LIST_KIND_SERVICE, add=services)
        client.change_list("demo-own", kind=LIST_KIND_OWN, add=[ListEntry(address=world.us)])
    except (PermissionDeniedError, ConflictError):
        terminal.note("The demo's lists were not all added, since that takes an admin, or two.")


def _send_rows(
    client: "Client", model: "Model", count: int, random: np.random.Generator
) -> Sequence[Decision]:
    from riskline.client import pack

    sent: list[Transaction] = []
    for row in _like_training(client, model, count, random):
        recent = [item.id for item in sent[-20:]] if model.HasField("online_thresholds") else []
        item = Transaction(id=f"invented-0x{random.bytes(8).hex()}", packed_features=pack(row))
        item.subject_id = _customer(random)
        item.attributes["amount"] = f"{random.lognormal(0.5, 1.5):,.4f}"
        item.attributes["channel"] = _CHANNELS[random.integers(len(_CHANNELS))]
        item.attributes["origin"] = _ORIGIN
        item.parent_ids.extend(parent for parent in recent if random.random() < 0.06)
        item.event_time.GetCurrentTime()
        sent.append(item)
    return client.score(sent, model=model.name, schema_id=model.schema_id)


def _customer(random: np.random.Generator) -> str:
    return f"invented-customer-{random.integers(1000):03}"


def _like_training(
    client: "Client", model: "Model", count: int, random: np.random.Generator
) -> Float64s:
    """Each feature drawn by itself from its training distribution."""
    from riskline.bundle import folder

    with tempfile.TemporaryDirectory() as staging:
        client.export_model(model.version, Path(staging, "bundle"))
        quantiles = folder.load(Path(staging, "bundle")).reference.feature_quantiles
    return np.column_stack([random.choice(values, count) for values in quantiles])
