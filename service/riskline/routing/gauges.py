"""How the lists and the policy stand, as the store has it, so that any worker can say."""

import time

from prometheus_client.core import GaugeMetricFamily

from riskline.domain.cases import SECOND
from riskline.routing.policy import parse
from riskline.store.backends.database import Connection
from riskline.store.ledger import backlog, list_sources, policies


def read(connection: Connection) -> list[GaugeMetricFamily]:
    lists, pending = policies.every_list(connection), backlog.pending(connection)
    downloads = list_sources.every(connection)
    version = policies.versions(connection).policy
    rules = len(parse(policies.text_of(connection, version)).rules)
    labels = ["list", "kind"]
    sizes = GaugeMetricFamily("riskline_list_addresses", "Entries of a list.", labels=labels)
    ages = GaugeMetricFamily("riskline_list_age_seconds", "Since its last import.", labels=labels)
    failing = GaugeMetricFamily(
        "riskline_list_download_failing", "1 if its last download was not taken.", labels=labels
    )
    for name, own in lists.items():
        if name in downloads:
            failing.add_metric([name, own.kind.lower()], bool(downloads[name].failure))
        sizes.add_metric([name, own.kind.lower()], own.size)
        if own.imported:
            ages.add_metric([name, own.kind.lower()], time.time() - own.update_time / SECOND)
    return [
        sizes,
        ages,
        failing,
        GaugeMetricFamily("riskline_policy_version", "0 until one is applied.", version),
        GaugeMetricFamily("riskline_policy_rules", "Rules in force.", rules),
        GaugeMetricFamily("riskline_exposure_pending_addresses", "Yet to work through.", pending),
    ]
