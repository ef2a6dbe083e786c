"""Transfers, read from the files that people hold."""

from riskline.files.transfers.spool import TransferFiles, read_transfers

__all__ = ["TransferFiles", "read_transfers"]
