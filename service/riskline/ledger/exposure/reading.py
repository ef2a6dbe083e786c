"""The exposure behind each of a batch's rows. It costs the same for any length of history."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

from riskline.domain import assets
from riskline.domain.decisions import CategoryExposure, Exposure
from riskline.domain.transfers import Direction
from riskline.ledger.exposure import following, holdings, moments, paths, roles, worth
from riskline.ledger.exposure.holdings import Holdings, Share
from riskline.ledger.exposure.moments import Leg, Moment
from riskline.ledger.exposure.roles import Passes, Role
from riskline.ledger.exposure.staleness import Staleness
from riskline.ledger.valuing import Valuer
from riskline.ledger.viewpoint import Viewpoint
from riskline.store.backends.database import Connection
from riskline.store.ledger import accounts, taints
from riskline.store.ledger.pages import Page, Wanted
from riskline.store.ledger.state import State
from riskline.store.ledger.taints import DENIED

_CLEAN = Exposure()


@dataclass
class _Row:
    viewpoint: Viewpoint
    role: Role
    # Its key's, on every chain.
    accounts: set[str]
    # By category, in the row's own asset.
    shares: dict[str, Share] = field(default_factory=dict)
    by_chain: dict[str, Holdings] = field(default_factory=dict)
    # The accounts whose own backlog can change what was read.
    relaying: set[str] = field(default_factory=set)
    stale: bool = False

    @property
    def is_deposit(self) -> bool:
        return bool(self.viewpoint.transfer) and self.viewpoint.direction is Direction.DEPOSIT

    @property
    def is_judged_by_holdings(self) -> bool:
        """A service's payment is one customer's, and says nothing of all that it holds."""
        passes = self.role.passes
        return passes is Passes.ALL or (
            passes is Passes.WITHIN_A_TRANSACTION and not self.is_deposit
        )

    def raise_to(self, shares: Mapping[str, Share]) -> None:
        for category, share in shares.items():
            if share.part > self.shares.get(category, Share()).part:
                self.shares[category] = share


def exposures(
    connection: Connection, viewpoints: Sequence[Viewpoint], state: State, valuer: Valuer
) -> list[Exposure]:
    if not state.lists_version:
        return [_CLEAN] * len(viewpoints)
    own = {viewpoint.account for viewpoint in viewpoints}
    traced = set(taints.traced(connection, own))
    # A planned transfer is not recorded, so nothing has traced its listed party yet.
    unrecorded = {viewpoint.account for viewpoint in viewpoints if viewpoint.unrecorded}
    of_concern = own if state.backlog_time is not None else traced | unrecorded
    if not of_concern:
        return [_CLEAN] * len(viewpoints)
    rows = _rows(connection, viewpoints, of_concern)
    _read_holdings(
        connection, [row for row in rows.values() if row.viewpoint.account in traced], valuer
    )
    _read_relayed_by_services(connection, list(rows.values()))
    if state.backlog_time is not None:
        _mark_stale(connection, list(rows.values()), state.backlog_time)
    ends = {(s.source, name) for row in rows.values() for name, s in row.shares.items() if s.source}
    ways = paths.ending_in(connection, ends)
    return [
        _exposure(rows[index], ways, valuer) if index in rows else _CLEAN
        for index in range(len(viewpoints))
    ]


def _rows(
    connection: Connection, viewpoints: Sequence[Viewpoint], own: set[str]
) -> dict[int, _Row]:
    role_of = roles.of_accounts(connection, own)
    by_key: dict[str, set[str]] = defaultdict(set)
    for account in (*own, *accounts.with_keys(connection, set(map(accounts.key_of, own)))):
        by_key[accounts.key_of(account)].add(account)
    rows = {}
    for index, viewpoint in enumerate(viewpoints):
        if role := role_of.get(viewpoint.account):
            rows[index] = row = _Row(viewpoint, role, by_key[accounts.key_of(viewpoint.account)])
            listed = (name for name in role.categories if name != DENIED or row.is_deposit)
            row.raise_to(dict.fromkeys(listed, Share(Fraction(1))))
    return rows


def _read_holdings(connection: Connection, rows: list[_Row], valuer: Valuer) -> None:
    # Each account's rows, the latest first.
    waiting: dict[str, list[_Row]] = defaultdict(list)
    for row in sorted(rows, key=lambda row: -row.viewpoint.time):
        for account in row.accounts if row.is_judged_by_holdings else ():
            waiting[account].append(row)
    while waiting:
        wanted = [
            Wanted(account, before=own[-1].viewpoint.time, through=own[0].viewpoint.time)
            for account, own in waiting.items()
        ]
        for page in taints.HISTORIES.pages(connection, wanted, following.LONGEST_SPAN):
            _read_page(page, waiting[page.account], valuer)
        waiting = {account: own for account, own in waiting.items() if own}


def _read_page(page: Page, waiting: list[_Row], valuer: Valuer) -> None:
    """Takes from `waiting` the rows that the page reaches, and at least one."""
    held, count, relays = holdings.restored(page.saved), len(waiting), False

    def answer(moment: Moment | None) -> None:
        row = waiting.pop()
        _note(row, page.account, held, moment, valuer)
        if relays:
            row.relaying.add(page.account)

    for moment in moments.of_page(page):
        while waiting and waiting[-1].viewpoint.time < moment.time:
            answer(None)
        relays = relays or bool(moment.receipts and moment.payments)
        while waiting and waiting[-1].viewpoint.time == moment.time:
            answer(moment)
        held.add(moment)
    while waiting and waiting[-1].viewpoint.time <= page.stop:
        answer(None)
    if len(waiting) == count:
        # Only an account that is still being worked through has no holdings saved nearby.
        while waiting:
            waiting[-1].stale = True
            answer(None)


def _note(row: _Row, account: str, before: Holdings, moment: Moment | None, valuer: Valuer) -> None:
    viewpoint, after = row.viewpoint, holdings.restored(before.saved())
    if moment:
        # A withdrawal must not dilute the exposure that it is judged by.
        after.receive(leg for leg in moment.receipts if leg.identity != viewpoint.identity)
        after.note_payees(moment.payments)
    row.by_chain[accounts.chain_of(account)] = after
    if account != viewpoint.account:
        return
    transfer, payments = viewpoint.transfer, moment.payments if moment else []
    asset = transfer.asset if transfer else viewpoint.asset or assets.coin(viewpoint.chain).id
    own = [leg for leg in payments if leg.identity == viewpoint.identity]
    if row.is_deposit and moment and own:
        row.raise_to(before.passed_on(moment, own[0].sent))
        row.raise_to(_carried(own[0]))
    else:
        least = holdings.least_held(valuer.asset(viewpoint.chain, asset))
        row.raise_to(before.shares(asset, least))
        row.raise_to(after.shares(asset, least))


def _read_relayed_by_services(connection: Connection, rows: list[_Row]) -> None:
    own = [row for row in rows if row.is_deposit and row.role.passes is Passes.WITHIN_A_TRANSACTION]
    found = moments.at(connection, {(row.viewpoint.account, row.viewpoint.time) for row in own})
    legs = {leg.identity: leg for moment in found.values() for leg in moment.payments}
    for row in own:
        if leg := legs.get(row.viewpoint.identity):
            row.raise_to(_carried(leg))


def _carried(leg: Leg) -> dict[str, Share]:
    """What its sender passed on, where its moment was solved."""
    taint = leg.taint
    parts = {} if taint.own is None else taint.parts if taint.passed is None else taint.passed
    return {
        category: Share(Fraction(amount, leg.transfer.amount), source)
        for category, (amount, source) in parts.items()
    }


def _mark_stale(connection: Connection, rows: list[_Row], first: int) -> None:
    asked = [
        row
        for row in rows
        if row.viewpoint.time >= first and row.role.passes is not Passes.NOTHING and not row.stale
    ]
    if not asked:
        return
    # The latest first: what is fresh by then is fresh for the earlier rows too.
    asked.sort(key=lambda row: -row.viewpoint.time)
    own = {account for row in asked if row.is_judged_by_holdings for account in row.accounts}
    search = Staleness(connection, first, asked[0].viewpoint.time, own, len(asked))
    for row in asked:
        time, besides = row.viewpoint.time, _own_receipt(row.viewpoint)
        if row.is_judged_by_holdings:
            row.stale = any(search.has_work(account, time) for account in row.relaying) or any(
                search.is_stale(account, time, besides) for account in row.accounts
            )
        else:
            row.stale = search.is_relayed_stale(row.viewpoint.account, time)


def _own_receipt(viewpoint: Viewpoint) -> tuple[str, int] | None:
    if viewpoint.transfer and viewpoint.direction is Direction.WITHDRAWAL:
        return accounts.named(viewpoint.transfer.sender, viewpoint.chain), viewpoint.time
    return None


def _exposure(row: _Row, ways: Mapping[paths.End, paths.Way], valuer: Valuer) -> Exposure:
    found = {
        name: CategoryExposure(name, min(float(part), 1.0), *ways.get((source, name), ((), 0)))
        for name, (part, source) in row.shares.items()
    }
    _, share, path, hops = found.pop(DENIED, CategoryExposure(DENIED))
    time = row.viewpoint.time
    return Exposure(
        share=share,
        path=path,
        hops=hops,
        catching_up=row.stale,
        categories=tuple(sorted(found.values(), key=lambda own: (-own.share, own.category))),
        address_share=1.0
        if DENIED in row.role.categories
        else worth.address_share(row.by_chain, valuer, time),
        paid=worth.payments(row.by_chain, valuer, time),
    )
