"""Counts the rows of a JSON request without building any of them."""

import json
import re
from dataclasses import dataclass

from google.protobuf.message import Message

from riskline.api.row_limits import Field, Fields, fields_of, too_many_values
from riskline.api.wire import Body
from riskline.domain import limits

# This many take about 20 MiB to parse, so their handler can count them.
_FEW_VALUES = 100_000
_TEXT = rb'"(?:[^"\\]++|\\.)*+"'
# Up to the next comma or bracket that is outside a string.
_STEP = re.compile(rb'(?:[^",\[\]{}]++|%s)*+[,\[\]{}]' % _TEXT, re.DOTALL)
_NAME = re.compile(rb'[^"]*+("[^"]{1,256}")')
_COMMA, _OPENING = ord(","), b"[{"
# No request is nested a tenth as deeply, and the parser gives up at about this depth.
_DEEPEST = 1_000


@dataclass(slots=True)
class _Open:
    """An array or an object whose end has not come."""

    # Set where it is a message.
    fields: Fields | None = None
    # Set where it is a repeated field.
    repeated: Field | None = None
    # Its path, as a refusal begins.
    place: str = ""
    commas: int = 0


def count(body: Body, kind: type[Message]) -> None:
    """What is not JSON is left for the parser, which stops no later than this does."""
    if len(body) <= _FEW_VALUES or sum(map(body.count, b",[{")) <= _FEW_VALUES:
        return
    stack: list[_Open] = []
    at = values = 0
    while step := _STEP.match(body, at):
        start, at = step.span()
        mark = body[at - 1]
        if mark == _COMMA and stack:
            inside = stack[-1]
            inside.commas += 1
            if (field := inside.repeated) and inside.commas == field.most:
                raise field.refusal(inside.place)
        elif mark in _OPENING:
            if len(stack) > _DEEPEST:
                raise RecursionError
            if stack:
                stack.append(_opened(stack[-1], body, start, at))
            else:
                stack.append(_Open(fields_of(kind.DESCRIPTOR)))
        elif len(stack) > 1:
            stack.pop()
            continue
        else:
            return
        if (values := values + 1) > limits.VALUES:
            raise too_many_values()


def _opened(inside: _Open, body: Body, start: int, end: int) -> _Open:
    if (rows := inside.repeated) and rows.inner:
        return _Open(rows.inner, place=f"{inside.place}{rows.name}[{inside.commas}]: ")
    if inside.fields and (name := _NAME.match(body, start, end)):
        field = inside.fields.get(json.loads(name[1]))
        if field and field.most is None:
            return _Open(field.inner, place=f"{inside.place}{field.name}: ")
        return _Open(repeated=field, place=inside.place)
    return _Open()
