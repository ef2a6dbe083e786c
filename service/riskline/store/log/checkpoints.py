"""A file of checkpoints, one JSON object a line, to keep outside the database."""

import json
import os
from datetime import UTC, datetime
from pathlib import Path

from riskline.domain.errors import InvalidInputError
from riskline.store.log.seal import START, Checkpoint


def read(path: Path) -> list[Checkpoint]:
    found = []
    for number, line in enumerate(path.read_bytes().splitlines(), 1):
        if not line.strip():
            continue
        try:
            fields = json.loads(line)
            point = Checkpoint(int(fields["position"]), bytes.fromhex(fields["hash"]))
            if point.position < 0 or len(point.hash) != len(START):
                raise ValueError
        except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
            raise InvalidInputError(
                f"{path} line {number} is not a checkpoint; give a file that store verify wrote"
            ) from None
        found.append(point)
    return found


def add(path: Path, point: Checkpoint) -> None:
    line = json.dumps({**as_json(point), "time": datetime.now(UTC).isoformat(timespec="seconds")})
    unfinished = path.exists() and path.read_bytes()[-1:] not in (b"", b"\n")
    with path.open("a", encoding="utf-8") as file:
        file.write("\n" * unfinished + line + "\n")
        file.flush()
        os.fsync(file.fileno())


def as_json(point: Checkpoint) -> dict[str, object]:
    return {"position": point.position, "hash": point.hash.hex()}
