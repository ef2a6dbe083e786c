"""The pages of the lists and the policy."""

import asyncio

from starlette.responses import Response
from starlette.routing import Route

from riskline.console.governance.list_editor import ListEditor
from riskline.console.governance.list_pages import ListPages
from riskline.console.governance.policy_pages import PolicyPages
from riskline.console.governance.proposal_pages import ProposalPages
from riskline.console.guard import Guard
from riskline.console.visitors import Visitor
from riskline.domain.roles import Role
from riskline.models.registry import Registry
from riskline.review.desk import ReviewDesk
from riskline.routing.changes import rule_features


def routes(guard: Guard, desk: ReviewDesk, registry: Registry) -> list[Route]:
    database, four_eyes = desk.database, desk.settings.four_eyes
    features = rule_features(slot.schema.names for slot in registry.slots.values())
    lists, editor = ListPages(database), ListEditor(database, four_eyes=four_eyes)
    policy = PolicyPages(database, features, four_eyes=four_eyes)
    proposals = ProposalPages(database, features)

    async def test_or_apply(visitor: Visitor) -> Response:
        if visitor.form.get("action") == "apply":
            return await database.changing(policy.apply, visitor)
        return await asyncio.to_thread(policy.test, visitor)

    return [
        guard.shows("/lists", lists.every),
        guard.shows("/lists/{name}", lists.one),
        guard.shows("/edit/list", editor.show),
        guard.takes("/edit/list", editor.take, Role.ADMIN),
        guard.shows("/policy", policy.show),
        guard.shows("/edit/policy", policy.edit),
        guard.takes_slowly("/edit/policy", test_or_apply, Role.ADMIN),
        guard.shows("/proposals/{digest}", proposals.show),
        guard.takes_slowly("/proposals/{digest}", proposals.answer, Role.ADMIN),
    ]
