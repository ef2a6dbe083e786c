"""Where a file's rows are scored: in this process, or on a service."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from riskline.bundle import folder
from riskline.bundle.schema import Feature, Schema
from riskline.client import Cause, Client, Route, Transaction, pack
from riskline.domain import decisions
from riskline.domain.arrays import Float32s, Indices
from riskline.engines.base import Device, Runtime
from riskline.models.graph_model import GraphModel, open_model
from riskline.v1 import decision_pb2


class Result(NamedTuple):
    illicit_probability: float
    mutual_information: float
    route: str
    mutual_information_percentile: float
    causes: str
    decision_id: str
    case_id: str
    reasons: str


class Local:
    stores = False

    def __init__(self, bundle: Path, runtime: Runtime, device: Device) -> None:
        self._model = open_model(folder.load(bundle), runtime, device)
        self.name, self.schema = self._model.name, self._model.schema
        self.is_graph = isinstance(self._model, GraphModel)

    def score(
        self, ids: list[str], features: Float32s, edges: Indices | None, *, explain: bool
    ) -> Iterator[Result]:
        if isinstance(self._model, GraphModel):
            assert edges is not None
            scores = self._model.score_graph(features, edges, explain=explain)
        else:
            scores = self._model.score(features, explain=explain)
        return (
            Result(
                score.illicit_probability,
                score.mutual_information,
                score.route,
                score.mutual_information_percentile,
                " ".join(score.causes),
                "",
                "",
                _describe(score.reasons),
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
        self, ids: list[str], features: Float32s, edges: Indices | None, *, explain: bool
    ) -> Iterator[Result]:
        rows = (
            Transaction(id=row_id, packed_features=pack(row))
            for row_id, row in zip(ids, features, strict=True)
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
        return (
            Result(
                decision.illicit_probability,
                decision.mutual_information,
                Route.Name(decision.route).removeprefix("ROUTE_"),
                decision.mutual_information_percentile,
                " ".join(Cause.Name(cause).removeprefix("CAUSE_") for cause in decision.causes),
                decision.id,
                decision.case_id,
                _describe(decision.reasons),
            )
            for decision in decisions
        )


Backend = Local | Served


def _describe(reasons: Sequence[decisions.Reason | decision_pb2.Reason]) -> str:
    return "; ".join(
        f"{r.feature}={r.value:.6g} ({r.contribution:+.2f}, "
        f"typical {r.typical_low:.4g} to {r.typical_high:.4g})"
        for r in reasons
    )
