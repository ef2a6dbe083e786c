"""Routes decisions that were made before: to replay them, to try a policy, or to recheck them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np

from riskline.domain.batches import Details, code_of, route_and_causes
from riskline.domain.decisions import Decision, Route, Stored
from riskline.domain.policy import Listing
from riskline.routing.facts import Facts
from riskline.routing.policy import Policy
from riskline.routing.router import listed_rows, route
from riskline.store import bundles
from riskline.store.backends.database import Connection, Database
from riskline.store.log import decisions

_ROWS_AT_ONCE = 2000


class Trial(NamedTuple):
    before: Counter[Route]
    after: Counter[Route]
    # By rule: the decisions that it would have routed, and those whose route would have changed.
    routed: Counter[str]
    changed: Counter[str]


def routed_again(
    connection: Connection, policy: Policy, stored: Sequence[Stored], *, lists_now: bool = False
) -> Iterator[Decision]:
    """Each keeps its score and its exposure and, unless `lists_now`, the list that it was on."""
    for version, group in groupby(stored, lambda one: one.decision.provenance.model_version):
        rows = list(group)
        made = [one.decision for one in rows]
        facts = Facts(
            model=made[0].provenance.model,
            transaction_ids=[d.transaction_id for d in made],
            subject_ids=[d.subject_id for d in made],
            details=dict(enumerate(map(Details.of, rows))),
            feature_names=bundles.feature_names(connection, version),
            features=np.array([one.features for one in rows]),
            numbers=np.array([d.score[:4] for d in made]),
            model_codes=np.array(
                [d.grounds.model_code if d.grounds else code_of(d.score) for d in made], np.uint16
            ),
        )
        listed = {
            row: Listing(d.grounds.list_name, d.grounds.list_kind)
            for row, d in enumerate(made)
            if d.grounds and d.grounds.list_kind
        }
        if lists_now:
            listed = listed_rows(connection, facts)
        codes, grounds = route(policy, facts, listed)
        for row, decision in enumerate(made):
            taken, causes = route_and_causes(codes[row])
            score = decision.score._replace(route=taken, causes=causes)
            yield decision._replace(score=score, grounds=grounds.get(row))


def try_policy(database: Database, policy: Policy, count: int) -> Trial:
    """On the latest `count` decisions."""
    trial, last = Trial(Counter(), Counter(), Counter(), Counter()), None
    for done in range(0, count, _ROWS_AT_ONCE):
        with database.read() as connection:
            found = decisions.search(connection, decisions.DecisionFilter(), last)
            page = list(islice(found, min(_ROWS_AT_ONCE, count - done)))
            last = page[-1].decision.id if page else None
            page.sort(key=lambda one: one.decision.provenance.model_version)
            again = list(routed_again(connection, policy, page))
        for (before, _, _), after in zip(page, again, strict=True):
            trial.before[before.score.route] += 1
            trial.after[after.score.route] += 1
            if after.grounds and after.grounds.rule:
                trial.routed[after.grounds.rule] += 1
                trial.changed[after.grounds.rule] += after.score.route is not before.score.route
        if len(page) < _ROWS_AT_ONCE:
            break
    return trial
