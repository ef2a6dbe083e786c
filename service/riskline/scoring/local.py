"""Scores rows with a model alone: no store, lists or rules."""

from collections.abc import Sequence

import numpy as np

from riskline.domain.arrays import Bools, Float32s, Indices
from riskline.domain.batches import route_and_causes
from riskline.domain.decisions import Score
from riskline.graphs.cones import Cone
from riskline.models.model import Model, Rows
from riskline.routing import model_rules


def score_rows(
    model: Model,
    features: Float32s,
    edges: Indices | None = None,
    *,
    cones: Sequence[Cone] | None = None,
    explain: Bools | bool = False,
) -> list[Score]:
    scores = model.sweep(Rows(features, edges, cones))
    codes = model_rules.decide(scores.estimate, scores.out_of_range, scores.provenance.thresholds)
    asked = np.flatnonzero(np.broadcast_to(explain, len(codes)))
    explained = dict(zip(asked.tolist(), scores.explain(asked), strict=True)) if len(asked) else {}
    return [
        Score._make((*numbers, *route_and_causes(code), *explained.get(row, ((), ()))))
        for row, (numbers, code) in enumerate(
            zip(scores.numbers.tolist(), codes.tolist(), strict=True)
        )
    ]
