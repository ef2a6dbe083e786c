"""TransferService."""

import asyncio

from riskline.api import replies, requests
from riskline.api.calls import Gate, Servicer, unary
from riskline.api.parts import Parts
from riskline.api.scoring import off_the_loop
from riskline.domain import limits, totals
from riskline.domain.addresses import folded
from riskline.domain.batches import Screened
from riskline.domain.roles import READERS, Caller, Role
from riskline.domain.transfers import Transfer
from riskline.ledger import screening
from riskline.scoring.admission import Admission
from riskline.store.backends.database import Connection, Database
from riskline.store.ledger import policies
from riskline.telemetry import traces
from riskline.v1 import ledger_pb2 as pb


class TransferServicer(Servicer):
    def __init__(self, gate: Gate, parts: Parts, admission: Admission) -> None:
        super().__init__(gate)
        self._parts, self._database, self._admission = parts, parts.database, admission

    @unary(Role.SCORER)
    async def RecordTransfers(
        self, request: pb.RecordTransfersRequest, _: Caller
    ) -> pb.RecordTransfersResponse:
        rows = requests.count_rows("transfers", len(request.transfers))
        with self._admission.admit(rows, request.ByteSize()):
            added = await self._database.changing(
                lambda: record(self._database, requests.read_transfers(request.transfers))
            )
        self._parts.metrics.recorded.inc(added)
        return pb.RecordTransfersResponse(added=added)

    @unary(Role.SCORER)
    async def ScoreTransfers(self, request: pb.ScoreTransfersRequest, _: Caller) -> bytes:
        slot = self._parts.registry.slot(request.model)
        rows = requests.count_rows("transfers", len(request.transfers) + len(request.addresses))
        with self._admission.admit(rows, request.ByteSize()):
            call = await off_the_loop(rows, requests.read_transfers_call, request, slot)
            made = await self._parts.scorer.score(call)
            traces.stages(call.stages)
            return await off_the_loop(rows, replies.screened, made, request.with_features)

    @unary(Role.SCORER, *READERS)
    async def GetAddress(self, request: pb.GetAddressRequest, _: Caller) -> pb.GetAddressResponse:
        address = folded(limits.check_text("address", request.address.strip(), required=True))
        return await asyncio.to_thread(self._address, address)

    def _address(self, address: str) -> pb.GetAddressResponse:
        with self._database.read() as connection:
            [(known, values)] = screening.look_up(connection, [Screened(address)])
            listings = policies.listings(connection, [address]).get(address, [])
        return pb.GetAddressResponse(
            address=address,
            history_length=known.history_length,
            totals=dict(zip(totals.NAMES, values, strict=True)),
            exposure=replies.exposure(known.exposure),
            listings=map(replies.listing, listings),
        )


def record(database: Database, transfers: list[Transfer]) -> int:
    """Returns how many were new."""

    def write(connection: Connection) -> int:
        screening.hold(connection)
        return screening.record(connection, transfers).added

    return database.write(write)
