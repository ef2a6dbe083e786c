"""How the two fronts meet their callers."""

from dataclasses import dataclass
from pathlib import Path

from riskline.access.oidc_settings import OidcSettings


@dataclass(frozen=True)
class ServerCertificate:
    certificate: Path
    key: Path
    # Makes it mutual, for the API on both ports.
    client_authority: Path | None


@dataclass(frozen=True)
class FrontSettings:
    tls: ServerCertificate | None = None
    oidc: OidcSettings | None = None
    # 0 is never.
    max_connection_seconds: int = 0
