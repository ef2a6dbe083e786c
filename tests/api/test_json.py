"""What only the HTTP front has: JSON, its description, and guards against web pages."""

import json
import socket
import threading
from contextlib import closing
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import jsonschema
import openapi_spec_validator
import pytest
from google.protobuf import json_format
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import sync_playwright

from riskline.api.http import proto_json
from riskline.domain import limits
from riskline.domain.errors import InvalidInputError
from riskline.v1 import ledger_pb2, models_pb2, review_pb2, scoring_pb2
from tests.support import chromium
from tests.support.accounts import REVIEW, fresh_id
from tests.support.json_front import GET_MODEL, SCORE, connection_to, post
from tests.support.server import eventually


@pytest.fixture(scope="module")
def server(sqlite_server):
    return sqlite_server


def call(**fields):
    return {"transactions": [{"id": fresh_id(), "features": REVIEW} | fields]}


def stored(server):
    return server.metric("riskline_decisions_total")


def test_replies_fit_a_valid_openapi_document_and_show_their_zeros(server):
    document = json.loads(server.get("/openapi.json")[1])
    openapi_spec_validator.validate(document)
    [decision] = post(server, SCORE, call()).json["decisions"]
    case = post(server, "/riskline.v1.ReviewService/GetCase", {"id": decision["caseId"]}).json

    assert (decision["route"], decision["subjectId"]) == ("ROUTE_REVIEW", "")
    for name, value in [
        ("Decision", decision),
        ("GetCaseResponse", case),
        ("ScoreRequest", call()),
    ]:
        jsonschema.validate(value, document | {"$ref": f"#/components/schemas/{name}"})


def test_the_openapi_document_lets_replies_gain_fields_but_not_requests(server):
    document = json.loads(server.get("/openapi.json")[1])
    reply = post(server, SCORE, call()).json
    reply["later"] = reply["decisions"][0]["later"] = 1
    jsonschema.validate(reply, document | {"$ref": "#/components/schemas/ScoreResponse"})
    schemas = document["components"]["schemas"]
    closed = {name for name, schema in schemas.items() if "additionalProperties" in schema}
    assert "ScoreRequest" in closed
    assert not [name for name in closed if name.endswith("Response") or name == "Transfer"]


BAD_BODIES = {
    "it is empty": b"",
    "not JSON: Expecting value: line 1 column 19": b'{"transactions": [',
    "not JSON: Extra data": b"{} {}",
    "not JSON: 'utf-8' codec": '{"model": "é"}'.encode("latin-1"),
    "NaN is not a JSON value": call(features={"sent_tnx": float("nan")}),
    "nested more deeply": b'{"transactions": ' + b"[" * 100_000,
    "the body must be an object, not an array": b"[]",
    '"model" twice': b'{"model": "a", "model": "b"}',
    "request_id in both of its spellings": {"requestId": "a", "request_id": "b"},
    'transactions[0] has the unknown field "subject"; did you mean "subjectId"?': call(subject="a"),
    "transactions must be an array, not an object": {"transactions": {}},
    "transactions[0].id must be a string, not 7": call(id=7),
    "transactions[0].id has half of a surrogate pair": call(id="\ud800"),
    '.features["sent_tnx"] must be a number, not true': call(features={"sent_tnx": True}),
    '.features["sent_tnx"] must be a number, not null': call(features={"sent_tnx": None}),
    '.features["sent_tnx"] must be a number, not a string': call(features={"sent_tnx": "1,5"}),
    "is too large for a number": call(features={"sent_tnx": 10**400}),
    "packedFeatures must be base64": call(packedFeatures="!!!"),
    'eventTime must be a string like "2024': call(eventTime="2024-01-31"),
    "explain must be true or false": {"explain": "true"},
}


@pytest.mark.parametrize("cause", BAD_BODIES)
def test_a_bad_body_is_refused_with_its_cause_and_nothing_is_stored(server, cause):
    before, answer = stored(server), post(server, SCORE, BAD_BODIES[cause])
    assert (answer.status, answer.json["code"]) == (400, "invalid_argument")
    assert cause in answer.json["message"]
    assert stored(server) == before


@pytest.mark.parametrize(
    ("headers", "status", "cause"),
    [
        ({"content-type": "text/plain"}, 415, "send application/json"),
        ({"content-type": "application/x-www-form-urlencoded"}, 415, "send application/json"),
        ({"content-encoding": "br"}, 415, "must be gzip or identity"),
        ({"content-length": limits.MESSAGE_BYTES + 1}, 413, "limit of 64 MiB"),
        ({"connect-timeout-ms": "soon"}, 400, "whole number"),
        ({"origin": "https://elsewhere.example"}, 403, "another origin"),
        ({"origin": "null"}, 403, "another origin"),
        ({"sec-fetch-site": "same-site"}, 403, "another origin"),
        ({"host": "rebound.example", "sec-fetch-site": "same-origin"}, 403, "only at localhost"),
    ],
)
def test_a_bad_header_is_refused_with_its_cause(server, headers, status, cause):
    before, answer = stored(server), post(server, SCORE, call(), headers)
    assert answer.status == status
    assert cause in answer.json["message"]
    assert stored(server) == before


def test_only_posts_to_unary_calls_are_served(server):
    assert post(server, "/riskline.v1.ScoringService/ScoreStream").status == 404
    for method in ("GET", "OPTIONS"):
        answer = post(server, GET_MODEL, method=method)
        assert (answer.status, answer.headers["allow"]) == (405, "POST")


def test_a_body_of_unstated_length_is_cut_off_at_the_limit(server):
    assert post(server, SCORE, iter([b" " * 2**20] * 65)).status == 413


def test_headers_have_a_limit(server):
    assert post(server, GET_MODEL, headers={"padding": "x" * 66_000}).status == 400


def test_calls_come_as_common_clients_send_them(server):
    offer = {"connection": "Upgrade, HTTP2-Settings", "upgrade": "h2c", "http2-settings": ""}
    assert post(server, SCORE, call(), offer).status == 200
    labelled = {"content-type": "Application/JSON; charset=utf-8"}
    assert post(server, GET_MODEL, "{}".encode("utf-8-sig"), labelled).status == 200
    binary = post(server, GET_MODEL, b"", {"content-type": "application/proto"})
    assert models_pb2.GetModelResponse.FromString(binary.content).model.name == "ethereum"


def test_a_call_ends_at_its_timeout_and_a_caller_that_leaves_is_not_a_fault(server):
    late = post(server, SCORE, call(), {"connect-timeout-ms": "0"})
    assert (late.status, late.json["code"]) == (504, "deadline_exceeded")
    with closing(connection_to(server)) as connection:
        headers = {"content-type": "application/json", "content-length": "100"}
        connection.request("POST", SCORE, b"{", headers)
        connection.sock.shutdown(socket.SHUT_RDWR)
    eventually(lambda: server.metric("riskline_calls_total", method="Score", code="CANCELLED"))
    assert server.metric("riskline_calls_total", code="INTERNAL") == 0


def test_a_page_on_another_origin_cannot_call_a_keyless_service(server, tmp_path):
    attempts = """([url, body]) => Promise.allSettled([
        fetch(url, {method: "POST", body, headers: {"content-type": "application/json"}}),
        fetch(url, {method: "POST", body, mode: "no-cors"}),
        fetch(url, {method: "POST", body: new Blob([body]), mode: "no-cors"}),
    ])"""

    def pages(*request):
        return SimpleHTTPRequestHandler(*request, directory=tmp_path)

    def refused():
        return server.metric("riskline_calls_total", code="PERMISSION_DENIED") or 0

    before = stored(server), refused()
    with ThreadingHTTPServer(("127.0.0.1", 0), pages) as site, sync_playwright() as playwright:
        page = chromium.launch(playwright).new_page()
        threading.Thread(target=site.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{site.server_port}/")
        page.evaluate(attempts, [server.http + SCORE, json.dumps(call())])
        site.shutdown()
    assert (stored(server), refused()) == (before[0], before[1] + 2)


TEXT, INT64 = st.text(max_size=8), st.integers(-(2**63), 2**63 - 1)
TIME = st.fixed_dictionaries({"seconds": st.integers(0, 2**33), "nanos": st.integers(0, 10**9 - 1)})
TRANSACTION = st.fixed_dictionaries(
    {"features": st.dictionaries(TEXT, st.floats(allow_nan=False), max_size=3)},
    optional={"id": TEXT, "packed_features": st.binary(), "event_time": TIME},
)
TRANSFER = st.fixed_dictionaries(
    {}, optional={"block": INT64, "kind": st.integers(0, 9), "failed": st.booleans()}
)
MESSAGES = st.one_of(
    st.builds(scoring_pb2.ScoreRequest, transactions=st.lists(TRANSACTION, max_size=2)),
    st.builds(ledger_pb2.RecordTransfersRequest, transfers=st.lists(TRANSFER, max_size=2)),
    st.builds(review_pb2.ClaimCaseRequest, lease_duration=TIME, order=st.integers(0, 3)),
)


@given(MESSAGES, st.booleans(), st.booleans())
def test_whatever_protobuf_writes_is_read_back(message, snake_case, numbered):
    text = json_format.MessageToJson(
        message, preserving_proto_field_name=snake_case, use_integers_for_enums=numbered
    )
    assert proto_json.read(text.encode(), type(message)) == message


@pytest.mark.parametrize(
    ("transfer", "cause"),
    [
        ({"amount": 1.5e18}, "amount must be a string, not 1.5e"),
        ({"block": 1.5}, "block must be a whole number"),
        ({"position": 2**31}, "position does not fit in 32 bits"),
        ({"kind": "token"}, 'kind is "token"; send one of .*TRANSFER_KIND_TOKEN'),
        ({"time": 1700000000}, "time must be a string like"),
    ],
)
def test_a_value_is_never_bent_to_fit(transfer, cause):
    body = json.dumps({"transfers": [transfer]}).encode()
    with pytest.raises(InvalidInputError, match=cause):
        proto_json.read(body, ledger_pb2.RecordTransfersRequest)
