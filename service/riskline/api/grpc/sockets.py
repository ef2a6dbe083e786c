"""Asks Linux how much each of gRPC's connections has received, which gRPC does not tell."""

import ipaddress
import os
import socket
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import unquote

# tcp_info, as far as tcpi_bytes_received.
_TCP_INFO = struct.Struct("128xQ")

Address = tuple[ipaddress.IPv4Address | ipaddress.IPv6Address, int]


def address_of(peer: str) -> Address:
    """From gRPC's name for a caller, such as ipv4:127.0.0.1:5000."""
    host, _, port = unquote(peer).partition(":")[2].rpartition(":")
    return _address(host.strip("[]"), int(port))


def connected_to(port: int) -> dict[Address, int]:
    """This process's file descriptors, by the caller's address."""
    found = {}
    with suppress(OSError):
        for name in os.listdir("/proc/self/fd"):  # noqa: PTH208
            with suppress(OSError), _borrowed(int(name)) as its:
                if its.family in (socket.AF_INET, socket.AF_INET6) and its.getsockname()[1] == port:
                    found[_address(*its.getpeername()[:2])] = int(name)
    return found


def bytes_received(descriptor: int, peer: str) -> int | None:
    """None once the connection has closed, even if its descriptor is another's by now."""
    if sys.platform == "linux":
        with suppress(OSError, struct.error), _borrowed(descriptor) as its:
            info = its.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO.size)
            if peer.endswith(f":{its.getpeername()[1]}"):
                return int(_TCP_INFO.unpack(info)[0])
    return None


@contextmanager
def _borrowed(descriptor: int) -> Iterator[socket.socket]:
    # Not a duplicate: closing one of SQLite's file would drop this process's locks on it.
    borrowed = socket.socket(fileno=descriptor)
    try:
        yield borrowed
    finally:
        borrowed.detach()


def _address(host: str, port: int) -> Address:
    address = ipaddress.ip_address(host.partition("%")[0])
    return getattr(address, "ipv4_mapped", None) or address, port
