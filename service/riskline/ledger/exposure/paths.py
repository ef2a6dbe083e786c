"""The way that tainted money took, from a listed address on."""

from collections.abc import Collection

from riskline.domain.transfers import Transfer
from riskline.store.backends.database import Connection
from riskline.store.ledger import taints, transfers

_ENDS = 32

# A tainted transfer's identity, and a category.
End = tuple[str, str]
# A path, and the number of its hops. A long path keeps its two ends.
Way = tuple[tuple[Transfer, ...], int]


def ending_in(connection: Connection, ends: Collection[End]) -> dict[End, Way]:
    sources = taints.sources(connection, ends)
    shown: dict[End, tuple[list[str], int]] = {}
    for last, category in ends:
        way, hop = dict[str, None](), last
        while (hop, category) in sources and hop not in way:
            way[hop] = None
            hop = sources[hop, category]
        hops = [*reversed(way)]
        kept = hops if len(hops) <= 2 * _ENDS else hops[:_ENDS] + hops[-_ENDS:]
        shown[last, category] = kept, len(hops)
    found = transfers.standing(connection, {hop for hops, _ in shown.values() for hop in hops})
    return {
        end: (tuple(found[hop] for hop in hops if hop in found), count)
        for end, (hops, count) in shown.items()
    }
