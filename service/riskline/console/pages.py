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
from riskline.domain.decisions import Decision, Inputs
from riskline.domain.errors import NotFoundError, RisklineError
from riskline.engines.base import Device, Runtime
from riskline.models.opener import Opener
from riskline.models.replay import Replayer
from riskline.review import evidence, labels, neighbourhood, subjects
from riskline.review.desk import ReviewDesk
from riskline.store.log import decisions


class Pages:
    def __init__(self, desk: ReviewDesk) -> None:
        self.desk, self._database = desk, desk.database
        # On one core, whatever serves callers, and one at a time: it may take a whole graph.
        self._replayer = Replayer(desk.database, Opener(Runtime.ONNX, Device.CPU, 1))
        self._one_replay = threading.Lock()

    def search(self, visitor: Visitor) -> Response:
        query = visitor.request.query_params
        text = query.get("q", "").strip()
        found = subjects.search(self._database, text, query.get("before", ""))
        named = subjects.named_by(self._database, text, found.decisions)
        return render(visitor, "search.html", text=text, found=found, subjects=named)

    def case(self, visitor: Visitor, problem: RisklineError | None = None) -> Response:
        found = evidence.recent(self._database, visitor.request.path_params["case_id"])
        own = [decision for decision, _ in found.decisions]
        lead = next(pair for pair in found.decisions if pair[0].id == found.case.lead.id)
        return render(
            visitor,
            "case.html",
            problem,
            **found._asdict(),
            **self._about(*lead),
            most_shown=evidence.DECISIONS_SHOWN,
            others=subjects.other_verdicts(self._database, [lead[0], *own]),
            view=queue_view.read_view(visitor.request.query_params),
            four_eyes=self.desk.settings.four_eyes,
            previous=case_just_left(self.desk, visitor),
        )

    def decision(self, visitor: Visitor) -> Response:
        decision_id = limits.check_text("id", visitor.request.path_params["decision_id"])
        decision, inputs = decisions.get(self._database, decision_id)
        outcome, case = self.desk.outcome(decision)
        about = self._about(decision, inputs)
        return render(visitor, "decision.html", **about, outcome=outcome, case=case)

    def subject(self, visitor: Visitor, problem: RisklineError | None = None) -> Response:
        query = visitor.request.query_params
        subject_id = query.get("id", "")
        known = subjects.look_up(self._database, subject_id, query.get("before", ""))
        return render(visitor, "subject.html", problem, subject_id=subject_id, **known._asdict())

    def case_export(self, visitor: Visitor) -> Response:
        case_id = visitor.request.path_params["case_id"]
        # The export comes first, so only an id of our own making reaches the header.
        return _spooled(partial(evidence.export, self._database, case_id), f"case-{case_id}.json")

    def subject_export(self, visitor: Visitor) -> Response:
        subject_id = visitor.request.query_params.get("id", "")
        return _spooled(partial(subjects.export, self._database, subject_id), "subject.json")

    def subject_report(self, visitor: Visitor) -> Response:
        def fill(file: IO[bytes]) -> None:
            with self._database.read() as connection:
                content = subjects.document(connection, visitor.request.query_params.get("id", ""))
                write("report.html", content, file)

        return _spooled(fill)

    def _about(self, decision: Decision, inputs: Inputs) -> dict[str, Any]:
        """What decision_facts.html shows."""
        explained = decision
        if not decision.score.sweep:
            with self._one_replay:
                _, explained = self._replayer.replay(decision.id, explain=True)
        return {
            "decision": decision,
            "inputs": inputs,
            "explained": explained.score,
            "today": subjects.address_today(self._database, decision),
            "withdrawn": self.desk.is_withdrawn(decision),
            "late_label": labels.of_decision(self._database, decision.id),
            "levels": neighbourhood.around(self._database, decision, inputs.transaction.parent_ids),
        }


def case_just_left(desk: ReviewDesk, visitor: Visitor) -> Case | None:
    """As the store has it: an address cannot put words on the page."""
    case_id = visitor.request.query_params.get("previous")
    try:
        return desk.case(case_id) if case_id else None
    except NotFoundError:
        return None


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
