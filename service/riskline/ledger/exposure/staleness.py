"""Whether the backlog may still change an account's exposure.

It searches backward, from the account through its funders. What it cannot finish counts as stale.
"""

from collections.abc import Collection

from riskline.domain.addresses import NOBODY
from riskline.domain.policy import ListKind
from riskline.store.backends.database import Connection
from riskline.store.ledger import accounts, backlog, policies

_RECEIPTS_OF_AN_ACCOUNT = 2_000
_RECEIPTS_OF_A_BATCH = 5_000
_RECEIPTS_OF_A_ROW = 100
_ACCOUNTS_AT_ONCE = 64


class Staleness:
    """It remembers what it read, so it serves one batch of one transaction."""

    def __init__(self, connection: Connection, first: int, last: int, rows: int) -> None:
        """`first` is the backlog's earliest time, and `last` the latest that will be asked."""
        self._connection, self._first, self._last = connection, first, last
        self._budget = _RECEIPTS_OF_A_BATCH + _RECEIPTS_OF_A_ROW * rows
        self._receipts: dict[str, list[tuple[int, str]]] = {}
        self._kinds: dict[str, ListKind | None] = {}
        self._unsettled_from: dict[str, int] = {}
        # By account: the time up to which nothing can change for it, or from which it may.
        self._fresh_until: dict[str, int] = {}
        self._stale_from: dict[str, int] = {}

    def prepare(self, own: Collection[str]) -> None:
        """Reads for many accounts at once what `is_stale` would read for each."""
        self._read_receipts(own)

    def is_stale(self, account: str, time: int, besides: tuple[int, str] | None = None) -> bool:
        """Of what it had received by then, `besides` one receipt's time and sender."""
        if time < self._first:
            return False
        if time >= self._stale_from.get(account, time + 1):
            return True
        searched = {account: time}
        frontier = dict(searched)
        while frontier:
            if (senders := self._funders(frontier, account, besides)) is None:
                break
            if any(self._may_change(sender, paid) for sender, paid in senders.items()):
                break
            frontier = {
                sender: paid
                for sender, paid in senders.items()
                if self._kinds[sender] is None
                and paid > max(searched.get(sender, -1), self._fresh_until.get(sender, -1))
            }
            searched |= frontier
        else:
            self._fresh_until |= {own: searched[own] for own in searched.keys() - {account}}
            return False
        self._stale_from[account] = time
        return True

    def has_work(self, account: str, time: int) -> bool:
        """Whether its own payments up to then are still to be worked out."""
        self._read_standing([account])
        return self._unsettled_from.get(account, time + 1) <= time

    def _may_change(self, sender: str, time: int) -> bool:
        # An allowed address or a service passes on nothing, so its taints can only fall.
        return self._kinds[sender] in (None, ListKind.DENY) and self.has_work(sender, time)

    def _funders(
        self, until: dict[str, int], account: str, besides: tuple[int, str] | None
    ) -> dict[str, int] | None:
        """Each with its latest payment; None where there are too many to read."""
        self._read_receipts(until)
        senders: dict[str, int] = {}
        for payee, last in until.items():
            receipts = self._receipts.get(payee)
            if receipts is None or (
                len(receipts) == _RECEIPTS_OF_AN_ACCOUNT and max(receipts)[0] <= last
            ):
                return None
            for time, sender in receipts:
                own = payee == account and (time, sender) == besides
                if senders.get(sender, -1) < time <= last and sender != payee and not own:
                    senders[sender] = time
        self._read_standing(senders)
        return senders

    def _read_receipts(self, own: Collection[str]) -> None:
        unread = [account for account in own if account not in self._receipts]
        while unread and self._budget > 0:
            part, unread = unread[:_ACCOUNTS_AT_ONCE], unread[_ACCOUNTS_AT_ONCE:]
            found = backlog.funders(
                self._connection, part, self._first, self._last, _RECEIPTS_OF_AN_ACCOUNT
            )
            self._receipts |= found
            self._budget -= len(found) + sum(map(len, found.values()))

    def _read_standing(self, own: Collection[str]) -> None:
        if not (unread := [account for account in own if account not in self._kinds]):
            return
        listed = policies.listings(self._connection, list(map(accounts.key_of, unread)))
        for account in unread:
            key = accounts.key_of(account)
            unlisted = ListKind.SERVICE if key == NOBODY else None
            self._kinds[account] = listed[key][0].kind if key in listed else unlisted
        for work in backlog.among(self._connection, unread):
            self._unsettled_from[work.account] = work.time
