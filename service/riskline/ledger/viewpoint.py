"""Where in the ledger a question is answered from."""

from typing import NamedTuple

from riskline.domain.transfers import END_OF_TIME, Direction, Transfer


class Viewpoint(NamedTuple):
    """An account as of one of its transfers, or at the end of its history."""

    account: str
    # As its chain writes it.
    address: str
    chain: str
    # The report that stands, which may not be the caller's.
    transfer: Transfer | None = None
    identity: str = ""
    direction: Direction = Direction.DEPOSIT
    time: int = END_OF_TIME
    withdrawn: bool = False
    # The ledger does not have its transfer.
    unrecorded: bool = False
    # Where it has no transfer: the one to read exposure in. Empty is the coin.
    asset: str = ""
