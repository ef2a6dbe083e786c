"""Where addresses' money came from and went, over their whole histories.

Dollars are one measure. An asset with no price is a measure of its own, so that nothing is guessed.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import islice
from typing import NamedTuple

from riskline.domain import addresses, assets, limits
from riskline.domain.addresses import NOBODY
from riskline.domain.decisions import Screening
from riskline.domain.policy import TRACED_KINDS, Listing, ListKind
from riskline.domain.transfers import Transfer
from riskline.ledger import ledger
from riskline.store.backends import bulk
from riskline.store.backends.database import Connection
from riskline.store.ledger import accounts, pages, policies, summaries, taints
from riskline.store.ledger.taints import DENIED, Taint

DOLLARS = "USD"
_COUNTERPARTIES_SHOWN = 10
_UNLISTED = "unlisted"
_ROUNDING = Decimal("1e-18")

# A `Flow` but for its amount.
_Key = tuple[str, ListKind | None, bool]


class Flow(NamedTuple):
    category: str
    # None where it is on no list.
    kind: ListKind | None
    # It came by way of other addresses.
    indirect: bool
    amount: Decimal


class Counterparty(NamedTuple):
    address: str
    received_from: Decimal
    sent_to: Decimal
    listings: list[Listing]


class Measure(NamedTuple):
    # DOLLARS, or an asset's symbol.
    unit: str
    # Each has the largest first.
    sources: list[Flow]
    destinations: list[Flow]
    counterparties: list[Counterparty]

    @property
    def received(self) -> Decimal:
        return sum((flow.amount for flow in self.sources), Decimal(0))

    @property
    def sent(self) -> Decimal:
        return sum((flow.amount for flow in self.destinations), Decimal(0))


class Money(NamedTuple):
    measures: list[Measure]
    transfers_of_unknown_tokens: int


class _Tally:
    def __init__(self) -> None:
        self.received: dict[str, Decimal] = defaultdict(Decimal)
        self.sent: dict[str, Decimal] = defaultdict(Decimal)
        # By sender, category and whether that is a denied one.
        self.tainted: dict[tuple[str, str, bool], Decimal] = defaultdict(Decimal)


def read(connection: Connection, own: Sequence[Screening]) -> Money:
    """What they paid one another is left out, and so is wrapping."""
    valuer, unknown = ledger.stored_valuer(connection), 0
    ours = {addresses.key(one.address) for one in own}
    tallies: dict[str, _Tally] = defaultdict(_Tally)
    for moved, taint in _transfers(connection, own):
        is_receipt = addresses.key(moved.payee) in ours
        party = moved.sender if is_receipt else moved.payee
        if addresses.key(party) in ours or party == assets.wrapper(moved.chain):
            continue
        value = valuer.value(moved)
        if not value.symbol or value.units is None:
            unknown += 1
            continue
        unit, amount = (value.symbol, value.units) if value.usd is None else (DOLLARS, value.usd)
        tally = tallies[unit]
        (tally.received if is_receipt else tally.sent)[party] += amount
        for category, share in _shares(moved, taint) if is_receipt and taint else ():
            tally.tainted[party, category, bool(taint and DENIED in taint.parts)] += amount * share

    parties = {party for tally in tallies.values() for party in (*tally.received, *tally.sent)}
    listed: dict[str, list[Listing]] = {}
    for part in bulk.in_parts(list(parties)):
        by_key = policies.listings(connection, set(map(addresses.key, part)))
        listed |= {party: by_key[key] for party in part if (key := addresses.key(party)) in by_key}
    units = sorted(tallies, key=lambda unit: (unit != DOLLARS, unit))
    return Money([_measure(unit, tallies[unit], listed) for unit in units], unknown)


def _transfers(
    connection: Connection, own: Sequence[Screening]
) -> Iterator[tuple[Transfer, Taint | None]]:
    for one in own:
        account = accounts.named(one.address, one.chain)
        history = pages.whole(connection, summaries.HISTORIES, account, limits.PAGE_SIZE)
        moving = (moved for moved in history if moved.amount and moved.moves_funds)
        is_traced = bool(taints.traced(connection, [account]))
        while page := list(islice(moving, limits.PAGE_SIZE)):
            identities = [moved.identity.hex() if is_traced else "" for moved in page]
            found = taints.among(connection, identities) if is_traced else {}
            yield from zip(page, map(found.get, identities), strict=True)


def _shares(moved: Transfer, taint: Taint) -> Iterator[tuple[str, Decimal]]:
    """Categories can overlap, and a picture's parts must not, so the largest count first."""
    left = moved.amount
    for category, part in sorted(taint.parts.items(), key=lambda own: -own[1].amount):
        if category != DENIED and (amount := min(part.amount, left)):
            left -= amount
            yield category, Decimal(amount) / moved.amount


def _measure(unit: str, tally: _Tally, listed: dict[str, list[Listing]]) -> Measure:
    def category(party: str) -> tuple[str, ListKind | None, bool]:
        if party not in listed:
            return "minted or burnt" if addresses.key(party) == NOBODY else _UNLISTED, None, False
        entry = min(listed[party], key=lambda own: own.kind not in TRACED_KINDS)
        return entry.category, entry.kind, False

    sources, destinations = defaultdict[_Key, Decimal](Decimal), defaultdict[_Key, Decimal](Decimal)
    for party, amount in tally.received.items():
        sources[category(party)] += amount
    for party, amount in tally.sent.items():
        destinations[category(party)] += amount
    for (party, name, denied), amount in tally.tainted.items():
        if (direct := category(party))[1] not in TRACED_KINDS:
            sources[direct] -= amount
            sources[name, ListKind.DENY if denied else ListKind.WATCH, True] += amount

    volume = Counter(tally.received)
    volume.update(tally.sent)
    largest = [party for party, _ in volume.most_common(_COUNTERPARTIES_SHOWN)]
    # However little they moved.
    flagged = [
        p for p, _ in volume.most_common() if category(p)[1] in TRACED_KINDS and p not in largest
    ]
    counterparties = [
        Counterparty(party, tally.received[party], tally.sent[party], listed.get(party, []))
        for party in largest + flagged[:_COUNTERPARTIES_SHOWN]
    ]
    return Measure(unit, _flows(sources), _flows(destinations), counterparties)


def _flows(amounts: dict[_Key, Decimal]) -> list[Flow]:
    flows = (Flow(*key, amount) for key, amount in amounts.items() if amount > _ROUNDING)
    return sorted(flows, key=lambda flow: -flow.amount)
