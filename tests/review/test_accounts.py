"""What the desk says of a case and of a subject, and what a verdict goes on to govern."""

import io
import json
from datetime import date
from decimal import Decimal
from importlib import import_module

import pytest
import sqlalchemy as sa
from alembic.migration import MigrationContext
from alembic.operations import Operations

from riskline.domain.cases import Command, EventKind, Outcome, Verdict
from riskline.domain.decisions import Route
from riskline.domain.errors import ConflictError
from riskline.domain.roles import Author
from riskline.ledger import changes as ledger_changes
from riskline.review import case_account, denials, evidence, grounds, overview, rules, search
from riskline.routing import changes
from riskline.store.erasure import erasing
from riskline.store.log import events
from tests.support.scenes import Desk, usdt
from tests.support.stored import verify
from tests.support.transfers import fresh_address, message


@pytest.fixture
def desk(database):
    yield Desk(database)
    verify(database)


@pytest.mark.parametrize("verdict", ["ILLICIT", "INCONCLUSIVE"])
def test_a_verdict_that_holds_governs_later_decisions_until_it_is_reversed(desk, verdict):
    first = desk.screen(sent := desk.deposit())
    desk.settle(first.case_id, verdict)
    desk.make_ordinary()
    assert desk.screen(desk.deposit(day=1)).score.route is Route.CLEAR

    again = desk.screen(sent)
    assert (again.score.route, again.case_id, desk.queue()) == (Route.FLAG, first.case_id, [])
    assert desk.desk.outcome(again)[0] is Outcome.HOLD
    assert desk.webhooks()[1:] == [("case.resolved", "hold"), ("decision.flagged", None)]
    desk.reverse(first.case_id, "LICIT")
    assert desk.desk.outcome(again)[0] is Outcome.RELEASE


def test_a_release_stands_unless_something_is_worse(desk):
    first = desk.screen(sent := desk.deposit())
    desk.settle(first.case_id, "LICIT")
    again = desk.screen(sent)
    assert (again.score.route, again.case_id) == (Route.CLEAR, first.case_id)
    assert grounds.in_short(again) == "cleared by its earlier verdict"
    assert desk.webhooks() == [("case.opened", None), ("case.resolved", "release")]

    desk.record(message(desk.thief, desk.sender, 9, -1))
    desk.deny_the_thief()
    worse = desk.screen(sent)
    assert (worse.score.route, desk.queue()) == (Route.FLAG, [worse.case_id])


@pytest.mark.parametrize("reopened", [True, False])
def test_a_release_that_is_in_doubt_again_is_neither_sent_nor_read(desk, reopened):
    first = desk.screen(sent := desk.deposit())
    desk.settle(case_id := first.case_id, "LICIT")
    desk.record(message(desk.thief, desk.sender, 9, -1))
    if reopened:
        desk.list("DENY", desk.sender)
        desk.recheck()
    else:
        desk.deny_the_thief()
        case_id = desk.screen(sent).case_id
    assert desk.desk.outcome(first)[0] is Outcome.PENDING
    assert [outcome for _, outcome in desk.webhooks() if outcome] == ["hold"]
    desk.settle(case_id, "LICIT")
    assert desk.desk.outcome(first)[0] is Outcome.RELEASE
    assert desk.webhooks()[-1] == ("case.resolved", "release")


@pytest.mark.parametrize(
    ("failures", "told"),
    [((True, False), "release"), ((False, True), "hold"), ((True, True), "hold")],
)
def test_a_licit_verdict_is_sent_as_a_release_if_the_transfer_went_through(desk, failures, told):
    sent = desk.deposit(request_review=True)
    for sent.block, sent.failed in enumerate(failures, 100):
        last = desk.screen(sent)
    assert desk.queue() == [last.case_id]
    desk.settle(last.case_id, "LICIT")
    assert desk.webhooks()[-1] == ("case.resolved", told)
    assert desk.desk.outcome(last).outcome.lower() == told


def test_screening_again_does_not_clear_what_was_flagged_while_its_case_is_open(desk):
    desk.list("ALLOW", desk.sender)
    desk.launder()
    desk.deny_the_thief()
    flagged = desk.screen(sent := usdt(desk.sender, desk.us, 500))
    desk.record(usdt(fresh_address(), desk.sender, 90_000, -9))
    again = desk.screen(sent)
    assert (again.score.route, again.case_id) == (Route.REVIEW, flagged.case_id)
    assert (grounds.in_short(again), again.screening.exposure.share < 0.1) == (
        "by its open case",
        True,
    )
    desk.settle(flagged.case_id, "LICIT")
    assert desk.screen(sent).score.route is Route.CLEAR


def test_a_release_is_for_one_customer(desk):
    first = desk.screen(sent := desk.deposit())
    desk.settle(first.case_id, "LICIT")
    sent.subject_id = "someone else"
    assert desk.desk.outcome(desk.screen(sent))[0] is Outcome.PENDING


@pytest.mark.parametrize("change", [{"amount": str(900 * 10**6)}, {"failed": False}])
def test_a_release_is_for_the_money_that_its_analyst_saw(desk, change):
    desk.launder()
    desk.deny_the_thief()
    sent = usdt(desk.sender, desk.us, 20, subject_id=desk.customer, failed="failed" in change)
    sent.request_review = True
    desk.settle(desk.screen(sent).case_id, "LICIT")
    assert desk.screen(sent).score.route is Route.CLEAR
    for field, value in change.items():
        setattr(sent, field, value)
    again = desk.screen(sent)
    assert (again.score.route, desk.queue()) == (Route.FLAG, [again.case_id])


def test_the_largest_report_of_a_transfer_leads_its_case(desk):
    desk.list("DENY", desk.sender)
    case_id = desk.screen(sent := usdt(desk.sender, desk.us, 20)).case_id
    sent.amount = str(900 * 10**6)
    desk.screen(sent)
    assert desk.case(case_id).lead.why.startswith("This deposit of 900 USDT")


def test_a_report_that_went_through_leads_its_case_before_a_larger_one_that_failed(desk):
    desk.list("DENY", desk.sender)
    case_id = desk.screen(sent := usdt(desk.sender, desk.us, 900, failed=True, block=1)).case_id
    sent.amount, sent.failed, sent.block = str(20 * 10**6), False, 2
    desk.screen(sent)
    assert desk.case(case_id).lead.why.startswith("This deposit of 20 USDT")


def test_a_release_ends_whenever_a_party_joins_another_deny_list(desk):
    desk.list("DENY", desk.sender)
    case_id = desk.screen(sent := desk.deposit()).case_id
    for _ in range(2):
        desk.settle(case_id, "LICIT")
        assert desk.screen(sent).score.route is Route.CLEAR
        desk.list("DENY", desk.sender)
        desk.recheck()
        assert desk.queue() == [case_id]
    desk.settle(case_id, "LICIT")
    desk.list("DENY", desk.sender)
    assert desk.screen(sent).score.route is Route.FLAG


def test_a_release_does_not_cover_a_new_category_on_the_moneys_path(desk):
    desk.launder()
    desk.deny_the_thief()
    sent = usdt(desk.sender, desk.us, 500, subject_id=desk.customer)
    desk.settle(desk.screen(sent).case_id, "LICIT")
    assert desk.screen(sent).score.route is Route.CLEAR
    desk.list("DENY", desk.mule, category="sanctions")
    assert desk.screen(sent).score.route is Route.FLAG


def test_a_verdict_that_holds_reaches_the_transfers_earlier_decisions(desk):
    desk.make_ordinary()
    first = desk.screen(sent := desk.deposit())
    case = desk.desk.open(desk.screen(sent).id, "lead", "")
    assert desk.desk.outcome(first)[0] is Outcome.PENDING
    desk.settle(case.id, "ILLICIT")
    assert desk.desk.outcome(first)[0] is Outcome.HOLD
    assert [outcome for _, outcome in desk.subject(desk.customer).totals] == [Outcome.HOLD]


@pytest.mark.parametrize("audit_share", [0, 1])
def test_a_cleared_withdrawal_that_is_ruled_illicit_stays_refused(database, audit_share):
    desk = Desk(database, audit_share=audit_share)
    desk.make_ordinary()
    cleared = desk.check_withdrawal(desk.sender)
    assert cleared.score.route is Route.CLEAR
    desk.settle(desk.desk.open(cleared.id, "lead", "").id, "ILLICIT")
    again = desk.check_withdrawal(desk.sender)
    assert (again.score.route, again.grounds.rule) == (Route.FLAG, "earlier-verdict")

    desk.settle(again.case_id, "ILLICIT")
    erasing.erase(database, desk.customer, "admin")
    assert desk.check_withdrawal(desk.sender).score.route is Route.FLAG


def test_whom_a_customer_pays_is_not_the_customers_own(desk):
    desk.record(usdt(desk.thief, desk.sender, 9000, -2), usdt(desk.mule, desk.sender, 1000, -1))
    desk.deny_the_thief()
    desk.screen(usdt(desk.sender, desk.us, 500, subject_id=desk.customer))
    desk.check_withdrawal(desk.thief)
    [dollars] = desk.subject(desk.customer).money.measures
    sources = [(own.category, own.amount) for own in dollars.sources]
    assert (sources, dollars.sent) == ([("stolen", 9000), ("unlisted", 1000)], 500)


def test_totals_leave_out_what_failed_and_go_by_the_report_that_stands(desk):
    desk.list("ALLOW", desk.sender)
    failed = desk.screen(usdt(desk.sender, desk.us, 7000, subject_id=desk.customer, failed=True))
    assert grounds.subject_of(failed).startswith("This failed deposit of 7,000 USDT")
    assert desk.desk.outcome(failed)[0] is Outcome.HOLD
    sent = usdt(desk.sender, desk.us, 900, 1, subject_id=desk.customer, source="SOURCE_NODE")
    desk.record(sent)
    sent.amount, sent.source = str(20 * 10**6), 0
    desk.screen(sent)
    [total] = desk.subject(desk.customer).totals.values()
    assert (total.transfers, total.usd) == (1, 900)


def test_a_case_that_a_later_listing_opened_leads_with_todays_reason(desk):
    made, sent = desk.opened_late()
    account = desk.case(made.case_id)
    assert account.lead.why.startswith(
        "This deposit of 500 USDT ($500.00) was cleared, but would now be flagged, because 100.0% "
        "of its money came from denied addresses, above all Heist wallet of the list"
    )
    assert [hop.sender for hop in account.lead.today.screening.exposure.path] == [
        desk.thief,
        desk.mule,
    ]
    with desk.database.read() as connection:
        [leading] = case_account.leading(connection, [account.case]).values()
    assert grounds.in_short(leading) == "exposed"

    # Whoever releases it has seen that.
    desk.settle(made.case_id, "LICIT")
    assert desk.screen(sent).score.route is Route.CLEAR
    assert desk.webhooks() == [("case.opened", None), ("case.resolved", "release")]


def test_a_flag_by_a_list_names_the_party_even_once_the_entry_is_gone(desk):
    name = desk.list("DENY", desk.sender, name="Mixer Ltd", reason="order 12")
    case_id = desk.screen(desk.deposit()).case_id
    said = f"its sender Mixer Ltd ({desk.sender}) is on the deny list {name} (order 12)."
    assert desk.case(case_id).lead.why.endswith(said)
    changes.change_list(desk.database, name, None, {}, [desk.sender], Author("admin"))
    assert desk.case(case_id).lead.why.endswith(said.replace(" is on ", " was on "))


def test_a_subject_has_exposure_by_asset_and_its_money_by_category(desk):
    venue, spam = fresh_address(), fresh_address()
    desk.list("SERVICE", venue, category="exchange", name="Venue")
    desk.record(message(venue, desk.sender, 3, -9), message(desk.sender, spam, 1, -8))
    desk.record(*(usdt(spam, desk.sender, 1, 1 + n / 1000) for n in range(250)))
    desk.record(message(spam, desk.sender, asset=fresh_address(), kind=3))
    desk.launder()
    desk.screen(usdt(desk.sender, desk.us, 500, subject_id=desk.customer))
    desk.deny_the_thief()

    account = desk.subject(desk.customer)
    [(_, symbol, today, decided)] = account.addresses[0].by_asset
    assert (symbol, round(today.share_of("stolen"), 2), today.hops) == ("USDT", 0.78, 2)
    assert decided.screening.exposure.share == 0
    dollars, ether = account.money.measures
    assert [(own.category, own.indirect, own.amount) for own in dollars.sources] == [
        ("stolen", True, 900),
        ("unlisted", False, 250),
    ]
    assert [own.address for own in dollars.counterparties] == [desk.mule, desk.us, spam]
    assert (ether.unit, ether.sources[0].category, ether.sent) == ("ETH", "exchange", 1)
    assert account.money.transfers_of_unknown_tokens == 1

    ledger_changes.import_prices(
        desk.database, "ETH", {date(2020, 1, 1): Decimal(400)}, Author("a")
    )
    [dollars] = desk.subject(desk.customer).money.measures
    assert (dollars.received, dollars.counterparties[0].address) == (2350, venue)

    evidence.export_subject(desk.database, desk.customer, "auditor", file := io.BytesIO())
    exported = json.loads(file.getvalue())
    assert exported["addresses"][0]["exposure"]["share"] == today.share
    assert exported["totals"][0]["usd"] == "500"
    last = events.after(desk.database, 0, 99)[-1]
    assert (last.kind, last.actor) == (EventKind.EVIDENCE_EXPORTED, "auditor")


def test_old_verdicts_and_cases_stay_and_another_customers_are_named_as_theirs(desk):
    judged, still_open = (desk.screen(desk.deposit(day=day)) for day in (1, 2))
    desk.settle(judged.case_id, "ILLICIT")
    others = desk.screen(desk.deposit(day=3, subject_id="another"))
    desk.settle(others.case_id, "LICIT")
    desk.screen_many(201)

    account = desk.subject(desk.customer)
    assert [case.id for case, _ in account.cases] == [still_open.case_id, judged.case_id]
    assert (len(account.found.decisions), len(account.decision_ids)) == (200, 203)
    expected = [(others.case_id, ("another", desk.sender)), (judged.case_id, (desk.customer, ""))]
    for related in account.related, desk.case(still_open.case_id).related:
        assert [(case.id, tie) for case, tie in related.verdicts] == expected

    # An exchange's other customers are nothing to this one.
    desk.list("SERVICE", desk.sender)
    assert len(desk.case(still_open.case_id).related.verdicts) == 1


def test_an_audit_is_judged_by_the_route_that_was_sampled_in_stored_cases_too(database):
    desk = Desk(database, audit_share=1)
    desk.make_ordinary()
    cleared = desk.screen(sent := desk.deposit())
    desk.record(message(desk.thief, desk.sender, 900, -1))
    desk.deny_the_thief()
    assert desk.screen(sent).case_id == cleared.case_id
    flagged = desk.screen(desk.deposit(day=1))
    assert (flagged.score.route, flagged.score.illicit_probability < 0.5) == (Route.FLAG, True)
    desk.settle(flagged.case_id, "ILLICIT")
    assert overview.by_model(database, [])["deposits"].audit_errors == (0, 1)
    desk.settle(cleared.case_id, "ILLICIT")
    assert overview.by_model(database, [])["deposits"].audit_errors == (1, 2)

    def as_stored_before(connection):
        connection.execute(sa.text("UPDATE cases SET leaning = 'ILLICIT'"))
        connection.execute(sa.text("DROP INDEX verdicts_by_transaction"))
        with Operations.context(MigrationContext.configure(connection)):
            import_module("riskline.store.migrations.versions.0008_standing_verdicts").upgrade()

    database.write(as_stored_before)
    assert overview.by_model(database, [])["deposits"].audit_errors == (1, 2)


def test_a_denial_can_be_removed_once_its_verdict_is_reversed(desk):
    case_id = desk.screen(desk.deposit()).case_id
    command = Command(case_id, "admin")
    with pytest.raises(ConflictError, match="no final illicit verdict"):
        denials.apply(desk.desk, command, remove=False)
    desk.settle(case_id, "ILLICIT")
    denials.apply(desk.desk, command, remove=False)
    with pytest.raises(ConflictError, match="its verdict stands"):
        denials.apply(desk.desk, command, remove=True)
    desk.reverse(case_id, "LICIT")
    assert desk.case(case_id).offer == (desk.sender, True)
    denials.apply(desk.desk, command, remove=True)
    account = desk.case(case_id)
    assert (account.offer, account.lead.address.listings) == (None, [])
    kinds = [event.kind for event in account.history if event.actor == "admin"]
    assert kinds == [EventKind.ADDRESS_DENIED, EventKind.DENIAL_REMOVED]


def test_removing_a_denial_asks_while_another_illicit_verdict_stands(desk):
    first, second = (desk.screen(desk.deposit(day=day)).case_id for day in (1, 2))
    desk.settle(first, "ILLICIT")
    desk.settle(second, "ILLICIT")
    denials.apply(desk.desk, command := Command(first, "admin"), remove=False)
    desk.reverse(first, "LICIT")
    with pytest.raises(ConflictError, match=f"case {second} also found"):
        denials.apply(desk.desk, command, remove=True)
    denials.apply(desk.desk, command, remove=True, confirmed=True)
    assert not desk.case(first).lead.address.is_denied


def test_denying_a_service_says_what_it_would_hold_and_asks(desk):
    desk.list("SERVICE", desk.sender, name="Venue")
    made = [desk.screen(desk.deposit(day=n, subject_id=f"c{n % 2}")) for n in range(3)]
    command = Command(desk.settle(made[0].case_id, "ILLICIT").id, "admin")
    with pytest.raises(
        ConflictError, match=r"Venue is on the service .* 3 of its transfers, for 2"
    ):
        denials.apply(desk.desk, command, remove=False)
    assert not desk.case(command.case_id).lead.address.is_denied
    denials.apply(desk.desk, command, remove=False, confirmed=True)
    assert desk.case(command.case_id).lead.address.is_denied


def test_a_verdict_with_no_revision_is_refused_once_the_case_has_changed(desk):
    case_id = desk.screen(sent := desk.deposit()).case_id
    desk.screen(sent)
    with pytest.raises(ConflictError, match="send its revision"):
        desk.desk.apply(rules.resolve, Command(case_id, "analyst", verdict=Verdict.LICIT))


def test_cases_settled_together_each_get_a_webhook(desk):
    seen = {desk.screen(desk.deposit(day=day)).case_id: 1 for day in (1, 2)}
    desk.desk.resolve_together(seen, Command("", "analyst", verdict=Verdict.LICIT))
    assert desk.webhooks()[2:] == [("case.resolved", "release")] * 2


def test_an_id_with_stray_spaces_is_found_and_denied(desk):
    made = desk.screen(desk.deposit(subject_id=" c-7\t"))
    with desk.database.read() as connection:
        for text in "c-7", " C-7 ", " c-7\t":
            assert [own.id for own in search.search(connection, text).decisions] == [made.id]
    assert desk.subject("c-7").decision_ids == [made.id]
    desk.list("DENY", "c-7")
    assert desk.screen(desk.deposit(day=1, subject_id=" c-7\t")).score.route is Route.FLAG
