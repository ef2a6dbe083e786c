"""Calls of TransferService."""

from collections.abc import Iterable, Sequence

from riskline.client._connection import Connection
from riskline.v1 import ledger_pb2 as pb
from riskline.v1.decision_pb2 import Decision
from riskline.v1.transfer_pb2 import Transfer


class TransferCalls(Connection):
    def record_transfers(self, transfers: Iterable[Transfer]) -> int:
        """Adds history without deciding on it, and returns how many transfers were new."""
        request = pb.RecordTransfersRequest(transfers=transfers)
        return self._call(self._transfers.RecordTransfers, request).added

    def score_transfers(
        self,
        transfers: Iterable[Transfer] = (),
        *,
        addresses: Iterable[str] = (),
        model: str = "",
        explain: bool = False,
        request_id: str = "",
    ) -> Sequence[Decision]:
        """Records the transfers, and decides on each of them and then on each address."""
        request = pb.ScoreTransfersRequest(
            request_id=request_id,
            model=model,
            explain=explain,
            transfers=transfers,
            addresses=addresses,
        )
        return list(self._score_transfers(request).decisions)

    def get_address(self, address: str) -> pb.GetAddressResponse:
        return self._call(self._transfers.GetAddress, pb.GetAddressRequest(address=address))

    def _score_transfers(self, request: pb.ScoreTransfersRequest) -> pb.ScoreTransfersResponse:
        return self._call(self._transfers.ScoreTransfers, request)
