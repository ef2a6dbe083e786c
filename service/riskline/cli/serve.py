"""riskline serve"""

import math
import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from riskline.access import oidc_settings
from riskline.bundle import shipped
from riskline.cli.options import (
    DEFAULT_DATABASE,
    DEFAULT_SERVER,
    DatabaseOption,
    DeviceOption,
    EngineOption,
)
from riskline.domain.errors import InvalidInputError
from riskline.engines.base import Device, Runtime
from riskline.sources import settings as sources
from riskline.telemetry.logs import LogFormat

if TYPE_CHECKING:
    from riskline.server.process import Started


def _setting(name: str, about: str, **settings: Any) -> Any:
    """A flag that is also a RISKLINE_* variable."""
    variable = "RISKLINE_" + name.upper().replace("-", "_")
    return typer.Option(f"--{name}", envvar=variable, help=about, **settings)


def _port(name: str, about: str) -> Any:
    return _setting(name, about, min=0, max=65535)


def _pem(name: str, about: str) -> Any:
    return _setting(name, about, metavar="FILE")


def serve(
    model: Annotated[
        list[Path] | None,
        _setting("model", "A bundle to serve instead of ethereum; may be repeated.", metavar="DIR"),
    ] = None,
    host: Annotated[
        str, _setting("host", "Any but loopback needs keys or --insecure.")
    ] = "127.0.0.1",
    port: Annotated[int, _port("port", "For gRPC.")] = 50051,
    http_port: Annotated[int, _port("http-port", "For JSON, the console and metrics.")] = 8080,
    database: DatabaseOption = DEFAULT_DATABASE,
    device: DeviceOption = Device.AUTO,
    engine: EngineOption = Runtime.ONNX,
    workers: Annotated[int, _setting("workers", "Serving processes.", min=1, max=256)] = 1,
    insecure: Annotated[
        bool, _setting("insecure", "Let other machines in while there are no API keys.")
    ] = False,
    tls_cert: Annotated[Path | None, _pem("tls-cert", "Serve both ports over TLS.")] = None,
    tls_key: Annotated[Path | None, _pem("tls-key", "The certificate's private key.")] = None,
    tls_client_ca: Annotated[
        Path | None,
        _pem("tls-client-ca", "Require the API's clients to be certified by this authority."),
    ] = None,
    oidc_issuer: Annotated[
        str, _setting("oidc-issuer", "Sign in to the console at this provider.", metavar="URL")
    ] = "",
    oidc_client_id: Annotated[
        str, _setting("oidc-client-id", f"Its secret is {oidc_settings.SECRET_VARIABLE}.")
    ] = "",
    oidc_console_url: Annotated[
        str, _setting("oidc-console-url", "Where browsers reach the console.", metavar="URL")
    ] = "",
    oidc_role: Annotated[
        list[str] | None,
        _setting("oidc-role", "This value of the claim gives this role.", metavar="ROLE=VALUE"),
    ] = None,
    oidc_roles_claim: Annotated[
        str, _setting("oidc-roles-claim", "Of the ID token; dots lead into a nested one.")
    ] = "groups",
    oidc_name_claim: Annotated[
        str, _setting("oidc-name-claim", "Names a person in the audit trail.")
    ] = "email",
    oidc_scopes: Annotated[
        str, _setting("oidc-scopes", "To ask for, beside openid.")
    ] = "email profile",
    oidc_session_minutes: Annotated[
        int, _setting("oidc-session-minutes", "Then the provider is asked again.", min=1, max=720)
    ] = 60,
    review_flags: Annotated[
        bool, _setting("review-flags", "Open a case for each FLAG too.")
    ] = False,
    audit_share: Annotated[
        float, _setting("audit-share", "Of automatic decisions, to get a case too.", min=0, max=1)
    ] = 0.0,
    four_eyes: Annotated[
        bool,
        _setting(
            "four-eyes", "A second person must approve verdicts, and changes that clear more."
        ),
    ] = False,
    case_due_hours: Annotated[
        float, _setting("case-due-hours", "A case is due this long after it opens.", min=0, max=1e5)
    ] = 24.0,
    thresholds: Annotated[
        list[str] | None,
        _setting("thresholds", "Override one version's.", metavar="VERSION:NAME=VALUE,..."),
    ] = None,
    webhook: Annotated[
        list[str] | None,
        _setting(
            "webhook",
            "Gets events, signed with RISKLINE_WEBHOOK_SECRET, or its own ..._SECRET_<NAME>.",
            metavar="[NAME=]URL",
        ),
    ] = None,
    explorer: Annotated[
        list[str] | None,
        _setting(
            "explorer",
            "Fetch histories here, with RISKLINE_EXPLORER_KEY_<CHAIN>.",
            metavar="CHAIN=URL",
        ),
    ] = None,
    explorer_rate: Annotated[
        float, _setting("explorer-rate", "Calls a second to a host, by all replicas together.")
    ] = sources.USUAL_RATE,
    node: Annotated[
        list[str] | None,
        _setting("node", "Follow an EVM chain, and decide on its deposits.", metavar="CHAIN=URL"),
    ] = None,
    confirmations: Annotated[
        list[str] | None,
        _setting("confirmations", "A number of blocks, safe or finalized.", metavar="CHAIN=N"),
    ] = None,
    start_block: Annotated[
        list[str] | None,
        _setting("start-block", "Follow from here, not from the present.", metavar="CHAIN=N"),
    ] = None,
    max_pending_rows: Annotated[
        int, _setting("max-pending-rows", "A worker refuses calls past this backlog.", min=1)
    ] = 20_000,
    max_connection_seconds: Annotated[
        int,
        _setting("max-connection-seconds", "Then clients reconnect; 0 is never.", min=0, max=10**6),
    ] = 300,
    shutdown_delay_seconds: Annotated[
        float, _setting("shutdown-delay-seconds", "Serve unready for this long.", min=0, max=3600)
    ] = 0.0,
    log_format: Annotated[
        LogFormat, _setting("log-format", "auto is text at a terminal, and JSON elsewhere.")
    ] = LogFormat.AUTO,
    log_calls: Annotated[bool, _setting("log-calls", "Log successful calls too.")] = False,
    traces: Annotated[bool, _setting("traces", "Export OpenTelemetry spans.")] = False,
) -> None:
    """Score transactions over gRPC and HTTP, and queue the uncertain ones for review."""
    from riskline.api.fronts import FrontSettings, ServerCertificate
    from riskline.domain.cases import ReviewSettings
    from riskline.server.launch import launch
    from riskline.server.settings import Settings
    from riskline.webhooks import endpoints

    if (tls_cert or tls_key or tls_client_ca) and not (tls_cert and tls_key):
        raise InvalidInputError("TLS needs both --tls-cert and --tls-key")
    if math.isnan(audit_share + case_due_hours + shutdown_delay_seconds):
        raise InvalidInputError("a setting is NaN; give a number")
    fronts = FrontSettings(
        tls=ServerCertificate(tls_cert, tls_key, tls_client_ca) if tls_cert and tls_key else None,
        oidc=oidc_settings.from_options(
            issuer=oidc_issuer,
            client_id=oidc_client_id,
            client_secret=os.getenv(oidc_settings.SECRET_VARIABLE, ""),
            console_url=oidc_console_url,
            roles=oidc_role or (),
            roles_claim=oidc_roles_claim,
            name_claim=oidc_name_claim,
            scopes=oidc_scopes,
            session_minutes=oidc_session_minutes,
        ),
        max_connection_seconds=max_connection_seconds,
    )
    settings = Settings(
        models=model or [],
        host=host,
        port=port,
        http_port=http_port,
        database=database,
        device=device,
        engine=engine,
        workers=workers,
        insecure=insecure,
        fronts=fronts,
        review=ReviewSettings(review_flags, audit_share, case_due_hours, four_eyes),
        thresholds=thresholds or [],
        max_pending_rows=max_pending_rows,
        shutdown_delay_seconds=shutdown_delay_seconds,
        log_format=log_format,
        log_calls=log_calls,
        webhooks=endpoints.from_settings(webhook or [], os.environ),
        sources=sources.from_options(
            explorer or (), node or (), confirmations or (), start_block or (), explorer_rate
        ),
        traces=traces,
    )
    launch(settings, lambda started: _announce(started, with_example=not model))


def _announce(started: "Started", *, with_example: bool) -> None:
    lines = [
        *(f"  model     {model}" for model in started.models),
        f"  database  {started.database}",
        f"  gRPC      {started.grpc_address}",
        f"  JSON      {started.http_address}/openapi.json",
        f"  console   {started.http_address}/",
        f"  metrics   {started.http_address}/metrics",
        *(f"  webhook   {endpoint}" for endpoint in started.webhooks),
    ]
    command = _own_command()
    example = _nearby(shipped.EXAMPLE) if with_example else "FILE"
    address = started.grpc_address + " --tls" * started.http_address.startswith("https")
    print(
        "Riskline is ready.",
        *lines,
        "\nTry it from another terminal:",
        f"  {command} score {example} --server {address}",
        f"  {command} review list" + ("" if address == DEFAULT_SERVER else f" --server {address}"),
        sep="\n",
        flush=True,
    )


def _own_command() -> str:
    script = shutil.which("riskline", path=Path(sys.executable).parent)
    return _nearby(Path(script)) if script else f"{shlex.quote(sys.executable)} -m riskline"


def _nearby(path: Path) -> str:
    here = Path.cwd()
    inside = path.is_relative_to(here) and path.parent != here
    return shlex.quote(os.fspath(path.relative_to(here) if inside else path))
