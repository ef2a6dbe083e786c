import csv
import io
import zlib
from contextlib import closing
from datetime import UTC, datetime

import grpc
import numpy as np
import pytest
from google.protobuf.timestamp_pb2 import Timestamp

from riskline.bundle import shipped
from riskline.client import (
    InvalidInputError,
    NotFoundError,
    RequestReusedError,
    Route,
    Transaction,
    pack,
)
from riskline.models.table_model import TableModel
from riskline.scoring.local import score_rows
from riskline.store.backends import bulk
from riskline.store.backends.database import Database
from riskline.v1 import scoring_pb2 as pb
from riskline.v1.scoring_pb2_grpc import ScoringServiceStub
from tests.support import accounts
from tests.support.accounts import CLEAR, FLAG, REVIEW, SCHEMA_ID, fresh_id, transaction
from tests.support.server import refusal, riskline

LOCAL = TableModel(accounts.BUNDLE)


def test_a_decision_has_its_score_route_and_provenance(client):
    clear, flag, review = client.score(map(transaction, (CLEAR, FLAG, REVIEW)))
    [local] = score_rows(LOCAL, np.array([list(REVIEW.values())], np.float32))

    assert [clear.route, flag.route] == [Route.ROUTE_CLEAR, Route.ROUTE_FLAG]
    assert review.route == Route.ROUTE_REVIEW
    assert review.illicit_probability == pytest.approx(local.illicit_probability, abs=1e-5)
    assert review.mutual_information == pytest.approx(local.mutual_information, rel=1e-3)
    assert review.mutual_information >= review.thresholds.review_mutual_information
    assert (review.model, review.model_version) == ("ethereum", accounts.BUNDLE.version)
    assert [bool(d.case_id) for d in (clear, flag, review)] == [False, False, True]
    assert [bool(d.reasons) for d in (clear, flag, review)] == [False, False, True]


def test_reasons_come_on_request(client):
    [decision] = client.score([transaction(FLAG)], explain=True)
    strongest = decision.reasons[0]
    assert strongest.contribution > 0
    assert strongest.value == pytest.approx(FLAG[strongest.feature])


def test_packed_features_in_the_models_order_score_like_named_ones(client):
    model = client.get_model()
    row = pack([REVIEW[feature.name] for feature in model.features])
    named, packed = client.score(
        [transaction(REVIEW), Transaction(id=fresh_id(), packed_features=row)],
        schema_id=model.schema_id,
    )
    assert packed.illicit_probability == pytest.approx(named.illicit_probability, abs=1e-6)


def test_a_stored_decision_comes_back_with_its_inputs(client):
    sent = transaction(
        REVIEW,
        subject_id="'; DROP TABLE decisions; --",
        event_time=Timestamp(seconds=1_700_000_000, nanos=123_456_000),
        attributes={"amount": "1.5 ETH", "memo": "<b>žeton</b>"},
    )
    [decision] = client.score([sent])
    stored = client.get_decision(decision.id)

    assert stored.decision == decision
    assert dict(stored.transaction.features) == pytest.approx(REVIEW)
    for message in (stored.transaction, sent):
        message.ClearField("features")
    assert stored.transaction == sent


def test_a_reply_equals_what_is_stored_whatever_the_length_of_its_ids(client):
    lengths = [1, 2, 127, 128, 129, 256]
    sent = [
        Transaction(id="é" * (n // 2) + "x" * (n % 2), features=row)
        for row in (CLEAR, REVIEW)
        for n in lengths
    ]
    for one, length in zip(sent, [*lengths[::-1], *[0] * len(lengths)], strict=True):
        one.subject_id = "s" * length
    decided = client.score(sent)

    assert [(d.transaction_id, d.subject_id) for d in decided] == [
        (t.id, t.subject_id) for t in sent
    ]
    assert [client.get_decision(d.id).decision for d in decided] == list(decided)


def test_decisions_are_listed_by_transaction_subject_route_and_time(client):
    subject, start = fresh_id(), datetime.now(UTC)
    sent = [transaction(features, subject_id=subject) for features in (CLEAR, FLAG, REVIEW)]
    early = client.score(sent)
    middle = datetime.now(UTC)
    [late] = client.score(sent[:1])

    def listed(**filters):
        return list(client.list_decisions(**filters))

    assert listed(subject_id=subject) == [late, *reversed(early)]
    assert listed(transaction_id=sent[0].id) == [late, early[0]]
    assert listed(route=Route.ROUTE_FLAG, start_time=start) == [early[1]]
    assert listed(start_time=start, end_time=middle) == early[::-1]
    assert listed(start_time=middle) == [late]
    assert listed(subject_id=subject, model="another") == []


def test_transactions_whose_ids_share_a_hash_stay_apart(server):
    client, twins = server.client, ["plumless", "buckeroo"]
    assert len({zlib.crc32(name.encode()) for name in twins}) == 1
    for made in client.score([transaction(REVIEW, id=name) for name in twins]):
        assert list(client.list_decisions(transaction_id=made.transaction_id)) == [made]
        [case] = client.list_cases(transaction_id=made.transaction_id)
        assert case.id == made.case_id


def test_pages_neither_skip_nor_repeat_while_rows_arrive(channel, client):
    subject = fresh_id()
    made = client.score([transaction(subject_id=subject) for _ in range(5)])
    stub, seen = ScoringServiceStub(channel), []
    request = pb.ListDecisionsRequest(subject_id=subject, page_size=2)
    for _ in range(3):
        page = stub.ListDecisions(request)
        seen += page.decisions
        client.score([transaction(subject_id=subject)])
        request.page_token, token = page.next_page_token, request.page_token
    assert (seen, request.page_token) == (made[::-1], "")
    with pytest.raises(grpc.RpcError, match="page_token is not from a listing with these"):
        stub.ListDecisions(pb.ListDecisionsRequest(page_token=token))


def test_a_repeated_request_id_adds_nothing_and_refuses_another_payload(client):
    sent, request_id = [transaction(REVIEW), transaction(FLAG)], fresh_id()
    first = client.score(sent, request_id=request_id)

    assert client.score(sent, request_id=request_id) == first
    assert list(client.list_decisions(transaction_id=sent[0].id)) == first[:1]
    assert len(client.get_case(first[0].case_id).history) == 1
    sent[1].features["sent_tnx"] += 1
    with pytest.raises(RequestReusedError, match="another payload"):
        client.score(sent, request_id=request_id)


def test_concurrent_repeats_of_one_request_make_one_decision(channel, client):
    request = pb.ScoreRequest(request_id=fresh_id(), transactions=[transaction(REVIEW)])
    calls = [ScoringServiceStub(channel).Score.future(request) for _ in range(20)]
    [stored] = {call.result().decisions[0].id for call in calls}
    listed = client.list_decisions(transaction_id=request.transactions[0].id)
    assert [decision.id for decision in listed] == [stored]


def without(name):
    return {key: value for key, value in CLEAR.items() if key != name}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"features": CLEAR | {"sent_tnx": np.nan}}, 'feature "sent_tnx" is NaN'),
        ({"features": CLEAR | {"sent_tnx": -np.inf}}, 'feature "sent_tnx" is infinite'),
        ({"features": CLEAR | {"sent_tnx": 1e39}}, '"sent_tnx" is 1e.39, which overflows'),
        ({"features": without("sent_tnx")}, 'feature "sent_tnx" is missing'),
        ({"features": without("sent_tnx") | {"Sent tnx": 1}}, 'did you mean "sent_tnx"'),
        ({"features": {}, "packed_features": pack([1, 2])}, "packed_features has 8 bytes"),
        ({"features": {}, "packed_features": pack([np.nan] * 38)}, '"avg_min_.*" is NaN'),
        ({"packed_features": pack([0] * 38)}, "both features and packed_features"),
        ({"id": ""}, "id is empty"),
        ({"id": "é" * 129}, "id has 258 bytes; the limit is 256"),
        ({"subject_id": "a\0b"}, "NUL"),
        ({"attributes": {str(n): "" for n in range(33)}}, "the limit is 32"),
    ],
)
def test_a_bad_row_is_named_and_nothing_of_its_call_is_stored(client, fields, message):
    good = transaction(REVIEW)
    with pytest.raises(InvalidInputError, match=rf"transactions\[1\] \(id .*\): .*{message}"):
        client.score([good, transaction(**fields)], schema_id=SCHEMA_ID)
    assert list(client.list_decisions(transaction_id=good.id)) == []


def test_a_time_that_json_could_not_even_write_is_refused(server):
    with pytest.raises(InvalidInputError, match="event_time is not a time"):
        server.client.score([transaction(event_time=Timestamp(seconds=2**62))])


@pytest.mark.parametrize(
    ("rows", "options", "error", "message"),
    [
        (0, {}, InvalidInputError, "transactions is empty"),
        (10_001, {}, InvalidInputError, "the limit (is|of) 10,000"),
        (1, {"schema_id": "stale"}, InvalidInputError, f"not the model's .{SCHEMA_ID}"),
        (1, {"schema_id": ""}, InvalidInputError, "needs the request's schema_id"),
        (1, {"model": "bitcoin"}, NotFoundError, "name one of ethereum"),
    ],
)
def test_a_bad_call_is_refused(client, rows, options, error, message):
    with pytest.raises(error, match=message):
        client.score(
            accounts.packed(accounts.varied_rows(rows)), **{"schema_id": SCHEMA_ID} | options
        )


def test_the_largest_call_fits_both_ends_message_limits(server):
    sent = accounts.packed(accounts.varied_rows(10_000))
    for item in sent:
        item.id, item.subject_id = item.id.ljust(256, "x"), "s" * 256
    decisions = server.client.score(sent, schema_id=SCHEMA_ID, explain=True)
    assert [decision.transaction_id for decision in decisions] == [item.id for item in sent]
    assert sum(decision.ByteSize() for decision in decisions) > 4 * 2**20


def test_a_call_of_megabytes_keeps_its_order(client):
    sent = [transaction(attributes={str(n): "x" * 1000 for n in range(30)}) for _ in range(100)]
    assert [made.transaction_id for made in client.score(sent)] == [item.id for item in sent]


def test_an_unknown_decision_is_not_found(client):
    with pytest.raises(NotFoundError, match='"nothing"'):
        client.get_decision("nothing")


def test_a_stream_answers_in_order_and_outlives_a_bad_message(server):
    requests = [
        pb.ScoreStreamRequest(request_id=fresh_id(), schema_id=SCHEMA_ID, transactions=sent)
        for size in (300, 1, 0, 2000, *[1] * 1500)
        for sent in [accounts.packed(accounts.varied_rows(size))]
    ]
    responses = list(server.client.score_stream(requests))

    assert [r.request_id for r in responses] == [r.request_id for r in requests]
    assert [len(r.decisions) for r in responses] == [len(r.transactions) for r in requests]
    assert [r.status.code for r in responses[:4]] == [0, 0, 3, 0]
    assert "transactions is empty" in responses[2].status.message


def test_a_stream_of_the_wrong_type_is_the_callers_mistake(server):
    with pytest.raises(InvalidInputError, match="given a Transaction"):
        list(server.client.score_stream([transaction()]))
    raw = server.channel.stream_stream("/riskline.v1.ScoringService/ScoreStream")
    assert raw(iter([b"\xff"])).code() == grpc.StatusCode.INVALID_ARGUMENT


def test_bad_and_cancelled_calls_leave_the_rest_of_a_merged_batch_right(server):
    stub, rows = ScoringServiceStub(server.channel), accounts.varied_rows(90, seed=1)
    rows[1::3, 0] = np.nan

    def send(matrix):
        request = pb.ScoreRequest(schema_id=SCHEMA_ID, transactions=accounts.packed(matrix))
        return stub.Score.future(request)

    def send_all(connection):
        """The first batch cannot commit while this holds the log, so the other calls meet."""
        bulk.hold(connection, bulk.Lock.SEAL)
        calls = [send(row[None]) for row in rows]
        for call in calls[2::3]:
            call.cancel()
        assert {call.code() for call in calls[1::3]} == {grpc.StatusCode.INVALID_ARGUMENT}
        return calls

    batches = server.metric("riskline_batch_rows_count") or 0
    with closing(Database(server.database, upgrade=False)) as database:
        calls = database.write(send_all)

    found = [call.result().decisions[0].illicit_probability for call in calls[::3]]
    expected = [score.illicit_probability for score in score_rows(LOCAL, rows[::3])]
    assert found == pytest.approx(expected, abs=1e-5)
    assert server.metric("riskline_batch_rows_count") - batches < 10


def test_a_file_scored_on_the_server_matches_the_local_result(server):
    local, remote = (
        list(csv.DictReader(io.StringIO(riskline("score", shipped.EXAMPLE, *where).stdout)))
        for where in ([], ["--server", server.address])
    )
    assert len(local) == len(accounts.ACCOUNTS)
    for ours, theirs in zip(local, remote, strict=True):
        assert ours.items() <= theirs.items()
        assert bool(theirs["case_id"]) == (theirs["route"] == "REVIEW")


def test_a_file_with_a_bad_row_stores_none_of_its_rows(server, tmp_path):
    header, line, *_ = shipped.EXAMPLE.read_text().splitlines()
    good, values = fresh_id(), line.partition(",")[2]
    path = tmp_path / "accounts.csv"
    path.write_text("\n".join([header, *[f"{good},{values}"] * 3000, "bad" + ",x" * 38]))
    assert "line 3002" in refusal(riskline("score", path, "--server", server.address))
    assert list(server.client.list_decisions(transaction_id=good)) == []
