import secrets
import sys

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from riskline.client import InvalidInputError
from riskline.telemetry import traces
from riskline.v1.scoring_pb2 import ScoreRequest
from riskline.v1.scoring_pb2_grpc import ScoringServiceStub
from tests.support.accounts import transaction
from tests.support.receiver import Receiver
from tests.support.server import Server, eventually


@pytest.fixture(scope="module")
def collector():
    with Receiver().listen() as listening:
        yield listening


@pytest.fixture(scope="module")
def server(collector, tmp_path_factory):
    url = f"sqlite:///{tmp_path_factory.mktemp('traced')}/riskline.db"
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_BSP_SCHEDULE_DELAY": "20"}
    with Server(url, "--traces", env=env | {"no_proxy": "127.0.0.1"}) as running:
        yield running


def test_a_callers_trace_continues_through_sweep_and_commit(channel, collector):
    trace, parent = secrets.token_hex(16), secrets.token_hex(8)
    request = ScoreRequest(transactions=[transaction()])
    ScoringServiceStub(channel).Score(
        request, metadata=[("traceparent", f"00-{trace}-{parent}-01")]
    )

    def spans():
        return {
            span.name: span
            for post in collector.posts
            for resource in ExportTraceServiceRequest.FromString(post.body).resource_spans
            for scope in resource.scope_spans
            for span in scope.spans
            if span.trace_id.hex() == trace
        }

    call = eventually(lambda: spans().get("riskline.v1.ScoringService/Score"))
    assert call.parent_span_id.hex() == parent
    sweep, commit = spans()["sweep"], spans()["commit"]
    assert sweep.parent_span_id == commit.parent_span_id == call.span_id
    assert call.start_time_unix_nano < sweep.start_time_unix_nano < sweep.end_time_unix_nano
    assert sweep.start_time_unix_nano < commit.start_time_unix_nano
    assert commit.start_time_unix_nano < commit.end_time_unix_nano < call.end_time_unix_nano


def test_without_the_extra_the_setting_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "opentelemetry.sdk.trace", None)
    with pytest.raises(InvalidInputError, match="needs the traces extra"):
        traces.start()
