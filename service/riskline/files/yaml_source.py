"""YAML as text, lists and mappings, built from the safe parser's events.

Scalars stay text, so 0x12 is no number. An alias is the same object again, never a copy.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import yaml

from riskline.domain.errors import InvalidInputError, quoted
from riskline.files.source import open_text

_DEPTH = 20
_NULLS = ("~", "null", "Null", "NULL")
_PLAIN_TAGS = tuple(
    f"tag:yaml.org,2002:{kind}"
    for kind in ("str", "int", "float", "bool", "timestamp", "seq", "map")
)


class Mapping(NamedTuple):
    line: int
    fields: dict[str, object]


class Include(NamedTuple):
    """`!include FILE`. Whether to follow it is for the caller to decide."""

    line: int
    file: str


def read_yaml(path: Path) -> object:
    with open_text(path) as file:
        try:
            return _Builder(path, yaml.parse(file, yaml.CSafeLoader)).document()
        except yaml.YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            place = f"{path} line {mark.line + 1}" if mark else path
            problem = getattr(error, "problem", "it has a control character")
            raise InvalidInputError(
                f"{place} is not valid YAML ({problem}); correct it, or fetch it again"
            ) from None


class _Builder:
    def __init__(self, path: Path, events: Iterator[yaml.Event]) -> None:
        self._path = path
        self._events = events
        self._anchors: dict[str | None, object] = {}

    def document(self) -> object:
        starts = (event for event in self._events if isinstance(event, yaml.DocumentStartEvent))
        if next(starts, None) is None:
            raise InvalidInputError(f"{self._path} is empty; fetch it again")
        value = self._value(next(self._events), depth=0)
        if second := next(starts, None):
            raise self._error(second, "a second document starts; give each a file of its own")
        return value

    def _value(self, event: yaml.Event, depth: int) -> object:
        if depth > _DEPTH:
            raise self._error(event, f"it is nested past {_DEPTH} levels; flatten it")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(event, "an alias names nothing complete above it; write it out")
            return self._anchors[event.anchor]
        assert isinstance(event, yaml.ScalarEvent | yaml.CollectionStartEvent)
        value: object
        if isinstance(event, yaml.ScalarEvent) and event.tag == "!include":
            value = Include(_line(event), event.value)
        elif event.tag and event.tag not in _PLAIN_TAGS:
            raise self._error(event, f"the YAML tag {quoted(event.tag)} is not read; remove it")
        elif isinstance(event, yaml.ScalarEvent):
            value = "" if not event.style and event.value in _NULLS else event.value
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(child, depth + 1) for child in self._children()]
        else:
            value = Mapping(_line(event), self._fields(depth + 1))
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _fields(self, depth: int) -> dict[str, object]:
        fields: dict[str, object] = {}
        for event in self._children():
            key = self._value(event, depth)
            # Merging copies, so a small file could fill the memory.
            if not isinstance(key, str) or key == "<<":
                raise self._error(event, "a key is a merge (<<) or is no text; write it out")
            if key in fields:
                raise self._error(event, f"{quoted(key)} is given twice; remove one")
            fields[key] = self._value(next(self._events), depth)
        return fields

    def _children(self) -> Iterator[yaml.Event]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _error(self, event: yaml.Event, problem: str) -> InvalidInputError:
        return InvalidInputError(f"{self._path} line {_line(event)}: {problem}")


def _line(event: yaml.Event) -> int:
    assert event.start_mark is not None
    return event.start_mark.line + 1
