"""The way that tainted money took, from a denied address on."""

from collections.abc import Collection

from riskline.domain.transfers import Transfer
from riskline.store.backends.database import Connection
from riskline.store.ledger import taints, transfers

_ENDS = 32


def ending_in(
    connection: Connection, receipts: Collection[str]
) -> dict[str, tuple[tuple[Transfer, ...], int]]:
    """For each tainted receipt's identity: its path, of which a long one keeps its two ends, and
    the number of its hops."""
    sources = taints.sources(connection, receipts)
    shown: dict[str, tuple[list[str], int]] = {}
    for last in receipts:
        way, hop = dict[str, None](), last
        while hop in sources and hop not in way:
            way[hop] = None
            hop = sources[hop]
        hops = [*reversed(way)]
        shown[last] = hops if len(hops) <= 2 * _ENDS else hops[:_ENDS] + hops[-_ENDS:], len(hops)
    found = transfers.standing(connection, {hop for hops, _ in shown.values() for hop in hops})
    return {
        last: (tuple(found[hop] for hop in hops if hop in found), count)
        for last, (hops, count) in shown.items()
    }
