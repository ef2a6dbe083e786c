"""The follower, on a real node."""

import base64
import json
from contextlib import closing

import pytest

from riskline.client import Route
from riskline.domain.policy import Entry, ListKind
from riskline.domain.roles import Author
from riskline.domain.transfers import Kind
from riskline.routing import changes
from riskline.sources import wire
from riskline.sources.follower import Follower
from riskline.sources.wire import SourceError
from riskline.store.backends import bulk
from riskline.store.backends.database import Database
from riskline.store.sources import followers
from tests.sources import anvil as node
from tests.sources.anvil import FORWARDER, POOL, WETH
from tests.sources.rig import rigged, settings_for
from tests.support.explorers import USDT
from tests.support.receiver import Receiver
from tests.support.server import Server, eventually
from tests.support.stored import verify
from tests.support.transfers import ETHER, catch_up, fresh_address, set_list

THIEF, MULE, SENDER, US, OTHER = (fresh_address() for _ in range(5))
SECRET = {"RISKLINE_WEBHOOK_SECRET": f"whsec_{base64.b64encode(bytes(range(32))).decode()}"}
PAY = "transfer(address,uint256)"


@pytest.fixture
def anvil():
    with node.running() as own:
        yield own


def set_lists(database):
    set_list(database, "DENY", [THIEF])
    changes.import_list(database, "ours", ListKind.OWN, {US: Entry(US, name="c-7")}, Author("a"))


def launder(anvil, *, mine=True):
    anvil.send(THIEF, FORWARDER, 5 * ETHER, "forward(address)", MULE, mine=mine)
    anvil.send(MULE, POOL, 5 * ETHER, "swap(address,address)", USDT, SENDER, mine=mine)


def follow(rig, start=0):
    follower = Follower(rig.sources.nodes["ethereum"], rig.ledger, start)
    while rig.run(follower.round()):
        pass
    catch_up(rig.database)


def ledger_rows(database):
    with database.read() as connection:
        return sorted(bulk.Query("SELECT content FROM transfers").rows(connection))


def undecided(database):
    with database.read() as connection:
        return list(followers.undecided(connection, "ethereum", 100).values())


def test_what_is_kept_of_a_block(database, anvil):
    set_lists(database)
    launder(anvil, mine=False)
    anvil.send(SENDER, USDT, 0, PAY, OTHER, 7, mine=False)
    anvil.send(bystander := fresh_address(), fresh_address(), ETHER)
    anvil.send(THIEF, FORWARDER, ETHER, "pretend(address)", US)
    anvil.send(THIEF, WETH, ETHER, "deposit()")
    anvil.send(THIEF, WETH, 0, "withdraw(uint256)", ETHER)
    anvil.send(bystander, USDT, 0, PAY, US, 1)
    anvil.send(US, US, ETHER)
    anvil.send(OTHER, FORWARDER, 3, "forward(address)", US)
    with rigged(database, settings_for(node=anvil.url)) as rig:
        follow(rig)
        assert 7 in {own.amount for own in rig.history(OTHER)}
        assert rig.history(bystander) == []
        assert [
            own.failed for own in rig.history(US) if own.amount == ETHER and own.sender != US
        ] == [True]
        assert {(own.sender, own.kind) for own in rig.history(WETH) if own.amount} == {
            (THIEF, Kind.EXTERNAL),
            (WETH, Kind.INTERNAL),
        }
    [(paid, customer)] = undecided(database)
    assert (paid.sender, paid.amount, paid.kind, customer) == (FORWARDER, 3, Kind.INTERNAL, "c-7")


def test_it_waits_for_confirmations_and_can_start_again_from_an_earlier_block(ledger_file, anvil):
    set_lists(ledger_file)
    early = anvil.send(OTHER, US, 1)
    anvil.mine(3)
    late = anvil.send(OTHER, US, 2)
    with rigged(ledger_file, settings_for(node=anvil.url, confirmations=3)) as rig:
        follow(rig, start=None)
        assert undecided(ledger_file) == []
        assert "its block to be final" in rig.at_once(rig.call(late)).screening.coverage.waits_for
        anvil.mine(2)
        follow(rig, start=None)
        assert [own.transfer.hash for own in undecided(ledger_file)] == [late]
        follow(rig, start=1)
        assert sorted(own.transfer.hash for own in undecided(ledger_file)) == sorted([early, late])


def test_a_node_on_another_chain_or_behind_the_cursor_changes_nothing(ledger_file, anvil):
    set_lists(ledger_file)
    launder(anvil)
    with rigged(ledger_file, settings_for(node=anvil.url)) as rig:
        follow(rig)
    before = ledger_rows(ledger_file)
    for chain_id, cause in (8453, "id 8453, not 1"), (1, "behind block 3"):
        with (
            node.running(chain_id) as other,
            rigged(ledger_file, settings_for(node=other.url)) as rig,
            pytest.raises(SourceError, match=cause),
        ):
            follow(rig)
    assert ledger_rows(ledger_file) == before != []


def test_stolen_money_is_flagged_with_no_call_across_a_kill_a_pause_and_a_reorganisation(
    database, database_url, anvil, tmp_path
):
    set_lists(database)
    with Receiver().listen() as receiver:
        options = "--node", f"ethereum={anvil.url}/?SECRETKEY", "--confirmations", "ethereum=1"
        options += "--start-block", "ethereum=0", "--webhook", receiver.url

        def told(kind):
            """Each message once."""
            bodies = {
                post.headers["webhook-id"]: json.loads(post.body) for post in list(receiver.posts)
            }
            return [body["data"] for body in bodies.values() if body["type"] == kind]

        def decided(name):
            return [own for own in told("deposit.decided") if own["hash"] == name]

        with Server(database_url, *options, env=SECRET) as server:
            launder(anvil)
            first = anvil.send(SENDER, USDT, 0, PAY, US, 1000 * 10**6)
            [said] = eventually(lambda: decided(first))
            assert (said["route"], said["outcome"]) == ("ROUTE_FLAG", "pending")
            assert (said["subjectId"], said["symbol"], said["valueUsd"]) == ("c-7", "USDT", "1000")
            made = server.client.get_decision(said["decisionId"]).decision
            path = [hop.sender for hop in made.screening.exposure.path]
            assert (made.route, path[:4]) == (Route.ROUTE_FLAG, [THIEF, FORWARDER, MULE, POOL])

            fork = anvil.head
            lost = anvil.send(OTHER, US, 1)
            moved = anvil.send(SENDER, USDT, 0, PAY, US, 2)
            eventually(lambda: decided(lost) and decided(moved))
            during_the_kill = anvil.send(MULE, US, 3)
            server.kill()

        anvil.rpc("anvil_rollback", anvil.head - fork)
        anvil.mine(2)
        assert anvil.send(SENDER, USDT, 0, PAY, US, 2) == moved
        assert anvil.send(MULE, US, 3) == during_the_kill
        with Server(database_url, *options, "--workers", 2, env=SECRET) as server:
            [gone] = eventually(lambda: told("transfer.withdrawn"))
            assert (gone["hash"], gone["outcome"]) == (lost, "hold")
            before_the_pause = anvil.send(SENDER, USDT, 0, PAY, US, 4)
            with anvil.paused():
                assert server.get("/readyz")[0] == 200
            last = anvil.send(SENDER, USDT, 0, PAY, US, 5)
            names = first, lost, moved, during_the_kill, before_the_pause, last
            eventually(lambda: all(map(decided, names)))
            assert sorted(own["hash"] for own in told("deposit.decided")) == sorted(names)
            assert len(list(server.client.list_decisions(subject_id="c-7"))) == len(names)
            assert server.client.get_decision(gone["decisionId"]).withdrawn
            assert server.metric("riskline_node_traces", chain="ethereum") == 1
            assert server.metric("riskline_blocks_behind", chain="ethereum") == 0
            assert "SECRETKEY" not in server.log + server.banner + server.get("/metrics")[1]

    with closing(Database(f"sqlite:///{tmp_path}/fresh.db")) as fresh:
        set_lists(fresh)
        with rigged(fresh, settings_for(node=anvil.url)) as rig:
            follow(rig)
        assert ledger_rows(database) == ledger_rows(fresh)
    verify(database)


def test_a_paused_node_times_out_and_is_followed_again(ledger_file, anvil, monkeypatch):
    set_lists(ledger_file)
    name = anvil.send(OTHER, US, 1)
    with rigged(ledger_file, settings_for(node=anvil.url)) as rig:
        with monkeypatch.context() as patch, anvil.paused():
            patch.setattr(wire, "REPLY_SECONDS", 0.1)
            with pytest.raises(SourceError, match="the node of ethereum did not answer"):
                follow(rig)
        follow(rig)
    assert [own.transfer.hash for own in undecided(ledger_file)] == [name]
