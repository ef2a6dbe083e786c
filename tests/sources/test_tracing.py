"""The trace back, against stand-ins for the explorers."""

import random
from contextlib import closing
from itertools import pairwise

import pytest

from riskline.domain.addresses import NOBODY
from riskline.domain.cases import Outcome
from riskline.domain.coverage import History
from riskline.domain.decisions import Cause, Route
from riskline.domain.errors import ConflictError, InvalidInputError, NotFoundError
from riskline.domain.messages import transfer_message
from riskline.domain.policy import Entry, ListKind
from riskline.domain.roles import Author
from riskline.review import waiting
from riskline.routing import changes
from riskline.sources import explorer as listings
from riskline.sources import trace
from riskline.store.backends.database import Database
from tests.ledger.test_real_exposure import FIRST_THIEF, read
from tests.sources.rig import rigged, settings_for
from tests.support.explorers import (
    INNER,
    TRON_USDT,
    USDT,
    Blockscout,
    Chain,
    Etherscan,
    Leg,
    TronGrid,
    in_base58,
    standing_in,
)
from tests.support.stored import verify
from tests.support.transfers import ETHER, fresh_address, message, set_list

THIEF, MULE, SENDER, US, POOL, VENUE = (fresh_address() for _ in range(6))


@pytest.fixture
def explorer():
    with standing_in() as server:
        yield server


@pytest.fixture
def rig(ledger_file, explorer):
    set_list(ledger_file, "DENY", [THIEF])
    set_list(ledger_file, "SERVICE", [VENUE])
    with rigged(ledger_file, settings_for(explorer)) as own:
        yield own


def hops(decision):
    path = decision.screening.exposure.path
    return [path[0].sender, *(hop.payee for hop in path)]


def deposit_from_a_venue(chain, amount=100):
    chain.pay(VENUE, SENDER, amount, USDT)
    return chain.pay(SENDER, US, amount, USDT)


def clear_unless(database, when="history_length = { at_least = 0 }", first=""):
    rule = f'{first}\n[[rule]]\nname = "usual"\nroute = "CLEAR"\nwhen = {{ {when} }}'
    changes.apply_policy(database, rule, [], Author("a"))


@pytest.mark.parametrize("kind", [Etherscan, Blockscout, TronGrid])
def test_a_hash_and_a_deny_list_find_stolen_money_behind_a_swap(database, kind):
    token, written = (TRON_USDT, in_base58) if kind is TronGrid else (USDT, str)
    set_list(database, "DENY", [THIEF])
    set_list(database, "SERVICE", [POOL])
    with standing_in(kind) as explorer, rigged(database, settings_for(explorer)) as rig:
        chain, forwarder = explorer.chain, fresh_address()
        chain.send(Leg(THIEF, forwarder, 900), Leg(forwarder, MULE, 900, INNER))
        chain.send(Leg(MULE, POOL, 900), Leg(POOL, MULE, 5000, token))
        chain.pay(MULE, SENDER, 5000, token)
        name = chain.pay(SENDER, US, 4000, token)
        chain.mine(20)
        made = rig.check(name)
    assert (made.score.route, made.screening.exposure.share) == (Route.FLAG, 1)
    assert hops(made)[:3] == [written(own) for own in (THIEF, forwarder, MULE)]
    assert made.screening.coverage == (History.FETCHED, 1, 0, 3, "")
    assert POOL not in {asked["address"] for asked in explorer.listings()}


@pytest.mark.parametrize("listed", [True, False])
@pytest.mark.parametrize("direct", [True, False])
def test_a_swap_that_pays_someone_else_is_opened(rig, explorer, listed, direct):
    chain = explorer.chain
    if listed:
        set_list(rig.database, "SERVICE", [POOL], "pools")
    for _ in range(0 if listed else 1000):
        chain.send(Leg(trader := fresh_address(), POOL, 1), Leg(POOL, trader, 5, USDT))
    chain.pay(THIEF, MULE, 900)
    name = chain.send(Leg(MULE, POOL, 900), Leg(POOL, US if direct else SENDER, 5000, USDT))
    name = name if direct else chain.pay(SENDER, US, 5000, USDT)
    made = rig.check(name, recipient=US)
    assert (made.score.route, hops(made)[:3]) == (Route.FLAG, [THIEF, MULE, POOL])
    assert len(rig.history(POOL)) == 2


JUNK, LOAN = fresh_address(), 20_000 * ETHER
MINT = Leg(NOBODY, SENDER, 5, JUNK)


def pay_dust(chain, sender, count=1001):
    for _ in range(count):
        chain.pay(sender, fresh_address(), 1)


def behind_a_junk_payment(chain):
    chain.send(Leg(SENDER, JUNK, 0), MINT)
    chain.send(Leg(SENDER, MULE, 0), Leg(MULE, SENDER, ETHER, INNER), Leg(SENDER, POOL, 1, JUNK))


def behind_a_refund(chain):
    refund, paid = Leg(VENUE, MULE, 1, INNER), Leg(VENUE, SENDER, ETHER, INNER)
    chain.send(Leg(POOL, MULE, 0), Leg(MULE, VENUE, ETHER, INNER), refund, paid, MINT)


def behind_a_flash_loan(chain):
    chain.pay(MULE, SENDER, ETHER)
    chain.send(
        Leg(SENDER, VENUE, 0), Leg(VENUE, SENDER, LOAN, INNER), Leg(SENDER, VENUE, LOAN, INNER)
    )


def behind_a_hub_of_its_own(chain):
    pay_dust(chain, hub := fresh_address())
    chain.pay(MULE, hub, ETHER)
    pay_dust(chain, hub)
    chain.pay(hub, SENDER, ETHER)


def in_many_small_parts(chain):
    chain.pay(VENUE, SENDER, ETHER * 51 // 100)
    for small in (fresh_address() for _ in range(49)):
        chain.pay(MULE, small, ETHER // 100)
        chain.pay(small, SENDER, ETHER // 100)


@pytest.mark.parametrize(
    "hide",
    [
        behind_a_junk_payment,
        behind_a_refund,
        behind_a_flash_loan,
        behind_a_hub_of_its_own,
        in_many_small_parts,
    ],
)
def test_stolen_money_is_found(rig, explorer, hide):
    explorer.chain.pay(THIEF, MULE, ETHER)
    hide(explorer.chain)
    assert rig.check(explorer.chain.pay(SENDER, US, ETHER // 2)).screening.exposure.share > 0.4


def test_what_arrives_later_in_the_block_explains_nothing(rig, explorer):
    explorer.chain.pay(THIEF, MULE, ETHER)
    explorer.chain.pay(MULE, SENDER, ETHER)
    name = explorer.chain.pay(SENDER, US, ETHER)
    explorer.chain.pay(VENUE, SENDER, LOAN, same_block=True)
    assert rig.check(name).score.route is Route.FLAG


def test_a_later_listing_reaches_through_a_hub(rig, explorer):
    clear_unless(rig.database)
    explorer.chain.pay(VENUE, MULE, ETHER)
    behind_a_hub_of_its_own(explorer.chain)
    made = rig.check(explorer.chain.pay(SENDER, US, ETHER))
    assert (made.score.route, made.screening.coverage.at_hubs) == (Route.CLEAR, 1)
    set_list(rig.database, "DENY", [MULE], "later")
    rig.recheck()
    assert len(rig.queue()) == 1


def test_a_retry_needs_no_explorer_and_a_tokens_name_spoils_nothing(rig, explorer, monkeypatch):
    row = Etherscan.row
    monkeypatch.setattr(Etherscan, "row", lambda *given: row(*given) | {"tokenName": "\ud800"})
    made = rig.check(name := deposit_from_a_venue(explorer.chain), request_id="once")
    explorer.chain.drop_from(1)
    assert rig.at_once(rig.call(name, request_id="once")).id == made.id


def test_a_second_deposit_asks_only_for_new_blocks(rig, explorer):
    chain = explorer.chain
    chain.pay(VENUE, MULE, 500)
    chain.pay(MULE, SENDER, 500)
    assert rig.check(chain.pay(SENDER, US, 100)).screening.coverage == (
        History.FETCHED,
        1,
        1,
        2,
        "",
    )
    known, explorer.asked = len(chain.blocks) - 1, []
    chain.pay(THIEF, SENDER, 600)
    assert rig.check(chain.pay(SENDER, US, 100)).screening.exposure.share == 0.6
    assert {(own["address"], int(own["startblock"])) for own in explorer.listings()} == {
        (SENDER, known + 1)
    }


@pytest.mark.parametrize("kind", [Etherscan, TronGrid])
def test_it_pages_to_the_end_across_crowded_blocks(ledger_file, kind):
    token, name = (TRON_USDT, "tron") if kind is TronGrid else (USDT, "ethereum")
    with standing_in(kind) as explorer, rigged(ledger_file, settings_for(explorer)) as rig:
        # Like transfers of one transaction lie across the first page's end, and a block's.
        for count in 998, 5, 2100, 3:
            explorer.chain.send(Leg(MULE, token, 0), *[Leg(MULE, SENDER, 7, token)] * count)
        paid = explorer.chain.pay(SENDER, US, 1, token)
        explorer.chain.mine(20)
        assert rig.check(paid).screening.coverage.history is History.FETCHED
        assert sum(own.amount == 7 for own in rig.history(SENDER, name)) == 3106


@pytest.mark.parametrize("kind", [Etherscan, TronGrid])
@pytest.mark.parametrize("buried", [SENDER, MULE], ids=["sender", "funder"])
def test_spam_that_cuts_a_history_gets_it_reviewed(ledger_file, monkeypatch, kind, buried):
    monkeypatch.setattr(listings, "MOST_ROWS", 2000)
    token = TRON_USDT if kind is TronGrid else USDT
    set_list(ledger_file, "DENY", [THIEF])
    set_list(ledger_file, "SERVICE", [VENUE])
    with standing_in(kind) as explorer, rigged(ledger_file, settings_for(explorer)) as rig:
        chain, junk = explorer.chain, fresh_address()
        chain.pay(VENUE, MULE, 1, token)
        chain.pay(MULE, SENDER, 1, token)
        for _ in range(25):
            chain.send(Leg(POOL, junk, 0), *[Leg(POOL, buried, 1, junk)] * 100)
        chain.pay(THIEF, MULE, 10**9, token)
        chain.pay(MULE, SENDER, 10**9, token)
        names = [chain.pay(SENDER, US, 10**8, token) for _ in range(2)]
        chain.mine(20)
        first, second = map(rig.check, names)
    assert (first.score.route is Route.CLEAR, first.screening.coverage.is_partial) == (False, True)
    assert (first.screening.coverage.history is History.CUT) == (buried == SENDER)
    # The next fetch goes on from the cut.
    assert second.score.route is Route.FLAG


def test_a_trace_that_ends_at_its_budget_clears_nothing(rig, explorer):
    way = [THIEF, *(fresh_address() for _ in range(30)), US]
    for sender, recipient in pairwise(way):
        name = explorer.chain.pay(sender, recipient, ETHER)
    made = rig.check(name)
    assert made.screening.coverage == (History.FETCHED, 0, 0, trace.MOST_ADDRESSES, "")
    assert (made.score.route, Cause.THIN_HISTORY in made.score.causes) == (Route.REVIEW, True)


def test_a_listed_service_is_not_fetched_and_rules_see_the_coverage(rig, explorer):
    made = rig.check(explorer.chain.pay(VENUE, US, ETHER))
    assert (made.score.route, made.screening.advisory) == (Route.CLEAR, True)
    assert (made.screening.coverage, explorer.listings()) == ((History.LISTED, 1, 1, 0, ""), [])
    for test in (
        'coverage = "listed"',
        "hub_share = { above = 0.9 }",
        "traced_share = { above = 0.9 }",
    ):
        rule = f'[[rule]]\nname = "r"\nroute = "FLAG"\nwhen = {{ {test} }}'
        changes.apply_policy(rig.database, rule, [], Author("a"))
        assert rig.check(explorer.chain.pay(VENUE, US, ETHER)).grounds.rule == "r"
    # With no source for its chain, nobody knows how much was traced.
    assert rig.screen(message(SENDER, US, chain="base")).grounds.rule == "r"


def test_which_payments_a_hash_stands_for(rig, explorer):
    other, chain = fresh_address(), explorer.chain
    name = chain.send(Leg(SENDER, USDT, 0), Leg(SENDER, US, 5, USDT), Leg(SENDER, other, 6, USDT))

    def paid(**fields):
        call = rig.call(name, **fields)
        return [
            (q.transfer.payee, who) for q, who in zip(call.questions, call.subject_ids, strict=True)
        ]

    assert paid() == [(US, SENDER), (other, SENDER)]
    changes.import_list(
        rig.database, "ours", ListKind.OWN, {US: Entry(US, name="c-7")}, Author("a")
    )
    assert paid() == [(US, "c-7")]
    assert paid(recipient=other, subject_id="c-8") == [(other, "c-8")]
    for given, fields, error, said in [
        (name, {"recipient": MULE}, ConflictError, "pays nothing"),
        (chain.pay(SENDER, US, 1, failed=True), {}, ConflictError, "failed"),
        ("0x" + "1" * 64, {}, NotFoundError, "no transaction"),
        (name[:-1], {}, InvalidInputError, "64 hex digits"),
        (name, {"chain": "base"}, ConflictError, "--explorer base=URL"),
        (name, {"wait_seconds": 21}, InvalidInputError, "wait_seconds"),
    ]:
        with pytest.raises(error, match=said):
            rig.call(given, **fields)


def test_a_callers_row_that_the_chain_does_not_have_is_never_cleared(rig, explorer):
    clear_unless(rig.database)
    [found] = rig.call(deposit_from_a_venue(explorer.chain)).questions
    forged = found.transfer._replace(sender=VENUE, source=1, block_hash="")
    assert rig.screen(transfer_message(forged)).only_waits
    with pytest.raises(NotFoundError, match="no such payment"):
        rig.trace()


@pytest.mark.parametrize("audit_share", [0, 1])
def test_a_deposit_waits_for_its_confirmations_and_is_released_by_itself(
    database, explorer, monkeypatch, audit_share
):
    set_list(database, "SERVICE", [VENUE])
    clear_unless(database)
    with rigged(database, settings_for(explorer, confirmations=3), audit_share=audit_share) as rig:
        held = rig.check(deposit_from_a_venue(explorer.chain))
        assert (held.only_waits, held.screening.coverage.traced) == (True, None)
        assert "to be final" in waiting.standing(rig.ledger, held)[1]
        rig.decide_again()
        assert (rig.queue(), explorer.listings()) == ([], [])
        monkeypatch.setattr(waiting, "LONGEST_WAIT", 0)
        rig.decide_again()
        assert rig.queue() == [held.case_id]

        explorer.chain.mine(2)
        rig.trace()
        rig.decide_again()
        assert rig.desk.outcome(held)[0] is Outcome.RELEASE
        assert waiting.standing(rig.ledger, held)[0].screening.coverage.traced == 1
        assert rig.webhooks()[:2] == [("case.opened", None), ("case.resolved", "release")]
        assert [rig.desk.case(key).audit for key in rig.queue()] == [True] * audit_share
        rig.recheck()
        assert rig.desk.outcome(held)[0] is Outcome.RELEASE
    verify(database)


@pytest.mark.parametrize("mined_again", [True, False])
def test_a_reorganisation_under_a_waiting_deposit(ledger_file, explorer, mined_again):
    chain = explorer.chain
    clear_unless(ledger_file)
    with rigged(ledger_file, settings_for(explorer, confirmations=3)) as rig:
        held = rig.check(name := deposit_from_a_venue(chain))
        chain.drop_from(chain.by_hash[name].block)
        chain.mine()
        if mined_again:
            chain.pay(SENDER, US, 100, USDT, name=name)
        chain.mine(5)
        for _ in range(2):
            rig.trace()
            rig.decide_again()
        told = ("case.resolved", "release") if mined_again else ("transfer.withdrawn", "hold")
        assert rig.webhooks()[1:] == [told]
        assert rig.desk.outcome(held)[0] is (Outcome.RELEASE if mined_again else Outcome.HOLD)


def test_the_heist_is_found_from_an_empty_ledger(real_data, tmp_path, request):
    """`--long` starts from every address, and CI from one in twenty."""
    rows, transfers = read(real_data / "heist")
    chain = Chain()
    chain.blocks = [(chain.blocks[0][0], 0)]
    for own in sorted(transfers, key=lambda own: own.time):
        if later := own.time // 10**6 - chain.blocks[-1][1]:
            chain.mine(seconds=later)
        chain.pay(own.sender, own.payee, own.amount, same_block=True)
    others = [row["address"] for row in rows if row["address"] != FIRST_THIEF]
    asked = others if request.config.getoption("--long") else random.Random(0).sample(others, 40)

    with closing(Database(f"sqlite:///{tmp_path}/empty.db")) as empty:
        set_list(empty, "DENY", [FIRST_THIEF])
        empty.back_up(start := tmp_path / "start.db")
    reached, fetched = 0, []
    with standing_in(chain=chain) as explorer:
        for address in asked:
            (path := tmp_path / "ledger.db").write_bytes(start.read_bytes())
            explorer.asked.clear()
            with (
                closing(Database(f"sqlite:///{path}", upgrade=False)) as database,
                rigged(database, settings_for(explorer)) as rig,
            ):
                reached += rig.check_address(address).screening.exposure.share >= 0.5
            fetched.append(len({own["address"] for own in explorer.listings()}))
    print(f"{reached} of {len(asked)} reach 0.5, with {sum(fetched) / len(asked):.1f} fetched")
    assert max(fetched) <= 25
    assert reached >= 0.93 * len(asked)
