"""JSON Lines, or one array of objects. Numbers stay text, so that wei and ids keep every digit."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from riskline.domain.errors import InvalidInputError, quoted
from riskline.files import replies
from riskline.files.decimal_mark import DecimalMark
from riskline.files.source import Chunk, Fraction, Records, lines, open_text, text_chunks

SUFFIXES = (".json", ".jsonl", ".ndjson")

_DOCUMENT_CHARACTERS = 256 * 1024 * 1024
# An object is its pairs, so that a repeated key can be seen.
_DECODER = json.JSONDecoder(
    parse_int=str, parse_float=Fraction, parse_constant=str, object_pairs_hook=tuple
)


class Item(NamedTuple):
    # "line", or "item" in an array.
    unit: str
    position: int
    value: object

    def fields(self, name: object) -> dict[str, object]:
        if not isinstance(self.value, tuple):
            raise self.error(name, "it is not a JSON object; write one for each row")
        fields = dict(self.value)
        if len(fields) < len(self.value):
            keys = [key for key, _ in self.value]
            repeated = next(key for key in fields if keys.count(key) > 1)
            raise self.error(name, f"it has {quoted(repeated)} twice")
        return fields

    def texts(self, values: Iterable[object], name: object) -> list[str]:
        texts = [v if isinstance(v, str) else "" if v is None else json.dumps(v) for v in values]
        try:
            "".join(texts).encode()
        except UnicodeEncodeError:
            raise self.error(name, "a text has half of a \\u pair; was it cut short?") from None
        return texts

    def error(self, name: object, problem: str) -> InvalidInputError:
        return InvalidInputError(f"{name} {self.unit} {self.position}: {problem}")


class JsonSource:
    may_use_decimal_comma = False

    def __init__(self, path: Path) -> None:
        self.path = path
        self.notes: set[str] = set()
        first = next(file_items(path), Item("line", 0, ()))
        self.unit, self.headers = first.unit, list(first.fields(path))

    def chunks(self, columns: Sequence[int], mark: DecimalMark) -> Iterator[Chunk]:
        return text_chunks(self._rows([self.headers[column] for column in columns]), mark)

    def _rows(self, keys: list[str]) -> Records:
        for item in file_items(self.path):
            fields = item.fields(self.path)
            try:
                yield item.position, item.texts([fields[key] for key in keys], self.path)
            except KeyError as error:
                problem = f"{quoted(error.args[0])} is missing; give it, with null for a blank"
                raise item.error(self.path, problem) from None


def file_items(path: Path, notes: set[str] | None = None) -> Iterator[Item]:
    with open_text(path) as file:
        yield from items(
            lines(file, path, _DOCUMENT_CHARACTERS), path, set() if notes is None else notes
        )


def items(text: Iterator[str], name: object, notes: set[str]) -> Iterator[Item]:
    """Each line's value, or each item of an array. The first value may span many lines.

    `notes` takes what an explorer's reply says is missing from it.
    """
    first, counted = True, 0
    for line, content in enumerate(text, 1):
        if not content.strip():
            continue
        if first and _opens_a_document(content):
            content = _with_the_rest(content, text, name)
        first = False
        try:
            value = _DECODER.decode(content)
        except (ValueError, RecursionError) as error:
            line += min(getattr(error, "lineno", 1), len(content.splitlines())) - 1
            raise InvalidInputError(
                f"{name} line {line} is not valid JSON; write one object on each line, or one array"
            ) from None
        if isinstance(value := replies.unwrapped(value, name, notes), list):
            yield from (Item("item", counted + n, each) for n, each in enumerate(value, 1))
            counted += len(value)
        else:
            yield Item("line", line, value)
    if first:
        raise InvalidInputError(f"{name} is empty; export it again")


def _opens_a_document(line: str) -> bool:
    try:
        _DECODER.decode(line)
    except json.JSONDecodeError as error:
        return error.pos >= len(line.rstrip())
    except RecursionError:
        pass
    return False


def _with_the_rest(start: str, text: Iterator[str], name: object) -> str:
    parts, size = [start], len(start)
    for line in text:
        parts.append(line)
        if (size := size + len(line)) > _DOCUMENT_CHARACTERS:
            raise InvalidInputError(
                f"{name} is one JSON value past the limit of {_DOCUMENT_CHARACTERS >> 20} MiB; "
                "write one object on each line"
            )
    return "".join(parts)


def as_dicts(value: object) -> Any:
    """A value with its objects as `json.loads` gives them. Its numbers stay text."""
    if isinstance(value, tuple):
        return {key: as_dicts(inner) for key, inner in value}
    return list(map(as_dicts, value)) if isinstance(value, list) else value
