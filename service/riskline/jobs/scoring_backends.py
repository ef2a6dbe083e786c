"""Where a file's rows are scored: in this process, or on a service."""

from collections.abc import Iterator
from pathlib import Path

from riskline.bundle import folder
from riskline.bundle.schema import Feature, Schema
from riskline.client import Client, Transaction, pack
from riskline.domain.arrays import Float32s, Indices
from riskline.engines.base import Device, Runtime
from riskline.jobs.results import Result, describe
from riskline.models.opener import open_model
from riskline.scoring.local import score_rows

# Each row's customer, and its time in microseconds.
Contexts = Iterator[tuple[str, int | None]]


class Local:
    stores = False

    def __init__(self, bundle: Path, runtime: Runtime, device: Device) -> None:
        self._model = open_model(folder.load(bundle), runtime, device)
        self.name, self.schema = self._model.name, self._model.schema
        self.is_graph = self._model.hops is not None

    def score(
        self,
        ids: list[str],
        features: Float32s,
        edges: Indices | None,
        contexts: Contexts,
        *,
        explain: bool,
    ) -> Iterator[Result]:
        scores = score_rows(self._model, features, edges, explain=explain)
        return (
            Result(
                score.illicit_probability,
                score.mutual_information,
                score.route,
                score.mutual_information_percentile,
                " ".join(score.causes),
                "",
                "",
                describe(score.reasons),
            )
            for score in scores
        )


class Served:
    stores = True

    def __init__(self, client: Client, model_name: str) -> None:
        self._client, model = client, client.get_model(model_name)
        self.name, self._schema_id = model.name, model.schema_id
        self.is_graph = model.HasField("online_thresholds")
        self.schema = Schema(
            features=tuple(
                Feature(name=item.name, fill=item.fill if item.HasField("fill") else None)
                for item in model.features
            ),
            id_column=model.id_column,
            unused_columns=tuple(model.unused_columns),
        )

    def score(
        self,
        ids: list[str],
        features: Float32s,
        edges: Indices | None,
        contexts: Contexts,
        *,
        explain: bool,
    ) -> Iterator[Result]:
        rows = (
            _transaction(row_id, row, *context)
            for row_id, row, context in zip(ids, features, contexts, strict=True)
        )
        if edges is None:
            decisions = self._client.score(
                rows, model=self.name, schema_id=self._schema_id, explain=explain
            )
        else:
            links = ((ids[paying], ids[spending]) for paying, spending in edges.tolist())
            decisions = self._client.score_graph(
                rows, links, model=self.name, schema_id=self._schema_id, explain=explain
            )
        return map(Result.of, decisions)


Backend = Local | Served


def _transaction(row_id: str, row: Float32s, customer: str, time: int | None) -> Transaction:
    transaction = Transaction(id=row_id, packed_features=pack(row), subject_id=customer)
    if time is not None:
        transaction.event_time.FromMicroseconds(time)
    return transaction
