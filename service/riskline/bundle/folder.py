"""Sealing, saving, loading and verifying bundles."""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from riskline.bundle.manifest import FORMAT_VERSION, Manifest, Reference
from riskline.domain.errors import InvalidInputError

MANIFEST = "manifest.json"
SWEEP = "sweep.onnx"
REASONS = "reasons.onnx"
WEIGHTS = "weights.safetensors"
REFERENCE = "reference.json"
CARD = "model-card.md"
_PARTS = (SWEEP, REASONS, WEIGHTS, REFERENCE, CARD)
_SEAL = ("format_version", "version", "sha256")


@dataclass(frozen=True)
class Bundle:
    version: str
    manifest: Manifest
    reference: Reference
    # The verified bytes themselves are served, so a later change on disk has no effect.
    files: Mapping[str, bytes]


def seal(manifest: Manifest, parts: Mapping[str, bytes]) -> Bundle:
    document = {
        "format_version": FORMAT_VERSION,
        **manifest.model_dump(mode="json"),
        "sha256": {name: hashlib.sha256(parts[name]).hexdigest() for name in _PARTS},
    }
    text = json.dumps({"version": _version(document), **document}, indent=1) + "\n"
    return from_files({MANIFEST: text.encode(), **parts})


def load(folder: Path) -> Bundle:
    if not (folder / MANIFEST).is_file():
        raise InvalidInputError(
            f"{folder} is not a bundle: it has no {MANIFEST}; give a folder from riskline train"
        )
    paths = [folder / name for name in (MANIFEST, *_PARTS)]
    try:
        return from_files({path.name: path.read_bytes() for path in paths if path.is_file()})
    except InvalidInputError as error:
        raise InvalidInputError(f"bundle {folder}: {error}") from error


def check_destination(folder: Path) -> None:
    """Refuses a folder where saving would destroy anything but an older bundle."""
    if not folder.exists():
        return
    if not folder.is_dir() or {path.name for path in folder.iterdir()} - {MANIFEST, *_PARTS}:
        raise InvalidInputError(f"{folder} holds something other than a bundle; use a new folder")


def save(bundle: Bundle, folder: Path) -> None:
    check_destination(folder)
    folder.mkdir(parents=True, exist_ok=True)
    # Staged first, so that a full disk cannot spoil the bundle that is already there.
    with tempfile.TemporaryDirectory(dir=folder.resolve().parent) as staging:
        for name, content in bundle.files.items():
            Path(staging, name).write_bytes(content)
        for name in bundle.files:
            shutil.move(Path(staging, name), folder / name)


def feature_names(manifest_file: bytes) -> tuple[str, ...]:
    return _manifest(json.loads(manifest_file)).inputs.names


def from_files(files: Mapping[str, bytes]) -> Bundle:
    try:
        document = json.loads(files[MANIFEST])
        if document["format_version"] > FORMAT_VERSION:
            raise InvalidInputError(
                f"its format {document['format_version']} is newer than this release reads "
                f"({FORMAT_VERSION}); upgrade Riskline"
            )
        if document["version"] != _version(document):
            raise _damaged(f"{MANIFEST} does not match its version hash")
        for name in _PARTS:
            if name not in files:
                raise _damaged(f"{name} is missing")
            if hashlib.sha256(files[name]).hexdigest() != document["sha256"][name]:
                raise _damaged(f"{name} does not match its hash")
        reference = Reference.model_validate_json(files[REFERENCE])
        return Bundle(document["version"], _manifest(document), reference, files)
    except (ValueError, KeyError, TypeError) as error:
        raise _damaged(f"{MANIFEST} cannot be read") from error


def _manifest(document: dict[str, Any]) -> Manifest:
    return Manifest.model_validate({k: v for k, v in document.items() if k not in _SEAL})


def _version(document: dict[str, Any]) -> str:
    content = {key: value for key, value in document.items() if key != "version"}
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def _damaged(cause: str) -> InvalidInputError:
    return InvalidInputError(f"it is damaged ({cause}); restore it or train it again")
