"""What these pages read from an address or a form."""

import hashlib
import json
from collections.abc import Mapping

from riskline.console.visitors import Visitor
from riskline.domain import limits
from riskline.domain.errors import InvalidInputError, quoted
from riskline.domain.roles import Author, Role
from riskline.store.ledger.list_reading import Wanted

VERSIONS_SHOWN = 10


def version(given: Mapping[str, str], otherwise: int | None = None) -> int:
    text = given.get("version", "")
    if not text and otherwise is not None:
        return otherwise
    if not (text.isdecimal() and len(text) < 10):
        raise InvalidInputError(f"version is {quoted(text)}; give a whole number")
    return int(text)


def wanted(query: Mapping[str, str]) -> Wanted:
    return Wanted(
        search=limits.check_text("the search", query.get("q", "").strip()),
        after=limits.check_text("after", query.get("after", "")),
        before=limits.check_text("before", query.get("before", "")),
    )


def is_admin(visitor: Visitor) -> bool:
    return visitor.caller is not None and visitor.caller.role is Role.ADMIN


def admin_name(visitor: Visitor) -> str:
    assert visitor.caller
    visitor.caller.require(Role.ADMIN)
    return visitor.caller.name


def author(visitor: Visitor, *, four_eyes: bool) -> Author:
    """The same form sent twice, as by a double click, is one request."""
    sent = hashlib.sha256(json.dumps(visitor.form).encode()).hexdigest()
    request_id = f"console-{sent}" if visitor.form.get("nonce") else ""
    return Author(admin_name(visitor), request_id, four_eyes)
