"""The trace back: it fetches an address's history, then its funders', the weightiest first.

It brings rows into the ledger and says how much it covered. The ledger works out the exposure.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Collection, Sequence
from functools import partial

from riskline.domain import addresses
from riskline.domain.addresses import NOBODY
from riskline.domain.coverage import Coverage, History, Point
from riskline.domain.policy import ListKind
from riskline.domain.transfers import Kind, Source, Transfer
from riskline.ledger.ledger import Ledger
from riskline.sources import funding
from riskline.sources.explorer import Explorer
from riskline.sources.funding import Claim
from riskline.sources.histories import Found, Histories
from riskline.sources.turns import reading
from riskline.store.backends.database import Connection
from riskline.store.ledger import accounts, policies, transfers
from riskline.store.sources.traces import Job

MOST_ADDRESSES = 25
# Of payments from services and hubs, to see who paid for them.
MOST_TRANSACTIONS = 8
LEAST_WEIGHT = 0.02
# Of the money, what may be left with funders under that weight while the budget lasts.
_MOST_LEFT = 0.1
_MOST_SAMPLES = 8
_MAIN_FUNDER = 0.25
# With those that fetch nothing.
_MOST_STEPS = 200
_ROWS_READ = 20_000

Tell = Callable[[str], Awaitable[None]]


class Trace:
    def __init__(
        self, explorer: Explorer, histories: Histories, ledger: Ledger, final: Point, tell: Tell
    ) -> None:
        self._explorer, self._histories, self._ledger = explorer, histories, ledger
        self._chain, self._final, self._tell = explorer.wire.endpoint.chain, final, tell
        self._claims: dict[str, list[Claim]] = defaultdict(list)
        self._found: dict[str, Found] = {}
        self._kinds: dict[str, set[ListKind]] = {}
        self._opened: dict[str, list[Transfer]] = {}
        self._weighed: dict[Transfer | None, float] = {}
        self._samples = 0
        self._at_lists = self._at_hubs = 0.0

    async def run(self, job: Job) -> Coverage:
        await self._read_lists([job.address])
        if job.deposit:
            await self._follow(job.address, [Claim.on(job.deposit, 1, 1)])
        else:
            await self._begin_with_holdings(job)
        for _ in range(_MOST_STEPS):
            if not (address := self._weightiest()):
                break
            await self._follow(address, self._claims.pop(address))
        # What ends at a list needs no fetching, however little it is.
        for address, claims in self._claims.items():
            if self._is_an_end(address) or self._is_a_service(address):
                self._end(address, claims)
        own = self._found.get(job.address)
        history = {None: History.LISTED, Found.WHOLE: History.FETCHED}.get(own, History.CUT)
        traced = round(min(self._at_lists + self._at_hubs, 1), 4)
        return Coverage(history, traced, round(min(self._at_hubs, 1), 4), len(self._found))

    async def _begin_with_holdings(self, job: Job) -> None:
        address = job.address
        if self._is_an_end(address) or self._is_a_service(address):
            self._end(address, [Claim(address, "", job.time, 1, 1)])
        elif await self._fetch(address, [None]) is Found.HUB:
            self._at_hubs = 1
        else:
            history, worth = await reading(self._ledger.database, partial(self._holdings, job))
            if claims := funding.on_holdings(address, history, job.time, worth):
                await self._add(await asyncio.to_thread(funding.behind, address, history, claims))

    def _weightiest(self) -> str:
        """Small funders are read too while they hold much together, or splitting would hide it."""
        has_room = len(self._found) < MOST_ADDRESSES
        open_claims = {
            address: claims
            for address, claims in self._claims.items()
            if not self._is_an_end(address)
            if has_room or address in self._found or self._is_a_service(address)
        }
        weights = {key: sum(claim.weight for claim in own) for key, own in open_claims.items()}
        best = max(weights, key=weights.__getitem__, default="")
        if weights.get(best, 0) >= LEAST_WEIGHT:
            return best
        shares = {
            address: sum(claim.share for claim in claims)
            for address, claims in open_claims.items()
            if not self._is_a_service(address)
        }
        return max(shares, key=shares.__getitem__) if sum(shares.values()) >= _MOST_LEFT else ""

    async def _follow(self, address: str, claims: list[Claim]) -> None:
        if self._is_an_end(address):
            self._end(address, claims)
            return
        payments = [claim.payment for claim in claims]
        if self._is_a_service(address):
            await self._look_behind(claims, explained=True)
        elif (found := await self._fetch(address, payments)) is Found.HUB:
            explained = await self._sample(max(claims, key=lambda claim: claim.weight))
            await self._look_behind(claims, explained=explained)
        else:
            read = partial(self._history, address, max(claim.time for claim in claims))
            history = await reading(self._ledger.database, read)
            onward = await asyncio.to_thread(funding.behind, address, history, claims)
            # What a cut history shows is worth following, but vouches for nothing.
            cut = found is Found.CUT
            await self._add([own._replace(share=0) if cut else own for own in onward])

    async def _fetch(self, address: str, payments: Sequence[Transfer | None]) -> Found:
        if self._found.get(address) is Found.CUT:
            return Found.CUT
        if address not in self._found:
            count = f"{len(self._found) + 1} of at most {MOST_ADDRESSES}"
            await self._tell(f"the history of {address} ({count})")
        self._found[address] = await self._histories.fetch(address, self._final, payments)
        return self._found[address]

    async def _look_behind(self, claims: list[Claim], *, explained: bool) -> None:
        """A pool or a router pays out what someone paid in, in the same transaction."""
        for claim in sorted(claims, key=lambda claim: -claim.weight):
            legs = await self._transaction_of(claim)
            onward = funding.payers(claim, legs or claim.given_for_it)
            ends_here = explained and legs is not None
            if ends_here and not any(own.share for own in onward):
                self._at_hubs += claim.share
            await self._add(onward)

    async def _transaction_of(self, claim: Claim) -> list[Transfer] | None:
        """Empty where nobody else can have paid, or it matters little. None past the budget."""
        paid = claim.payment
        if paid and paid.hash in self._opened:
            return self._opened[paid.hash]
        if not paid or paid.kind is Kind.EXTERNAL or paid.source is Source.TABLE:
            return []
        if claim.weight < LEAST_WEIGHT:
            return []
        if len(self._opened) == MOST_TRANSACTIONS:
            return None
        self._opened[paid.hash] = await self._explorer.transaction(paid.hash)
        await self._histories.record(self._opened[paid.hash])
        return self._opened[paid.hash]

    async def _sample(self, claim: Claim) -> bool:
        """A thief can make a hub, so its last receipts are kept, and its main funders followed.

        Returns whether those receipts could have paid the claim's payment.
        """
        if claim.payment is None or self._samples == _MOST_SAMPLES:
            return False
        self._samples += 1
        receipts = await self._histories.last_receipts(claim.payment)
        whole, by_funder = sum(own.amount for own in receipts), Counter[str]()
        for own in receipts:
            by_funder[own.sender] += own.amount
        await self._add(
            [
                Claim.on(own, 0, claim.weight * own.amount / whole / 2)
                for own in receipts
                if by_funder[own.sender] >= _MAIN_FUNDER * whole
            ]
        )
        return whole >= claim.payment.amount

    async def _add(self, claims: list[Claim]) -> None:
        # What a swap gives carries the exposure of what was paid for it.
        given = [Claim.on(leg, 0, claim.weight) for claim in claims for leg in claim.given_for_it]
        await self._read_lists({claim.address for claim in (*claims, *given)})
        for claim in (*claims, *given):
            is_new = claim.weight > self._weighed.get(claim.payment, 0)
            self._weighed[claim.payment] = max(claim.weight, self._weighed.get(claim.payment, 0))
            # Money can go in circles. Only its share is worth taking round again.
            if is_new or claim.share:
                self._claims[claim.address].append(
                    claim if is_new else claim._replace(weight=claim.share)
                )

    def _end(self, address: str, claims: list[Claim]) -> None:
        share = sum(claim.share for claim in claims)
        if self._is_an_end(address):
            self._at_lists += share
        else:
            self._at_hubs += share

    def _is_an_end(self, address: str) -> bool:
        is_listed = not self._kinds[address].isdisjoint((ListKind.DENY, ListKind.OWN))
        return is_listed or addresses.key(address) == NOBODY

    def _is_a_service(self, address: str) -> bool:
        return ListKind.SERVICE in self._kinds[address]

    async def _read_lists(self, own: Collection[str]) -> None:
        keys = {address: addresses.key(address) for address in own if address not in self._kinds}
        if keys:
            read = partial(policies.listings, keys=set(keys.values()))
            listed = await reading(self._ledger.database, read)
            self._kinds |= {a: {one.kind for one in listed.get(k, ())} for a, k in keys.items()}

    def _history(self, address: str, until: int, connection: Connection) -> list[Transfer]:
        account = accounts.named(address, self._chain)
        return transfers.latest(connection, [account], _ROWS_READ, until)

    def _holdings(
        self, job: Job, connection: Connection
    ) -> tuple[list[Transfer], dict[str, float]]:
        """Its history, and the dollars in the smallest unit of each known asset in that."""
        history = self._history(job.address, job.time, connection)
        valuer = self._ledger.valuer(connection)
        known = filter(
            None, (valuer.asset(self._chain, name) for name in {t.asset for t in history})
        )
        return history, {
            asset.id: float(valuer.price(asset, job.time)[0] or 0) / 10**asset.decimals
            for asset in known
        }
