"""TransferService."""

import asyncio
from functools import partial

from riskline.api import checks, replies, requests, transfer_requests
from riskline.api.calls import Gate, Servicer, unary
from riskline.api.parts import Parts
from riskline.api.scoring import off_the_loop
from riskline.domain import addresses, assets, habits, totals
from riskline.domain.batches import Question
from riskline.domain.roles import READERS, Author, Caller, Role
from riskline.ledger import changes, ledger
from riskline.scoring.admission import Admission
from riskline.store.ledger import assets as stored_assets
from riskline.store.ledger import policies
from riskline.telemetry import traces
from riskline.v1 import ledger_pb2 as pb


class TransferServicer(Servicer):
    def __init__(self, gate: Gate, parts: Parts, admission: Admission) -> None:
        super().__init__(gate)
        self._parts, self._admission = parts, admission
        self._database, self._ledger = parts.database, parts.ledger

    @unary(Role.SCORER)
    async def RecordTransfers(
        self, request: pb.RecordTransfersRequest, _: Caller
    ) -> pb.RecordTransfersResponse:
        rows = requests.count_rows("transfers", len(request.transfers))
        with self._admission.admit(rows, request.ByteSize()):
            added = await self._database.changing(
                lambda: self._ledger.record(transfer_requests.read_transfers(request.transfers))
            )
        return pb.RecordTransfersResponse(added=added)

    @unary(Role.SCORER)
    async def ScoreTransfers(self, request: pb.ScoreTransfersRequest, _: Caller) -> bytes:
        slot = self._parts.registry.slot_for_transfers(request.model)
        rows = requests.count_rows("transfers", len(request.transfers) + len(request.addresses))
        with self._admission.admit(rows, request.ByteSize()):
            call = await off_the_loop(rows, transfer_requests.read_transfers_call, request, slot)
            made = await self._parts.scorer.score(call)
            traces.stages(call.stages)
            return await off_the_loop(rows, replies.screened, made, request.with_features)

    @unary(Role.SCORER)
    async def CheckTransaction(self, request: pb.CheckTransactionRequest, _: Caller) -> bytes:
        slot = self._parts.registry.slot_for_transfers(request.model)
        with self._admission.admit(1, request.ByteSize()):
            call = await checks.read_call(request, slot, self._ledger, self._parts.sources)
            made = await self._parts.scorer.score(call)
            traces.stages(call.stages)
            return replies.decisions(made)

    @unary(Role.SCORER)
    async def CheckWithdrawal(self, request: pb.CheckWithdrawalRequest, _: Caller) -> bytes:
        slot = self._parts.registry.slot_for_transfers(request.model)
        with self._admission.admit(1, request.ByteSize()):
            call = transfer_requests.read_withdrawal_call(request, slot)
            made = await self._parts.scorer.score(call)
            traces.stages(call.stages)
            return replies.decisions(made)

    @unary(Role.SCORER, *READERS)
    async def GetAddress(self, request: pb.GetAddressRequest, _: Caller) -> pb.GetAddressResponse:
        question = transfer_requests.read_address(request.address, request.chain)
        return await asyncio.to_thread(self._address, question)

    @unary(Role.SCORER)
    async def WithdrawBlock(
        self, request: pb.WithdrawBlockRequest, caller: Caller
    ) -> pb.WithdrawBlockResponse:
        block = request.block if request.HasField("block") else None
        mark = partial(changes.mark_block, withdrawn=not request.restore)
        author = Author(caller.name, request.request_id)
        count = await self._database.changing(
            mark, self._database, request.chain, block, request.block_hash, author
        )
        return pb.WithdrawBlockResponse(transfers=count)

    @unary(Role.SCORER, *READERS)
    async def ListAssets(self, request: pb.ListAssetsRequest, _: Caller) -> pb.ListAssetsResponse:
        return await asyncio.to_thread(self._assets)

    @unary(Role.ADMIN)
    async def AddAsset(self, request: pb.AddAssetRequest, caller: Caller) -> pb.AddAssetResponse:
        given = transfer_requests.read_asset(request.asset)
        author = self._parts.author(caller, request.request_id)
        added = await self._database.changing(changes.add_asset, self._database, given, author)
        return pb.AddAssetResponse(asset=replies.asset(added))

    @unary(Role.ADMIN)
    async def ImportPrices(
        self, request: pb.ImportPricesRequest, caller: Caller
    ) -> pb.ImportPricesResponse:
        prices = await asyncio.to_thread(transfer_requests.read_prices, request.prices)
        author = self._parts.author(caller, request.request_id)
        await self._database.changing(
            changes.import_prices, self._database, request.symbol, prices, author
        )
        return pb.ImportPricesResponse(days=len(prices))

    def _address(self, question: Question) -> pb.GetAddressResponse:
        key = addresses.key(question.address)
        with self._database.read() as connection:
            [(known, of_totals, of_habits)] = ledger.look_up(connection, [question])
            listings = policies.listings(connection, [key]).get(key, [])
        return pb.GetAddressResponse(
            address=known.address,
            chain=known.chain,
            history_length=known.history_length,
            totals=dict(zip(totals.NAMES, of_totals, strict=True)),
            habits=dict(zip(habits.NAMES, of_habits, strict=True)),
            exposure=replies.exposure(known.exposure),
            listings=map(replies.listing, listings),
        )

    def _assets(self) -> pb.ListAssetsResponse:
        with self._database.read() as connection:
            added, valuer = stored_assets.added(connection), self._ledger.valuer(connection)
        reply = pb.ListAssetsResponse()
        for asset in sorted([*assets.SHIPPED, *added], key=lambda own: own.chain):
            reply.assets.append(replies.asset(asset, valuer.latest_price_date(asset)))
        return reply
