"""Downloads a list's files and reads them. A URL may hold a key, so no message here has one."""

import asyncio
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

import aiohttp
import yarl

from riskline.domain import limits
from riskline.domain.errors import InvalidInputError
from riskline.domain.policy import (
    DOWNLOAD_BYTES,
    DOWNLOAD_SECONDS,
    TRACED_KINDS,
    Entry,
    ListKind,
    ListSource,
)
from riskline.domain.urls import without_keys
from riskline.files.lists import read_list

_MOST_REDIRECTS = 5
_MOST_WARNINGS = 20
_SILENT_SECONDS = 30
_REDIRECTS = (301, 302, 303, 307, 308)
_FORMATS = ("xml", "json", "jsonl", "yaml", "yml", "csv", "tsv", "txt", "parquet", "xlsx")
_SUFFIX = re.compile(rf"\.({'|'.join(_FORMATS)})(\.gz)?$")


async def download(source: ListSource, kind: ListKind) -> tuple[dict[str, Entry], list[str]]:
    """Returns the entries by key, and the reader's warnings."""
    with tempfile.TemporaryDirectory(prefix="riskline-") as folder:
        paths = await _fetch_all(source.urls, Path(folder))
        warnings: list[str] = []
        try:
            entries = await asyncio.to_thread(
                read_list,
                paths,
                category=source.category,
                tell=warnings.append,
                trusting=kind not in TRACED_KINDS,
            )
        except InvalidInputError as error:
            raise InvalidInputError(_without_keys(str(error), source.urls, paths)) from None
    if not entries:
        raise InvalidInputError("the download has no addresses; check the URL and the category")
    if len(entries) > limits.LIST_ENTRIES:
        raise InvalidInputError(
            f"the download has {len(entries):,} addresses; the limit is {limits.LIST_ENTRIES:,}"
        )
    shown = (text.removeprefix("Warning: ").rstrip(".") for text in warnings[:_MOST_WARNINGS])
    return entries, [_without_keys(text, source.urls, paths) for text in shown]


async def _fetch_all(urls: Sequence[str], folder: Path) -> list[Path]:
    deadline = asyncio.get_running_loop().time() + DOWNLOAD_SECONDS
    paths: list[Path] = []
    async with aiohttp.ClientSession(
        timeout=aiohttp.ClientTimeout(connect=_SILENT_SECONDS, sock_read=_SILENT_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"user-agent": "riskline"},
    ) as session:
        for number, url in enumerate(urls, 1):
            room = DOWNLOAD_BYTES - sum(path.stat().st_size for path in paths)
            try:
                async with asyncio.timeout_at(deadline):
                    paths.append(await _fetch(session, url, folder / f"url-{number}", room))
            except (InvalidInputError, aiohttp.ClientError, OSError, ValueError) as error:
                raise InvalidInputError(f"URL {number} {_problem(error)}") from None
    return paths


async def _fetch(session: aiohttp.ClientSession, url: str, stem: Path, room: int) -> Path:
    # As it was given: normalising its escapes would spoil a signed URL.
    place = yarl.URL(url, encoded=True)
    for _ in range(_MOST_REDIRECTS + 1):
        async with session.get(place, allow_redirects=False) as reply:
            if reply.status not in _REDIRECTS or "location" not in reply.headers:
                return await _save(reply, stem.with_name(stem.name + _ending(url, reply)), room)
            onward = place.join(yarl.URL(reply.headers["location"], encoded=True))
        # Publishers do hand their files over to a store, but only TLS vouches for that.
        if onward.origin() != place.origin() and not onward.scheme == place.scheme == "https":
            raise InvalidInputError("redirects to another server without https; give the final URL")
        place = onward
    raise InvalidInputError(f"redirects more than {_MOST_REDIRECTS} times; give the final URL")


async def _save(reply: aiohttp.ClientResponse, path: Path, room: int) -> Path:
    if reply.status != 200:
        raise InvalidInputError(f"answered with HTTP status {reply.status}; check it")
    if reply.content_type == "text/html":
        raise InvalidInputError("answered with a web page; give the URL of the file itself")
    with path.open("wb") as file:
        async for part in reply.content.iter_chunked(1 << 16):
            if (room := room - len(part)) < 0:
                raise InvalidInputError(f"takes the list past {DOWNLOAD_BYTES >> 20} MiB; split it")
            file.write(part)
    return path


def _ending(url: str, reply: aiohttp.ClientResponse) -> str:
    """As much of its name as the readers need to tell its format."""
    name = PurePosixPath(urlsplit(url).path).name.lower()
    role = "-comments" if "comments" in name else ""
    if suffix := _SUFFIX.search(name):
        return role + suffix[0]
    return role + next((f".{own}" for own in _FORMATS if reply.content_type.endswith(own)), ".txt")


def _problem(error: Exception) -> str:
    """In our own words, since the library's quote the URL."""
    if isinstance(error, InvalidInputError):
        return str(error)
    if isinstance(error, TimeoutError):
        return (
            f"was silent for {_SILENT_SECONDS} seconds, or took more than {DOWNLOAD_SECONDS}; "
            "try again"
        )
    if isinstance(error, aiohttp.ClientSSLError):
        return "failed its TLS handshake; check its certificate"
    if isinstance(error, aiohttp.ClientConnectorError):
        return "cannot be reached from the service; check its host and port"
    return f"broke off ({type(error).__name__}); try again"


def _without_keys(message: str, urls: Sequence[str], paths: Sequence[Path]) -> str:
    """A reader quotes what it refuses, and a server's complaint may repeat the key."""
    for number, path in enumerate(paths, 1):
        message = message.replace(str(path), f"URL {number}").replace(path.name, f"URL {number}")
    return without_keys(message, urls)
