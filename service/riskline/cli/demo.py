"""riskline demo"""

import csv
import tempfile
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import numpy as np
import typer

from riskline.bundle import shipped
from riskline.cli.remote import Remote, with_remote
from riskline.domain.arrays import Float64s
from riskline.v1.decision_pb2 import Route, Transaction

if TYPE_CHECKING:
    from riskline.client import Client, Model

_CHANNELS = ("deposit", "withdrawal", "internal transfer")


@with_remote
def demo(
    remote: Remote,
    count: Annotated[int, typer.Option(min=1, max=10_000, help="Transactions to send.")] = 400,
    model_name: Annotated[str, typer.Option(metavar="NAME", help="Where there are several.")] = "",
) -> None:
    """Send invented transactions, to fill the console. They are stored like any others."""
    from riskline.client import pack

    random = np.random.default_rng()
    with remote.connect() as client:
        model = client.get_model(model_name)
        rows = _like_examples(model, count, random)
        if rows is None:
            rows = _like_training(client, model, count, random)
        sent: list[Transaction] = []
        for row in rows:
            recent = [item.id for item in sent[-20:]] if model.HasField("online_thresholds") else []
            item = Transaction(id=f"invented-0x{random.bytes(8).hex()}", packed_features=pack(row))
            item.subject_id = f"invented-customer-{random.integers(1000):03}"
            item.attributes["amount"] = f"{random.lognormal(0.5, 1.5):,.4f}"
            item.attributes["channel"] = _CHANNELS[random.integers(len(_CHANNELS))]
            item.attributes["origin"] = "invented by riskline demo"
            item.parent_ids.extend(parent for parent in recent if random.random() < 0.06)
            item.event_time.GetCurrentTime()
            sent.append(item)
        made = client.score(sent, model=model.name, schema_id=model.schema_id)
    routes = Counter(decision.route for decision in made)
    print(
        f"Scored {count:,} invented transactions: {routes[Route.ROUTE_CLEAR]:,} cleared, "
        f"{routes[Route.ROUTE_FLAG]:,} flagged and {routes[Route.ROUTE_REVIEW]:,} sent to review."
    )


def _like_examples(model: "Model", count: int, random: np.random.Generator) -> Float64s | None:
    """Variations of the invented accounts, where the model takes Ethereum's features."""
    names = [feature.name for feature in model.features]
    with shipped.EXAMPLE.open(encoding="utf-8") as file:
        accounts = list(csv.DictReader(file))
    if not accounts[0].keys() >= set(names):
        return None
    examples = np.array([[float(account[name]) for name in names] for account in accounts])
    # The last is far out of range, which should be rare.
    weights = np.array([*[1] * (len(examples) - 1), 0.05])
    rows = random.choice(examples, count, p=weights / weights.sum())
    varied = rows * random.lognormal(0, 0.25, rows.shape)
    counts = (examples % 1 == 0).all(axis=0)
    return np.asarray(np.where(counts, varied.round(), varied))


def _like_training(
    client: "Client", model: "Model", count: int, random: np.random.Generator
) -> Float64s:
    """Each feature drawn by itself from its training distribution."""
    from riskline.bundle import folder

    with tempfile.TemporaryDirectory() as staging:
        client.export_model(model.version, Path(staging, "bundle"))
        quantiles = folder.load(Path(staging, "bundle")).reference.feature_quantiles
    return np.column_stack([random.choice(values, count) for values in quantiles])
