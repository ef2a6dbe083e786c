"""How the sources stand, as the store has it, so that any worker can say."""

from prometheus_client.core import GaugeMetricFamily

from riskline.domain import ids
from riskline.domain.cases import SECOND
from riskline.domain.coverage import Reach
from riskline.store.backends.database import Connection
from riskline.store.cases import waiting
from riskline.store.sources import followers, traces


def read(connection: Connection, reach: Reach) -> list[GaugeMetricFamily]:
    behind = GaugeMetricFamily("riskline_blocks_behind", "Final and unread.", labels=["chain"])
    tracing = GaugeMetricFamily("riskline_node_traces", "1 once it has traced.", labels=["chain"])
    failing = GaugeMetricFamily(
        "riskline_source_failing", "1 while its calls fail.", labels=["chain", "source"]
    )
    cursors, failed = followers.every(connection), traces.failing_chains(connection)
    for chain in sorted(reach.fetched):
        failing.add_metric([chain, "explorer"], chain in failed)
    for chain in sorted(reach.followed & cursors.keys()):
        cursor = cursors[chain]
        failing.add_metric([chain, "node"], bool(cursor.problem))
        behind.add_metric([chain], max(cursor.final - cursor.block, 0))
        tracing.add_metric([chain], cursor.traces)
    count, since = waiting.count_and_oldest(connection)
    age = (ids.now() - since) / SECOND if since else 0
    return [
        behind,
        tracing,
        failing,
        GaugeMetricFamily("riskline_waiting_decisions", "To be decided again.", count),
        GaugeMetricFamily("riskline_waiting_age_seconds", "Of the oldest of those.", age),
    ]
