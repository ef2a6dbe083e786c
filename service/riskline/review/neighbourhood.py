"""A graph case's surroundings: two steps back along the money, and one step on."""

from typing import NamedTuple

from riskline.domain.decisions import Decision, Route, Stored
from riskline.store.backends.database import Database
from riskline.store.log import graph_nodes

_SHOWN = 7


class Neighbour(NamedTuple):
    transaction_id: str
    probability: float
    route: Route
    case_id: str | None
    parent_ids: tuple[str, ...]


class Level(NamedTuple):
    title: str
    # The likeliest to be illicit come first.
    shown: list[Neighbour]
    hidden: int


def around(database: Database, decision: Decision, parent_ids: tuple[str, ...]) -> list[Level]:
    """From the payers to the spenders. It is empty for a table model."""
    if decision.lineage is None:
        return []
    score, placed = decision.score, {decision.transaction_id}
    own = Neighbour(
        decision.transaction_id, score.illicit_probability, score.route, None, parent_ids
    )

    def level(title: str, found: list[Stored]) -> Level:
        new = [
            Neighbour(
                sent.id,
                made.score.illicit_probability,
                made.score.route,
                made.case_id,
                sent.parent_ids,
            )
            for made, sent, _ in found
            if sent.id not in placed
        ]
        placed.update(node.transaction_id for node in new)
        new.sort(key=lambda node: (-node.probability, node.transaction_id))
        return Level(title, new[:_SHOWN], len(new[_SHOWN:]))

    with database.read() as connection:
        parents = level("Parents", graph_nodes.ancestors(connection, decision, [*{*parent_ids}]))
        children = level("Spent by", graph_nodes.children(connection, decision))
        further = sorted({key for parent in parents.shown for key in parent.parent_ids})
        earlier = level("Their parents", graph_nodes.ancestors(connection, decision, further))
    levels = [earlier, parents, Level("This transaction", [own], 0), children]
    return [found for found in levels if found.shown]
