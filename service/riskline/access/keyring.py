"""API keys: making them, and finding who holds one."""

import asyncio
import hashlib
import secrets
import time
from concurrent.futures import ThreadPoolExecutor

from riskline.domain import ids
from riskline.domain.errors import InvalidInputError, UnauthenticatedError, quoted
from riskline.domain.roles import ANONYMOUS, CASE_WORKERS, NAME_RULE, Caller, Role, spelled
from riskline.store import keys, people
from riskline.store.backends.database import Database

# No call is judged on an older list of keys, so a change is in force everywhere after this long.
FRESH_SECONDS = 1.0


def create_key(
    database: Database, name: str, role: Role, actor: str, expire_time: int | None = None
) -> tuple[keys.Key, str]:
    """Returns the key's record and its secret, which is not stored."""
    if not (holder := spelled(name)):
        raise InvalidInputError(f"name {quoted(name)} must be {NAME_RULE}")
    key_id = secrets.token_hex(4)
    secret = f"rl_{key_id}_{secrets.token_urlsafe(32)}"
    key = keys.Key(key_id, digest(secret), holder, role, ids.now(), expire_time=expire_time)
    keys.add(database, key, actor)
    return key, secret


def digest(secret: str) -> bytes:
    # A fast hash is enough: 256 random bits cannot be guessed, however cheap each guess is.
    return hashlib.sha256(secret.encode(errors="replace")).digest()


class Keyring:
    """The store's keys, in memory, so that a call does not wait for a query."""

    def __init__(
        self, database: Database, *, open_without_keys: bool, people_only: bool = False
    ) -> None:
        """With `people_only`, a reviewer's or admin's key must bear a known person's name."""
        self._database = database
        self._open, self._people_only = open_without_keys, people_only
        self._by_digest: dict[bytes, keys.Key] = {}
        self._by_id: dict[str, keys.Key] = {}
        self._people: frozenset[str] = frozenset()
        self._read_time = -FRESH_SECONDS
        self._reading: asyncio.Future[None] | None = None
        # Its own thread, so that slow queries elsewhere cannot hold every call up.
        self._reader = ThreadPoolExecutor(max_workers=1)

    async def is_open(self) -> bool:
        """Whether calls need no key. The first key, even once revoked, or person ends that."""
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
        return self._holder(self._by_digest.get(digest(secret)))

    async def holder(self, key_id: str) -> Caller:
        """Whose key this is, if it is still good."""
        await self.is_open()
        return self._holder(self._by_id.get(key_id))

    async def refresh(self) -> None:
        if self._reading is None or self._reading.done():
            self._reading = asyncio.get_running_loop().run_in_executor(self._reader, self._read)
        await asyncio.shield(self._reading)

    def _holder(self, key: keys.Key | None) -> Caller:
        if key is None:
            raise UnauthenticatedError(
                "the API key is unknown or revoked; ask an admin for another"
            )
        if key.has_expired:
            raise UnauthenticatedError(
                f"the API key expired at {key.expiry}; ask an admin for another"
            )
        if self._people_only and key.role in CASE_WORKERS and key.name not in self._people:
            raise UnauthenticatedError(
                f"under four-eyes, this {key.role} key must bear its holder's name at the console, "
                f"and nobody has signed in there as {key.name}; sign in once, or ask for another"
            )
        return Caller(key.name, key.role, key.id)

    def _read(self) -> None:
        started, found = time.monotonic(), keys.every(self._database)
        if self._open or self._people_only:
            self._people = people.names(self._database)
        self._by_digest = {key.digest: key for key in found if not key.revoke_time}
        self._by_id = {key.id: key for key in self._by_digest.values()}
        self._open = self._open and not found and not self._people
        self._read_time = started
