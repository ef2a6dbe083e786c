"""How a server is to run."""

from dataclasses import dataclass
from pathlib import Path

from riskline.access.oidc_settings import OidcSettings
from riskline.domain.cases import ReviewSettings
from riskline.engines.base import Device, Runtime
from riskline.sources.settings import SourceSettings
from riskline.telemetry.logs import LogFormat
from riskline.webhooks.endpoints import Endpoint


@dataclass(frozen=True)
class ServerCertificate:
    certificate: Path
    key: Path
    # Makes it mutual, for the API on both ports.
    client_authority: Path | None


@dataclass(frozen=True)
class Settings:
    models: list[Path]
    host: str
    port: int
    http_port: int
    database: str
    device: Device
    engine: Runtime
    workers: int
    insecure: bool
    tls: ServerCertificate | None
    oidc: OidcSettings | None
    review: ReviewSettings
    thresholds: list[str]
    max_pending_rows: int
    max_connection_seconds: int
    shutdown_delay_seconds: float
    log_format: LogFormat
    log_calls: bool
    webhooks: list[Endpoint]
    sources: SourceSettings
    traces: bool
