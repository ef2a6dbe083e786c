"""What each page shows. These run off the event loop."""

import tempfile
import threading
from collections.abc import Callable
from functools import partial
from typing import IO, Any

from starlette.responses import Response, StreamingResponse

from riskline.console import queue_view
from riskline.console.rendering import render, write
from riskline.console.visitors import Visitor
from riskline.domain import limits
from riskline.domain.cases import Case
from riskline.domain.errors import RisklineError
from riskline.engines.base import Device, Runtime
from riskline.models.opener import Opener
from riskline.models.replay import Replayer
from riskline.review import case_account, denials, evidence, neighbourhood, search, subject_account
from riskline.review.case_account import DecisionAccount
from riskline.review.desk import ReviewDesk
from riskline.review.subject_account import SubjectAccount
from riskline.store.cases import queue
from riskline.store.log import decisions


class Pages:
    def __init__(self, desk: ReviewDesk) -> None:
        self.desk, self._database = desk, desk.database
        # On one core, whatever serves callers, and one at a time: it may take a whole graph.
        self._replayer = Replayer(desk.database, Opener(Runtime.ONNX, Device.CPU, 1))
        self._one_replay = threading.Lock()

    def search(self, visitor: Visitor) -> Response:
        query = visitor.request.query_params
        text = query.get("q", "")
        with self._database.read() as connection:
            found = search.search(connection, text, query.get("before", ""))
            named = search.named_by(connection, text, found.decisions)
        return render(visitor, "search.html", text=text.strip(), found=found, subjects=named)

    def case(self, visitor: Visitor, problem: RisklineError | None = None) -> Response:
        with self._database.read() as connection:
            account = case_account.of_case(connection, visitor.request.path_params["case_id"])
        return render(
            visitor,
            "case.html",
            problem,
            **account._asdict(),
            **self._of_the_model(account.lead),
            most_shown=case_account.DECISIONS_SHOWN,
            view=queue_view.read_view(visitor.request.query_params),
            four_eyes=self.desk.settings.four_eyes,
            confirming=isinstance(problem, denials.NeedsConfirmingError),
            previous=case_just_left(self.desk, visitor),
        )

    def decision(self, visitor: Visitor) -> Response:
        decision_id = limits.check_text("id", visitor.request.path_params["decision_id"])
        decision, _ = decisions.get(self._database, decision_id)
        with self._database.read() as connection:
            lead, case = case_account.of_decision(connection, decision)
        return render(visitor, "decision.html", lead=lead, case=case, **self._of_the_model(lead))

    def subject(self, visitor: Visitor, problem: RisklineError | None = None) -> Response:
        query = visitor.request.query_params
        with self._database.read() as connection:
            account = subject_account.of_subject(
                connection, query.get("id", ""), query.get("before", "")
            )
        return render(visitor, "subject.html", problem, account=account, ticked=visitor.form)

    def case_export(self, visitor: Visitor) -> Response:
        case_id = visitor.request.path_params["case_id"]
        export = partial(evidence.export_case, self._database, case_id, _name(visitor))
        # The export comes first, so only an id of our own making reaches the header.
        return _spooled(export, f"case-{case_id}.json")

    def subject_export(self, visitor: Visitor) -> Response:
        subject_id = visitor.request.query_params.get("id", "")
        export = partial(evidence.export_subject, self._database, subject_id, _name(visitor))
        return _spooled(export, "subject.json")

    def subject_report(self, visitor: Visitor) -> Response:
        subject_id = visitor.request.query_params.get("id", "")
        narrative, author = visitor.form.get("narrative", "").strip(), _name(visitor)

        def fill(file: IO[bytes]) -> None:
            def print_it(account: SubjectAccount, document: evidence.Document) -> None:
                given = {"account": account, "narrative": narrative, "author": author}
                write("report.html", document | given, file)

            evidence.report_on(self._database, subject_id, author, narrative, print_it)

        return _spooled(fill)

    def _of_the_model(self, lead: DecisionAccount) -> dict[str, Any]:
        explained = decision = lead.decision
        if not decision.score.sweep:
            with self._one_replay:
                _, explained = self._replayer.replay(decision.id, explain=True)
        parent_ids = lead.inputs.transaction.parent_ids
        return {
            "explained": explained.score,
            "levels": neighbourhood.around(self._database, decision, parent_ids),
        }


def case_just_left(desk: ReviewDesk, visitor: Visitor) -> tuple[Case, denials.Offer | None] | None:
    """As the store has it: an address cannot put words on the page."""
    case_id = limits.check_text("previous", visitor.request.query_params.get("previous", ""))
    with desk.database.read() as connection:
        found = queue.among(connection, [case_id]) if case_id else []
        return next(((case, denials.offer_now(connection, case)) for case in found), None)


def _name(visitor: Visitor) -> str:
    assert visitor.caller
    return visitor.caller.name


def _spooled(fill: Callable[[IO[bytes]], None], name: str = "") -> Response:
    """Through a file, so that a slow reader holds no snapshot. Without a name it is a page."""
    file = tempfile.TemporaryFile()  # noqa: SIM115
    try:
        fill(file)
    except BaseException:
        file.close()
        raise
    file.seek(0)
    pieces = iter(lambda: file.read(1 << 16), b"")
    if name:
        return StreamingResponse(pieces, 200, as_download(name), "application/json")
    return StreamingResponse(pieces, media_type="text/html")


def as_download(name: str) -> dict[str, str]:
    return {"content-disposition": f'attachment; filename="{name}"'}
