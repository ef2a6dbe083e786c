"""The running parts that gRPC and the console share."""

from contextlib import AsyncExitStack
from typing import NamedTuple

from riskline.access.keyring import Keyring
from riskline.api.settings import Settings
from riskline.bundle import folder
from riskline.engines.threads import usable_cpus
from riskline.models.opener import Opener
from riskline.models.registry import Registry
from riskline.review import overview
from riskline.review.desk import ReviewDesk
from riskline.scoring.scorer import Scorer
from riskline.store.backends.database import Database
from riskline.telemetry.metrics import Metrics


class Parts(NamedTuple):
    database: Database
    keyring: Keyring
    metrics: Metrics
    registry: Registry
    scorer: Scorer
    desk: ReviewDesk

    @classmethod
    def assemble(cls, settings: Settings, stack: AsyncExitStack, *, loopback: bool) -> "Parts":
        bundles = [folder.load(path) for path in settings.models]
        database, metrics = Database(settings.database), Metrics()
        stack.callback(database.close)
        # One core of each worker's share is for gRPC and the store.
        threads = max(usable_cpus() // settings.workers - 1, 1)
        opener = Opener(settings.engine, settings.device, threads, tuple(settings.thresholds))
        registry = Registry(bundles, opener, database, metrics)
        scorer = Scorer(list(registry.slots.values()), database, metrics, settings.review)
        stack.push_async_callback(scorer.close)
        may_be_open = (loopback or settings.insecure) and not settings.review.four_eyes
        keyring = Keyring(database, open_without_keys=may_be_open)
        desk = ReviewDesk(database, settings.review)
        return cls(database, keyring, metrics, registry, scorer, desk)

    def overview(self) -> dict[str, overview.Overview]:
        return overview.by_model(self.database, list(self.registry.slots))
