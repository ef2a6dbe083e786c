"""Works off the backlog, in steps that each read a bounded number of transfers."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from fractions import Fraction

from riskline.domain.addresses import NOBODY
from riskline.domain.policy import ListKind
from riskline.domain.transfers import END_OF_TIME
from riskline.ledger.exposure import relays
from riskline.ledger.exposure.holdings import Holdings, Share, moments, moves_something
from riskline.store.backends.database import Connection
from riskline.store.ledger import accounts, backlog, policies, rechecks, taints
from riskline.store.ledger.backlog import Work
from riskline.store.ledger.pages import Page, Wanted
from riskline.store.ledger.taints import Flow, Taint
from riskline.store.log import terms

# The most payments, or receipts, between two saved holdings.
LONGEST_SPAN = 256
# Reading fewer transfers again costs less than saving holdings does.
_WORTH_SAVING = 8
# An account passes nothing on while its exposure is below this.
_DUST = Fraction(1, 100)
# In transfers read: what one round of queries costs.
_ROUND_COST = 16


def step(connection: Connection, budget: int) -> bool:
    """Takes the earliest work, since taint only flows forward. Returns whether there was any."""
    worked = False
    while budget > 0 and (work := backlog.earliest(connection, budget // backlog.FIRST_SPAN + 1)):
        budget -= _Round(connection).run(_within(work, budget))
        worked = True
    return worked


def follow(connection: Connection, changed: Collection[str], budget: int) -> None:
    """Takes these accounts' work and what comes of it, and leaves other work to the background."""
    waiting = set(changed)
    while budget > 0 and (work := backlog.among(connection, waiting)):
        one = _Round(connection)
        budget -= one.run(_within(sorted(work, key=lambda own: own.time), budget))
        waiting = {own.account for own in work} | one.reached.keys()


def _within(work: Sequence[Work], budget: int) -> list[Work]:
    chosen = []
    for own in work:
        chosen.append(own)
        if (budget := budget - own.span) <= 0:
            break
    return chosen


class _Round:
    """One page of each of several accounts. The caller holds the ledger."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._read = _ROUND_COST
        # By identity: each payment as it was stored, and the taint that it has now.
        self._payments: dict[str, tuple[Flow, Taint | None]] = {}
        # An account, a time and an asset.
        self._relays: list[tuple[str, int, str]] = []
        self._holdings: list[tuple[str, int, str]] = []
        # The accounts whose receipts changed, and from when.
        self.reached: dict[str, int] = {}

    def run(self, work: Sequence[Work]) -> int:
        """Returns about how many transfers it read."""
        connection = self._connection
        listed = policies.listings(connection, [accounts.key_of(own.account) for own in work])
        by_span: dict[int, dict[str, Work]] = defaultdict(dict)
        for own in work:
            by_span[own.span][own.account] = own
        left = []
        for span, group in by_span.items():
            for page in taints.HISTORIES.pages(connection, list(map(Wanted, group)), span):
                listings = listed.get(accounts.key_of(page.account))
                self._walk(page, listings[0].kind if listings else None)
                if page.stop < END_OF_TIME:
                    time = max(group[page.account].time, page.stop + 1)
                    left.append(Work(page.account, time, min(2 * span, LONGEST_SPAN)))
        self._solve_relays()
        backlog.replace(connection, work, left)
        taints.HISTORIES.save(connection, self._holdings)
        self._store_changes()
        return self._read + len(work)

    def _walk(self, page: Page, kind: ListKind | None) -> None:
        holdings, count, time = Holdings(page.saved), 0, page.start
        passes_on = kind is None and accounts.key_of(page.account) != NOBODY
        fixed = Share(Fraction(kind is ListKind.DENY))
        for moment in moments(page):
            for flow in moment.payments:
                share = holdings.share(flow.transfer.asset) if passes_on else fixed
                self._payments[flow.identity] = flow, _taint(flow, share)
            for asset in relays.relayed_assets(moment) if passes_on else ():
                flows = [f for f in moment.receipts + moment.payments if f.transfer.asset == asset]
                if holdings.share(asset).part or any(flow.taint for flow in flows):
                    self._relays.append((page.account, moment.time, asset))
            holdings.receive(moment.receipts)
            count += len(moment.payments) + len(moment.receipts)
            time = moment.time
        if count >= _WORTH_SAVING or page.stop < END_OF_TIME:
            self._holdings.append((page.account, time, holdings.saved()))
        self._read += count

    def _solve_relays(self) -> None:
        solved: set[tuple[str, int, str]] = set()
        for account, time, asset in self._relays:
            if (account, time, asset) in solved:
                continue
            joined, stored = relays.connected(self._connection, account, time, asset)
            solved.update((other, time, asset) for other in joined)
            self._read += len(stored)
            flows = [
                flow._replace(taint=self._payments[flow.identity][1])
                if flow.identity in self._payments
                else flow
                for flow in stored
            ]
            found = relays.solve(joined, flows)
            for flow in stored:
                if flow.identity in found:
                    self._payments[flow.identity] = flow, found[flow.identity]

    def _store_changes(self) -> None:
        changed: dict[str, Taint | None] = {}
        worse: set[str] = set()
        for (identity, transfer, old), new in self._payments.values():
            if new == old:
                continue
            changed[identity] = new
            payee = accounts.named(transfer.payee, transfer.chain)
            self.reached[payee] = min(transfer.time, self.reached.get(payee, END_OF_TIME))
            if new and new.amount > (old.amount if old else 0):
                worse.add(terms.scored(transfer.payee))
        taints.replace(self._connection, changed)
        backlog.add(self._connection, self.reached)
        rechecks.add(self._connection, worse)


def _taint(payment: Flow, share: Share) -> Taint | None:
    part, transfer = share.part, payment.transfer
    if not part or part < _DUST or not moves_something(transfer):
        return None
    amount = transfer.amount * part.numerator // part.denominator
    return Taint(amount, share.source, amount, share.source) if amount else None
