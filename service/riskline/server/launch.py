"""Refuses unsafe settings, claims the ports, and runs one process or several."""

import logging
import ssl
from collections.abc import Callable
from contextlib import closing

from riskline.api.fronts import ServerCertificate
from riskline.domain.errors import InvalidInputError
from riskline.server import ports, process, workers
from riskline.server.settings import Settings
from riskline.store import keys
from riskline.store.backends.database import Database
from riskline.telemetry import logs

_log = logging.getLogger(__name__)


def launch(settings: Settings, announce: Callable[[process.Started], None]) -> None:
    logs.configure(settings.log_format, every_call=settings.log_calls)
    address = ports.resolve(settings.host)
    if settings.fronts.tls:
        _check_tls(settings.fronts.tls)
    _check_access(settings, exposed=not ports.is_loopback(address))
    with (
        ports.listen(address, settings.http_port, "--http-port") as http_socket,
        ports.reserve(address, settings.port) as reserved,
    ):
        if settings.workers > 1:
            workers.supervise(settings, reserved.getsockname()[1], http_socket, announce)
        else:
            reserved.close()
            process.run(settings, settings.port, http_socket, announce)


def _check_access(settings: Settings, *, exposed: bool) -> None:
    if settings.fronts.oidc and settings.insecure:
        raise InvalidInputError("--insecure lets anyone in, and --oidc-issuer does not; drop one")
    if not settings.fronts.oidc and (
        settings.review.four_eyes or (exposed and not settings.insecure)
    ):
        with closing(Database(settings.database)) as database:
            has_keys = bool(keys.every(database))
        if not has_keys and settings.review.four_eyes:
            raise InvalidInputError(
                "--four-eyes needs API keys to tell people apart; see riskline keys create"
            )
        if not has_keys:
            raise InvalidInputError(
                f"--host {settings.host} is reachable from other machines, and there are no API "
                "keys; make one with riskline keys create, or add --insecure to let anyone in"
            )
    if exposed and not settings.fronts.tls:
        _log.warning("Other machines can reach this service, and calls are not encrypted")


def _check_tls(tls: ServerCertificate) -> None:
    """gRPC would only report that it cannot listen."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(tls.certificate, tls.key, password="")
    except OSError as error:
        raise InvalidInputError(
            f"--tls-cert {tls.certificate} and --tls-key {tls.key} must be a PEM certificate and "
            f"its own unencrypted key: {error}"
        ) from error
    try:
        if tls.client_authority:
            context.load_verify_locations(tls.client_authority)
    except OSError as error:
        raise InvalidInputError(
            f"--tls-client-ca {tls.client_authority} must hold PEM certificates: {error}"
        ) from error
