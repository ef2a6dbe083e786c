"""Calls of PolicyService."""

from collections.abc import Iterable, Iterator, Mapping

from riskline.client._connection import Connection
from riskline.v1 import policy_pb2 as pb

# Addresses, or a reason for each address.
Entries = Iterable[str] | Mapping[str, str]


class PolicyCalls(Connection):
    def get_policy(self) -> pb.GetPolicyResponse:
        return self._call(self._policy.GetPolicy, pb.GetPolicyRequest())

    def apply_policy(self, toml: str) -> pb.ApplyPolicyResponse:
        return self._call(self._policy.ApplyPolicy, pb.ApplyPolicyRequest(policy=toml))

    def test_policy(self, toml: str, *, decisions: int = 0) -> pb.TestPolicyResponse:
        request = pb.TestPolicyRequest(policy=toml, decisions=decisions)
        return self._call(self._policy.TestPolicy, request)

    def import_list(
        self, name: str, kind: pb.ListKind.ValueType, entries: Entries, *, allow_empty: bool = False
    ) -> pb.ListChange:
        """Replaces every entry of the list."""
        request = pb.ImportListRequest(
            name=name, kind=kind, entries=entry_messages(entries), allow_empty=allow_empty
        )
        return self._call(self._policy.ImportList, request).change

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

    def list_entries(self, name: str) -> Iterator[pb.ListEntry]:
        for page in self._pages(self._policy.ListEntries, pb.ListEntriesRequest(name=name)):
            yield from page.entries


def entry_messages(entries: Entries) -> Iterator[pb.ListEntry]:
    reasons = entries if isinstance(entries, Mapping) else dict.fromkeys(entries, "")
    return (pb.ListEntry(address=address, reason=reason) for address, reason in reasons.items())
