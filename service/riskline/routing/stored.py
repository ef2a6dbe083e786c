"""Routes decisions that were made before: to replay them, to try a policy, or to recheck them."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby, islice

import numpy as np

from riskline.domain import ids
from riskline.domain.batches import Details, code_of, route_and_causes
from riskline.domain.decisions import Decision, Stored
from riskline.domain.policy import Listing
from riskline.routing import windows
from riskline.routing.facts import Facts
from riskline.routing.router import listed_rows, route
from riskline.routing.rules import Policy, Window
from riskline.store import bundles
from riskline.store.backends.database import Connection, Database
from riskline.store.ledger import hits
from riskline.store.log import decisions

_ROWS_AT_ONCE = 2000


def routed_again(
    connection: Connection, policy: Policy, stored: Sequence[Stored], *, lists_now: bool = False
) -> Iterator[Decision]:
    """Each keeps its score and its exposure and, unless `lists_now`, the list that it was on."""
    for made, facts in facts_of(connection, stored):
        listed = listed_rows(connection, facts) if lists_now else listed_then(made)
        codes, grounds = route(policy, facts, listed)
        for row, decision in enumerate(made):
            taken, causes = route_and_causes(codes[row])
            score = decision.score._replace(route=taken, causes=causes)
            yield decision._replace(score=score, grounds=grounds.get(row))


def facts_of(
    connection: Connection, stored: Sequence[Stored]
) -> Iterator[tuple[list[Decision], Facts]]:
    """For each run of decisions by one version of a model."""
    for version, group in groupby(stored, lambda one: one.decision.provenance.model_version):
        rows = list(group)
        made = [one.decision for one in rows]
        model_codes = [d.grounds.model_code if d.grounds else code_of(d.score) for d in made]
        yield (
            made,
            Facts(
                model=made[0].provenance.model,
                transaction_ids=[d.transaction_id for d in made],
                subject_ids=[d.subject_id for d in made],
                details=dict(enumerate(map(Details.of, rows))),
                feature_names=bundles.feature_names(connection, version),
                features=np.array([one.features for one in rows]),
                numbers=np.array([d.score[:4] for d in made]),
                model_codes=np.array(model_codes, np.uint16),
            ),
        )


def listed_then(made: Sequence[Decision]) -> dict[int, Listing]:
    return {
        row: Listing(d.grounds.list_name, d.grounds.list_kind)
        for row, d in enumerate(made)
        if d.grounds and d.grounds.list_kind
    }


def latest(
    database: Database, count: int | None = None, start_time: int | None = None
) -> Iterator[tuple[list[Decision], Facts]]:
    """A page at a time, from the newest."""
    wanted, last, done = decisions.DecisionFilter(start_time=start_time), None, 0
    while size := _ROWS_AT_ONCE if count is None else min(_ROWS_AT_ONCE, count - done):
        with database.read() as connection:
            page = list(islice(decisions.search(connection, wanted, last), size))
            last, done = page[-1].decision.id if page else None, done + len(page)
            page.sort(key=lambda one: one.decision.provenance.model_version)
            found = list(facts_of(connection, page))
        yield from found
        if len(page) < size:
            return


def fill_windows(database: Database, own: Sequence[Window], since: int | None = None) -> None:
    """Counts what was decided before a policy had these windows, so that none starts empty."""
    if not own:
        return
    since = ids.now() - max(window.length for window in own) if since is None else since
    for _, facts in latest(database, start_time=since):
        if found := [counted.hit for counted in windows.hits_of(own, facts)]:
            database.write(partial(hits.add, new=found))
