"""Calls of TransferService."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from decimal import Decimal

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
        chain: str = "",
    ) -> Sequence[Decision]:
        """Records the transfers, and decides on each of them and then on each address.

        `chain` is for the addresses.
        """
        request = pb.ScoreTransfersRequest(
            request_id=request_id,
            model=model,
            explain=explain,
            transfers=transfers,
            addresses=addresses,
            chain=chain,
        )
        return list(self._score_transfers(request).decisions)

    def check_transaction(
        self,
        transaction_hash: str,
        *,
        chain: str = "",
        recipient: str = "",
        subject_id: str = "",
        attributes: Mapping[str, str] | None = None,
        wait_seconds: float | None = None,
        model: str = "",
        explain: bool = False,
        request_id: str = "",
    ) -> Sequence[Decision]:
        """The service finds the transaction, traces its money, and decides on its payments."""
        request = pb.CheckTransactionRequest(
            request_id=request_id,
            model=model,
            explain=explain,
            hash=transaction_hash,
            chain=chain,
            recipient=recipient,
            subject_id=subject_id,
            attributes=attributes,
            wait_seconds=wait_seconds,
        )
        return list(self._call(self._transfers.CheckTransaction, request).decisions)

    def check_withdrawal(
        self,
        withdrawal: Transfer,
        *,
        withdrawal_id: str = "",
        model: str = "",
        explain: bool = False,
        request_id: str = "",
    ) -> Decision:
        """Decides on one that has not been sent. It adds nothing to the ledger."""
        request = pb.CheckWithdrawalRequest(
            request_id=request_id,
            model=model,
            explain=explain,
            withdrawal=withdrawal,
            withdrawal_id=withdrawal_id,
        )
        return self._call(self._transfers.CheckWithdrawal, request).decision

    def get_address(self, address: str, *, chain: str = "") -> pb.GetAddressResponse:
        request = pb.GetAddressRequest(address=address, chain=chain)
        return self._call(self._transfers.GetAddress, request)

    def withdraw_block(
        self, block: int, *, chain: str = "", block_hash: str = "", restore: bool = False
    ) -> int:
        """Returns how many transfers it changed."""
        request = pb.WithdrawBlockRequest(
            chain=chain, block=block, block_hash=block_hash, restore=restore
        )
        return self._call(self._transfers.WithdrawBlock, request).transfers

    def list_assets(self) -> Sequence[pb.Asset]:
        return list(self._call(self._transfers.ListAssets, pb.ListAssetsRequest()).assets)

    def add_asset(self, asset: pb.Asset) -> pb.Asset:
        return self._call(self._transfers.AddAsset, pb.AddAssetRequest(asset=asset)).asset

    def import_prices(self, symbol: str, prices: Mapping[date, Decimal]) -> int:
        """Takes dollars by day, and returns how many days there were."""
        rows = (pb.Price(date=day.isoformat(), usd=f"{usd:f}") for day, usd in prices.items())
        request = pb.ImportPricesRequest(symbol=symbol, prices=rows)
        return self._call(self._transfers.ImportPrices, request).days

    def _score_transfers(self, request: pb.ScoreTransfersRequest) -> pb.ScoreTransfersResponse:
        return self._call(self._transfers.ScoreTransfers, request)
