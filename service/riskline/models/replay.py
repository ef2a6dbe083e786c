"""Computes a stored decision again, from nothing but the store."""

import functools

import numpy as np

from riskline.domain import ids
from riskline.domain.batches import route_and_causes
from riskline.domain.decisions import Decision, GraphMode, Provenance, Score, Stored
from riskline.domain.errors import NotFoundError, quoted
from riskline.graphs.cones import Cone
from riskline.models import judging
from riskline.models.model import Model, Rows
from riskline.models.opener import Opener
from riskline.routing.router import Router
from riskline.routing.stored import routed_again
from riskline.store import bundles
from riskline.store.backends.database import Connection, Database
from riskline.store.log import decisions


class Replayer:
    def __init__(self, database: Database, opener: Opener) -> None:
        self._database, self._opener, self._router = database, opener, Router()
        self._model = functools.lru_cache(maxsize=4)(self._open)

    def replay(self, decision_id: str, *, explain: bool = False) -> tuple[Decision, Decision]:
        """Returns the stored decision and the new one, under the policy and lists of its time."""
        with self._database.read() as connection:
            if (stored := decisions.load(connection, [decision_id]).get(decision_id)) is None:
                raise NotFoundError(f"no decision has the id {quoted(decision_id)}")
            rows, target = _rows(connection, stored)
        then = stored.decision
        model = self._model(then.provenance)
        scores = model.sweep(rows)
        screenings = {target: then.screening} if then.screening else {}
        codes = judging.by_score(scores, screenings)
        code = int(judging.with_thin_histories(model, codes, screenings)[target])
        [why] = scores.explain(np.array([target])) if explain or then.score.sweep else [((), ())]
        score = Score._make((*scores.numbers[target].tolist(), *route_and_causes(code), *why))

        grounds = then.grounds and then.grounds._replace(model_code=code)
        scored = stored._replace(decision=then._replace(score=score, grounds=grounds))
        with self._database.read() as connection:
            policy = self._router.policy_at(connection, then.versions.policy)
            [now] = routed_again(connection, policy, [scored])
        return then, now

    def _open(self, provenance: Provenance) -> Model:
        bundle = bundles.load(self._database, provenance.model_version)
        return self._opener.open_with(bundle, *[provenance.thresholds] * 2, background=True)


def _rows(connection: Connection, stored: Stored) -> tuple[Rows, int]:
    """What was swept, and the decision's row in that."""
    own, lineage = stored.features[None], stored.decision.lineage
    if lineage is None:
        return Rows(own), 0
    if lineage.mode is GraphMode.ONLINE:
        cited = decisions.load(connection, lineage.cited_decision_ids)
        features = np.vstack([own, *(cited[key].features for key in lineage.cited_decision_ids)])
        cone = Cone(
            features, np.array(lineage.edges, np.intp), np.array(lineage.in_degree, np.intp)
        )
        return Rows(own, cones=[cone]), 0
    nodes = decisions.of_call(connection, ids.prefix_of(stored.decision.id))
    rows = {node.transaction.id: row for row, node in enumerate(nodes)}
    edges = [(rows[p], row) for row, node in enumerate(nodes) for p in node.transaction.parent_ids]
    whole = Rows(np.array([node.features for node in nodes]), np.array(edges, np.intp))
    return whole, rows[stored.transaction.id]


def matches(stored: Decision, replayed: Decision) -> bool:
    """Batches and devices round differently, so this allows what parity between engines does."""
    then, now = stored.score, replayed.score
    threshold = stored.thresholds.review_mutual_information
    return (
        now.route is then.route
        and abs(now.illicit_probability - then.illicit_probability) <= 1e-4
        and abs(now.mutual_information - then.mutual_information)
        <= 0.01 * then.mutual_information + threshold / 1000
    )
