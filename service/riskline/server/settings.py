"""How a service is to run."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from riskline.api.fronts import FrontSettings
from riskline.domain.cases import ReviewSettings
from riskline.engines.base import Device, Runtime
from riskline.sources.settings import SourceSettings
from riskline.telemetry.logs import LogFormat
from riskline.webhooks.endpoints import Endpoint


@dataclass(frozen=True)
class Settings:
    database: str
    models: Sequence[Path] = ()
    device: Device = Device.AUTO
    engine: Runtime = Runtime.ONNX
    thresholds: Sequence[str] = ()
    review: ReviewSettings = field(default_factory=ReviewSettings)
    sources: SourceSettings = field(default_factory=SourceSettings)
    webhooks: Sequence[Endpoint] = ()
    host: str = "127.0.0.1"
    port: int = 0
    http_port: int = 0
    fronts: FrontSettings = field(default_factory=FrontSettings)
    insecure: bool = False
    workers: int = 1
    max_pending_rows: int = 20_000
    shutdown_delay_seconds: float = 0.0
    log_format: LogFormat = LogFormat.AUTO
    log_calls: bool = False
    traces: bool = False
