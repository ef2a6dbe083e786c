"""What each page shows, and what each form does. These run off the event loop."""

import hashlib
import json
import tempfile

from starlette.responses import RedirectResponse, Response, StreamingResponse

from riskline.console import queue_view
from riskline.console.rendering import render
from riskline.console.visitors import Visitor
from riskline.domain.cases import Case, CaseFilter, CaseState, Command
from riskline.domain.errors import (
    ConflictError,
    InvalidInputError,
    NotFoundError,
    RisklineError,
    quoted,
)
from riskline.review import evidence, neighbourhood, overview, rules
from riskline.review.desk import ReviewDesk

_PAGE_ROWS = 50
_MOST_COUNTED = 10_000
_TREND_DAYS = 14
_RULES: dict[str, rules.Rule] = {
    rule.__name__: rule
    for rule in (
        *(rules.claim, rules.renew, rules.release, rules.comment),
        *(rules.escalate, rules.resolve, rules.approve, rules.reopen),
    )
}


class Pages:
    def __init__(self, desk: ReviewDesk, models: list[str]) -> None:
        self._desk, self._database, self._models = desk, desk.database, models

    def queue(self, visitor: Visitor) -> Response:
        query = visitor.request.query_params
        view, after = queue_view.read_view(query), queue_view.read_position(query.get("after", ""))
        cases = self._desk.queue(view.wanted, after, _PAGE_ROWS + 1)
        return render(
            visitor,
            "queue.html",
            view=view,
            cases=cases[:_PAGE_ROWS],
            more=len(cases) > _PAGE_ROWS,
            paged=after is not None,
            models=self._models,
            waiting=self._count(CaseState.OPEN),
            awaiting=self._count(CaseState.AWAITING_APPROVAL),
            four_eyes=self._desk.policy.four_eyes,
            previous=self._previous(visitor),
            none_free="none_free" in query,
        )

    def queue_csv(self, visitor: Visitor) -> Response:
        wanted = queue_view.read_view(visitor.request.query_params).wanted
        rows = queue_view.as_csv(self._desk, wanted)
        return StreamingResponse(rows, media_type="text/csv", headers=_download("cases.csv"))

    def overview(self, visitor: Visitor) -> Response:
        return render(
            visitor,
            "overview.html",
            models=overview.by_model(self._database, self._models),
            days=overview.recent_days(self._database, _TREND_DAYS),
            window_days=overview.WINDOW_DAYS,
            audit_share=self._desk.policy.audit_share,
        )

    def case(self, visitor: Visitor, problem: RisklineError | None = None) -> Response:
        found = evidence.recent(self._database, visitor.request.path_params["case_id"])
        return render(
            visitor,
            "case.html",
            problem,
            case=found.case,
            history=found.history,
            inputs=found.decisions[0][1],
            view=queue_view.read_view(visitor.request.query_params),
            levels=neighbourhood.around(
                self._database, found.case.decision, found.decisions[0][1].transaction.parent_ids
            ),
            four_eyes=self._desk.policy.four_eyes,
            previous=self._previous(visitor),
            draft=visitor.form.get("note", ""),
        )

    def evidence(self, visitor: Visitor) -> Response:
        case_id = visitor.request.path_params["case_id"]
        # The export comes first, so only an id of our own making reaches the header.
        file = tempfile.TemporaryFile()  # noqa: SIM115
        evidence.export(self._database, case_id, file)
        file.seek(0)
        pieces = iter(lambda: file.read(1 << 16), b"")
        return StreamingResponse(pieces, 200, _download(f"case-{case_id}.json"), "application/json")

    def next_case(self, visitor: Visitor, previous: str = "") -> Response:
        view = queue_view.read_view(visitor.request.query_params)
        command = _command(visitor, "next")._replace(case_id="", note="", lease_id="", verdict=None)
        wanted = view.wanted._replace(states=(CaseState.OPEN,), holder="", verdict=None)
        held = self._desk.queue(wanted._replace(holder=command.actor), None, 1)
        if case := held[0] if held else self._desk.claim_next(wanted, command):
            return _see(view.link(f"/cases/{case.id}", previous=previous))
        return _see(view.link("/", previous=previous, none_free="1"))

    def change(self, visitor: Visitor) -> Response:
        view = queue_view.read_view(visitor.request.query_params)
        action, _, verdict = visitor.form.get("action", "").partition(":")
        if action not in _RULES:
            raise InvalidInputError(f"action is {quoted(action)}; give one of {', '.join(_RULES)}")
        command = _command(visitor, action)._replace(verdict=queue_view.read_verdict(verdict))
        # The note is a draft for the verdict, and these two only get the analyst there.
        keeps_draft = action in ("claim", "renew")
        try:
            case = self._desk.apply(
                _RULES[action], command._replace(note="") if keeps_draft else command
            )
        except (ConflictError, InvalidInputError) as refusal:
            return self.case(visitor, refusal)
        if keeps_draft and command.note:
            return self.case(visitor)
        if action == "resolve" and command.lease_id:
            return self.next_case(visitor, previous=case.id)
        if action in ("release", "escalate", "approve"):
            return _see(view.link("/", previous=case.id))
        return _see(view.link(f"/cases/{case.id}"))

    def _count(self, state: CaseState) -> str:
        count = self._desk.count(CaseFilter((state,)), _MOST_COUNTED)
        return f"{count:,}{'+' * (count == _MOST_COUNTED)}"

    def _previous(self, visitor: Visitor) -> Case | None:
        """The case just left, as the store has it: an address cannot put words on the page."""
        case_id = visitor.request.query_params.get("previous")
        try:
            return self._desk.case(case_id) if case_id else None
        except NotFoundError:
            return None


def _command(visitor: Visitor, action: str) -> Command:
    assert visitor.caller
    form, path = visitor.form, visitor.request.url.path
    # The same form sent twice, as by a double click, is one request.
    sent = hashlib.sha256(json.dumps([action, path, form]).encode()).hexdigest()
    return Command(
        visitor.request.path_params.get("case_id", ""),
        visitor.caller.name,
        f"console-{sent}" if form.get("nonce") else "",
        form.get("note", ""),
        form.get("lease_id", ""),
    )


def _see(address: str) -> Response:
    return RedirectResponse(address, 303)


def _download(name: str) -> dict[str, str]:
    return {"content-disposition": f'attachment; filename="{name}"'}
