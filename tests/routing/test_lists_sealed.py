"""What the store keeps of lists and policies, and what `store verify` makes of edits to it."""

import random
from contextlib import closing

import pytest
import sqlalchemy as sa

from riskline.domain import ids
from riskline.domain.errors import TamperedError
from riskline.domain.policy import Entry, ListKind
from riskline.domain.roles import Author
from riskline.routing import changes
from riskline.store.backends.bulk import driver
from riskline.store.backends.database import Database
from riskline.store.ledger import list_history, list_proof, policies
from tests.support.server import refusal, riskline
from tests.support.stored import run_sql, verify

ADMIN = Author("admin")
VERSION_1, VERSION_2 = "list thefts, version 1, has had", "list thefts, version 2, has had"
EDITS = {
    "DELETE FROM lists WHERE name = 'thefts'": "list thefts was deleted",
    "DELETE FROM listed": VERSION_1,
    "DELETE FROM listed WHERE key = 'c'": VERSION_2,
    "DELETE FROM once_listed": VERSION_1,
    "UPDATE lists SET kind = 'ALLOW'": "list thefts has had its kind changed",
    "UPDATE lists SET version = 1": "list thefts has had its version changed",
    "INSERT INTO lists SELECT 'vip', 'ALLOW', 1, 0, 0, imported FROM lists": '"vip" is not in',
    "INSERT INTO listed VALUES ('d', 'thefts', 2, 2, '', '', '', '')": VERSION_2,
    "INSERT INTO listed VALUES ('d', 'thefts', 3, 3, '', '', '', '')": '"thefts" has an entry',
    "UPDATE listed SET key = 'z' WHERE key = 'a'": VERSION_1,
    "UPDATE listed SET reason = 'a mistake' WHERE key = 'a'": VERSION_1,
    "UPDATE listed SET category = 'gambling' WHERE key = 'c'": VERSION_2,
    "UPDATE listed SET name = 'Jo' WHERE key = 'c'": VERSION_2,
    "UPDATE listed SET since = 1 WHERE key = 'c'": VERSION_2,
    "UPDATE once_listed SET until = 9": VERSION_2,
    "INSERT INTO once_listed SELECT listed.*, 0 FROM listed; DELETE FROM listed": "not in the log",
    "UPDATE policies SET text = '# third' WHERE version = 1": "policy version 1 was changed",
    "DELETE FROM policies WHERE version = 2": "policy version 2 was deleted",
    "INSERT INTO policies VALUES (3, '')": "policy version 3 is not in the log",
}


def fill(database):
    first = {"a": Entry("a", "stole"), "b": Entry("b")}
    changes.import_list(database, "thefts", ListKind.DENY, first, ADMIN)
    changes.change_list(database, "thefts", None, {"c": Entry("c", "", "stolen")}, ["b"], ADMIN)
    for text in ("# first", "# second"):
        changes.apply_policy(database, text, [], ADMIN)


@pytest.fixture(scope="module")
def filled(new_database):
    with closing(Database(new_database())) as database:
        fill(database)
        assert verify(database).position == 4
        yield database


@pytest.mark.parametrize(("edit", "named"), EDITS.items())
def test_an_edit_is_found_and_named(filled, edit, named):
    def edit_and_check(connection):
        for statement in edit.split(";"):
            connection.execute(sa.text(statement))
        list_proof.check_lists(connection)
        list_proof.check_policies(connection)

    # The error undoes the edit.
    with pytest.raises(TamperedError, match=named):
        filled.write(edit_and_check)


def test_the_command_fails_on_a_deleted_deny_list(sqlite_url):
    with closing(Database(sqlite_url)) as database:
        fill(database)
    command = "store", "verify", "--database", sqlite_url
    assert "1 list and 2 policy versions match the log." in riskline(*command).stdout
    run_sql(sqlite_url, "DELETE FROM listed", "DELETE FROM lists")
    assert "verification failed: list thefts was deleted" in refusal(riskline(*command))


def test_one_added_entry_costs_no_pass_over_its_list(sqlite_url):
    def count_steps(connection):
        driver(connection).set_progress_handler(lambda: steps.append(None), 10)

    steps = []
    with closing(Database(sqlite_url)) as database:
        allowed = {key: Entry(key) for key in ("x", "y")}
        changes.import_list(database, "friends", ListKind.ALLOW, allowed, ADMIN)
        many = {f"k{number}": Entry(f"k{number}") for number in range(5_000)}
        changes.import_list(database, "long", ListKind.DENY, many, ADMIN)
        # The store keeps both connections, and uses them again.
        database.write(count_steps)
        with database.read() as connection:
            count_steps(connection)
        made = changes.change_list(database, "long", None, {"x": Entry("x")}, [], ADMIN)
    assert made.conflicts == ["x"]
    assert 0 < len(steps) < len(many) / 10


def test_any_run_of_changes_reads_back_as_it_was_and_verifies(database):
    draw, keys = random.Random(7), [*"abcdefgh", "é", "名", "\U0001f600"]
    held, since, past = {"one": {}, "two": {}}, {}, []
    for _ in range(40):
        name = draw.choice(list(held))
        given = {
            key: Entry(key, draw.choice(["", "why"]), draw.choice(["", "mixer"]), draw.choice("AB"))
            for key in draw.sample(keys, draw.randrange(6))
        }
        if draw.random() < 0.3:
            made, after = changes.import_list(database, name, ListKind.WATCH, given, ADMIN), given
        else:
            gone = [key for key in draw.sample(keys, 2) if key not in given]
            made = changes.change_list(database, name, ListKind.WATCH, given, gone, ADMIN)
            after = {key: own for key, own in (held[name] | given).items() if key not in gone}
        since |= {(name, key): made.list.version for key in after.keys() - held[name].keys()}
        held = held | {name: after}
        past.append((ids.now(), name, after))

    with database.read() as connection:
        for time, name, entries in past:
            version = list_history.lists_version_at(connection, time)
            assert list_history.entries_at(connection, name, version, "", 99) == entries
            assert list_history.lists_at(connection, time)[name].size == len(entries)
        assert {
            (own.list, key): (own.category, own.name, own.since)
            for key, listings in policies.listings(connection, keys).items()
            for own in listings
        } == {
            (name, key): (entry.category or name, entry.name, since[name, key])
            for name, entries in held.items()
            for key, entry in entries.items()
        }
    assert verify(database).position > 30
