"""PolicyService."""

import asyncio
from collections import Counter
from collections.abc import Iterator

from riskline.api import replies, requests
from riskline.api.calls import Gate, Servicer, unary
from riskline.api.paging import read_page
from riskline.api.parts import Parts
from riskline.domain import addresses, limits
from riskline.domain.decisions import Route
from riskline.domain.errors import InvalidInputError, NotFoundError, quoted
from riskline.domain.policy import ListKind
from riskline.domain.roles import READERS, Author, Caller, Role
from riskline.routing import changes, policy
from riskline.routing.trial import try_policy
from riskline.store.ledger import backlog, policies
from riskline.v1 import policy_pb2 as pb

_USUAL_TRIAL, _LONGEST_TRIAL = 100_000, 1_000_000


class PolicyServicer(Servicer):
    def __init__(self, gate: Gate, parts: Parts) -> None:
        super().__init__(gate)
        self._database = parts.database
        self._features = {
            name for slot in parts.registry.slots.values() for name in slot.schema.names
        }

    @unary(*READERS)
    async def GetPolicy(self, request: pb.GetPolicyRequest, _: Caller) -> pb.GetPolicyResponse:
        return await asyncio.to_thread(self._in_force)

    @unary(Role.ADMIN)
    async def ApplyPolicy(
        self, request: pb.ApplyPolicyRequest, caller: Caller
    ) -> pb.ApplyPolicyResponse:
        author = Author(caller.name, request.request_id)
        version, rules = await self._database.changing(
            changes.apply_policy, self._database, request.policy, self._features, author
        )
        return pb.ApplyPolicyResponse(version=version, rules=rules)

    @unary(Role.ADMIN)
    async def TestPolicy(self, request: pb.TestPolicyRequest, _: Caller) -> pb.TestPolicyResponse:
        if not 0 <= request.decisions <= _LONGEST_TRIAL:
            raise InvalidInputError(f"decisions must be from 1 to {_LONGEST_TRIAL:,}")
        tried, count = (
            policy.parse(request.policy, self._features),
            request.decisions or _USUAL_TRIAL,
        )
        trial = await asyncio.to_thread(try_policy, self._database, tried, count)
        return pb.TestPolicyResponse(
            before=_route_counts(trial.before),
            after=_route_counts(trial.after),
            rules=[
                pb.RuleCount(name=name, routed=trial.routed[name], changed=trial.changed[name])
                for name in (rule.name for rule in tried.rules)
            ],
            warnings=trial.warnings,
        )

    @unary(Role.ADMIN)
    async def ImportList(
        self, request: pb.ImportListRequest, caller: Caller
    ) -> pb.ImportListResponse:
        entries = await asyncio.to_thread(requests.read_import, request)
        kind = requests.read_choice(request, "kind", ListKind)
        author = Author(caller.name, request.request_id)
        change = await self._database.changing(
            changes.import_list, self._database, request.name, kind, entries, author
        )
        return pb.ImportListResponse(change=replies.list_change(change))

    @unary(Role.ADMIN)
    async def ChangeList(
        self, request: pb.ChangeListRequest, caller: Caller
    ) -> pb.ChangeListResponse:
        requests.count_rows("add and remove", len(request.add) + len(request.remove))
        add = requests.read_entries("add", request.add)
        remove = [
            addresses.key(limits.check_text("remove", text.strip())) for text in request.remove
        ]
        kind = requests.read_choice(request, "kind", ListKind)
        author = Author(caller.name, request.request_id)
        change = await self._database.changing(
            changes.change_list, self._database, request.name, kind, add, remove, author
        )
        return pb.ChangeListResponse(change=replies.list_change(change))

    @unary(*READERS)
    async def ListEntries(
        self, request: pb.ListEntriesRequest, _: Caller
    ) -> pb.ListEntriesResponse:
        def fetch(last: str, limit: int) -> Iterator[tuple[pb.ListEntry, str]]:
            with self._database.read() as connection:
                if request.name not in policies.every_list(connection):
                    raise NotFoundError(f"there is no list {quoted(request.name)}")
                found = policies.entries(
                    connection, request.name, bytes.fromhex(last).decode(), limit
                )
            for key, entry in found.items():
                yield pb.ListEntry(address=entry.written, reason=entry.reason), key.encode().hex()

        page, token = await read_page(request, request.name, fetch)
        return pb.ListEntriesResponse(entries=page, next_page_token=token)

    def _in_force(self) -> pb.GetPolicyResponse:
        with self._database.read() as connection:
            version = policies.versions(connection).policy
            return pb.GetPolicyResponse(
                policy=policies.text_of(connection, version),
                version=version,
                lists=map(replies.address_list, policies.every_list(connection).values()),
                pending_addresses=backlog.pending(connection),
            )


def _route_counts(counts: Counter[Route]) -> pb.RouteCounts:
    return pb.RouteCounts(
        clear=counts[Route.CLEAR], flag=counts[Route.FLAG], review=counts[Route.REVIEW]
    )
