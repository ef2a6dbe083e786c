"""How a customer's id is known in other text, and what takes its place."""

import re
import secrets

from riskline.domain import addresses
from riskline.domain.decisions import Decision

_FEWEST_TELLING_CHARACTERS = 6
# The service names a withdrawal by a hash of its customer and of what the decision keeps.
_HASHED_NAME = re.compile(r"withdrawal-[0-9a-f]{32}")
_NAME = re.compile(r"[\w.:@/-]*\w")
_ADDRESS = re.compile(r"0x[0-9a-f]{40}")


class Customer:
    def __init__(self, text: str) -> None:
        self.key = addresses.key(text)
        self.spellings = addresses.spellings(text.strip())
        self.is_address = bool(_ADDRESS.fullmatch(self.key) or addresses.lenient(self.key).chain)
        # In others' text, a number or a short word may mean anything, and an address is public.
        self.is_telling = (
            len(self.key) >= _FEWEST_TELLING_CHARACTERS
            and not self.key.isdecimal()
            and not self.is_address
        )
        self.stand_in = _stand_in()
        # The transaction ids that gave the customer away, and their new ones.
        self.renamed: dict[str, str] = {}
        any_spelling = "|".join(map(re.escape, self.spellings))
        # Ids that only start or end with it, such as "ann-2" for "ann", are other people's.
        self._word = re.compile(rf"(?<!\w)(?<!\w[-.@])(?:{any_spelling})(?![-.@]?\w)")
        self._part = re.compile(rf"(?<![^\W_])(?:{any_spelling})(?![^\W_])")

    def is_(self, text: str | None) -> bool:
        return addresses.key(text or "") == self.key

    def owns(self, decision: Decision) -> bool:
        return self.is_(decision.subject_id or decision.transaction_id)

    def is_in(self, text: str | None) -> bool:
        return bool(self._word.search(text or ""))

    def is_part_of(self, name: str | None) -> bool:
        return bool(self._part.search(name or ""))

    def out_of(self, text: str) -> str:
        return self._word.sub(self.stand_in, text)

    def out_of_others(self, text: str) -> str:
        if not self.is_telling:
            return text
        return self.out_of(_NAME.sub(lambda found: self.own_name(found[0]), text))

    def rename(self, own: Decision) -> None:
        name = own.transaction_id
        # A transfer's id is a fact of its chain, which the ledger and later verdicts go by.
        if own.screening and own.screening.transfer and name == own.screening.transfer.id:
            return
        if self.is_(name) or self.is_part_of(name) or _HASHED_NAME.fullmatch(name):
            self.renamed.setdefault(addresses.folded(name), _stand_in())

    def own_name(self, transaction_id: str) -> str:
        return self.renamed.get(addresses.folded(transaction_id), transaction_id)

    def name(self, transaction_id: str) -> str:
        """Of a transaction that may be anyone's."""
        return self.out_of_others(self.own_name(transaction_id))


def _stand_in() -> str:
    return f"erased-{secrets.token_hex(8)}"
