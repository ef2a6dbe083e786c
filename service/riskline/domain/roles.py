"""Who is calling, and what they may do."""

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


class Caller(NamedTuple):
    name: str
    role: Role
    # Empty where the service has no keys.
    key_id: str = ""

    def require(self, *roles: Role) -> None:
        """An admin may do everything."""
        if self.role is not Role.ADMIN and self.role not in roles:
            needed = " or ".join(dict.fromkeys([*roles, Role.ADMIN]))
            raise PermissionDeniedError(
                f"this needs the {needed} role, and the key of {self.name} has {self.role}"
            )

    def acting_as(self, claimed: str) -> str:
        """The name for the audit trail. A caller's own claim counts only where there is no key."""
        return self.name if self.key_id or not claimed else claimed


class Author(NamedTuple):
    """Who makes a change, and the id that makes it safe to retry."""

    name: str
    request_id: str = ""
    # Whether a change that can clear more needs a second admin.
    four_eyes: bool = False


ANONYMOUS = Caller("anonymous", Role.ADMIN)
