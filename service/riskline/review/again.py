"""What earlier decisions would be under today's ledger, lists and policy."""

from collections.abc import Callable, Sequence

from riskline.domain.decisions import Decision, Stored
from riskline.ledger.ledger import screenings_now, stored_valuer
from riskline.ledger.valuing import Valuer
from riskline.routing.router import Router
from riskline.routing.stored import routed_again
from riskline.store.backends.database import Connection
from riskline.store.ledger import policies


class Redecider:
    def __init__(self, valuer: Callable[[Connection], Valuer] = stored_valuer) -> None:
        self._valuer, self._router = valuer, Router()

    def today(self, connection: Connection, stored: Sequence[Stored]) -> list[Decision]:
        """Each keeps its id and the model's score."""
        versions = policies.versions(connection)
        then = [one.decision.screening for one in stored if one.decision.screening]
        now = iter(screenings_now(connection, then, self._valuer(connection)) if then else ())

        def updated(decision: Decision) -> Decision:
            return decision._replace(screening=decision.screening and next(now), versions=versions)

        current = [one._replace(decision=updated(one.decision)) for one in stored]
        policy = self._router.policy_at(connection, versions.policy)
        return list(routed_again(connection, policy, current, lists_now=True))
