"""The running parts that the operations and the console work on."""

from typing import TYPE_CHECKING, NamedTuple

from prometheus_client.core import GaugeMetricFamily

from riskline.access.keyring import Keyring
from riskline.domain.roles import Author, Caller
from riskline.ledger.ledger import Ledger
from riskline.models.registry import Registry
from riskline.review import overview
from riskline.review.desk import ReviewDesk
from riskline.routing import gauges as list_gauges
from riskline.scoring.scorer import Scorer
from riskline.sources import gauges as source_gauges
from riskline.store.backends.database import Database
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
    sources: "Sources | None"

    def author(self, caller: Caller, request_id: str) -> Author:
        return Author(caller.name, request_id, self.desk.settings.four_eyes)

    def overview(self) -> dict[str, overview.Overview]:
        return overview.by_model(self.database, list(self.registry.slots))

    def gauges(self) -> list[GaugeMetricFamily]:
        with self.database.read() as connection:
            return source_gauges.read(connection, self.ledger.reach) + list_gauges.read(connection)
