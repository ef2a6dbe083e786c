import pytest

from riskline.domain import ids
from riskline.domain.cases import DAY, Event, EventKind, ReviewSettings, Verdict
from riskline.domain.errors import TamperedError
from riskline.review import labels, rules
from riskline.review.desk import ReviewDesk
from riskline.store.cases.intake import CaseIntake
from riskline.store.log import case_retention, events, retention
from tests.store.test_erasure import act, load, resolved
from tests.store.test_retention import citing, remaining
from tests.support.server import refusal, riskline
from tests.support.stored import drop_guards, run_sql, store_call, verify


@pytest.fixture
def long_ago(monkeypatch):
    """Sets the clock 100 days back, until the function that it gives is called."""
    now = ids.now
    monkeypatch.setattr(ids, "now", lambda: now() - 100 * DAY)
    return lambda: monkeypatch.setattr(ids, "now", now)


def governed_by(database, decision_id):
    """A decision that names the case of another without joining it."""
    case_id = load(database, decision_id).decision.case_id

    def take(_, decision, now, **__):
        return Event(EventKind.DECISION_GOVERNED, now, decision_id=decision.id, case_id=case_id)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(CaseIntake, "take", take)
        return store_call(database, "REVIEW")[0]


def test_old_closed_cases_go_whole_and_only_when_asked(database, database_url, long_ago):
    governed_by(database, resolved(database, "gone", "A note."))
    late, _ = store_call(database, "CLEAR", "CLEAR")
    ReviewDesk(database, ReviewSettings()).open(late, "analyst", "A tip.")
    act(database, rules.resolve, late, "", verdict=Verdict.LICIT)
    shared, _ = store_call(database, "REVIEW", "CLEAR")
    act(database, rules.resolve, shared, "", verdict=Verdict.LICIT)
    governing, cited, labelled = (resolved(database, "kept", "") for _ in range(3))
    labels.import_late(database, [labels.Notice(labelled, Verdict.ILLICIT)], "test")
    kept = {governing, cited, labelled, *store_call(database, "REVIEW")}
    long_ago()
    kept |= {governed_by(database, governing), resolved(database, "kept", "")}
    kept |= set(store_call(database, "CLEAR", lineages=citing(cited)))
    checkpoint = verify(database)

    assert case_retention.prune(database, 101, "test") == 0
    assert case_retention.prune(database, 90, "test") == 3
    verify(database, checkpoint)
    assert retention.prune(database, 30, "test") == 2
    verify(database, checkpoint)
    assert remaining(database) == kept
    cases = {case_id for (case_id,) in run_sql(database_url, "SELECT id FROM cases")}
    assert {load(database, key).decision.case_id for key in kept} - {None} == cases
    assert not {"A note.", "A tip."} & {event.note for event in events.after(database, 0, 100)}

    drop_guards(database_url)
    run_sql(database_url, "DELETE FROM events WHERE kind = 'CASE_RESOLVED'")
    with pytest.raises(TamperedError, match="was deleted"):
        verify(database)


def test_pruning_hides_no_edit(database, database_url, long_ago):
    resolved(database, "gone", "A note.")
    long_ago()
    drop_guards(database_url)
    run_sql(database_url, *(f"UPDATE {t} SET note = 'x'" for t in ("cases", "events")))
    with pytest.raises(TamperedError, match="was changed"):
        case_retention.prune(database, 90, "test")


@pytest.mark.parametrize("new_database", ["sqlite"], indirect=True)
def test_the_command_keeps_cases_by_default(database, database_url, long_ago):
    resolved(database, "gone", "A note.")
    long_ago()
    command = "store", "prune", "--database", database_url, "--older-than-days", 30
    assert riskline(*command).stdout == "Deleted 0 CLEAR decisions.\n"
    assert "at least" in refusal(riskline(*command, "--cases-older-than-days", 29))
    assert "Deleted 1 closed case," in riskline(*command, "--cases-older-than-days", 90).stdout
    verify(database)
