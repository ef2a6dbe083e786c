"""Calls of PolicyService."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime

from riskline.client._connection import Connection
from riskline.client._scoring import timestamp
from riskline.v1 import policy_pb2 as pb

# Addresses or whole entries, or a reason for each address.
Entries = Iterable[str | pb.ListEntry] | Mapping[str, str]


class PolicyCalls(Connection):
    def get_policy(self, *, version: int = 0, at: datetime | None = None) -> pb.GetPolicyResponse:
        """With `version` or `at`, only that policy."""
        request = pb.GetPolicyRequest(version=version, time=timestamp("at", at))
        return self._call(self._policy.GetPolicy, request)

    def get_lists(self, *, at: datetime | None = None) -> list[pb.AddressList]:
        request = pb.GetListsRequest(time=timestamp("at", at))
        return list(self._call(self._policy.GetLists, request).lists)

    def apply_policy(self, toml: str) -> pb.ApplyPolicyResponse:
        return self._call(self._policy.ApplyPolicy, pb.ApplyPolicyRequest(policy=toml))

    def test_policy(self, toml: str, *, decisions: int = 0) -> pb.TestPolicyResponse:
        request = pb.TestPolicyRequest(policy=toml, decisions=decisions)
        return self._call(self._policy.TestPolicy, request)

    def import_list(
        self,
        name: str,
        kind: pb.ListKind.ValueType,
        entries: Entries,
        *,
        allow_empty: bool = False,
        drop_urls: bool = False,
    ) -> pb.ListChange:
        """Replaces every entry of the list."""
        request = pb.ImportListRequest(
            name=name,
            kind=kind,
            entries=entry_messages(entries),
            allow_empty=allow_empty,
            drop_urls=drop_urls,
        )
        return self._call(self._policy.ImportList, request).change

    def set_list_urls(
        self,
        name: str,
        kind: pb.ListKind.ValueType,
        urls: Iterable[str],
        *,
        category: str = "",
        interval_seconds: int = 0,
        allow_shrink: bool = False,
    ) -> pb.ListChange:
        """The service downloads them before it answers, so give the client a long `timeout`."""
        request = pb.SetListUrlsRequest(
            name=name,
            kind=kind,
            urls=urls,
            category=category,
            interval_seconds=interval_seconds,
            allow_shrink=allow_shrink,
        )
        return self._call(self._policy.SetListUrls, request).change

    def change_list(
        self,
        name: str,
        *,
        add: Entries = (),
        remove: Iterable[str] = (),
        kind: pb.ListKind.ValueType = pb.LIST_KIND_UNSPECIFIED,
    ) -> pb.ListChange:
        request = pb.ChangeListRequest(name=name, kind=kind, add=entry_messages(add), remove=remove)
        return self._call(self._policy.ChangeList, request).change

    def list_entries(self, name: str, *, at: datetime | None = None) -> Iterator[pb.ListEntry]:
        request = pb.ListEntriesRequest(name=name, time=timestamp("at", at))
        for page in self._pages(self._policy.ListEntries, request):
            yield from page.entries


def entry_messages(entries: Entries) -> Iterator[pb.ListEntry]:
    if isinstance(entries, Mapping):
        return (pb.ListEntry(address=address, reason=reason) for address, reason in entries.items())
    return (pb.ListEntry(address=one) if isinstance(one, str) else one for one in entries)
