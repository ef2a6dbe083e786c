"""Makes a batch of the calls that the ledger can answer now."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from riskline.domain import totals
from riskline.domain.batches import Call, Decisions
from riskline.domain.transfers import Direction, Transfer
from riskline.ledger.ledger import Answers, Known
from riskline.ledger.viewpoint import Viewpoint
from riskline.models.model import Model, Rows
from riskline.scoring.batch import Batch
from riskline.store.ledger.rechecks import Basis


class NotYet(NamedTuple):
    """A call to run again. It is taken aside, so that no other call waits with it."""

    # Histories to summarise first. With none, it waits for exposure to catch up.
    unread: list[Viewpoint]


def batch_of_ready(
    model: Model, calls: list[Call], answers: Answers
) -> tuple[Batch, dict[int, NotYet]]:
    """The other calls are given by their `id`."""
    ready: list[Call] = []
    not_yet: dict[int, NotYet] = {}
    known: list[Known] = []
    accounts: list[str] = []
    end = 0
    for call in calls:
        own = slice(end, end := end + len(call))
        found = [one for one in answers.known[own] if one]
        if len(found) < len(call):
            pairs = zip(answers.viewpoints[own], answers.known[own], strict=True)
            not_yet[id(call)] = NotYet([viewpoint for viewpoint, one in pairs if not one])
        elif call.may_wait and any(one.screening.exposure.catching_up for one in found):
            not_yet[id(call)] = NotYet([])
        else:
            ready.append(call)
            known += found
            accounts += (viewpoint.account for viewpoint in answers.viewpoints[own])

    features = np.array([one.totals for one in known], np.float32).reshape(-1, len(totals.NAMES))
    if model.schema.names != totals.NAMES:
        features = features.take(list(map(totals.NAMES.index, model.schema.names)), axis=1)
    batch = Batch(ready, Rows(features), basis=Basis(answers.state.version, accounts))
    for row, one in enumerate(known):
        batch.add(row, screening=one.screening)
    return batch, not_yet


def cleared_withdrawals(made: Iterable[Decisions]) -> list[Transfer]:
    """These count from now on. One that was held counts only once a source reports it."""
    return [
        screening.transfer
        for own in made
        for row, details in own.details.items()
        if (screening := details.screening) and screening.transfer and not own.codes[row]
        if screening.direction is Direction.WITHDRAWAL and not screening.planned
    ]
