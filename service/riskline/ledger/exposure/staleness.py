"""Whether the backlog may still change an account's exposure.

It searches backward, from the account through its funders. What it cannot finish counts as stale.
"""

from collections.abc import Collection

from riskline.ledger.exposure import moments, roles
from riskline.ledger.exposure.roles import Passes, Role
from riskline.store.backends.database import Connection
from riskline.store.ledger import backlog

_ROWS_OF_AN_ACCOUNT = 2_000
_ROWS_OF_A_BATCH = 5_000
_ROWS_OF_A_QUESTION = 100
_ACCOUNTS_AT_ONCE = 64

# An account and a time. For a service, only that moment; for any other, all up to it.
_Stretch = tuple[str, int]


class _TooManyError(Exception):
    """The search has run out of its budget."""


class Staleness:
    """It remembers what it read, so it serves one batch of one transaction."""

    def __init__(
        self, connection: Connection, first: int, last: int, own: Collection[str], questions: int
    ) -> None:
        """`first` is the backlog's earliest time. `own` will be asked about, up to `last`."""
        self._connection, self._first, self._last = connection, first, last
        self._budget = _ROWS_OF_A_BATCH + _ROWS_OF_A_QUESTION * questions
        self._roles: dict[str, Role] = {}
        self._unsettled_from: dict[str, int] = {}
        self._receipts: dict[str, list[tuple[int, str]]] = {}
        self._relayed_from: dict[_Stretch, list[str]] = {}
        # By account: the time up to which nothing can change for it, or from which it may.
        self._fresh_until: dict[str, int] = {}
        self._stale_from: dict[str, int] = {}
        self._read_receipts(own)
        self._read_roles(own)
        self._unmarked = backlog.first_unmarked_payments(
            connection, own, first, last, _ROWS_OF_AN_ACCOUNT
        )

    def is_stale(self, account: str, time: int, besides: _Stretch | None = None) -> bool:
        """Of what it had received and paid by then, `besides` one receipt's sender and time."""
        if time < self._first:
            return False
        if time >= min(own.get(account, time + 1) for own in (self._stale_from, self._unmarked)):
            return True
        try:
            stale = self._search(self._funders([(account, time)], whole=True) - {besides})
        except _TooManyError:
            stale = True
        if stale:
            self._stale_from[account] = time
        return stale

    def is_relayed_stale(self, service: str, time: int) -> bool:
        """Of what a service sent in that moment."""
        try:
            return time >= self._first and self._search({(service, time)})
        except _TooManyError:
            return True

    def has_work(self, account: str, time: int) -> bool:
        """Whether its own payments up to then are still to be worked out."""
        return self._unsettled_from.get(account, time + 1) <= time

    def _search(self, payments: Collection[_Stretch | None]) -> bool:
        """Whether the taint of any of these senders' payments may change."""
        searched: dict[str, int] = {}
        seen: set[_Stretch] = set()
        frontier = set(filter(None, payments))
        while frontier:
            self._read_roles({sender for sender, _ in frontier})
            self._read_relays(frontier)
            if any(self._may_change(*paid) for paid in frontier):
                return True
            seen |= frontier
            onward = []
            for sender, time in sorted(frontier, key=lambda paid: -paid[1]):
                passes = self._roles[sender].passes
                done = max(searched.get(sender, -1), self._fresh_until.get(sender, -1))
                if passes is Passes.ALL and time > done:
                    searched[sender] = time
                    onward.append((sender, time))
                elif passes is Passes.WITHIN_A_TRANSACTION:
                    onward.append((sender, time))
            frontier = self._funders(onward, whole=False) - seen
        self._fresh_until |= searched
        return False

    def _may_change(self, sender: str, time: int) -> bool:
        role = self._roles[sender]
        # What passes on nothing can only see its taints fall.
        can_rise = (
            role.passes is Passes.ALL or role.categories or self._relayed_from.get((sender, time))
        )
        return bool(can_rise) and self.has_work(sender, time)

    def _funders(self, stretches: Collection[_Stretch], *, whole: bool) -> set[_Stretch]:
        """With `whole`, a service's receipts count as anyone's do."""
        found: set[_Stretch] = set()
        plain = [own for own in stretches if whole or self._roles[own[0]].passes is Passes.ALL]
        self._read_receipts([account for account, _ in plain])
        for account, last in plain:
            if (receipts := self._receipts.get(account)) is None or (
                len(receipts) == _ROWS_OF_AN_ACCOUNT and max(receipts)[0] <= last
            ):
                raise _TooManyError
            found.update((by, time) for time, by in receipts if time <= last and by != account)
        for account, time in set(stretches).difference(plain):
            found.update((sender, time) for sender in self._relayed_from[account, time])
        return found

    def _read_receipts(self, own: Collection[str]) -> None:
        unread = [account for account in own if account not in self._receipts]
        while unread and self._budget > 0:
            part, unread = unread[:_ACCOUNTS_AT_ONCE], unread[_ACCOUNTS_AT_ONCE:]
            found = backlog.funders(
                self._connection, part, self._first, self._last, _ROWS_OF_AN_ACCOUNT
            )
            self._receipts |= found
            self._budget -= len(found) + sum(map(len, found.values()))

    def _read_relays(self, payments: Collection[_Stretch]) -> None:
        """Who paid services in the transactions where they paid on."""
        unread = [
            paid
            for paid in payments
            if self._roles[paid[0]].passes is Passes.WITHIN_A_TRANSACTION
            if paid not in self._relayed_from
        ]
        if unread and len(unread) > self._budget:
            raise _TooManyError
        self._relayed_from |= {paid: [] for paid in unread}
        for (service, time), moment in moments.at(self._connection, unread).items():
            legs = moment.relayed(self._roles[service])
            self._relayed_from[service, time] = [leg.sender for leg in legs if leg.payee == service]
            self._budget -= moment.size

    def _read_roles(self, own: Collection[str]) -> None:
        if unread := [account for account in own if account not in self._roles]:
            self._roles |= roles.of_accounts(self._connection, unread)
            for work in backlog.among(self._connection, unread):
                self._unsettled_from[work.account] = work.time
