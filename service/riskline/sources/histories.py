"""Brings addresses' histories from an explorer into the ledger, and asks only for what is new."""

import asyncio
from collections.abc import Sequence
from enum import Enum, auto
from functools import partial
from weakref import WeakValueDictionary

from riskline.domain import assets
from riskline.domain.coverage import Point
from riskline.domain.transfers import Source, Transfer
from riskline.files.transfers import occurrences
from riskline.files.transfers.rows import ReadRow
from riskline.ledger.ledger import Ledger
from riskline.sources import funding
from riskline.sources.explorer import Explorer
from riskline.sources.turns import reading, unsynced
from riskline.store.backends import bulk
from riskline.store.ledger import accounts
from riskline.store.sources import fetched
from riskline.store.sources.fetched import Mark

# An address with this many rows, which has paid this many others, holds many people's money.
HUB_ROWS, HUB_PAYEES = 1_000, 200
# The ledger's lock is held for so many at a time.
_ROWS_AT_ONCE = 1_000


class Found(Enum):
    WHOLE = auto()
    CUT = auto()
    HUB = auto()


class Histories:
    def __init__(self, explorer: Explorer, ledger: Ledger) -> None:
        self._explorer, self._ledger = explorer, ledger
        self._chain = explorer.wire.endpoint.chain
        self._fetching: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def fetch(self, address: str, final: Point, payments: Sequence[Transfer | None]) -> Found:
        """Up to `final`, unless it is known up to these payments already. None stands for now."""
        account = accounts.named(address, self._chain)
        async with self._fetching.setdefault(account, asyncio.Lock()):
            marks = await reading(self._ledger.database, partial(fetched.among, own=[account]))
            if (mark := marks.get(account)) and mark.hub:
                return Found.HUB
            known = mark.through if mark else None
            new = [own for own in payments if not (own and known and known.has_reached(own))]
            if not new or (known and known.block >= final.block):
                return Found.WHOLE
            return await self._fetch(address, known, final, list(filter(None, new)))

    async def last_receipts(self, payment: Transfer) -> list[Transfer]:
        """Those of a hub, in that asset, from a page before the payment or until they cover it."""
        rows: list[ReadRow] = []
        async for page in self._explorer.before(payment):
            rows += (
                row
                for row in page
                if row.transfer.payee == payment.sender and funding.of_value([row.transfer])
                if funding.kin(row.transfer) == funding.kin(payment)
            )
            if sum(row.transfer.amount for row in rows) >= payment.amount:
                break
        await self.record(receipts := occurrences.numbered(rows))
        return receipts

    async def record(self, transfers: Sequence[Transfer]) -> None:
        for part in bulk.in_parts(transfers, _ROWS_AT_ONCE):
            await self._ledger.database.changing(self._ledger.record, part)

    async def _fetch(
        self, address: str, known: Point | None, final: Point, payments: list[Transfer]
    ) -> Found:
        rows: list[ReadRow] = []
        cuts: list[Point] = []
        async for page in self._explorer.history(address, known, final):
            rows += page.rows
            cuts += [page.cut_after] if page.cut_after else []
            if _is_a_hub(address, rows):
                await self._mark(address, Mark(final, hub=True))
                return Found.HUB
        if not cuts:
            self._check_listed(payments, rows)
        await self.record(await asyncio.to_thread(occurrences.numbered, rows))
        await self._mark(address, Mark(min(cuts, default=final)))
        return Found.CUT if cuts else Found.WHOLE

    def _check_listed(self, payments: list[Transfer], rows: list[ReadRow]) -> None:
        """An index that lags, or is of another chain, looks just like an empty history."""
        listed = {row.transfer.hash for row in rows}
        for payment in payments:
            if payment.source > Source.TABLE and payment.hash not in listed:
                raise self._explorer.wire.error(
                    f"does not list {payment.hash} for {payment.sender} yet"
                )

    async def _mark(self, address: str, mark: Mark) -> None:
        account = accounts.named(address, self._chain)
        await unsynced(self._ledger.database, partial(fetched.save, account=account, mark=mark))


def _is_a_hub(address: str, rows: list[ReadRow]) -> bool:
    if len(rows) < HUB_ROWS:
        return False
    paid = funding.of_value(row.transfer for row in rows if row.transfer.sender == address)
    return len({own.payee for own in paid if assets.shipped(own.chain, own.asset)}) >= HUB_PAYEES
