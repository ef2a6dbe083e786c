"""Makes a batch of the calls that the ledger can answer now."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from riskline.domain import totals
from riskline.domain.batches import Call, Decisions
from riskline.domain.decisions import Screening
from riskline.domain.features import FeatureSet
from riskline.domain.transfers import Direction, Transfer
from riskline.ledger.ledger import Answers, Known
from riskline.ledger.viewpoint import Viewpoint
from riskline.models import judging
from riskline.models.model import Model, Rows
from riskline.routing.rules import Policy
from riskline.scoring.batch import Batch
from riskline.store.ledger.rechecks import Basis


class NotYet(NamedTuple):
    """A call to run again. It is taken aside, so that no other call waits with it."""

    # Histories to summarise first. With none, it waits for exposure or for a source.
    unread: list[Viewpoint]


def totals_for_rules(model: Model, policy: Policy) -> list[str]:
    """A rule on a total holds whichever features the model takes."""
    named = policy.features.difference(model.schema.names) if policy.rules else ()
    return [name for name in named if name in totals.LABELS]


def batch_of_ready(
    model: Model, calls: list[Call], answers: Answers, for_rules: Sequence[str]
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
        elif call.may_wait and any(_is_unsettled(one.screening) for one in found):
            not_yet[id(call)] = NotYet([])
        else:
            ready.append(call)
            known += found
            accounts += (viewpoint.account for viewpoint in answers.viewpoints[own])

    batch = Batch(ready, _rows(model, known), basis=Basis(answers.state.version, accounts))
    for row, one in enumerate(known):
        screening = _with_totals(one, for_rules) if for_rules else one.screening
        batch.add(row, screening=judging.in_scope(model.bundle.manifest, screening))
    return batch, not_yet


def _is_unsettled(screening: Screening) -> bool:
    return screening.exposure.catching_up or screening.lacks_history


def _rows(model: Model, known: list[Known]) -> Rows:
    assert model.feature_set
    names, of_habits = model.feature_set.value, model.feature_set is FeatureSet.HABITS
    values = [one.habits if of_habits else one.totals for one in known]
    features = np.array(values, np.float32).reshape(-1, len(names))
    if model.schema.names != names:
        features = features.take(list(map(names.index, model.schema.names)), axis=1)
    return Rows(features)


def _with_totals(known: Known, names: Sequence[str]) -> Screening:
    values = {name: known.totals[totals.NAMES.index(name)] for name in names}
    return known.screening._replace(totals=values)


def cleared_withdrawals(made: Iterable[Decisions]) -> list[Transfer]:
    """These count from now on. One that was held counts only once a source reports it."""
    return [
        screening.transfer
        for own in made
        for row, details in own.details.items()
        if (screening := details.screening) and screening.transfer and not own.codes[row]
        if screening.direction is Direction.WITHDRAWAL and not screening.planned
    ]
