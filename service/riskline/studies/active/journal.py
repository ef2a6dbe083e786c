"""A study's finished rounds on disk, so that an interruption costs one round at most."""

import json
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from riskline.bundle.schema import Frozen
from riskline.domain.errors import InvalidInputError

_SETTINGS = "study.json"


class Round(Frozen):
    labels: int
    f1: float
    accuracy: float
    training_seconds: float
    # The pool rows that this round's model asked for, and how long that took.
    wanted: list[int]
    choosing_seconds: float


_ROUNDS = TypeAdapter(list[Round])


class Journal:
    def __init__(self, folder: Path, settings: dict[str, Any]) -> None:
        """Refuses a folder that holds anything but a study with the same settings."""
        self._runs = folder / "runs"
        if (folder / _SETTINGS).is_file():
            _check_same(folder / _SETTINGS, settings)
        elif folder.exists() and (not folder.is_dir() or _holds_files(folder)):
            raise InvalidInputError(
                f"{folder} holds something other than a study; use a new folder"
            )
        else:
            folder.mkdir(parents=True, exist_ok=True)
            _replace(folder / _SETTINGS, json.dumps(settings, indent=1).encode())
        self._runs.mkdir(exist_ok=True)

    def read(self, run: str, seed: int) -> list[Round]:
        path = self._path(run, seed)
        try:
            return _ROUNDS.validate_json(path.read_bytes()) if path.exists() else []
        except ValidationError as error:
            raise InvalidInputError(f"{path} is damaged; delete it to repeat that run") from error

    def write(self, run: str, seed: int, rounds: list[Round]) -> None:
        _replace(self._path(run, seed), _ROUNDS.dump_json(rounds))

    def _path(self, run: str, seed: int) -> Path:
        return self._runs / f"{run}.{seed}.json"


def _check_same(path: Path, settings: dict[str, Any]) -> None:
    try:
        earlier = dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InvalidInputError(f"{path} is damaged; use a new folder") from error
    for name, value in settings.items():
        if earlier.get(name) != value:
            raise InvalidInputError(
                f"{path.parent} holds a study whose {name} differs; "
                "repeat its command to resume it, or use a new folder"
            )


def _holds_files(folder: Path) -> bool:
    return any(path != _staged(folder / _SETTINGS) for path in folder.iterdir())


def _staged(path: Path) -> Path:
    return path.with_suffix(".partial")


def _replace(path: Path, content: bytes) -> None:
    _staged(path).write_bytes(content)
    _staged(path).replace(path)
