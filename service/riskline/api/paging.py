"""Pages of a listing. A token names the last item seen, so new rows never shift a page."""

import asyncio
import hashlib
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Protocol, TypeVar

from google.protobuf.message import Message

from riskline.domain import limits
from riskline.domain.errors import InvalidInputError

_DEFAULT_PAGE_SIZE = 100
_PAGE_BYTES = limits.MESSAGE_BYTES // 4

_Item = TypeVar("_Item", bound=Message)
# Takes the last position seen, which is empty at the start, and a limit. Gives items with theirs.
Fetch = Callable[[str, int], Iterable[tuple[_Item, str]]]


class _Paged(Protocol):
    page_size: int
    page_token: str


async def read_page(
    request: _Paged, filters: object, fetch: Fetch[_Item]
) -> tuple[list[_Item], str]:
    """Returns a page and the next one's token. Large items make a page shorter."""
    if request.page_size < 0:
        raise InvalidInputError("page_size is negative; send 0 for the default")
    size = min(request.page_size or _DEFAULT_PAGE_SIZE, limits.PAGE_SIZE)

    def token(position: str) -> str:
        return f"{position}.{hashlib.sha256(repr((filters, position)).encode()).hexdigest()[:16]}"

    start = request.page_token.partition(".")[0]
    if request.page_token and request.page_token != token(start):
        raise InvalidInputError("page_token is not from a listing with these filters; start again")

    def fill() -> tuple[list[_Item], str]:
        page: list[_Item] = []
        last, weight = "", 0
        for item, position in islice(fetch(start, size + 1), size + 1):
            if len(page) == size or weight > _PAGE_BYTES:
                return page, token(last)
            page.append(item)
            last, weight = position, weight + item.ByteSize()
        return page, ""

    return await asyncio.to_thread(fill)
