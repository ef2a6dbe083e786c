"""Templates, and how numbers and times read in them."""

import math
import secrets
from collections.abc import Sequence
from datetime import UTC, datetime
from decimal import Decimal
from typing import IO, Any
from urllib.parse import urlencode

import jinja2
from starlette.responses import HTMLResponse

from riskline.console.visitors import Visitor
from riskline.domain import addresses, errors, features, ids
from riskline.domain.cases import DAY, HOUR, SECOND
from riskline.domain.roles import Role
from riskline.domain.values import percent, written_amount
from riskline.review import grounds
from riskline.review.money import DOLLARS

_STATUSES = {
    errors.NotFoundError: 404,
    errors.ConflictError: 409,
    errors.UnauthenticatedError: 401,
    errors.PermissionDeniedError: 403,
    errors.UnavailableError: 503,
}


def render(
    visitor: Visitor, template: str, problem: errors.RisklineError | None = None, **values: Any
) -> HTMLResponse:
    role = visitor.caller and visitor.caller.role
    page = _TEMPLATES.get_template(template).render(
        caller=visitor.caller,
        may_change=role in (Role.REVIEWER, Role.ADMIN),
        is_admin=role is Role.ADMIN,
        draft=visitor.form.get("note", ""),
        token=visitor.token,
        nonce=secrets.token_hex(16),
        now=ids.now(),
        problem=problem and str(problem),
        **values,
    )
    return HTMLResponse(page, _status(problem) if problem else 200)


def _status(problem: errors.RisklineError) -> int:
    return next((status for kind, status in _STATUSES.items() if isinstance(problem, kind)), 400)


def write(template: str, values: dict[str, Any], file: IO[bytes]) -> None:
    """A piece at a time, so that no iterator among the values is ever held whole."""
    _TEMPLATES.get_template(template).stream(values).dump(file, "utf-8")


def address(path: str, /, **parameters: object) -> str:
    query = urlencode({name: value for name, value in parameters.items() if value})
    return f"{path}?{query}" if query else path


def clock(moment: int, form: str = "%Y-%m-%d %H:%M:%S UTC") -> str:
    return datetime.fromtimestamp(moment // SECOND, UTC).strftime(form)


def words(name: str) -> str:
    return name.replace("_", " ").lower()


def _span(microseconds: int) -> str:
    length = abs(microseconds)
    if length >= 2 * DAY:
        return f"{length // DAY} d"
    if length >= HOUR:
        return f"{length // HOUR} h"
    return f"{length // (60 * SECOND) or '<1'} min"


def _ticks(points: Sequence[float]) -> list[float]:
    """Five round probabilities that enclose a sweep. On a scale of 0 to 1, most would look flat."""
    for step in (1e-5, 1e-4, 2e-4, 5e-4, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1):
        low = min(math.floor(min(points) / step) * step, 1 - 4 * step)
        if max(points) <= low + 4 * step:
            return [low + index * step for index in range(5)]
    return [0, 0.25, 0.5, 0.75, 1]


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:,.5g}"


def _short(name: str, most: int = 24) -> str:
    """Ids that share a start differ at their end."""
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"


def _measured(amount: Decimal, unit: str) -> str:
    if unit == DOLLARS:
        return f"${amount:,.2f}"
    return f"{amount:,.0f} {unit}" if amount >= 10_000 else f"{float(amount):,.5g} {unit}"


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("riskline.console"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals.update(address=address, amount=written_amount)
_TEMPLATES.filters.update(
    short=_short,
    label=features.label,
    clock=clock,
    words=words,
    span=_span,
    ticks=_ticks,
    number=_number,
    percent=percent,
    measured=_measured,
    key=addresses.key,
    in_short=grounds.in_short,
    count=lambda count: f"{count:,}",
    sentence=lambda text: f"{text[:1].upper()}{text[1:]}.",
)
