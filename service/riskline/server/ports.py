"""Claims the listening addresses, and refuses unsafe or taken ones."""

import ipaddress
import os
import socket

from riskline.domain.errors import InvalidInputError, quoted


def resolve(host: str) -> str:
    """One address for both servers. Given a name, gRPC is content with any one of its addresses."""
    try:
        found = socket.getaddrinfo(host.strip("[]"), None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise InvalidInputError(f"--host {quoted(host)} is not an address: {error}") from error
    return str(min(found, key=lambda entry: entry[0] != socket.AF_INET)[4][0])


def is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address).is_loopback


def reserve(address: str, port: int) -> socket.socket:
    """Holds a free port that this user's workers can share, and takes no connections itself."""
    # gRPC does not say why it could not bind, so try the port first.
    with listen(address, port, "--port") as trial:
        family, found = trial.family, trial.getsockname()
    held = socket.socket(family)
    for option in (socket.SO_REUSEADDR, socket.SO_REUSEPORT):
        held.setsockopt(socket.SOL_SOCKET, option, 1)
    held.bind(found)
    return held


def listen(address: str, port: int, flag: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    try:
        return socket.create_server((address, port), family=family)
    except OSError as error:
        cause = os.strerror(error.errno).lower() if error.errno else error
        raise InvalidInputError(
            f"cannot listen on {endpoint(address, port)}: {cause}; choose another {flag}"
        ) from error


def endpoint(address: str, port: int) -> str:
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"
