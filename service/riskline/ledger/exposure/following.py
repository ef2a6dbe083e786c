"""Works off the backlog, in steps that each read a bounded number of transfers."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from fractions import Fraction

from msgspec.structs import replace

from riskline.domain.transfers import END_OF_TIME
from riskline.ledger.exposure import holdings, moments, relays, roles
from riskline.ledger.exposure.holdings import Holdings, Share
from riskline.ledger.exposure.moments import Leg, Moment
from riskline.ledger.exposure.roles import Passes, Role
from riskline.store.backends.database import Connection
from riskline.store.ledger import accounts, backlog, rechecks, taints
from riskline.store.ledger.backlog import Work
from riskline.store.ledger.pages import Page, Wanted
from riskline.store.ledger.taints import CLEAN, DENIED, Part, Taint
from riskline.store.log import terms

# The most payments, or receipts, between two saved holdings.
LONGEST_SPAN = 256
# Reading fewer transfers again costs less than saving holdings does.
_WORTH_SAVING = 8
# An account passes nothing of a category on while its share is below this.
_DUST = Fraction(1, 100)
_WHOLLY = Share(Fraction(1))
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
        # By identity: each leg as it was stored, and the taint that it has now.
        self._legs: dict[str, tuple[Leg, Taint]] = {}
        # The times and accounts around which a moment must be solved.
        self._unsolved: list[tuple[int, set[str]]] = []
        self._holdings: list[tuple[str, int, str]] = []
        # The accounts whose receipts or payees changed, and from when.
        self.reached: dict[str, int] = {}

    def run(self, work: Sequence[Work]) -> int:
        """Returns about how many transfers it read."""
        connection = self._connection
        role_of = roles.of_accounts(connection, [own.account for own in work])
        by_span: dict[int, dict[str, Work]] = defaultdict(dict)
        for own in work:
            by_span[own.span][own.account] = own
        left = []
        for span, group in by_span.items():
            for page in taints.HISTORIES.pages(connection, list(map(Wanted, group)), span):
                self._walk(page, role_of[page.account])
                if page.stop < END_OF_TIME:
                    time = max(group[page.account].time, page.stop + 1)
                    left.append(Work(page.account, time, min(2 * span, LONGEST_SPAN)))
        self._solve_moments()
        backlog.replace(connection, work, left)
        taints.HISTORIES.save(connection, self._holdings)
        self._store_changes()
        return self._read + len(work)

    def _walk(self, page: Page, role: Role) -> None:
        held, count, time = holdings.restored(page.saved), 0, page.start
        listed_in = tuple(name for name in role.categories if name != DENIED)
        for moment in moments.of_page(page):
            self._pay(moment, held, role)
            for leg in moment.receipts:
                if leg.taint.paid_to != listed_in and leg.sender != leg.payee:
                    self._legs[leg.identity] = leg, replace(self._now(leg), paid_to=listed_in)
            for leg in moment.echoes:
                self._legs[leg.identity] = leg, CLEAN
            self._note_if_unsolved(page.account, moment, role)
            held.add(moment)
            count, time = count + moment.size, moment.time
        if count >= _WORTH_SAVING or page.stop < END_OF_TIME:
            self._holdings.append((page.account, time, held.saved()))
        self._read += count

    def _pay(self, moment: Moment, held: Holdings, role: Role) -> None:
        """Gives each payment its sender's own share, from before this moment."""
        by_asset: dict[str, list[Leg]] = defaultdict(list)
        for leg in moment.payments:
            by_asset[leg.sent].append(leg)
        for asset, legs in by_asset.items():
            shares = held.passed_on(moment, asset) if role.passes is Passes.ALL else {}
            shares |= dict.fromkeys(role.categories, _WHOLLY)
            for leg in legs:
                now, own = self._now(leg), _parts(leg.transfer.amount, shares)
                if own != now.own_parts:
                    changed = replace(now, parts=own) if now.own is None else replace(now, own=own)
                    self._legs[leg.identity] = leg, changed

    def _note_if_unsolved(self, account: str, moment: Moment, role: Role) -> None:
        """Also where it was solved before, and may no longer need to be."""
        solved = [leg for leg in moment.payments if leg.taint.own is not None]
        solved += (leg for leg in moment.receipts if leg.taint.passed is not None)
        relayed = map(self._now, moment.relayed(role))
        if solved or any(taint.parts or taint.own is not None for taint in relayed):
            for leg in solved:
                now = self._now(leg)
                self._legs[leg.identity] = leg, Taint(now.own_parts, paid_to=now.paid_to)
            parties = {party for leg in solved for party in (leg.sender, leg.payee)}
            self._unsolved.append((moment.time, {account, *parties}))

    def _solve_moments(self) -> None:
        done: dict[int, set[str]] = defaultdict(set)
        for time, parties in self._unsolved:
            if not (start := parties - done[time]):
                continue
            joined, stored = relays.around(self._connection, start, time)
            done[time].update(start, joined)
            self._read += len(stored)
            now = [leg._replace(taint=self._now(leg)) for leg in stored]
            solved = relays.solve(relays.Tangle(joined, now))
            self._legs |= {leg.identity: (leg, solved[leg.identity]) for leg in stored}

    def _now(self, leg: Leg) -> Taint:
        return self._legs[leg.identity][1] if leg.identity in self._legs else leg.taint

    def _store_changes(self) -> None:
        changed = [(leg, new) for leg, new in self._legs.values() if new != leg.taint]
        concerned: set[str] = set()
        for leg, new in changed:
            if replace(new, paid_to=leg.taint.paid_to) != leg.taint:
                self._reach(leg.payee, leg.transfer.time)
            if new.parts != leg.taint.parts:
                concerned.add(leg.payee)
            if new.paid_to != leg.taint.paid_to or (
                new.own is not None and new.parts != leg.taint.parts
            ):
                self._reach(leg.sender, leg.transfer.time)
                concerned.add(leg.sender)
        taints.replace(self._connection, {leg.identity: new for leg, new in changed})
        backlog.add(self._connection, self.reached)
        rechecks.add(self._connection, {terms.scored(accounts.key_of(own)) for own in concerned})

    def _reach(self, account: str, time: int) -> None:
        self.reached[account] = min(time, self.reached.get(account, END_OF_TIME))


def _parts(amount: int, shares: Mapping[str, Share]) -> dict[str, Part]:
    return {
        category: Part(tainted, source)
        for category, (part, source) in shares.items()
        if part >= _DUST and (tainted := amount * part.numerator // part.denominator)
    }
