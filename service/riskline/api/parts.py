"""The running parts that gRPC and the console share."""

from typing import NamedTuple

from riskline.access.keyring import Keyring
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

    def overview(self) -> dict[str, overview.Overview]:
        return overview.by_model(self.database, list(self.registry.slots))
