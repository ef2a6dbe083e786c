"""What the queue, the overview and a diff show, without a browser."""

from riskline.console.governance import comparing
from riskline.domain.cases import CaseFilter, CaseState, Command, Order, ReviewSettings, Verdict
from riskline.review import overview, rules
from riskline.review.desk import ReviewDesk
from tests.support.stored import PROVENANCE, store_call

EVERY = CaseFilter(tuple(CaseState))


def desk_with(database, count):
    desk = ReviewDesk(database, ReviewSettings(four_eyes=True))
    for _ in range(count):
        store_call(database, "REVIEW")
    return desk, desk.queue(EVERY._replace(order=Order.OLDEST), None, count)


def test_the_queue_reads_backwards_in_every_order_and_the_longest_wait_is_the_oldest(database):
    desk, cases = desk_with(database, 6)
    desk.apply(rules.escalate, Command(cases[4].id, "ann", note="look"))
    desk.apply(rules.resolve, Command(cases[0].id, "ann", verdict=Verdict.LICIT))
    for order in Order:
        wanted = EVERY._replace(order=order)
        forwards = desk.queue(wanted, None, 6)
        for index, case in enumerate(forwards):
            before = desk.queue(wanted._replace(backwards=True), (case.priority, case.id), 3)
            assert before == forwards[:index][::-1][:3]
    backlog = overview.by_model(database, [])[PROVENANCE.model].backlog
    assert (backlog.oldest_open_id, backlog.oldest_open_time) == (cases[1].id, cases[1].create_time)


def test_approvals_count_and_letter_case_matters_only_between_two_people(database):
    desk, cases = desk_with(database, 4)
    for case, name in zip(cases, ("Zoë", "Ann", "ann", "Zoë"), strict=True):
        desk.apply(rules.resolve, Command(case.id, name, verdict=Verdict.LICIT))
    for case in cases[:3]:
        desk.apply(rules.approve, Command(case.id, "lead"))
    approvals = {name: work.approvals for name, work in overview.by_person(database).items()}
    assert approvals == {"Ann": 0, "Zoë": 0, "ann": 0, "lead": 3}
    assert desk.count(EVERY._replace(approver="lead"), 10) == 3
    expected = {"ZOË": 2, "ann": 1, "ANN": 2, "an": 0}
    assert {name: desk.count(EVERY._replace(reviewer=name), 10) for name in expected} == expected


def test_a_diff_hides_nothing_and_breaks_lines_only_where_toml_does():
    [stretch] = comparing.diff("a = 1\r\nb = 2\r\n", "a = 1\n# off\u2028b = 2\u202e\n")
    assert [(line.change, line.number, comparing.visible(line.text)) for line in stretch] == [
        ("same", 1, "a = 1"),
        ("removed", 2, "b = 2"),
        ("added", 2, "# off[U+2028]b = 2[U+202E]"),
    ]
