"""Computes a stored decision again, from nothing but the store."""

import functools

import numpy as np

from riskline.domain.decisions import Decision, GraphMode, Provenance, Score
from riskline.graphs.cones import Cone
from riskline.models.model import Model
from riskline.models.opener import AnyModel, Opener
from riskline.store import bundles
from riskline.store.backends.database import Database
from riskline.store.log import decisions, graph_nodes


class Replayer:
    def __init__(self, database: Database, opener: Opener) -> None:
        self._database, self._opener = database, opener
        self._model = functools.lru_cache(maxsize=4)(self._open)

    def replay(self, decision_id: str) -> tuple[Decision, Score]:
        """Returns the stored decision and its new score."""
        decision, inputs = decisions.get(self._database, decision_id)
        model, lineage = self._model(decision.provenance), decision.lineage
        explain = bool(decision.score.sweep)
        row = np.array([list(inputs.features.values())], np.float32)
        if isinstance(model, Model) or lineage is None:
            assert isinstance(model, Model)
            return decision, model.score(row, explain=explain)[0]

        if lineage.mode is GraphMode.ONLINE:
            with self._database.read() as connection:
                cited = graph_nodes.by_id(connection, lineage.cited_decision_ids)
            cone = Cone(
                np.vstack([row, *(node.features for node in cited)]),
                np.array(lineage.edges, np.intp),
                np.array(lineage.in_degree, np.intp),
            )
            return decision, model.score_cones([cone], explain=explain)[0]

        with self._database.read() as connection:
            nodes = graph_nodes.of_call(connection, decision_id)
        rows = {node.transaction_id: place for place, node in enumerate(nodes)}
        edges = [(rows[p], rows[node.transaction_id]) for node in nodes for p in node.parent_ids]
        target = rows[decision.transaction_id]
        scores = model.score_graph(
            np.array([node.features for node in nodes]),
            np.array(edges, np.intp),
            explain=(np.arange(len(nodes)) == target) & explain,
        )
        return decision, scores[target]

    def _open(self, provenance: Provenance) -> AnyModel:
        bundle = bundles.load(self._database, provenance.model_version)
        online = provenance.thresholds if bundle.manifest.graph else None
        return self._opener.open_with(bundle, provenance.thresholds, online, background=True)


def matches(decision: Decision, replayed: Score) -> bool:
    """Batches and devices round differently, so this allows what parity between engines does."""
    stored = decision.score
    threshold = decision.provenance.thresholds.review_mutual_information
    return (
        replayed.route is stored.route
        and abs(replayed.illicit_probability - stored.illicit_probability) <= 1e-4
        and abs(replayed.mutual_information - stored.mutual_information)
        <= 0.01 * stored.mutual_information + threshold / 1000
    )
