import struct
import zlib

import pytest

from riskline.domain import ids
from riskline.domain.cases import Command, Event, EventKind, ReviewSettings, Verdict
from riskline.domain.errors import ConflictError, TamperedError
from riskline.domain.policy import Entry, ListKind
from riskline.domain.roles import Author
from riskline.review import labels, rules
from riskline.review.desk import ReviewDesk
from riskline.routing import changes
from riskline.store import proposals
from riskline.store.erasure.erasing import erase
from riskline.store.log import checkpoints, decisions, events, lookups, retention
from riskline.store.sources import followers
from tests.support.server import riskline
from tests.support.stored import (
    assert_verifies,
    drop_guards,
    raw_bytes,
    run_sql,
    store_call,
    verify,
)
from tests.support.transfers import DEPOSITS, fresh_address, message, transfer

CUSTOMER = "zoë-4711"
ADMIN = Author("admin")


def load(database, decision_id):
    with database.read() as connection:
        return decisions.load(connection, [decision_id])[decision_id]


def act(database, rule, decision_id, note, **more):
    case_id = load(database, decision_id).decision.case_id
    command = Command(case_id, "analyst", note=note, **more)
    return ReviewDesk(database, ReviewSettings()).apply(rule, command)


def resolved(database, subject, note, **more):
    [decision_id] = store_call(database, "REVIEW", subject=subject, **more)
    act(database, rules.resolve, decision_id, note, verdict=Verdict.ILLICIT)
    return decision_id


def listed(database, **wanted):
    found = decisions.newest_first(database, decisions.DecisionFilter(**wanted), None, 1000)
    return [decision.id for decision in found]


def test_no_byte_of_the_customer_is_left_and_checkpoints_hold(database, database_url, monkeypatch):
    customer = "cust-4711"
    store_call(database, "CLEAR", "FLAG", subject=customer, days_old=40)
    store_call(database, "CLEAR", subject=customer, days_old=40)
    own = resolved(
        database,
        f" {customer} ",
        "secret verdict",
        attributes={"email": "secret@example.com"},
        names=[f"{customer}-deposit-1"],
        request_id=f"{customer}/1",
    )
    act(database, rules.comment, own, "secret comment", request_id="comment")
    [named] = store_call(database, "FLAG", names=[customer])
    labels.import_late(database, [labels.Notice(named, Verdict.ILLICIT, "secret label")], "test")
    other = resolved(
        database,
        "someone",
        f"Paid by {customer}, in {customer}-deposit-1.",
        attributes={"referrer": customer, "tier": "gold"},
    )
    export = Event(EventKind.EVIDENCE_EXPORTED, ids.now(), "analyst", "secret narrative")
    database.write(lambda c: events.append(c, export._replace(details={"subject": customer})))
    address = fresh_address()
    entry = Entry(address, name=customer)
    changes.change_list(database, "ours", ListKind.OWN, {address: entry}, [], ADMIN)
    denied = {customer: Entry(customer, "secret reason"), "mule": Entry("mule")}
    changes.change_list(database, "denied", ListKind.DENY, denied, [], ADMIN)
    changes.change_list(database, "denied", None, {}, [customer], ADMIN)
    monkeypatch.setattr(lookups, "_LONGEST_TAIL_TERMS", 1)
    store_call(database, *["CLEAR"] * 600)
    assert lookups.index_step(database)
    assert retention.prune(database, 30, "test") == 2
    checkpoint, before = verify(database), load(database, own)
    hashed = struct.pack("<L", zlib.crc32(customer.encode()))
    traces = customer.encode(), b"secret"
    assert all(trace in raw_bytes(database_url) for trace in (*traces, hashed))

    erased = erase(database, customer, "officer")

    assert (erased.decisions, erased.cases) == (3, 1)
    left = raw_bytes(database_url)
    assert [trace for trace in traces if trace in left] == []
    indexes = "SELECT terms FROM calls UNION ALL SELECT postings FROM lookup_pages"
    assert not any(hashed in content for (content,) in run_sql(database_url, indexes))
    verify(database, checkpoint)
    after = load(database, own)
    assert after.decision.score == before.decision.score
    assert (after.transaction.subject_id, after.transaction.attributes) == ("", None)
    assert listed(database, transaction_id=after.transaction.id) == [own]
    assert listed(database, subject_id="someone") == [other]
    assert load(database, other).transaction.attributes["tier"] == "gold"
    assert b"Paid by erased-" in left
    last = events.after(database, 0, 1000)[-1]
    assert (last.kind, last.actor) == (EventKind.CUSTOMER_ERASED, "officer")
    assert not erase(database, customer, "officer").changed
    with pytest.raises(Exception, match="append-only"):
        run_sql(database_url, "UPDATE events SET note = 'guards are back'")

    assert erase(database, "someone", "officer").decisions == 1
    verify(database, checkpoint)


def test_it_refuses_while_a_case_or_a_deposit_is_open(database):
    [own] = store_call(database, "REVIEW", subject=CUSTOMER)
    with pytest.raises(ConflictError, match=r"case \S+ is open"):
        erase(database, CUSTOMER, "officer")
    act(database, rules.resolve, own, "", verdict=Verdict.LICIT)
    deposit = followers.Deposit(transfer(fresh_address(), fresh_address()), CUSTOMER)
    database.write(lambda connection: followers.add_deposits(connection, [deposit]))
    with pytest.raises(ConflictError, match="awaits its decision"):
        erase(database, CUSTOMER, "officer")
    assert listed(database, subject_id=CUSTOMER) == [own]


def test_it_refuses_until_a_new_denial_is_rechecked(database):
    store_call(database, "CLEAR", subject="ann")
    changes.change_list(database, "denied", ListKind.DENY, {"ann": Entry("ann")}, [], ADMIN)
    with pytest.raises(ConflictError, match="a recheck may yet open a case"):
        erase(database, "ann", "officer")


def test_a_short_id_and_a_denial_in_force_are_named_and_harm_nobody(database):
    changes.change_list(database, "denied", ListKind.DENY, {"42": Entry("42")}, [], ADMIN)
    resolved(database, "42", "Theirs.")
    others = [resolved(database, name, "Sent 42 ETH.") for name in ("420", "42-b")]
    before = [load(database, key).decision for key in others]

    told = " ".join(erase(database, "42", "officer").out_of_reach)

    assert "the list denied, which is in force" in told
    assert "is a number or a short word" in told
    assert [load(database, key).decision for key in others] == before
    notes = [event.note for event in events.after(database, 0, 100)]
    assert (notes.count("Sent 42 ETH."), notes.count("Theirs.")) == (2, 0)
    verify(database)


@pytest.mark.parametrize(
    "edit",
    [
        "UPDATE events SET verdict = 'LICIT' WHERE kind = 'CASE_RESOLVED'",
        "UPDATE calls SET routes = 1",
        "UPDATE listed SET category = 'other'",
    ],
)
@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize("new_database", ["sqlite"], indirect=True)
def test_an_erasure_covers_no_edit_before_or_after_it(database, database_url, edit, first):
    resolved(database, CUSTOMER, "A note.")
    entries = {"a": Entry("a", name=CUSTOMER)}
    changes.change_list(database, "ours", ListKind.OWN, entries, [], ADMIN)
    if not first:
        erase(database, CUSTOMER, "officer")
    drop_guards(database_url)
    run_sql(database_url, edit)
    if first:
        with pytest.raises(TamperedError, match="was changed"):
            erase(database, CUSTOMER, "officer")
    with pytest.raises(TamperedError, match="changed"):
        verify(database)


@pytest.mark.parametrize("new_database", ["sqlite"], indirect=True)
def test_verify_lists_an_erasure_that_came_after_its_checkpoint(database, database_url, tmp_path):
    resolved(database, CUSTOMER, "A note.")
    checkpoints.add(file := tmp_path / "checkpoints.jsonl", verify(database))
    erase(database, CUSTOMER, "officer")
    told = riskline("store", "verify", "--database", database_url, "--checkpoint", file).stdout
    assert "CUSTOMER_ERASED by officer: decisions: 1, cases: 1" in told


def test_an_erasure_whose_event_is_gone_is_tampering(database, database_url):
    resolved(database, CUSTOMER, "A note.")
    erase(database, CUSTOMER, "officer")
    end = verify(database).position
    drop_guards(database_url)
    run_sql(database_url, *(f"DELETE FROM {t} WHERE position = {end}" for t in ("events", "chain")))
    with pytest.raises(TamperedError, match="was changed"):
        verify(database)


WINDOW = """[[rule]]
name = "structuring"
route = "REVIEW"
window = { hours = 24, by = "customer", count = { at_least = 5 } }
"""


def test_the_command_erases_beside_a_server(server, client):
    client.apply_policy(WINDOW)
    sent = message(
        fresh_address(), fresh_address(), subject_id=CUSTOMER, attributes={"a": "Zürich"}
    )
    made = client.score_transfers([sent], model=DEPOSITS.manifest.name, request_id="deposit")
    sent.hash = ""
    made.append(client.check_withdrawal(sent, model=DEPOSITS.manifest.name))
    for decision in made:
        if decision.case_id:
            client.resolve_case(client.get_case(decision.case_id).case, "VERDICT_LICIT")
    assert run_sql(server.database, "SELECT 1 FROM payees")
    assert run_sql(server.database, "SELECT 1 FROM window_hits")

    told = riskline("erase", CUSTOMER, "--database", server.database).stdout

    assert "Erased the customer from 2 decisions" in told
    assert "backups" in told
    assert "on-chain facts" in told
    left = raw_bytes(server.database)
    assert not [t for t in (CUSTOMER, "Zürich", made[1].transaction_id) if t.encode() in left]
    after = list(client.list_decisions())[::-1]
    assert [(d.route, d.screening) for d in after] == [(d.route, d.screening) for d in made]
    assert after[0].transaction_id == made[0].transaction_id
    assert all(client.replay_decision(decision.id).matches for decision in made)
    assert client.check_withdrawal(sent, model=DEPOSITS.manifest.name)
    assert_verifies(server.database)


def test_a_proposal_that_names_the_customer_is_withdrawn(database):
    for name in ("cust-4711", "cust-4712"):
        entries = {(address := fresh_address()): Entry(address, name=name)}
        with pytest.raises(ConflictError, match="second admin"):
            changes.import_list(database, name[-1], ListKind.OWN, entries, Author("a", "", True))
    resolved(database, "cust-4711", "")
    erase(database, "cust-4711", "admin")
    with database.read() as connection:
        [left] = proposals.waiting(connection)
    assert "own list 2" in left.summary
