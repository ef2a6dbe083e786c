import hashlib
import io
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from riskline.domain.batches import Call, Details, Question
from riskline.domain.cases import CaseFilter, Command, ReviewSettings, Verdict
from riskline.domain.errors import ConflictError, TamperedError
from riskline.domain.transfers import Transfer
from riskline.review import evidence, rules
from riskline.review.desk import ReviewDesk
from riskline.store.backends.database import Database
from riskline.store.log import records, repeats, retention
from tests.support.server import refusal, riskline
from tests.support.stored import drop_guards, run_sql, store_call, verify


@pytest.fixture
def case(database, database_url):
    """The chain: 1 a model, 2 a CLEAR call, 3 a call, 4 its flag, 5 its case, 6 the verdict."""
    store_call(database, "CLEAR")
    store_call(database, "CLEAR", "FLAG", "REVIEW")
    desk = ReviewDesk(database, ReviewSettings())
    [opened] = desk.queue(CaseFilter(), None, 1)
    desk.apply(rules.resolve, Command(opened.id, "analyst", verdict=Verdict.ILLICIT))
    assert verify(database).position == 6
    drop_guards(database_url)
    return opened


@pytest.mark.parametrize(
    ("statements", "named"),
    [
        ("UPDATE events SET verdict = 'LICIT' WHERE id = 4", "position 6, event 4, was changed"),
        ("DELETE FROM events WHERE id = 2", "position 4, event 2, was deleted"),
        ("UPDATE calls SET header = header || ' '", "position 2, the record .* was changed"),
        ("UPDATE calls SET body = codes WHERE position = 3", "position 3, .* was changed"),
        ("UPDATE calls SET routes = 1", "position 3, .* was changed"),
        ("DELETE FROM calls WHERE position = 2", "position 2, .* was deleted"),
        ("DELETE FROM calls WHERE position = 2; DELETE FROM chain WHERE position = 2",
         "position 2 is missing"),
        ("UPDATE events SET id = 0 WHERE id = 2; UPDATE events SET id = 2 WHERE id = 3; "
         "UPDATE events SET id = 3 WHERE id = 0", "position 4, event 2, was changed"),
        ("UPDATE chain SET kind = 2 WHERE position = 3", "position 3, .* does not follow"),
        ("DELETE FROM chain WHERE position = 6", "event 4 is not in the chain"),
        ("INSERT INTO events (id, position, create_time, kind) VALUES (9, 1, 1, 'FLAGGED')",
         "event 9 is not in the chain"),
        ("UPDATE cases SET verdict = 'LICIT'", "its verdict was changed"),
        ("UPDATE cases SET reviewer = 'another'", "its reviewer was changed"),
        ("UPDATE cases SET state = 'OPEN'", "its state was changed"),
        ("DELETE FROM cases", r"case \S+ was deleted"),
    ],
)  # fmt: skip
def test_the_first_bad_record_is_named(database, database_url, case, statements, named):
    run_sql(database_url, *statements.split("; "))
    with pytest.raises(TamperedError, match=named):
        verify(database)


def test_only_a_checkpoint_shows_a_cut_off_or_rewritten_tail(database, database_url, tmp_path):
    def command(*more):
        return riskline("store", "verify", "--database", database_url, "--checkpoint", file, *more)

    file = tmp_path / "checkpoints.jsonl"
    store_call(database, "CLEAR")
    store_call(database, "CLEAR")
    assert "Added a checkpoint" in command("--start").stdout
    drop_guards(database_url)
    run_sql(database_url, *(f"DELETE FROM {t} WHERE position = 3" for t in ("calls", "chain")))
    assert verify(database).position == 2
    assert "position 3 is missing" in refusal(command())
    store_call(database, "CLEAR")
    assert "position 3 differs from the checkpoint" in refusal(command())
    assert len(file.read_text().splitlines()) == 1


def test_a_checkpoint_file_is_started_only_when_asked(tmp_path):
    def refused(*more):
        return refusal(riskline("store", "verify", "--checkpoint", file, *more))

    file = tmp_path / "checkpoints.jsonl"
    assert "add --start" in refused()
    file.write_text("\n")
    assert "add --start" in refused()
    file.write_text(json.dumps({"position": 0, "hash": "00" * 32}))
    assert "missing or empty" in refused("--start")


@pytest.mark.parametrize(("days_old", "row"), [(0, 0), (40, 1)])
def test_a_deletion_cannot_pass_for_pruning(database, days_old, row, database_url):
    store_call(database, "CLEAR", days_old=50)
    assert retention.prune(database, 30, "test") == 1
    store_call(database, "CLEAR", "FLAG", days_old=days_old)
    drop_guards(database_url)
    [fields] = run_sql(database_url, f"SELECT {', '.join(records.Record._fields)} FROM calls")
    body = records.Record(*fields).without([row]).hex()
    literal = f"x'{body}'" if database_url.startswith("sqlite") else f"'\\x{body}'"
    run_sql(database_url, f"UPDATE calls SET body = {literal}")
    with pytest.raises(TamperedError, match="lost a decision that no pruning took"):
        verify(database)


def test_two_replicas_extend_one_chain(database, database_url):
    store_call(database, "CLEAR")
    with closing(Database(database_url)) as other, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda one: store_call(one, "FLAG", "REVIEW"), [database, other] * 20))
    assert verify(database).position == 2 + 40 * 3


def test_evidence_carries_its_place_in_the_chain(database, database_url, case):
    evidence.export_case(database, case.id, "auditor", file := io.BytesIO())
    document = json.loads(file.getvalue())
    links = {
        n: bytes(h).hex() for n, h in run_sql(database_url, "SELECT position, hash FROM chain")
    }
    placed = [entry["chain"] for entry in document["decisions"] + document["history"]]
    assert placed == [{"position": n, "hash": links[n]} for n in (3, 5, 6)]
    assert document["checkpoint"] == placed[-1]
    with pytest.raises(ConflictError, match="passes the limit"):
        evidence.export_case(database, case.id, "auditor", file := io.BytesIO(), most_bytes=100)
    assert file.tell() < 200


def test_a_requests_digest_has_its_written_form():
    def digest(details, questions=()):
        call = Call("", "m", ["é"], ["s"], features, details, questions=questions)
        call.as_sent = [question.transfer for question in questions]
        return repeats.digest(call)

    def written(row):
        return hashlib.sha256(b'["m", false, false, [%s]]\0\0\x80?' % row).digest()

    features, start = np.ones((1, 1), np.float32), rb'["\u00e9", "s", '
    assert digest({}) == written(start + b"null, null, []]")
    described = Details(5, {"b": "1", "a": "2"}, ("p",), request_review=True)
    assert digest({0: described}) == written(
        start + b'5, {"a": "2", "b": "1"}, ["p"], {"request_review": true}]'
    )
    assert (
        digest({}, [Question("a", Transfer("h", 7, "a", "b", 3))])
        == hashlib.sha256(
            b'["m",false,[[["h",7,"a","b",3,"EXTERNAL","ETH",null,null,0,false,"","",null,"ethereum",1,'
            b'"",false],"s",["DEPOSIT","",null],null,false]]]'
        ).digest()
    )
