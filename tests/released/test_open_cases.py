"""Cases that a release left in the queue."""

from contextlib import closing

from riskline.client import Outcome, Route, Transfer, Verdict
from riskline.domain.cases import leaning, severity
from riskline.review import search
from riskline.store.backends.database import Database
from tests.released import ledger as then
from tests.released.conftest import only
from tests.support.scenes import account_of
from tests.support.server import Server
from tests.support.stored import assert_verifies, run_sql


@only("0001")
def test_an_open_case_with_several_decisions_gets_its_worst_in_the_upgrade(released):
    [(case_id,)] = run_sql(
        released.url, "SELECT case_id FROM events WHERE kind = 'DECISION_ATTACHED'"
    )
    own = f"WHERE id = '{case_id}'"
    run_sql(
        released.url, f"UPDATE cases SET state = 'OPEN', probability_rank = 1, leaning = '' {own}"
    )
    with closing(Database(released.url)) as database:
        case, _, joined, *_ = account_of(database, case_id)
    made = [decision for decision, _ in joined]
    assert len(made) == 2
    assert case.worst == max(made, key=severity)
    assert run_sql(released.url, f"SELECT probability_rank, leaning FROM cases {own}") == [
        (1 - max(decision.score.illicit_probability for decision in made), leaning(case.worst))
    ]


@only("0005")
def test_amounts_do_not_change_which_of_a_releases_decisions_is_the_worst(released):
    """Or a case that it gave two reports of one transfer would no longer verify."""
    with closing(Database(released.url)) as database, database.read() as connection:
        [made] = search.search(connection, "customer-1").decisions
    paid = made.screening.transfer
    larger = made.screening._replace(transfer=paid._replace(amount=paid.amount * 2))
    assert severity(made._replace(screening=larger)) == severity(made)


@only("0005")
def test_a_case_and_its_verdict_hold_a_transfer_whose_id_and_model_have_changed(released):
    reply = next(reply for method, _, reply in released.calls if method == "ScoreTransfers")
    old = reply["decisions"][4]
    fields = then.moved(44, then.POOL, then.WALLET, 20_000 * 10**6, asset="USDT", decimals=6)
    with Server(released.url, *released.models) as server:
        client = server.client
        client.apply_policy('[[rule]]\nname = "all"\nroute = "CLEAR"\nwhen.amount.above = 0')
        [joined] = client.score_transfers([Transfer(**fields)], model="generated-accounts")
        assert joined.transaction_id != old["transactionId"]
        assert joined.case_id == old["caseId"]
        [other] = client.score_transfers([Transfer(**fields)], model="deposits")
        assert client.get_decision(other.id).outcome == Outcome.OUTCOME_PENDING

        client.resolve_case(client.get_case(old["caseId"]).case, Verdict.VERDICT_ILLICIT)
        [again] = client.score_transfers([Transfer(**fields)], model="deposits")
        assert (again.route, again.routing.rule) == (Route.ROUTE_FLAG, "earlier-verdict")
        outcomes = {client.get_decision(key).outcome for key in (old["id"], other.id, again.id)}
        assert outcomes == {Outcome.OUTCOME_HOLD}
        assert_verifies(server.database)


@only("0005")
def test_a_withdrawal_that_is_ruled_illicit_in_its_old_case_flags_the_next(released):
    reply = next(reply for method, _, reply in released.calls if method == "ScoreTransfers")
    outward = then.moved(99, then.WALLET, then.MULE, 5, direction="DIRECTION_WITHDRAWAL")
    with Server(released.url, *released.models) as server:
        client = server.client
        case = client.get_case(reply["decisions"][3]["caseId"]).case
        client.resolve_case(case, Verdict.VERDICT_ILLICIT)
        [made] = client.score_transfers([Transfer(**outward)])
    assert made.routing.rule == "earlier-verdict"
