"""Proposals are read, approved and declined, on both databases."""

import asyncio

import pytest

from riskline.domain.errors import ConflictError, NotFoundError
from riskline.domain.policy import Entry, ListKind, ListSource
from riskline.domain.roles import Author
from riskline.routing import approvals, changes, list_urls
from riskline.store import proposals
from riskline.store.ledger import list_reading, list_sources, policies
from riskline.store.ledger.list_reading import PAGE_ROWS, Wanted
from riskline.store.proposals import AwaitsApprovalError
from tests.support.publisher import publishing
from tests.support.stored import run_sql, verify

ANN, ALONE = Author("ann", four_eyes=True), Author("root")
DENY, LOOSER = ListKind.DENY, "[exposure]\nflag = 0.9\n"


def entries(*names, **fields):
    return {name: Entry(name, **fields) for name in names}


def read(database, query, *arguments):
    with database.read() as connection:
        return query(connection, *arguments)


def thefts(database):
    return read(database, policies.every_list)["thefts"]


def proposed(change, *arguments, **options):
    with pytest.raises(AwaitsApprovalError) as waiting:
        change(*arguments, **options)
    return waiting.value.digest


def approve(database, digest, version, actor="bob"):
    asyncio.run(approvals.approve(database, digest, version, (), actor))


def test_an_approval_does_exactly_what_its_proposal_shows(database, database_url):
    changes.change_list(database, "thefts", DENY, entries("gone", "milder", "kept"), [], ALONE)
    wanted = entries("kept", "new") | entries("milder", category="gambling")
    digest = proposed(changes.import_list, database, "thefts", DENY, wanted, ANN)
    shown = read(database, list_reading.of_proposal, digest, Wanted()).lines
    assert [(own.key, own.action) for own in shown] == [
        ("gone", "removed"),
        ("milder", "recategorised"),
    ]
    version = thefts(database).version
    with pytest.raises(ConflictError, match="another admin's"):
        approve(database, digest, version, "ann")
    with pytest.raises(ConflictError, match=f"now at version {version}, not {version - 1}"):
        approve(database, digest, version - 1)

    approve(database, digest, version)
    assert read(database, policies.entries, "thefts") == wanted
    assert thefts(database).imported
    [made] = read(database, list_reading.versions, "thefts", version + 1, 1)
    assert (made.actor, made.details["proposer"]) == ("bob", "ann")
    assert run_sql(database_url, "SELECT * FROM proposed_entries") == []
    with pytest.raises(NotFoundError, match="not waiting"):
        approve(database, digest, version + 1, "cat")
    verify(database)


def test_an_entry_that_changed_since_cannot_be_approved_away_and_a_decline_is_final(
    database, database_url
):
    changes.change_list(database, "thefts", DENY, entries("a", "b"), [], ALONE)
    first, second = (
        proposed(changes.change_list, database, "thefts", DENY, {}, [key], ANN) for key in "ab"
    )
    changes.change_list(database, "thefts", DENY, entries("a", reason="a court order"), [], ANN)
    with pytest.raises(ConflictError, match="changed since it was proposed"):
        approve(database, first, thefts(database).version)
    assert len(read(database, proposals.waiting)) == 2
    approve(database, second, thefts(database).version)

    approvals.decline(database, first, "bob")
    assert read(database, proposals.waiting) == []
    assert list(read(database, policies.entries, "thefts")) == ["a"]
    [(actor, note)] = run_sql(
        database_url, "SELECT actor, note FROM events ORDER BY id DESC LIMIT 1"
    )
    assert (actor, note) == ("bob", "deny list thefts: 1 removed (a); proposed by ann")
    verify(database)


def test_edits_and_approvals_of_a_version_that_has_changed_are_refused(database):
    stale, taken = (
        proposed(changes.apply_policy, database, LOOSER + end, (), ANN) for end in ("#", "")
    )
    with pytest.raises(ConflictError, match="another admin's"):
        approve(database, taken, 0, "ann")
    approve(database, taken, 0)
    with pytest.raises(ConflictError, match="policy is now at version 1, not 0"):
        approve(database, stale, 1)
    with pytest.raises(ConflictError, match="policy is now at version 1, not 0"):
        changes.apply_policy(database, "", (), ALONE, seen_version=0)
    assert read(database, policies.versions).policy == 1
    assert read(database, policies.text_of, 1) == LOOSER
    assert read(database, proposals.find, stale)[1].text == LOOSER + "#"

    seen = changes.change_list(database, "thefts", DENY, entries("a"), [], ALONE).list
    changes.change_seen_list(database, seen, entries("b"), [], ALONE)
    with pytest.raises(ConflictError, match="thefts is now at version 2, not 1"):
        changes.change_seen_list(database, seen, {}, ["a"], ALONE)
    assert thefts(database).size == 2


def test_a_url_is_contacted_only_once_approved_and_is_in_nothing_that_readers_get(
    database, database_url
):
    with publishing() as publisher:
        source = ListSource((publisher.serve("/list.txt?key=s3cr3t", "thief\n"),), "", 3600)
        setting = list_urls.set_urls(database, "thefts", DENY, source, ANN, allow_shrink=False)
        digest = proposed(asyncio.run, setting)
        assert "s3cr3t" not in repr(read(database, proposals.waiting))
        with pytest.raises(ConflictError, match="another admin's"):
            approve(database, digest, 0, "ann")
        assert publisher.asked == []
        approve(database, digest, 0)
    assert read(database, list_sources.every)["thefts"].source == source
    assert "s3cr3t" not in repr(run_sql(database_url, "SELECT note, details FROM events"))

    dropping = proposed(
        changes.import_list, database, "thefts", DENY, entries("thief"), ANN, drop_urls=True
    )
    approve(database, dropping, thefts(database).version)
    assert read(database, list_sources.every) == {}


def test_every_version_of_a_list_is_paged_both_ways_and_searched(database):
    keys, address = [f"id-{number:03}" for number in range(2 * PAGE_ROWS + 7)], "0x" + "ab" * 20
    changes.import_list(database, "thefts", DENY, entries(*keys), ALONE)
    changes.change_list(database, "other", DENY, entries("id-000x"), [], ALONE)
    added = entries(address, reason="100% Lazarus")
    changes.change_list(database, "thefts", DENY, added, keys[::2], ALONE)

    def page(version, **wanted):
        return read(database, list_reading.of_list, "thefts", version, Wanted(**wanted))

    for version, expected in ((1, keys), (3, [address, *keys[1::2]])):
        pages = [page(version)]
        while pages[-1].has_next:
            pages.append(page(version, after=pages[-1].lines[-1].key))
            assert page(version, before=pages[-1].lines[0].key) == pages[-2]
        assert [line.key for own in pages for line in own.lines] == expected
    for search in ("lazarus", "%", "41" + address[2:].upper()):
        assert [line.key for line in page(3, search=search).lines] == [address]
        assert page(1, search=search).lines == []
    history = read(database, list_reading.versions, "thefts", 3, 10)
    assert [event.details["version"] for event in history] == [3, 1]
