"""Decisions written straight to a store, so that they can be old."""

import numpy as np

from riskline.domain import ids
from riskline.domain.cases import DAY, ReviewPolicy
from riskline.domain.decisions import (
    Provenance,
    Route,
    Score,
    ScoreRequest,
    Thresholds,
    Transaction,
)
from riskline.store.log import decision_log
from tests.support.accounts import fresh_id


def store_call(database, *routes, days_old=0, lineages=None, audited=(), request_id=""):
    now = ids.stamp()
    moment = now.moment - days_old * DAY
    start = ids.first_at(moment)
    entry = decision_log.Entry(
        ScoreRequest(
            request_id,
            [Transaction(fresh_id()) for _ in routes],
            np.zeros((len(routes), 2), np.float32),
        ),
        ids.Stamp(moment, start + now.prefix[len(start) :]),
        [Score(0.5, 0.5, 0.1, 50.0, Route(route), (), ()) for route in routes],
        Provenance("model", "version", Thresholds(0.5, 0.1)),
        audited,
        lineages,
    )
    [receipt] = decision_log.record(database, [entry], ReviewPolicy())
    return [decision.id for decision in receipt.decisions]
