"""The policy's versions, and its editor. Every refusal shows the text as it was sent."""

from collections.abc import Collection
from typing import Any

from starlette.responses import RedirectResponse, Response

from riskline.console.governance import comparing, fields
from riskline.console.governance.showing import show
from riskline.console.visitors import Visitor
from riskline.domain import limits
from riskline.domain.errors import NotFoundError, RisklineError
from riskline.domain.policy import ProposedPolicy
from riskline.routing import changes
from riskline.routing.list_edits import check_version
from riskline.routing.policy import parse
from riskline.routing.trial import USUAL_TRIAL, try_policy
from riskline.store import proposals
from riskline.store.backends.database import Database
from riskline.store.ledger import list_reading, policies
from riskline.store.proposals import AwaitsApprovalError


class PolicyPages:
    def __init__(self, database: Database, features: Collection[str], *, four_eyes: bool) -> None:
        self._database, self._features, self._four_eyes = database, features, four_eyes

    def show(self, visitor: Visitor) -> Response:
        with self._database.read() as connection:
            newest = policies.versions(connection).policy
            version = _known(fields.version(visitor.request.query_params, newest), newest)
            text, before = (policies.text_of(connection, own) for own in (version, version - 1))
            versions = list_reading.versions(connection, None, version, fields.VERSIONS_SHOWN + 1)
            waiting = proposals.waiting(connection)
        return show(
            visitor,
            "policy.html",
            version=version,
            newest=newest,
            policy_text=text,
            changes=comparing.diff(before, text),
            versions=versions,
            versions_shown=fields.VERSIONS_SHOWN,
            waiting=waiting,
        )

    def edit(self, visitor: Visitor) -> Response:
        """It starts from the version in force, an earlier one, or a proposal."""
        fields.admin_name(visitor)
        query = visitor.request.query_params
        with self._database.read() as connection:
            newest = policies.versions(connection).policy
            text = policies.text_of(connection, _known(fields.version(query, newest), newest))
            if digest := limits.check_text("proposal", query.get("proposal", "")):
                _, proposed = proposals.find(connection, digest)
                if not isinstance(proposed, ProposedPolicy):
                    raise NotFoundError("that proposal is not of a policy")
                text = proposed.text
        return self._editor(visitor, text, newest)

    def test(self, visitor: Visitor) -> Response:
        text, seen = visitor.form.get("policy", ""), fields.version(visitor.form)
        try:
            with self._database.read() as connection:
                check_version("the policy", seen, policies.versions(connection).policy)
            policy = parse(text, self._features)
            trial = try_policy(self._database, policy, USUAL_TRIAL)
        except RisklineError as refusal:
            return self._editor(visitor, text, None, refusal)
        return self._editor(visitor, text, seen, trial=trial, rules=policy.rules)

    def apply(self, visitor: Visitor) -> Response:
        text, seen = visitor.form.get("policy", ""), fields.version(visitor.form)
        author = fields.author(visitor, four_eyes=self._four_eyes)
        try:
            version, _ = changes.apply_policy(
                self._database, text, self._features, author, seen_version=seen
            )
        except AwaitsApprovalError as waiting:
            return RedirectResponse(f"/proposals/{waiting.digest}", 303)
        except RisklineError as refusal:
            return self._editor(visitor, text, None, refusal)
        return RedirectResponse(f"/policy?done={'nothing' if version == seen else 'applied'}", 303)

    def _editor(
        self,
        visitor: Visitor,
        text: str,
        version: int | None,
        refusal: RisklineError | None = None,
        **tried: Any,
    ) -> Response:
        """The text is compared with `version`, or else the newest, and can replace only that."""
        with self._database.read() as connection:
            if version is None:
                version = policies.versions(connection).policy
            in_force = policies.text_of(connection, version)
        return show(
            visitor,
            "policy_editor.html",
            refusal,
            version=version,
            policy_text=text,
            changes=comparing.diff(in_force, text),
            four_eyes=self._four_eyes,
            **tried,
        )


def _known(version: int, newest: int) -> int:
    if version > newest:
        raise NotFoundError(f"there is no policy version {version}; the newest is {newest}")
    return version
