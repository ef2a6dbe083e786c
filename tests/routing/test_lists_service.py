"""Lists and policies through a service with --four-eyes, and its commands."""

import json
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import NamedTuple

import pytest

from riskline.client import (
    Asset,
    Client,
    ConflictError,
    InvalidInputError,
    ListEntry,
    ListKind,
    NotFoundError,
)
from tests.support.accounts import fresh_id
from tests.support.casework import make_keys
from tests.support.publisher import Reply, publishing
from tests.support.server import Server, eventually, refusal, riskline
from tests.support.stored import assert_verifies, run_sql
from tests.support.transfers import fresh_address

DENY, WATCH = ListKind.LIST_KIND_DENY, ListKind.LIST_KIND_WATCH
TRUSTING = ListKind.LIST_KIND_ALLOW, ListKind.LIST_KIND_SERVICE, ListKind.LIST_KIND_OWN
AWAITS = "An admin other than ann must send the same change within 24 hours"


class Service(NamedTuple):
    server: Server
    keys: dict
    ann: Client
    bob: Client

    def command(self, *arguments, by="ann"):
        env = {"RISKLINE_SERVER": self.server.address, "RISKLINE_API_KEY": self.keys[by]}
        return riskline(*arguments, env=env)

    def addresses(self, name, **when):
        return {entry.address for entry in self.ann.list_entries(name, **when)}

    def by_both(self, change):
        for _ in range(2):
            with pytest.raises(ConflictError, match=AWAITS):
                change(self.ann)
        return change(self.bob)

    def events(self, count):
        query = f"SELECT kind, actor, note FROM events ORDER BY id DESC LIMIT {count}"
        return run_sql(self.server.database, query)[::-1]


@pytest.fixture(scope="module")
def service(new_database):
    url = new_database()
    keys = make_keys(url, ann="admin", bob="admin", eve="auditor")
    with Server(url, "--four-eyes") as server:
        admins = [server.connect(api_key=keys[name]) for name in ("ann", "bob")]
        yield Service(server, keys, *admins)
    assert_verifies(url)


@pytest.mark.parametrize("kind", [DENY, WATCH])
def test_an_import_adds_at_once_and_removes_with_a_second_admin(service, kind):
    name, old, new = fresh_id(), fresh_address(), fresh_address()
    service.ann.import_list(name, kind, [old])
    with pytest.raises(ConflictError, match=r"1 removed.*in force already: 1 added"):
        service.ann.import_list(name, kind, [new])
    assert service.addresses(name) == {old, new}
    [waiting] = [own for own in service.bob.get_policy().proposals if name in own.summary]
    assert (waiting.proposer, old in waiting.summary) == ("ann", True)

    assert service.by_both(lambda admin: admin.import_list(name, kind, [new])).removed == 1
    assert service.addresses(name) == {new}
    proposed, made = service.events(2)
    assert (proposed[:2], made[:2]) == (("CHANGE_PROPOSED", "ann"), ("LIST_CHANGED", "bob"))
    assert made[2].endswith("proposed by ann")

    service.ann.change_list(name, add=[ListEntry(address=new, reason="why", name="Jo")])
    milder = ListEntry(address=new, category="gambling")
    service.by_both(lambda admin: admin.change_list(name, add=[milder]))
    assert list(service.ann.list_entries(name)) == [milder]


@pytest.mark.parametrize("kind", TRUSTING)
def test_trust_needs_two_for_the_same_address_each_time(service, kind):
    name, address = fresh_id(), fresh_address()
    add = partial(Client.change_list, name=name, kind=kind, add=[address])
    with pytest.raises(ConflictError):
        add(service.bob, add=[fresh_address()])
    assert service.by_both(add).list.size == 1
    assert service.ann.change_list(name, remove=[address]).removed == 1
    with pytest.raises(ConflictError, match="other than bob"):
        add(service.bob)

    run_sql(service.server.database, "UPDATE proposals SET expire_time = 1")
    assert not service.ann.get_policy().proposals
    assert service.by_both(add).added == 1


def test_assets_and_prices_need_two(service):
    asset = Asset(chain="base", contract=fresh_address(), symbol="NEW", decimals=6)
    service.by_both(lambda admin: admin.add_asset(asset))
    for usd in (2000, 1):
        prices = {date(2024, 3, 1): Decimal(usd)}
        service.by_both(partial(Client.import_prices, symbol="NEW", prices=prices))
    service.ann.import_prices("NEW", prices)
    assert run_sql(service.server.database, "SELECT usd FROM prices") == [("1",)]


def test_a_looser_policy_needs_two_and_each_is_read_back(service):
    texts = [f"[exposure]\nflag = {flag}\n" for flag in (0.8, 0.9)]
    times = [datetime.now(UTC)]
    for text in texts:
        service.by_both(partial(Client.apply_policy, toml=text))
        times.append(datetime.now(UTC))
    assert [service.ann.get_policy(at=time).policy for time in times] == ["", *texts]
    assert service.ann.get_policy(version=1).policy == texts[0]
    with pytest.raises(NotFoundError, match="give from 1 to 2"):
        service.ann.get_policy(version=3)
    with pytest.raises(InvalidInputError, match="in the future"):
        service.ann.get_policy(at=times[0] + timedelta(days=1))
    shown = service.command("policy", "show", "--at", times[1].isoformat(), by="eve")
    assert (shown.stdout, shown.stderr[:26]) == (texts[0], "Policy version 1, applied ")
    assert service.ann.apply_policy(texts[0]).version == 3


def test_commands_keep_categories_and_show_a_list_as_it_was(service, tmp_path):
    name, (first, second) = fresh_id(), sorted([fresh_address(), fresh_address()])
    before = datetime.now(UTC)
    (tmp_path / "a.csv").write_text(f"address,name\n{first},=Jo\n")
    service.command("lists", "import", name, tmp_path / "a.csv", "--kind=watch", "--category=mixer")
    then = datetime.now(UTC)
    service.command("lists", "add", name, second, "--category", "Dark Market", "--name", "Shop")

    [listing] = service.ann.get_address(second).listings
    assert (listing.kind, listing.category, listing.name) == (WATCH, "dark_market", "Shop")
    shown = service.command("lists", "show", name, "--at", f"{then:%Y-%m-%d %H:%M:%S.%f}")
    assert shown.stdout == f"address,reason,category,name\n{first},,mixer,'=Jo\n"
    assert [own.size for own in service.ann.get_lists(at=then) if own.name == name] == [1]
    with pytest.raises(NotFoundError, match="had not been made then"):
        service.addresses(name, at=before)
    assert "is not a time" in refusal(service.command("lists", "list", "--at", "yesterday"))


def test_an_approved_url_is_followed_and_its_key_stays_with_admins(service):
    name, key, first, second = fresh_id(), fresh_id(), fresh_address(), fresh_address()
    failing = partial(service.server.metric, "riskline_list_download_failing", list=name)
    with pytest.raises(InvalidInputError, match="URL 1 must be like https://"):
        service.ann.set_list_urls(name, DENY, ["file:///list.txt"])
    with publishing() as publisher:
        path = f"/list?key={key}"
        url = publisher.serve(path, first)
        with pytest.raises(ConflictError, match=AWAITS):
            service.ann.set_list_urls(name, DENY, [url], interval_seconds=1)
        assert publisher.asked == []
        options = "--kind=deny", "--every-hours=0.0003"
        assert "1 added" in service.command("lists", "import", name, url, *options, by="bob").stdout

        publisher.serve(path, second)
        eventually(lambda: service.addresses(name) == {second})
        assert failing() == 0
        publisher.serve(path, Reply(status=403))
        eventually(failing)
        shown = service.command("lists", "list", "--json", by="eve")
        assert "keeps its old entries: URL 1 answered with HTTP status 403" in shown.stderr
        assert name in [json.loads(line)["name"] for line in shown.stdout.splitlines()]
        seen = shown.stdout, shown.stderr, service.server.log, service.server.get("/metrics")
        assert key not in repr([seen, service.events(1000)])
        assert [url] in [own.download.urls for own in service.ann.get_lists()]

        service.by_both(lambda admin: admin.import_list(name, DENY, [second], drop_urls=True))
    assert failing() is None
