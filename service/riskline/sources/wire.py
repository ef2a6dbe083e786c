"""One source's calls: paced, bounded in size and time, and retried where that may help.

A URL or a reply may hold a key, so every failure is put in words of our own.
"""

import asyncio
import os
from collections.abc import Callable, Mapping
from typing import TypeVar

import aiohttp
import msgspec
import tenacity
import yarl

from riskline.domain.errors import InvalidInputError, UnavailableError, quoted
from riskline.domain.urls import without_keys
from riskline.sources.settings import Endpoint
from riskline.sources.turns import Pace
from riskline.telemetry.metrics import Metrics

REPLY_SECONDS = 30.0
REPLY_BYTES = 128 * 1024 * 1024
ATTEMPTS = 3
LONGEST_PAUSE_SECONDS = 2.0
_LONGEST_RETRY_AFTER = 300
_READ_ON_THE_LOOP = 32 * 1024
_SHOWN_CHARACTERS = 200

_Result = TypeVar("_Result")


class SourceError(UnavailableError):
    """An explorer or a node gave no answer that can be used."""


class BadReplyError(Exception):
    """What was wrong with one reply, in words that follow the source's name."""

    def __init__(
        self, problem: str, said: object = "", *, refusal: bool = False, retry: bool = True
    ) -> None:
        super().__init__(problem)
        self.said, self.refusal, self.retry = str(said), refusal, retry


def session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        cookie_jar=aiohttp.DummyCookieJar(), headers={"user-agent": "riskline"}
    )


class Wire:
    def __init__(
        self,
        endpoint: Endpoint,
        client: aiohttp.ClientSession,
        metrics: Metrics,
        pace: Pace | None = None,
    ) -> None:
        self.endpoint, self._client, self._pace = endpoint, client, pace
        # As it was given: normalising its escapes would spoil a signed URL.
        self.url = yarl.URL(endpoint.url, encoded=True)
        self._calls = {
            result: metrics.source_calls(endpoint.chain, endpoint.kind, result)
            for result in ("answered", "refused", "failed")
        }

    async def ask(
        self,
        url: yarl.URL,
        read: Callable[[bytes], _Result],
        body: object = None,
        headers: Mapping[str, str] | None = None,
    ) -> _Result:
        """A GET, or a POST of `body`. `read` raises BadReplyError for an error inside a reply."""
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception(lambda e: isinstance(e, BadReplyError) and e.retry),
            wait=tenacity.wait_random_exponential(multiplier=0.5, max=LONGEST_PAUSE_SECONDS),
            stop=tenacity.stop_after_attempt(ATTEMPTS),
            reraise=True,
        )
        try:
            return await retrying(self._attempt, url, read, body, headers)
        except BadReplyError as bad:
            raise self.error(str(bad), bad.said) from None

    def error(self, problem: str, said: str = "") -> SourceError:
        safe = without_keys(said[: 4 * _SHOWN_CHARACTERS], [self.endpoint.url, self.endpoint.key])
        if self.endpoint.key:
            safe = safe.replace(self.endpoint.key, "...")
        shown = f": {quoted(safe, _SHOWN_CHARACTERS)}" * bool(said)
        return SourceError(f"{self.endpoint} {problem}{shown}")

    async def _attempt(
        self,
        url: yarl.URL,
        read: Callable[[bytes], _Result],
        body: object,
        headers: Mapping[str, str] | None,
    ) -> _Result:
        if self._pace:
            await self._pace.wait()
        try:
            content = await self._content(url, body, headers)
            if len(content) > _READ_ON_THE_LOOP:
                result = await asyncio.to_thread(_understood, read, content)
            else:
                result = _understood(read, content)
        except BadReplyError as bad:
            self._calls["refused" if bad.refusal else "failed"].inc()
            raise
        self._calls["answered"].inc()
        return result

    async def _content(
        self, url: yarl.URL, body: object, headers: Mapping[str, str] | None
    ) -> bytes:
        try:
            async with self._client.request(
                "GET" if body is None else "POST",
                url,
                json=body,
                headers=headers,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(total=REPLY_SECONDS),
            ) as reply:
                await self._check_status(reply)
                content = bytearray()
                async for part in reply.content.iter_any():
                    content += part
                    if len(content) > REPLY_BYTES:
                        raise BadReplyError(f"sent over {REPLY_BYTES >> 20} MiB", retry=False)
                return bytes(content)
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise BadReplyError(_problem(error)) from None

    async def _check_status(self, reply: aiohttp.ClientResponse) -> None:
        """Some put a well-formed error in a 400, which `read` explains."""
        status = reply.status
        if status == 200 or (status == 400 and reply.content_type == "application/json"):
            return
        if status in (401, 402, 403, 429):
            asked = reply.headers.get("retry-after", "")
            if self._pace and asked.isdecimal():
                await self._pace.hold_off(min(int(asked[:9]), _LONGEST_RETRY_AFTER))
            advice = "lower the rate" if status == 429 else "check its key and plan"
            problem = f"refused a call with HTTP status {status}; {advice}"
            raise BadReplyError(problem, refusal=True, retry=status in (403, 429))
        if status < 500:
            raise BadReplyError(f"answered with HTTP status {status}; check its URL", retry=False)
        raise BadReplyError(f"answered with HTTP status {status}")


def _understood(read: Callable[[bytes], _Result], content: bytes) -> _Result:
    try:
        return read(content)
    except msgspec.ValidationError as error:
        raise BadReplyError("sent a reply of another form than expected", error) from None
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        raise BadReplyError("sent a reply that is cut, or is not JSON") from None
    except InvalidInputError as error:
        raise BadReplyError("sent a row that cannot be read", error) from None


def _problem(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return f"did not answer in {REPLY_SECONDS:g} seconds"
    if isinstance(error, aiohttp.ClientSSLError):
        return "failed its TLS handshake; check its certificate"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "has a name that does not resolve"
    if isinstance(error, aiohttp.ClientConnectorError):
        return f"cannot be reached ({os.strerror(error.errno or 0).lower()})"
    return f"broke off its reply ({type(error).__name__})"
