"""The running parts that gRPC and the console share."""

import time
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, NamedTuple

from prometheus_client.core import GaugeMetricFamily

from riskline.access.keyring import Keyring
from riskline.api.settings import Settings
from riskline.bundle import folder
from riskline.domain.cases import SECOND
from riskline.domain.roles import Author, Caller
from riskline.engines.threads import usable_cpus
from riskline.ledger.ledger import Ledger
from riskline.models.opener import Opener
from riskline.models.registry import Registry
from riskline.review import overview
from riskline.review.desk import ReviewDesk
from riskline.review.rechecks import Rechecks
from riskline.review.waiting import Waiting
from riskline.routing.policy import parse
from riskline.scoring.scorer import Scorer
from riskline.sources import gauges as source_gauges
from riskline.store.backends.database import Database
from riskline.store.ledger import backlog, list_sources, policies
from riskline.store.log import earlier
from riskline.telemetry.metrics import Metrics

if TYPE_CHECKING:
    from riskline.sources.running import Sources


class Parts(NamedTuple):
    database: Database
    keyring: Keyring
    metrics: Metrics
    registry: Registry
    scorer: Scorer
    desk: ReviewDesk
    ledger: Ledger
    rechecks: Rechecks
    waiting: Waiting
    sources: "Sources | None" = None

    @classmethod
    def assemble(cls, settings: Settings, stack: AsyncExitStack, *, loopback: bool) -> "Parts":
        bundles = [folder.load(path) for path in settings.models]
        database, metrics = Database(settings.database), Metrics()
        stack.callback(database.close)
        # A small database is sealed whole before it serves. Upkeep seals the rest of a large one.
        database.write(earlier.seal_step)
        # One core of each worker's share is for gRPC and the store.
        threads = max(usable_cpus() // settings.workers - 1, 1)
        opener = Opener(settings.engine, settings.device, threads, tuple(settings.thresholds))
        registry = Registry(bundles, opener, database, metrics)
        ledger = Ledger(database, metrics, settings.sources.reach)
        scorer = Scorer(list(registry.slots.values()), ledger, metrics, settings.review)
        stack.push_async_callback(scorer.close)
        four_eyes, has_provider = settings.review.four_eyes, settings.oidc is not None
        keyring = Keyring(
            database,
            open_without_keys=(loopback or settings.insecure) and not (four_eyes or has_provider),
            people_only=four_eyes and has_provider,
        )
        return cls(
            database=database,
            keyring=keyring,
            metrics=metrics,
            registry=registry,
            scorer=scorer,
            desk=ReviewDesk(database, settings.review),
            ledger=ledger,
            rechecks=Rechecks(ledger, settings.review, metrics),
            waiting=Waiting(ledger, settings.review, scorer.decide_again),
        )

    def author(self, caller: Caller, request_id: str) -> Author:
        return Author(caller.name, request_id, self.desk.settings.four_eyes)

    def overview(self) -> dict[str, overview.Overview]:
        return overview.by_model(self.database, list(self.registry.slots))

    def gauges(self) -> list[GaugeMetricFamily]:
        """The lists, the policy and the sources, as the store has them."""
        with self.database.read() as connection:
            lists, pending = policies.every_list(connection), backlog.pending(connection)
            downloads = list_sources.every(connection)
            of_sources = source_gauges.read(connection, self.ledger.reach)
            version = policies.versions(connection).policy
            rules = len(parse(policies.text_of(connection, version)).rules)
        labels = ["list", "kind"]
        sizes = GaugeMetricFamily("riskline_list_addresses", "Entries of a list.", labels=labels)
        ages = GaugeMetricFamily(
            "riskline_list_age_seconds", "Since its last import.", labels=labels
        )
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
            *of_sources,
            sizes,
            ages,
            failing,
            GaugeMetricFamily("riskline_policy_version", "0 until one is applied.", version),
            GaugeMetricFamily("riskline_policy_rules", "Rules in force.", rules),
            GaugeMetricFamily(
                "riskline_exposure_pending_addresses", "Yet to work through.", pending
            ),
        ]
