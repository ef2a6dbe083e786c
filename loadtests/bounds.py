"""Sends servers of its own the largest messages, and uploads that stall, under a memory cap."""

import gzip
import http.client
import json
import re
import resource
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, NamedTuple
from urllib.parse import urlsplit

import grpc
import typer

from loadtests.plumbing import command, networks, servers
from loadtests.plumbing.figures import Figure, report
from loadtests.plumbing.stalled import GrpcSender, HttpSender
from riskline.domain import limits
from riskline.domain.errors import UnavailableError
from riskline.v1.decision_pb2 import Transaction
from riskline.v1.policy_pb2 import LIST_KIND_DENY, ImportListRequest, ListEntry
from riskline.v1.scoring_pb2 import ScoreRequest

_RECORD = "/riskline.v1.TransferService/RecordTransfers"
_SCORE = "/riskline.v1.ScoringService/Score"
_STREAM = "/riskline.v1.ScoringService/ScoreStream"
_IMPORT = "/riskline.v1.PolicyService/ImportList"
_JSON, _PROTO = "application/json", "application/proto"
_CAP_MIB = 1536
_INVALID, _EXHAUSTED = "INVALID_ARGUMENT", "RESOURCE_EXHAUSTED"


class _Trial(NamedTuple):
    name: str
    # Gives the code that it ended with.
    send: Callable[[servers.Server], str]
    code: str
    most_mib: int


def _by_grpc(
    path: str, body: Callable[[], bytes], server: servers.Server, zip_it: bool = False
) -> str:
    compression = grpc.Compression.Gzip if zip_it else None
    with grpc.insecure_channel(server.endpoint.address, compression=compression) as channel:
        call: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(path)
        return call.future(body()).code().name


def _by_http(
    path: str,
    body: Callable[[], bytes],
    server: servers.Server,
    kind: str = _JSON,
    zip_it: bool = False,
) -> str:
    headers = {"content-type": kind, "content-encoding": "gzip" if zip_it else "identity"}
    with closing(http.client.HTTPConnection(urlsplit(server.metrics_url).netloc)) as connection:
        connection.request("POST", path, gzip.compress(body(), 1) if zip_it else body(), headers)
        return str(json.load(connection.getresponse()).get("code", "ok")).upper()


def _stall(front: str, path: str, count: int, server: servers.Server) -> str:
    url = server.metrics_url if front == "HTTP" else f"//{server.endpoint.address}"
    kind = HttpSender if front == "HTTP" else GrpcSender
    with ThreadPoolExecutor(12) as pool:
        port = urlsplit(url).port or 0
        senders = list(pool.map(lambda _: kind(port, path, 50_000_000), range(count)))
    codes = {sender.refusal() for sender in senders if sender.is_cut_off()}
    for sender in senders:
        sender.close()
    return ", ".join(sorted(codes))


def _empty_transfers(size: int) -> bytes:
    return b"\n\0" * (size // 2)


def _json_transfers(size: int) -> bytes:
    return b'{"transfers":[' + b"{}," * (size // 3 - 10) + b"{}]}"


def _many_features() -> bytes:
    row = Transaction(features={f"{number:x}": 1 for number in range(390)})
    return ScoreRequest(transactions=[row]).SerializeToString() * limits.ROWS_PER_CALL


def _json_features() -> bytes:
    """As many values as are allowed, with no name used twice, and text of the widest kind."""
    rows = (
        '{"features":{%s}}' % ",".join(f'"{row * 490 + at:x}":1.5' for at in range(490))  # noqa: UP031
        for row in range(limits.ROWS_PER_CALL)
    )
    return f'{{"requestId":"\N{BANK}","transactions":[{",".join(rows)}]}}'.encode()


def _json_list(count: int) -> bytes:
    return b'{"entries":[' + b'{"address":"not one at all"},' * (count - 1) + b"{}]}"


def _served_list() -> bytes:
    entries = [ListEntry(address=f"0x{n:040x}") for n in range(limits.MESSAGE_BYTES // 46 - 1)]
    return ImportListRequest(name="long", kind=LIST_KIND_DENY, entries=entries).SerializeToString()


def _trials() -> Iterator[_Trial]:
    for label, size, most in (("16 MB", 16_000_000, 100), ("64 MiB", limits.MESSAGE_BYTES, 100)):
        wire, text = partial(_empty_transfers, size), partial(_json_transfers, size)
        # gRPC copies a message twice before it hands it over.
        copied = max(most, 7 * size >> 21)
        name = f"{label} of empty transfers"
        yield _Trial(f"{name}, gRPC", partial(_by_grpc, _RECORD, wire), _INVALID, copied)
        yield _Trial(f"{name}, HTTP", partial(_by_http, _RECORD, wire, kind=_PROTO), _INVALID, most)
        yield _Trial(f"{name}, JSON", partial(_by_http, _RECORD, text), _INVALID, most)
    zeros = partial(bytes, 2**29)
    name = "512 MiB, gzipped"
    yield _Trial(f"{name}, gRPC", partial(_by_grpc, _SCORE, zeros, zip_it=True), _EXHAUSTED, 224)
    yield _Trial(f"{name}, HTTP", partial(_by_http, _SCORE, zeros, zip_it=True), _INVALID, 100)
    for name, send in (
        ("The most features, gRPC", partial(_by_grpc, _SCORE, _many_features)),
        ("The most features, JSON", partial(_by_http, _SCORE, _json_features)),
        (
            "The longest list, JSON",
            partial(_by_http, _IMPORT, partial(_json_list, limits.LIST_ENTRIES)),
        ),
    ):
        yield _Trial(name, send, _INVALID, _CAP_MIB)
    served = partial(_by_grpc, _IMPORT, _served_list)
    yield _Trial("A list of 64 MiB, served", served, "OK", _CAP_MIB)
    for front, path in (("gRPC", _SCORE), ("gRPC streams", _STREAM), ("HTTP", _SCORE)):
        name = f"48 uploads stalled at 50 MB, {front}"
        yield _Trial(name, partial(_stall, front, path, 48), _EXHAUSTED, 512)


def _mib(server: servers.Server, name: str) -> float:
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.findall(rf"{name}:\s*(\d+)", status)[0]) / 1024


@contextmanager
def _capped() -> Iterator[servers.Server]:
    with servers.riskline(networks.SHIPPED) as server:
        cap = int(_mib(server, "VmData") + _CAP_MIB) << 20
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (cap, cap))
        # Starts the peak again from here.
        Path(f"/proc/{server.process.pid}/clear_refs").write_text("5")
        yield server


def main(
    only: Annotated[str, typer.Option(help="Run the trials whose names hold this.")] = "",
) -> bool:
    """Measure the memory that each trial adds to a new server, capped at 1.5 GiB. Linux only."""
    figures = []
    for trial in (trial for trial in _trials() if only in trial.name):
        with _capped() as server:
            before = _mib(server, "VmRSS")
            if (code := trial.send(server)) != trial.code:
                raise UnavailableError(f"{trial.name}: it ended {code}, and not {trial.code}")
            server.model()
            added = _mib(server, "VmHWM") - before
        figures.append(Figure(trial.name, added, "MiB", at_most=trial.most_mib))
    return report("Peak extra memory", figures)


if __name__ == "__main__":
    command.run(main)
