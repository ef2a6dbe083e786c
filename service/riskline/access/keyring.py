"""API keys: making them, and finding who holds one."""

import asyncio
import hashlib
import re
import secrets
import time
from concurrent.futures import ThreadPoolExecutor

from riskline.domain import ids
from riskline.domain.errors import InvalidInputError, UnauthenticatedError, quoted
from riskline.domain.roles import ANONYMOUS, Caller, Role
from riskline.store import keys
from riskline.store.backends.database import Database

# No call is judged on an older list of keys, so a change is in force everywhere after this long.
FRESH_SECONDS = 1.0
# One spelling for each person, since four-eyes compares names.
_NAME = re.compile(r"[a-z0-9][a-z0-9._@+-]{0,127}")


def create_key(database: Database, name: str, role: Role, actor: str) -> tuple[keys.Key, str]:
    """Returns the key's record and its secret, which is not stored."""
    if not _NAME.fullmatch(name.lower()):
        raise InvalidInputError(
            f"name {quoted(name)} must be up to 128 ASCII letters, digits and . _ @ + -"
        )
    key_id = secrets.token_hex(4)
    secret = f"rl_{key_id}_{secrets.token_urlsafe(32)}"
    key = keys.Key(key_id, digest(secret), name.lower(), role, ids.now())
    keys.add(database, key, actor)
    return key, secret


def digest(secret: str) -> bytes:
    # A fast hash is enough: 256 random bits cannot be guessed, however cheap each guess is.
    return hashlib.sha256(secret.encode(errors="replace")).digest()


class Keyring:
    """The store's keys, in memory, so that a call does not wait for a query."""

    def __init__(self, database: Database, *, open_without_keys: bool) -> None:
        self._database = database
        self._open = open_without_keys
        self._by_digest: dict[bytes, Caller] = {}
        self._by_id: dict[str, Caller] = {}
        self._read_time = -FRESH_SECONDS
        self._reading: asyncio.Future[None] | None = None
        # Its own thread, so that slow queries elsewhere cannot hold every call up.
        self._reader = ThreadPoolExecutor(max_workers=1)

    async def is_open(self) -> bool:
        """Whether calls need no key. The first key ends that for good, even once it is revoked."""
        if time.monotonic() - self._read_time >= FRESH_SECONDS:
            await self.refresh()
        return self._open

    async def caller(self, secret: str | None) -> Caller:
        if await self.is_open():
            return ANONYMOUS
        if not secret:
            raise UnauthenticatedError(
                'this service needs an API key; set RISKLINE_API_KEY, or send "authorization: '
                'Bearer KEY"'
            )
        if caller := self._by_digest.get(digest(secret)):
            return caller
        raise UnauthenticatedError("the API key is unknown or revoked; ask an admin for another")

    async def holder(self, key_id: str) -> Caller | None:
        """Whose key this is, unless it was revoked."""
        await self.is_open()
        return self._by_id.get(key_id)

    async def refresh(self) -> None:
        if self._reading is None or self._reading.done():
            self._reading = asyncio.get_running_loop().run_in_executor(self._reader, self._read)
        await asyncio.shield(self._reading)

    def _read(self) -> None:
        started, found = time.monotonic(), keys.every(self._database)
        self._by_digest = {
            key.digest: Caller(key.name, key.role, key.id) for key in found if not key.revoke_time
        }
        self._by_id = {caller.key_id: caller for caller in self._by_digest.values()}
        self._open = self._open and not found
        self._read_time = started
