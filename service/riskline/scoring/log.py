"""The request path's two steps on the log: finding repeats, and committing decisions."""

from collections.abc import Sequence

from riskline.domain.batches import Call, Decisions
from riskline.domain.cases import ReviewSettings
from riskline.store.backends.database import Connection, Database
from riskline.store.cases import payees
from riskline.store.ledger import rechecks
from riskline.store.ledger.rechecks import Basis
from riskline.store.log import repeats, writing
from riskline.store.log.writing import Entry


class Log:
    def __init__(self, database: Database, settings: ReviewSettings) -> None:
        self._database, self.settings = database, settings

    def repeats_among(
        self, connection: Connection, calls: list[Call]
    ) -> tuple[dict[int, Decisions | Exception], list[Call]]:
        """The earlier answers by each call's `id`, and the new calls.

        A call that shares its request id with another here is in neither. It is a repeat next time.
        """
        earlier: dict[int, Decisions | Exception] = {}
        new: dict[str | int, Call] = {}
        for call, answer in zip(calls, repeats.answers(connection, calls), strict=True):
            if answer is None:
                new.setdefault(call.request_id or id(call), call)
            else:
                earlier[id(call)] = answer
        if earlier:
            # The first call's commit may have failed after it became visible.
            self._database.confirm()
        return earlier, list(new.values())

    def record(self, entries: Sequence[Entry], basis: Basis) -> bool:
        """False if one of the request ids was answered meanwhile, and so nothing was stored."""

        def write(connection: Connection) -> None:
            writing.record(connection, entries, self.settings)
            made = [entry.made for entry in entries]
            payees.remember(connection, made if basis.accounts else ())
            rechecks.add_overtaken(connection, made, basis)

        try:
            self._database.write(write)
        except repeats.AnsweredMeanwhileError:
            return False
        return True
