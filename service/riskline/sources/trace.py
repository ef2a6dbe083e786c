"""The trace back: it fetches an address's history, then its funders', the weightiest first.

It brings rows into the ledger and says how much it covered. The ledger works out the exposure.
"""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Sequence
from functools import partial

from riskline.domain import addresses
from riskline.domain.addresses import NOBODY
from riskline.domain.coverage import Coverage, History, Point
from riskline.domain.policy import ListKind
from riskline.domain.transfers import END_OF_TIME, Kind, Source, Transfer
from riskline.files.transfers import occurrences
from riskline.ledger.ledger import Ledger
from riskline.sources import funding
from riskline.sources.explorer import Explorer
from riskline.sources.funding import Claim
from riskline.sources.histories import Found, Histories
from riskline.sources.turns import reading
from riskline.store.backends.database import Connection
from riskline.store.ledger import accounts, policies, taints, transfers
from riskline.store.sources.traces import Job

MOST_ADDRESSES = 25
# Of payments from services and hubs, to see who paid for them.
MOST_TRANSACTIONS = 8
LEAST_WEIGHT = 0.02
# Money can go in circles, and each round is worked through from the ledger.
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
        self._sampled: set[str] = set()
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
        has_room = len(self._found) < MOST_ADDRESSES
        weights = {
            address: sum(claim.weight for claim in claims)
            for address, claims in self._claims.items()
            if not self._is_an_end(address)
            if has_room or address in self._found or self._is_a_service(address)
        }
        best = max(weights, key=weights.__getitem__, default="")
        return best if weights.get(best, 0) >= LEAST_WEIGHT else ""

    async def _follow(self, address: str, claims: list[Claim]) -> None:
        if self._is_an_end(address):
            self._end(address, claims)
            return
        payments = [claim.payment for claim in claims]
        if self._is_a_service(address):
            await self._look_behind(claims)
        elif (found := await self._fetch(address, payments)) is Found.HUB:
            await self._sample(max(claims, key=lambda claim: claim.weight))
            await self._look_behind(claims)
        else:
            read = partial(self._history, address, max(claim.time for claim in claims))
            history = await reading(self._ledger.database, read)
            onward = await asyncio.to_thread(funding.behind, address, history, claims)
            # What a cut history shows is worth following, but vouches for nothing.
            await self._add(
                [own._replace(share=0) if found is Found.CUT else own for own in onward]
            )

    async def _fetch(self, address: str, payments: Sequence[Transfer | None]) -> Found:
        if self._found.get(address) is Found.CUT:
            return Found.CUT
        if address not in self._found:
            count = f"{len(self._found) + 1} of at most {MOST_ADDRESSES}"
            await self._tell(f"the history of {address} ({count})")
        self._found[address] = await self._histories.fetch(address, self._final, payments)
        return self._found[address]

    async def _look_behind(self, claims: list[Claim]) -> None:
        """A pool or a router pays out what someone paid in, in the same transaction."""
        for claim in sorted(claims, key=lambda claim: -claim.weight):
            paid, onward = claim.payment, []
            by_a_contract = paid and paid.kind is not Kind.EXTERNAL and paid.source > Source.TABLE
            if paid and by_a_contract and claim.weight >= LEAST_WEIGHT:
                if paid.hash not in self._opened and len(self._opened) < MOST_TRANSACTIONS:
                    self._opened[paid.hash] = await self._explorer.transaction(paid.hash)
                    await self._histories.record(self._opened[paid.hash])
                if paid.hash not in self._opened:
                    continue
                onward = funding.payers(claim, self._opened[paid.hash])
            self._at_hubs += 0 if onward else claim.share
            await self._add(onward)

    async def _sample(self, claim: Claim) -> None:
        """A thief can make a hub. If its latest funders are tainted, its rows are kept."""
        if claim.payment is None or claim.address in self._sampled:
            return
        self._sampled.add(claim.address)
        rows = occurrences.numbered(await self._explorer.before(claim.address, claim.payment))
        senders = {own.sender for own in funding.of_value(rows) if own.payee == claim.address}
        await self._read_lists(senders)
        named = [accounts.named(own, self._chain) for own in senders if not self._is_a_service(own)]
        tainted = await reading(self._ledger.database, partial(taints.traced, own=named))
        if tainted or any(ListKind.DENY in self._kinds[own] for own in senders):
            await self._histories.record(rows)

    async def _add(self, claims: list[Claim]) -> None:
        await self._read_lists({claim.address for claim in claims})
        for claim in claims:
            self._claims[claim.address].append(claim)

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
        history = self._history(job.address, min(job.time, END_OF_TIME), connection)
        valuer = self._ledger.valuer(connection)
        known = filter(
            None, (valuer.asset(self._chain, name) for name in {t.asset for t in history})
        )
        return history, {
            asset.id: float(valuer.price(asset, job.time)[0] or 0) / 10**asset.decimals
            for asset in known
        }
