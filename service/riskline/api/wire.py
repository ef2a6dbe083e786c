"""Reads a request from protobuf's wire form, once its rows are known to be within the limits."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from google.protobuf.message import DecodeError, Message

from riskline.api.row_limits import Fields, TooManyError, fields_of, too_many_values
from riskline.domain import limits

# A message of this size takes 7 MiB at most to parse, so its handler can count its rows.
SMALL_BYTES = 64 * 1024
# Large messages take turns, since each needs several times its size while it is read.
one_at_a_time = ThreadPoolExecutor(max_workers=1)

_VARINT, _DELIMITED = 0, 2
# By wire type: 64 bits, the start and the end of a group, and 32 bits.
_FIXED_BYTES = {1: 8, 3: 0, 4: 0, 5: 4}

Body = bytes | bytearray


async def read(body: Body, kind: type[Message]) -> Any:
    if len(body) > SMALL_BYTES:
        await asyncio.get_running_loop().run_in_executor(one_at_a_time, count, body, kind)
    return kind.FromString(body)  # type: ignore[arg-type]


def count(body: Body, kind: type[Message]) -> None:
    try:
        _count(body, 0, len(body), fields_of(kind.DESCRIPTOR), limits.VALUES)
    except (IndexError, KeyError):
        raise DecodeError from None


def _count(body: Body, at: int, end: int, fields: Fields, values_left: int) -> int:
    """Returns how many more values the request may have."""
    seen: dict[int, int] = {}
    while at < end:
        if (values_left := values_left - 1) < 0:
            raise too_many_values()
        # Most tags and lengths are one byte, and a call would double the time that they take.
        if (tag := body[at]) < 0x80:
            at += 1
        else:
            tag, at = _varint(body, at)
        if (wire_type := tag & 7) not in (_DELIMITED, _VARINT):
            at += _FIXED_BYTES[wire_type]
            continue
        if (value := body[at]) < 0x80:
            at += 1
        else:
            value, at = _varint(body, at)
        if wire_type == _VARINT:
            continue
        start = at
        at += value
        if (field := fields.get(tag >> 3)) is None:
            continue
        rows = seen[tag] = seen.get(tag, 0) + 1
        if field.most is not None and rows > field.most:
            raise field.refusal("")
        if field.inner:
            if field.most is None and rows > 1:
                # Protobuf would merge the two, and their entries would add up uncounted.
                raise TooManyError(f"{field.name} is in the message twice; send it once")
            try:
                values_left = _count(body, start, at, field.inner, values_left)
            except TooManyError as error:
                place = field.name if field.most is None else f"{field.name}[{rows - 1}]"
                raise TooManyError(f"{place}: {error}") from None
    if at > end:
        raise DecodeError
    return values_left


def _varint(body: Body, at: int) -> tuple[int, int]:
    value = 0
    for index in range(10):
        value |= (body[at + index] & 0x7F) << 7 * index
        if body[at + index] < 0x80:
            return value, at + index + 1
    raise DecodeError


def request_id(body: Body, kind: type[Message]) -> str:
    """Of a message that will not be parsed. Writers put fields in the order of their numbers."""
    if body[0] != kind.DESCRIPTOR.fields_by_name["request_id"].number << 3 | _DELIMITED:
        return ""
    size, at = _varint(body, 1)
    return body[at : at + min(size, limits.ID_BYTES)].decode(errors="ignore")
