"""No request, whole or stalled, takes more than its share of memory or time."""

import gzip
import json
import signal
import socket
import sys
import tracemalloc
from contextlib import ExitStack, closing
from urllib.parse import urlsplit

import grpc
import psutil
import pytest
from connectrpc.client import ConnectClientSync
from connectrpc.compat import google_protobuf_binary_codec, google_protobuf_json_codec
from connectrpc.method import IdempotencyLevel, MethodInfo, StreamType
from google.protobuf import json_format, message_factory
from google.protobuf.message import DecodeError
from hypothesis import given
from hypothesis import strategies as st

from loadtests.plumbing.stalled import GrpcSender, HttpSender
from riskline.api import row_limits, uploads, wire
from riskline.api.http import json_rows, proto_json
from riskline.api.operations import MAX_CONCURRENT_CALLS
from riskline.domain import limits
from riskline.domain.errors import InvalidInputError, OverloadedError
from riskline.v1 import ledger_pb2, models_pb2, policy_pb2, review_pb2, scoring_pb2
from riskline.v1.scoring_pb2_grpc import ScoringServiceStub
from tests.support.accounts import transaction
from tests.support.json_front import GET_MODEL, SCORE, post
from tests.support.server import PATIENCE, Server, eventually

RECORD = "/riskline.v1.TransferService/RecordTransfers"
STREAM = "/riskline.v1.ScoringService/ScoreStream"
HEALTH = "/grpc.health.v1.Health/Check"
GZIP = {"content-encoding": "gzip"}
linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells what gRPC holds")


@pytest.fixture(scope="module")
def server(sqlite_server):
    return sqlite_server


def errors(server):
    return [line for line in server.log.splitlines() if json.loads(line)["level"] == "ERROR"]


def repeated_fields(message, path=()):
    for field in message.fields:
        if field.is_repeated:
            yield (*path, field)
        if field.message_type:
            yield from repeated_fields(field.message_type, (*path, field))


EVERY_REPEATED_FIELD = [
    path
    for module in (ledger_pb2, models_pb2, policy_pb2, review_pb2, scoring_pb2)
    for service in module.DESCRIPTOR.services_by_name.values()
    for method in service.methods
    for path in repeated_fields(method.input_type)
]


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def bodies(path, rows):
    """Both forms of a request that has so many empty entries in the last field of `path`."""
    *outer, last = path
    binary = (varint(last.number << 3 | 2) + b"\0") * rows
    entry, brackets = ('"":0', "{}") if proto_json.is_map(last) else ('""', "[]")
    text = f'{{"{last.json_name}": {brackets[0]}{",".join([entry] * rows)}{brackets[1]}}}'
    for field in reversed(outer):
        binary = varint(field.number << 3 | 2) + varint(len(binary)) + binary
        text = f'{{"{field.name}": {f"[{text}]" if field.is_repeated else text}}}'
    return binary, text.encode()


@pytest.mark.parametrize(
    "path", EVERY_REPEATED_FIELD, ids=lambda path: f"{path[0].full_name}-{path[-1].name}"
)
def test_every_repeated_field_is_counted_in_both_forms(path, monkeypatch):
    kind = message_factory.GetMessageClass(path[0].containing_type)
    fields = row_limits.fields_of(path[-1].containing_type)
    # The same rule, without the seconds that millions of rows take.
    field = fields[path[-1].name]
    most = min(field.most, limits.ROWS_PER_CALL)
    for key in (path[-1].number, path[-1].name, path[-1].json_name):
        monkeypatch.setitem(fields, key, field._replace(most=most))
    monkeypatch.setattr(json_rows, "_FEW_VALUES", 0)

    for count, full, past in zip(
        (wire.count, json_rows.count), bodies(path, most), bodies(path, most + 1), strict=True
    ):
        count(full, kind)
        with pytest.raises(InvalidInputError, match=f"{path[-1].name} has more than the limit of"):
            count(past, kind)


@given(st.lists(st.text('",[]{}\\:a', max_size=6), min_size=32, max_size=32))
def test_commas_and_brackets_in_text_are_not_counted(texts):
    attributes = {f"{text}{number}": text for number, text in enumerate(texts)}
    rows = [{"id": "," * 100_001, "attributes": attributes}]
    message = scoring_pb2.ScoreRequest(transactions=rows)
    assert proto_json.read(json_format.MessageToJson(message).encode(), type(message)) == message
    wire.count(message.SerializeToString(), type(message))

    attributes["one more"] = ""
    escaped = json.dumps({"transactions": rows}).replace("attributes", "\\u0061ttributes")
    with pytest.raises(InvalidInputError, match=r"^transactions\[0\]: attributes has more than"):
        proto_json.read(escaped.encode(), type(message))


@given(st.binary(max_size=24))
def test_counting_takes_whatever_protobuf_takes(body):
    try:
        wire.count(body, scoring_pb2.ScoreRequest)
    except DecodeError:
        with pytest.raises(DecodeError):
            scoring_pb2.ScoreRequest.FromString(body)


def test_values_are_limited_in_all_and_a_merged_message_hides_none(monkeypatch):
    withdrawal = ledger_pb2.CheckWithdrawalRequest(withdrawal={"attributes": {"a": "b"}})
    with pytest.raises(InvalidInputError, match="withdrawal is in the message twice"):
        wire.count(withdrawal.SerializeToString() * 2, type(withdrawal))
    monkeypatch.setattr(limits, "VALUES", 1000)
    monkeypatch.setattr(json_rows, "_FEW_VALUES", 0)
    message = scoring_pb2.ScoreRequest(transactions=[{"parent_ids": ["a"] * 100}] * 10)
    with pytest.raises(InvalidInputError, match="limit of 1,000 values"):
        wire.count(message.SerializeToString(), type(message))
    with pytest.raises(InvalidInputError, match="limit of 1,000 values"):
        proto_json.read(json_format.MessageToJson(message).encode(), type(message))


def test_counting_json_builds_nothing():
    body = b'{"transfers":[' + b"{}," * 2_000_000 + b"{}]}"
    tracemalloc.start()
    with pytest.raises(InvalidInputError, match="limit of 10,000 rows"):
        proto_json.read(body, ledger_pb2.RecordTransfersRequest)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000


@linux
def test_too_many_rows_are_refused_in_little_memory_on_both_fronts(server):
    def peak_mib():
        with open(f"/proc/{server.process.pid}/status") as status:  # noqa: PTH123
            return next(int(line.split()[1]) >> 10 for line in status if "VmHWM" in line)

    before, empty = peak_mib(), b"\n\0" * 8_000_000
    refusals = [
        server.channel.unary_unary(RECORD).future(empty).details(),
        post(server, RECORD, empty, {"content-type": "application/proto"}).json["message"],
        post(server, RECORD, b'{"transfers":[' + b"{}," * 2_400_000 + b"{}]}").json["message"],
    ]
    assert set(refusals) == {
        "transfers has more than the limit of 10,000 rows; send fewer in a call"
    }
    assert peak_mib() - before < 100


def test_a_stream_outlives_a_message_with_too_many_rows(server):
    message = scoring_pb2.ScoreStreamRequest
    sent = [
        message(request_id="big", transactions=[{}] * 50_000),
        message(transactions=[transaction()]),
    ]
    refused, served = ScoringServiceStub(server.channel).ScoreStream(iter(sent))
    assert (refused.request_id, refused.status.code) == ("big", 3)
    assert "limit of 10,000 rows" in refused.status.message
    assert len(served.decisions) == 1


@linux
def test_stalled_senders_share_one_bound_and_give_way_to_live_ones(server):
    http_port, size = urlsplit(server.http).port, 50_000_000
    kinds = [(GrpcSender, server.port, path) for path in (SCORE, STREAM, HEALTH)]
    kinds.append((HttpSender, http_port, SCORE))
    process = psutil.Process(server.process.pid)
    before = process.memory_info().rss
    with ExitStack() as stack:
        senders = [
            stack.enter_context(closing(kind(port, path, size))) for kind, port, path in kinds * 3
        ]
        kept = uploads.MOST_BYTES // size
        eventually(lambda: sum(not sender.is_cut_off() for sender in senders) == kept)
        assert {sender.refusal() for sender in senders[:4]} == {"RESOURCE_EXHAUSTED"}
        assert process.memory_info().rss - before < 2 * uploads.MOST_BYTES
        assert post(server, GET_MODEL, b"{}" + b" " * size).status == 200
        assert server.client.score([transaction()])
    assert not errors(server)


def test_whole_requests_are_refused_past_the_bound():
    budget = uploads.Uploads()
    with budget.holding(uploads.MOST_BYTES), pytest.raises(OverloadedError), budget.holding(1):
        pass
    with budget.holding(uploads.MOST_BYTES):
        pass


@linux
def test_stalled_senders_are_cut_off_in_time_and_an_idle_stream_is_not(sqlite_url):
    impatient = (
        "from riskline.api import uploads; uploads.SECONDS = 1\n"
        "from riskline.cli.app import main; main()"
    )
    with (
        Server(sqlite_url, command=(sys.executable, "-c", impatient)) as server,
        ExitStack() as stack,
    ):
        http_port = urlsplit(server.http).port
        senders = []

        def messages():
            yield scoring_pb2.ScoreStreamRequest(transactions=[transaction()])
            senders.extend(GrpcSender(server.port, path, 2**21) for path in (SCORE, STREAM, HEALTH))
            senders.extend([GrpcSender(server.port, SCORE, 0), HttpSender(http_port, SCORE, 1)])
            for sender in senders:
                stack.enter_context(closing(sender)).refusal()
            yield scoring_pb2.ScoreStreamRequest(transactions=[transaction()])

        half_a_head = stack.enter_context(
            socket.create_connection(("127.0.0.1", http_port), PATIENCE)
        )
        half_a_head.sendall(b"GET /healthz HTTP/1.1\r\nhost")
        replies = ScoringServiceStub(server.channel).ScoreStream(messages())
        assert [len(reply.decisions) for reply in replies] == [1, 1]
        assert [sender.is_cut_off() for sender in senders[:4]] == [True] * 4
        assert {sender.refusal() for sender in senders[:4]} == {"DEADLINE_EXCEEDED"}
        eventually(lambda: server.metric("riskline_calls_total", code="DEADLINE_EXCEEDED") == 4)
        assert half_a_head.recv(1) == b""
        assert not errors(server)


def test_a_burst_of_calls_is_served_or_refused_and_never_cancelled(server):
    call = server.channel.unary_unary(GET_MODEL)
    call(b"")
    # They all come at once when it wakes, faster than Python can accept them.
    server.process.send_signal(signal.SIGSTOP)
    try:
        calls = [call.future(b"") for _ in range(MAX_CONCURRENT_CALLS + 1000)]
    finally:
        server.process.send_signal(signal.SIGCONT)
    codes = {call.code() for call in calls}
    assert codes - {grpc.StatusCode.RESOURCE_EXHAUSTED} == {grpc.StatusCode.OK}


@pytest.mark.parametrize("codec", [google_protobuf_binary_codec, google_protobuf_json_codec])
@pytest.mark.parametrize("rows", [1, 200])
def test_the_client_of_connect_works_with_its_default_of_gzip(server, codec, rows):
    method = MethodInfo(
        name="Score",
        service_name="riskline.v1.ScoringService",
        input=scoring_pb2.ScoreRequest,
        output=scoring_pb2.ScoreResponse,
        idempotency_level=IdempotencyLevel.UNKNOWN,
        stream_type=StreamType.UNARY,
    )
    request = scoring_pb2.ScoreRequest(transactions=[transaction() for _ in range(rows)])
    with ConnectClientSync(server.http, codec=codec()) as client:
        assert len(client.execute_unary(request=request, method=method).decisions) == rows


def test_gzip_is_whole_and_within_the_limit_once_inflated(server):
    whole = gzip.compress(b"{}")
    for broken in (b"{}", whole[:-1], whole + whole):
        answer = post(server, GET_MODEL, broken, GZIP)
        assert (answer.status, "gzip" in answer.json["message"]) == (400, True)
    for size, status in ((limits.MESSAGE_BYTES, 200), (limits.MESSAGE_BYTES + 1, 413)):
        assert post(server, GET_MODEL, gzip.compress(b"{}".ljust(size), 1), GZIP).status == status
