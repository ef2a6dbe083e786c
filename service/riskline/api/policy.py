"""PolicyService."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from functools import partial

from riskline.api import list_messages, replies, requests
from riskline.api.calls import Gate, Servicer, unary
from riskline.api.paging import read_page
from riskline.api.parts import Parts
from riskline.domain import addresses, ids, limits
from riskline.domain.cases import SECOND
from riskline.domain.decisions import Route
from riskline.domain.errors import InvalidInputError, NotFoundError, quoted
from riskline.domain.messages import read_time
from riskline.domain.policy import ListKind
from riskline.domain.roles import READERS, Caller, Role
from riskline.routing import changes, list_urls, policy
from riskline.routing.trial import LONGEST_TRIAL, USUAL_TRIAL, try_policy
from riskline.store import proposals
from riskline.store.backends.database import Connection
from riskline.store.ledger import backlog, list_history, list_sources, policies
from riskline.v1 import policy_pb2 as pb

# A caller's clock may be this far ahead.
_CLOCK_SECONDS = 60


class PolicyServicer(Servicer):
    def __init__(self, gate: Gate, parts: Parts) -> None:
        super().__init__(gate)
        self._database, self._author = parts.database, parts.author
        self._features = changes.rule_features(
            slot.schema.names for slot in parts.registry.slots.values()
        )

    @unary(*READERS)
    async def GetPolicy(self, request: pb.GetPolicyRequest, caller: Caller) -> pb.GetPolicyResponse:
        time = _past_time(request)
        if request.version and time is not None:
            raise InvalidInputError("give a version or a time, not both")
        if request.version or time is not None:
            return await asyncio.to_thread(self._earlier_policy, request.version, time)
        return await asyncio.to_thread(self._in_force, caller)

    @unary(*READERS)
    async def GetLists(self, request: pb.GetListsRequest, caller: Caller) -> pb.GetListsResponse:
        time = _past_time(request)

        def read() -> pb.GetListsResponse:
            with self._database.read() as connection:
                if time is None:
                    return pb.GetListsResponse(lists=_present_lists(connection, caller))
                earlier = list_history.lists_at(connection, time).values()
            return pb.GetListsResponse(lists=map(list_messages.address_list, earlier))

        return await asyncio.to_thread(read)

    @unary(Role.ADMIN)
    async def ApplyPolicy(
        self, request: pb.ApplyPolicyRequest, caller: Caller
    ) -> pb.ApplyPolicyResponse:
        author = self._author(caller, request.request_id)
        version, rules = await self._database.changing(
            changes.apply_policy, self._database, request.policy, self._features, author
        )
        return pb.ApplyPolicyResponse(version=version, rules=rules)

    @unary(Role.ADMIN)
    async def TestPolicy(self, request: pb.TestPolicyRequest, _: Caller) -> pb.TestPolicyResponse:
        if not 0 <= request.decisions <= LONGEST_TRIAL:
            raise InvalidInputError(f"decisions must be from 1 to {LONGEST_TRIAL:,}")
        tried, count = (
            policy.parse(request.policy, self._features),
            request.decisions or USUAL_TRIAL,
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
        entries = await asyncio.to_thread(list_messages.read_import, request)
        kind = requests.read_choice(request, "kind", ListKind)
        author = self._author(caller, request.request_id)
        replace = partial(changes.import_list, drop_urls=request.drop_urls)
        change = await self._database.changing(
            replace, self._database, request.name, kind, entries, author
        )
        return pb.ImportListResponse(change=list_messages.list_change(change))

    @unary(Role.ADMIN)
    async def SetListUrls(
        self, request: pb.SetListUrlsRequest, caller: Caller
    ) -> pb.SetListUrlsResponse:
        change = await list_urls.set_urls(
            self._database,
            request.name,
            requests.read_choice(request, "kind", ListKind),
            list_messages.read_source(request),
            self._author(caller, request.request_id),
            allow_shrink=request.allow_shrink,
        )
        return pb.SetListUrlsResponse(change=list_messages.list_change(change))

    @unary(Role.ADMIN)
    async def ChangeList(
        self, request: pb.ChangeListRequest, caller: Caller
    ) -> pb.ChangeListResponse:
        requests.count_rows("add and remove", len(request.add) + len(request.remove))
        add = list_messages.read_entries("add", request.add)
        remove = [
            addresses.key(limits.check_text("remove", text.strip())) for text in request.remove
        ]
        kind = requests.read_choice(request, "kind", ListKind)
        author = self._author(caller, request.request_id)
        change = await self._database.changing(
            changes.change_list, self._database, request.name, kind, add, remove, author
        )
        return pb.ChangeListResponse(change=list_messages.list_change(change))

    @unary(*READERS)
    async def ListEntries(
        self, request: pb.ListEntriesRequest, _: Caller
    ) -> pb.ListEntriesResponse:
        name, time = request.name, _past_time(request)

        def fetch(last: str, limit: int) -> Iterator[tuple[pb.ListEntry, str]]:
            after = bytes.fromhex(last).decode()
            with self._database.read() as connection:
                if name not in policies.every_list(connection):
                    raise NotFoundError(f"there is no list {quoted(name)}")
                if time is None:
                    found = policies.entries(connection, name, after, limit)
                elif after or name in list_history.lists_at(connection, time):
                    version = list_history.lists_version_at(connection, time)
                    found = list_history.entries_at(connection, name, version, after, limit)
                else:
                    raise NotFoundError(f"list {name} had not been made then; give a later time")
            for key, entry in found.items():
                yield list_messages.entry(entry), key.encode().hex()

        page, token = await read_page(request, name if time is None else (name, time), fetch)
        return pb.ListEntriesResponse(entries=page, next_page_token=token)

    def _in_force(self, caller: Caller) -> pb.GetPolicyResponse:
        with self._database.read() as connection:
            reply = _policy(connection, policies.versions(connection).policy)
            reply.lists.extend(_present_lists(connection, caller))
            reply.proposals.extend(map(list_messages.proposal, proposals.waiting(connection)))
            reply.pending_addresses = backlog.pending(connection)
        return reply

    def _earlier_policy(self, version: int, time: int | None) -> pb.GetPolicyResponse:
        with self._database.read() as connection:
            if time is not None:
                return _policy(connection, list_history.policy_version_at(connection, time))
            if not 0 < version <= (newest := policies.versions(connection).policy):
                known = f"give from 1 to {newest}" if newest else "none has been applied"
                raise NotFoundError(f"there is no policy version {version}; {known}")
            return _policy(connection, version)


def _policy(connection: Connection, version: int) -> pb.GetPolicyResponse:
    return pb.GetPolicyResponse(
        policy=policies.text_of(connection, version),
        version=version,
        apply_time=replies.timestamp(list_history.policy_apply_time(connection, version)),
    )


def _present_lists(connection: Connection, caller: Caller) -> list[pb.AddressList]:
    downloads = list_sources.every(connection)
    return [
        list_messages.address_list(own, downloads.get(name), with_urls=caller.role is Role.ADMIN)
        for name, own in policies.every_list(connection).items()
    ]


def _past_time(request: object) -> int | None:
    time = read_time(request, "time")
    if time is not None and time > ids.now() + _CLOCK_SECONDS * SECOND:
        raise InvalidInputError("the time is in the future; give a past one, in UTC or with a zone")
    return time


def _route_counts(counts: Counter[Route]) -> pb.RouteCounts:
    return pb.RouteCounts(
        clear=counts[Route.CLEAR], flag=counts[Route.FLAG], review=counts[Route.REVIEW]
    )
