"""Cases that a release left in the queue."""

from contextlib import closing

from riskline.domain.cases import leaning, severity
from riskline.review import search
from riskline.store.backends.database import Database
from tests.released.conftest import only
from tests.support.scenes import account_of
from tests.support.stored import run_sql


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
