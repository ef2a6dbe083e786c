"""The digest of what one version changed in a list. docs/audit-log.md gives its form."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from riskline.domain.policy import AddressList

_encode = msgspec.json.Encoder().encode


class Digest:
    """Takes rows of `listed`, by rising key."""

    def __init__(
        self, begun: Iterable[Sequence[Any]] = (), ended: Iterable[Sequence[Any]] = ()
    ) -> None:
        self._begun, self._ended = hashlib.sha256(), hashlib.sha256()
        for row in begun:
            self.begin(row)
        for row in ended:
            self.end(row)

    def begin(self, row: Sequence[Any]) -> None:
        self._begun.update(_encode(row))

    def end(self, row: Sequence[Any]) -> None:
        self._ended.update(_encode(row))

    def hex(self) -> str:
        return hashlib.sha256(self._begun.digest() + self._ended.digest()).hexdigest()


def sealed_details(own: AddressList, digest: Digest) -> dict[str, Any]:
    """What the event of this version of a list holds."""
    return {
        "list": own.name,
        "kind": str(own.kind),
        "version": own.version,
        "size": own.size,
        "imported": own.imported,
        "sha256": digest.hex(),
    }
