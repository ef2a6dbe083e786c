"""Who is calling, and what they may do."""

import re
from enum import StrEnum
from typing import NamedTuple

from riskline.domain.errors import PermissionDeniedError


class Role(StrEnum):
    SCORER = "scorer"
    REVIEWER = "reviewer"
    AUDITOR = "auditor"
    ADMIN = "admin"


# Those who may read cases, beside admins.
READERS = (Role.REVIEWER, Role.AUDITOR)
# Those who may hold a case, and be one of four eyes.
CASE_WORKERS = (Role.REVIEWER, Role.ADMIN)

NAME_RULE = "up to 128 ASCII letters, digits and . _ @ + ' -"
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._@+'-]{0,127}")


def spelled(name: str) -> str | None:
    """A person's one spelling, since four-eyes compares names. None if it breaks the rule."""
    return name.lower() if _NAME.fullmatch(name) else None


class Caller(NamedTuple):
    name: str
    role: Role
    key_id: str = ""
    by_provider: bool = False

    @property
    def is_known(self) -> bool:
        """Whether a key or the identity provider vouches for the name."""
        return bool(self.key_id) or self.by_provider

    def require(self, *roles: Role) -> None:
        """An admin may do everything."""
        if self.role is not Role.ADMIN and self.role not in roles:
            needed = " or ".join(dict.fromkeys([*roles, Role.ADMIN]))
            holder = self.name if self.by_provider else f"the key of {self.name}"
            raise PermissionDeniedError(
                f"this needs the {needed} role, and {holder} has {self.role}"
            )

    def acting_as(self, claimed: str) -> str:
        """The name for the audit trail. A caller's own claim counts only where there is no key."""
        return self.name if self.is_known or not claimed else claimed


class Author(NamedTuple):
    """Who makes a change, and the id that makes it safe to retry."""

    name: str
    request_id: str = ""
    # Whether a change that can clear more needs a second admin.
    four_eyes: bool = False


ANONYMOUS = Caller("anonymous", Role.ADMIN)
