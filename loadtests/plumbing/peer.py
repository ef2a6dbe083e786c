"""MLServer, in every setting that might suit it, and requests in its protocol."""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import grpc
import numpy as np

from loadtests.plumbing import networks, servers
from loadtests.plumbing.servers import Server
from loadtests.plumbing.traffic import Traffic, batches, placeholder
from riskline.domain.arrays import Float32s, Float64s
from riskline.domain.errors import InvalidInputError, UnavailableError
from riskline.engines.threads import usable_cpus

COMMAND = servers.TOOLS / "mlserver" / "bin" / "mlserver"
METHOD = "/inference.GRPCInferenceService/ModelInfer"
_BATCH_SECONDS = 0.001


class Setting(NamedTuple):
    workers: int
    batch: int
    threads: int

    @property
    def model(self) -> str:
        return f"batch-{self.batch}-threads-{self.threads}"

    def __str__(self) -> str:
        return (
            f"parallel_workers {self.workers}, max_batch_size {self.batch}, threads {self.threads}"
        )


@contextmanager
def every_setting(bundle: Path) -> Iterator[dict[Setting, Server]]:
    """Workers are a setting of the server; batching and threads are settings of a model."""
    if not COMMAND.is_file():
        raise InvalidInputError("MLServer is not installed; run make bench, which installs it")
    cpus = usable_cpus()
    models = sorted({(0, 1), (0, cpus), (4, 1), (16, 1), (32, 1)})
    with ExitStack() as stack:
        running: dict[Setting, Server] = {}
        for workers in sorted({0, 1, cpus}):
            settings = [Setting(workers, *model) for model in models]
            running |= dict.fromkeys(settings, stack.enter_context(serve(bundle, settings)))
        yield running


@contextmanager
def serve(bundle: Path, settings: Sequence[Setting]) -> Iterator[Server]:
    port, http_port = servers.free_ports(2)
    with servers.scratch() as folder:
        documents: dict[Path, object] = {
            folder / setting.model / "model-settings.json": {
                "name": setting.model,
                "implementation": "loadtests.plumbing.mlserver_runtime.Sweep",
                "max_batch_size": setting.batch,
                "max_batch_time": _BATCH_SECONDS if setting.batch else 0,
                "parameters": {"uri": str(bundle), "extra": {"threads": setting.threads}},
            }
            for setting in settings
        }
        # Its access log and metrics are off, which only makes it faster.
        documents[folder / "settings.json"] = {
            "host": "127.0.0.1",
            "grpc_port": port,
            "http_port": http_port,
            "parallel_workers": settings[0].workers,
            "debug": False,
            "metrics_endpoint": None,
            "metrics_dir": str(folder / "metrics"),
            "environments_dir": str(folder / "environments"),
        }
        for path, document in documents.items():
            path.parent.mkdir(exist_ok=True)
            path.write_text(json.dumps(document))
        paths = {"PYTHONPATH": f"{networks.ROOT}:{networks.ROOT / 'service'}"}
        command = [str(COMMAND), "start", str(folder)]
        with servers.started(command, port, paths, ready="gRPC server running") as server:
            for setting in settings:
                page = f"http://127.0.0.1:{http_port}/v2/models/{setting.model}/ready"
                servers.wait_for_page(server, page)
            yield server


def traffic(
    setting: Setting, rows: Float32s, rows_per_call: int, *, packed: bool = False
) -> Traffic:
    """Rows go as a raw FP32 tensor or, if `packed`, as bytes that MLServer does not look into."""
    requests = (request(setting, batch, packed=packed) for batch in batches(rows, rows_per_call))
    return Traffic(METHOD, requests, rows_per_call)


def check(
    server: Server, setting: Setting, rows: Float32s, expected: Float64s, packed: bool
) -> None:
    """Under load its replies go unread, so one is compared with Riskline's scores first."""
    with grpc.insecure_channel(server.endpoint.address, [("grpc.enable_http_proxy", 0)]) as channel:
        infer: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(METHOD)
        reply = infer(request(setting, rows, packed=packed), 60)
    # Raw output is the reply's last field.
    found = np.frombuffer(reply[-expected.nbytes :], "<f8")
    if not np.allclose(found, expected.ravel(), rtol=1e-3, atol=1e-9):
        raise UnavailableError(f"MLServer with {setting} does not return Riskline's scores")


def request(setting: Setting, rows: Float32s, *, packed: bool) -> bytes:
    """A ModelInferRequest, written out since its stubs are in MLServer's environment."""
    datatype, shape, content = b"FP32", rows.shape, rows.tobytes()
    if packed:
        datatype, shape = b"BYTES", (len(rows), 1)
        content = b"".join(row.nbytes.to_bytes(4, "little") + row.tobytes() for row in rows)
    tensor = _field(1, b"features") + _field(2, datatype) + _field(3, b"".join(map(_varint, shape)))
    names = _field(1, setting.model.encode()) + _field(3, placeholder(0).encode())
    return names + _field(5, tensor) + _field(7, content)


def _field(number: int, content: bytes) -> bytes:
    return _varint(number << 3 | 2) + _varint(len(content)) + content


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)
