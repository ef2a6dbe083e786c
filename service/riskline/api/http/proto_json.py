"""Messages in proto3's JSON form.

Protobuf's own reader takes `true` for the number 1, `[]` for a message and any text for base64,
and is several times slower. So requests are read here, by readers made from the descriptors.
"""

import base64
import difflib
import functools
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import msgspec
from google.protobuf import json_format, message_factory
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import Message

from riskline.api.http import json_rows
from riskline.api.wire import Body
from riskline.domain.errors import InvalidInputError, quoted

_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?|NaN|-?Infinity")
_INTEGER = re.compile(r"-?[0-9]{1,20}")
TEXT_FORMS = {
    "google.protobuf.Timestamp": "2024-01-31T09:30:00Z",
    "google.protobuf.Duration": "90s",
}

_KINDS: dict[type, str] = {dict: "an object", list: "an array", str: "a string"}

_Reader = Callable[[Any], Any]


class _MisfitError(Exception):
    """Gathers the path to a value while it travels up."""

    def __init__(self, problem: str) -> None:
        self.problem, self.path = problem, ""

    def under(self, step: str) -> "_MisfitError":
        self.path = step + self.path
        return self


def write(message: Message) -> bytes:
    # Zeros are written too: a caller must not have to know that a missing probability is 0.
    fields = json_format.MessageToDict(message, always_print_fields_with_no_presence=True)
    return msgspec.json.encode(fields)


def read(body: Body, kind: type[Message]) -> Message:
    try:
        json_rows.count(body, kind)
        document = _DECODER.decode(body.decode("utf-8-sig"))
    except RecursionError:
        raise InvalidInputError("the body is nested more deeply than any request can be") from None
    except ValueError as error:
        cause = error if body else "it is empty; send {} for a request without fields"
        raise InvalidInputError(f"the body is not JSON: {cause}") from None
    try:
        return kind(**_message(kind.DESCRIPTOR)(document))
    except _MisfitError as misfit:
        place = misfit.path.removeprefix(".") or "the body"
        raise InvalidInputError(f"{place} {misfit.problem}") from None


def is_map(field: FieldDescriptor) -> bool:
    return field.message_type is not None and field.message_type.GetOptions().map_entry


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise InvalidInputError(f"the body has {quoted(name)} twice in one object; send it once")
    return found


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON value; send a finite number")


_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_constant=_refuse_constant)


@functools.cache
def _message(message: Descriptor) -> _Reader:
    """Gives the arguments of the message's constructor."""
    fields = {}
    for field in message.fields:
        fields[field.name] = fields[field.json_name] = (field.name, _field(field))
    names = [field.json_name for field in message.fields]

    def read(given: Any) -> dict[str, Any]:
        arguments = {}
        for key, value in _expect(given, dict, "an object").items():
            if key not in fields:
                raise _MisfitError(f"has the unknown field {quoted(key)}; {_hint(key, names)}")
            name, read_value = fields[key]
            if name in arguments:
                raise _MisfitError(f"has {name} in both of its spellings; send one")
            try:
                if value is not None:
                    arguments[name] = read_value(value)
            except _MisfitError as misfit:
                raise misfit.under(f".{key}") from None
        return arguments

    return read


def _field(field: FieldDescriptor) -> _Reader:
    if field.message_type and is_map(field):
        return functools.partial(_map, _single(field.message_type.fields_by_name["value"]))
    return functools.partial(_list, _single(field)) if field.is_repeated else _single(field)


def _single(field: FieldDescriptor) -> _Reader:
    if message := field.message_type:
        in_text = message.full_name in TEXT_FORMS
        return functools.partial(_from_text, message) if in_text else _message(message)
    if field.enum_type:
        return functools.partial(_choice, {v.name: v.number for v in field.enum_type.values})
    return _SCALARS[field.type]


def _list(read_item: _Reader, given: Any) -> list[Any]:
    items: list[Any] = []
    for item in _expect(given, list, "an array"):
        try:
            items.append(read_item(item))
        except _MisfitError as misfit:
            raise misfit.under(f"[{len(items)}]") from None
    return items


def _map(read_value: _Reader, given: Any) -> dict[str, Any]:
    entries = {}
    for key, value in _expect(given, dict, "an object").items():
        try:
            entries[key if key.isascii() else _text(key)] = read_value(value)
        except _MisfitError as misfit:
            raise misfit.under(f"[{quoted(key)}]") from None
    return entries


def _text(given: Any) -> Any:
    try:
        _expect(given, str, "a string").encode()
    except UnicodeError:
        raise _MisfitError("has half of a surrogate pair; send whole characters") from None
    return given


def _bytes(given: Any) -> bytes:
    try:
        text = _text(given).rstrip("=")
        return base64.b64decode(text + "=" * (-len(text) % 4), b"-_", validate=True)
    except ValueError:
        raise _MisfitError("must be base64, on one line") from None


def _number(given: Any) -> float:
    if type(given) is float:
        return given
    if not (type(given) is str and _NUMBER.fullmatch(given)):
        _expect(given, int, "a number")
    try:
        return float(given)
    except OverflowError:
        raise _MisfitError("is too large for a number") from None


def _integer(bits: int, given: Any) -> int:
    if (type(given) is str and _INTEGER.fullmatch(given)) or (
        type(given) is float and given.is_integer()
    ):
        given = int(given)
    if not -(2 ** (bits - 1)) <= _expect(given, int, "a whole number") < 2 ** (bits - 1):
        raise _MisfitError(f"does not fit in {bits} bits")
    return int(given)


def _choice(numbers: dict[str, int], given: Any) -> int:
    if type(given) is not str:
        return _integer(32, given)
    if given not in numbers:
        raise _MisfitError(f"is {quoted(given)}; send one of {', '.join(numbers)}")
    return numbers[given]


def _from_text(message: Descriptor, given: Any) -> Any:
    value: Any = message_factory.GetMessageClass(message)()
    try:
        value.FromJsonString(given)
    except (ValueError, OverflowError):
        raise _MisfitError(f'must be a string like "{TEXT_FORMS[message.full_name]}"') from None
    return value


def _expect(given: Any, kind: type, wanted: str) -> Any:
    if type(given) is not kind:
        shown = _KINDS.get(type(given))
        raise _MisfitError(f"must be {wanted}, not {shown or json.dumps(given)[:40]}")
    return given


def _hint(key: str, names: Iterable[str]) -> str:
    close = difflib.get_close_matches(key[:80], list(names), 1)
    return f'did you mean "{close[0]}"?' if close else f"it takes {', '.join(names) or 'none'}"


_SCALARS: dict[int, _Reader] = {
    FieldDescriptor.TYPE_STRING: _text,
    FieldDescriptor.TYPE_BYTES: _bytes,
    FieldDescriptor.TYPE_BOOL: lambda given: _expect(given, bool, "true or false"),
    FieldDescriptor.TYPE_DOUBLE: _number,
    FieldDescriptor.TYPE_INT32: functools.partial(_integer, 32),
    FieldDescriptor.TYPE_INT64: functools.partial(_integer, 64),
}
