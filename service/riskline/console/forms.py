"""What each form does. These run on the store's threads for writing."""

import hashlib
import json

from starlette.responses import RedirectResponse, Response

from riskline.console import queue_view
from riskline.console.pages import Pages
from riskline.console.rendering import address
from riskline.console.visitors import Visitor
from riskline.domain.cases import Case, CaseFilter, CaseState, Command
from riskline.domain.errors import ConflictError, InvalidInputError, quoted
from riskline.domain.roles import Role
from riskline.review import denials, rules

_DENIALS = "deny", "deny_anyway", "remove_denial", "remove_anyway"
_APPROVALS_SEARCHED = 200
_SETTLING = (rules.escalate, rules.resolve, rules.approve, rules.reopen, rules.uphold)
_RULES: dict[str, rules.Action] = {
    rule.__name__: rule
    for rule in (rules.claim, rules.renew, rules.release, rules.free, rules.comment, *_SETTLING)
}


class Forms:
    def __init__(self, pages: Pages) -> None:
        self._pages, self._desk = pages, pages.desk

    def next_case(self, visitor: Visitor, **told: str) -> Response:
        view = queue_view.read_view(visitor.request.query_params).without_search()
        command = _command(visitor, "next")._replace(case_id="", note="", lease_id="")
        if view.wanted.states == (CaseState.AWAITING_APPROVAL,):
            waiting = self._desk.queue(view.wanted, None, _APPROVALS_SEARCHED)
            others = (c for c in waiting if c.resolution and c.resolution.reviewer != command.actor)
            case = next(others, None)
        else:
            case = self._claim(view.wanted, command)
        return _see(
            view.link(f"/cases/{case.id}", **told)
            if case
            else view.link("/", **told, none_free="1")
        )

    def change(self, visitor: Visitor) -> Response:
        view = queue_view.read_view(visitor.request.query_params).without_search()
        action, _, verdict = visitor.form.get("action", "").partition(":")
        if action in _DENIALS:
            return self._deny(visitor, action) or _see(view.link(visitor.request.url.path))
        if (rule := _RULES.get(action)) is None:
            raise InvalidInputError(f"action is {quoted(action)}; give one of {', '.join(_RULES)}")
        if rule is rules.free and visitor.caller:
            visitor.caller.require(Role.ADMIN)
        command = _command(visitor, action)._replace(verdict=queue_view.read_verdict(verdict))
        if rule is rules.free:
            command = command._replace(lease_id=visitor.form.get("seen_lease_id", "none"))
        # The note is a draft for the verdict, and these only get the analyst there.
        keeps_draft = rule in (rules.claim, rules.renew)
        try:
            if rule in _SETTLING:
                command = command._replace(revision=_revision(visitor.form.get("revision", "")))
            case = self._desk.apply(rule, command._replace(note="") if keeps_draft else command)
        except (ConflictError, InvalidInputError) as refusal:
            return self._pages.case(visitor, refusal)
        if keeps_draft:
            return (
                self._pages.case(visitor) if command.note else _see(view.link(f"/cases/{case.id}"))
            )
        if rule is rules.resolve and command.lease_id:
            return self.next_case(visitor, previous=case.id, saved=case.id)
        if rule in (rules.release, rules.escalate, rules.approve):
            return _see(view.link("/", previous=case.id, saved=case.id))
        return _see(view.link(f"/cases/{case.id}", saved=case.id))

    def open_case(self, visitor: Visitor) -> Response:
        decision_id, command = visitor.request.path_params["decision_id"], _command(visitor, "open")
        case = self._desk.open(decision_id, command.actor, command.note)
        return _see(address(f"/cases/{case.id}", saved=f"decision {decision_id}"))

    def resolve_together(self, visitor: Visitor) -> Response:
        form, subject_id = visitor.form, visitor.request.query_params.get("id", "")
        verdict = queue_view.read_verdict(form.get("action", "").removeprefix("resolve:"))
        try:
            seen = {name[5:]: _revision(own) for name, own in form.items() if name[:5] == "case:"}
            self._desk.resolve_together(
                seen, _command(visitor, "together")._replace(verdict=verdict)
            )
        except (ConflictError, InvalidInputError) as refusal:
            return self._pages.subject(visitor, refusal)
        return _see(address("/subject", id=subject_id, saved=f"subject {subject_id}"))

    def _claim(self, view: CaseFilter, command: Command) -> Case | None:
        """A case that the analyst holds already comes first."""
        wanted = view._replace(states=(CaseState.OPEN,), holder="", verdict=None)
        held = self._desk.queue(wanted._replace(holder=command.actor), None, 1)
        free = wanted._replace(not_escalated_by=command.actor)
        return held[0] if held else self._desk.claim_next(free, command)

    def _deny(self, visitor: Visitor, action: str) -> Response | None:
        """The page with its refusal, if there is one."""
        assert visitor.caller
        visitor.caller.require(Role.ADMIN)
        try:
            revision = _revision(visitor.form.get("revision", ""))
            denials.apply(
                self._desk,
                _command(visitor, action)._replace(revision=revision),
                remove=action.startswith("remove"),
                confirmed=action.endswith("anyway"),
            )
        except (ConflictError, InvalidInputError) as refusal:
            return self._pages.case(visitor, refusal)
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


def _revision(text: str) -> int:
    if not (text.isdecimal() and len(text) < 10 and int(text)):
        raise InvalidInputError("the form does not say which revision you saw; send it again")
    return int(text)


def _see(place: str) -> Response:
    return RedirectResponse(place, 303)
