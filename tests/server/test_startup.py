import os
import shutil
import socket

import pytest
import torch
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from riskline.bundle import folder, shipped
from riskline.client import InvalidInputError, Route
from tests.support import accounts
from tests.support.accounts import CLEAR, FLAG, REVIEW, transaction
from tests.support.server import Server, refusal, riskline

SERVICES = {f"riskline.v1.{name}Service" for name in ("Scoring", "Review", "Model")}


@pytest.fixture
def refused(sqlite_url):
    defaults = ["--port", 0, "--http-port", 0, "--database", sqlite_url]
    return lambda *arguments: refusal(riskline("serve", *defaults, *arguments))


def test_health_reflection_and_probes_answer(server):
    probe = health_pb2_grpc.HealthStub(server.channel)
    for service in ("", *SERVICES):
        status = probe.Check(health_pb2.HealthCheckRequest(service=service)).status
        assert status == health_pb2.HealthCheckResponse.SERVING
    assert set(ProtoReflectionDescriptorDatabase(server.channel).get_services()) >= SERVICES
    assert server.get("/healthz")[0] == server.get("/readyz")[0] == 200


def test_metrics_count_what_happened(sqlite_url):
    with Server(sqlite_url, "--device", "cpu") as server:
        server.client.score(map(transaction, (CLEAR, CLEAR, FLAG, REVIEW)))
        with pytest.raises(InvalidInputError):
            server.client.score([])

        assert server.metric("riskline_calls_total", method="Score", code="OK") == 1
        assert server.metric("riskline_calls_total", method="Score", code="INVALID_ARGUMENT") == 1
        for stage in ("queue", "engine", "store"):
            assert server.metric(f"riskline_{stage}_seconds_count") == 1
        assert server.metric("riskline_batch_rows_sum") == 4
        for route, count in (("CLEAR", 2), ("FLAG", 1), ("REVIEW", 1)):
            assert server.metric("riskline_decisions_total", route=route) == count
        assert server.metric("riskline_illicit_probability_bucket", le="0.5") == 2
        assert server.metric("riskline_mutual_information_percentile_bucket", le="90.0") == 3
        assert server.metric("riskline_open_cases", model="ethereum") == 1
        assert 0 < server.metric("riskline_oldest_open_case_age_seconds") < 600
        version = accounts.BUNDLE.version
        assert server.metric("riskline_model_info", version=version, device="cpu") == 1


def test_a_port_that_another_grpc_server_holds_stops_the_start(server, refused):
    assert "already in use; choose another --port" in refused("--port", server.port)


def test_an_http_port_in_use_stops_the_start(refused):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "another --http-port" in refused("--http-port", taken.getsockname()[1])


def test_a_host_beyond_loopback_needs_insecure(refused):
    assert "--insecure" in refused("--host", "0.0.0.0")


@pytest.mark.skipif(torch.cuda.is_available(), reason="CUDA works here")
@pytest.mark.parametrize("engine", ["onnx", "torch"])
def test_cuda_is_never_replaced_by_the_cpu(refused, engine):
    assert "cannot use CUDA" in refused("--device", "cuda", "--engine", engine)


def test_a_damaged_bundle_stops_the_start(refused, tmp_path):
    copy = shutil.copytree(shipped.BUNDLE, tmp_path / "bundle")
    (copy / "sweep.onnx").write_bytes(b"")
    assert "damaged (sweep.onnx" in refused("--model", copy)


def test_thresholds_for_another_version_stop_the_start(refused):
    assert accounts.BUNDLE.version in refused("--thresholds", "0123:flag_probability=0.9")


def test_several_models_and_overrides_can_be_set_by_variables(sqlite_url, tmp_path):
    parts = {k: v for k, v in accounts.BUNDLE.files.items() if k != folder.MANIFEST}
    other = folder.seal(accounts.BUNDLE.manifest.model_copy(update={"name": "other"}), parts)
    folder.save(other, tmp_path / "other")
    variables = {
        "RISKLINE_MODEL": os.pathsep.join([str(shipped.BUNDLE), str(tmp_path / "other")]),
        "RISKLINE_THRESHOLDS": f"{other.version}:flag_probability=0",
        "RISKLINE_REVIEW_FLAGS": "true",
        "RISKLINE_ENGINE": "torch",
    }
    with Server(sqlite_url, env=variables) as server:
        sent = [transaction(CLEAR)]
        [usual], [strict] = (server.client.score(sent, model=m) for m in ("ethereum", "other"))

        assert (usual.route, usual.case_id) == (Route.ROUTE_CLEAR, "")
        assert (strict.route, strict.thresholds.flag_probability) == (Route.ROUTE_FLAG, 0)
        assert server.client.get_case(strict.case_id).case.decision == strict
        assert server.client.get_model("other").engine == "torch"
        with pytest.raises(InvalidInputError, match="name one of ethereum, other"):
            server.client.score(sent)
