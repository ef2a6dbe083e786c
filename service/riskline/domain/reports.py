"""Which of several reports of one transfer stands. The answer never depends on their order."""

import math
from collections.abc import Collection, Iterable
from typing import NamedTuple

from riskline.domain.transfers import Transfer


class Report(NamedTuple):
    transfer: Transfer
    # The block that it names has left the chain.
    withdrawn: bool = False


def standing(reports: Collection[Report]) -> Transfer | None:
    """None once every block that the transfer was reported in is withdrawn."""
    live = [report.transfer for report in reports if not report.withdrawn]
    if len(live) < len(reports) and all(transfer.block is None for transfer in live):
        return None
    return best(live)


def best(reports: Iterable[Transfer]) -> Transfer:
    """It replaces the others whole."""
    return max(reports, key=_rank)


def contradict(one: Transfer, other: Transfer) -> bool:
    """Whether two like reports of one transfer differ in amount by more than rounding explains."""
    return _authority(one) == _authority(other) and _amounts_differ(one, other)


def corrects(stands: Transfer, claimed: Transfer) -> bool:
    """Whether a better source gives another amount, in the same units."""
    is_comparable = stands.decimals_assumed == claimed.decimals_assumed
    return stands.source > claimed.source and is_comparable and _amounts_differ(stands, claimed)


def _amounts_differ(one: Transfer, other: Transfer) -> bool:
    return not math.isclose(one.amount, other.amount, rel_tol=1e-6)


def _authority(report: Transfer) -> tuple[int, ...]:
    # Whole tokens cannot be compared with the amounts that other transfers of the token have.
    exact = not report.decimals_assumed
    return exact, report.source, -1 if report.block is None else report.block


def _rank(report: Transfer) -> tuple[object, ...]:
    return (
        *_authority(report),
        report.time,
        # A source that does not know whether a transaction failed says that it did not.
        report.failed,
        report.position is not None,
        report.decimals is not None,
        report.amount,
        # The rest only settle ties.
        report.block_hash,
        report.position or 0,
        report.decimals or 0,
        report.created_contract,
        report.token_name,
    )
