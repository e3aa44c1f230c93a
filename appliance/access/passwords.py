"""Hashing passwords, and slowing down those who guess them."""

import asyncio
import unicodedata
from collections import OrderedDict
from functools import cache
from typing import TYPE_CHECKING

from appliance.model.clock import Clock
from appliance.model.errors import UserError
from appliance.model.units import DAY, MINUTE, spell_duration

if TYPE_CHECKING:
    from argon2 import PasswordHasher

SHORTEST, LONGEST = 10, 1000
FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS = 15, 15 * MINUTE
MOST_TRACKED = 10_000
MOST_WAITING = 20


class Throttled(UserError):
    """Too many sign-ins have failed lately."""


class Passwords:
    """One hash at a time, in a thread, so that sign-ins can take neither the loop nor the memory."""

    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._waiting = 0

    async def hash(self, password: str) -> str:
        if not SHORTEST <= len(password) <= LONGEST:
            raise UserError(f"a password needs from {SHORTEST} to {LONGEST:,} characters")
        async with self._turn:
            return await asyncio.to_thread(lambda: _hasher().hash(_encoded(password)))

    async def verify(self, stored: str | None, password: str) -> bool:
        if self._waiting >= MOST_WAITING:
            raise Throttled("too many people are signing in; try again in a moment")
        self._waiting += 1
        try:
            async with self._turn:
                return await asyncio.to_thread(_verify, stored, _encoded(password))
        finally:
            self._waiting -= 1


class Throttle:
    """After some free tries, each failure doubles the wait. A failure counts for a day."""

    def __init__(self, clock: Clock, free_tries: int) -> None:
        self._clock = clock
        self._free_tries = free_tries
        self._failed_at: OrderedDict[str, list[float]] = OrderedDict()

    def check(self, key: str) -> None:
        failed_at = self._recent(key)
        if (excess := len(failed_at) - self._free_tries) >= 0:
            wait = min(FIRST_WAIT_SECONDS * 2**excess, LONGEST_WAIT_SECONDS)
            if (left := failed_at[-1] + wait - self._clock.steady()) > 0:
                raise Throttled(
                    f"too many failed sign-ins; try again in {spell_duration(max(round(left), 1))}"
                )

    def count(self, key: str) -> float:
        """Count a failure, and give what takes it back."""
        now = self._clock.steady()
        self._failed_at[key] = [*self._recent(key), now]
        self._failed_at.move_to_end(key)
        if len(self._failed_at) > MOST_TRACKED:
            self._failed_at.popitem(last=False)
        return now

    def take_back(self, key: str, failure: float) -> None:
        if failure in (failed_at := self._failed_at.get(key, [])):
            failed_at.remove(failure)

    def clear(self, key: str) -> None:
        self._failed_at.pop(key, None)

    def _recent(self, key: str) -> list[float]:
        oldest = self._clock.steady() - DAY
        return [at for at in self._failed_at.get(key, ()) if at > oldest]


@cache
def _hasher() -> "PasswordHasher":
    from argon2 import PasswordHasher

    # Argon2id at 19 MiB: the library's own 64 MiB would nearly double the size of the process.
    return PasswordHasher(time_cost=2, memory_cost=19 * 1024, parallelism=1)


def _encoded(password: str) -> bytes:
    # Keyboards differ in whether an accent is a character of its own.
    return unicodedata.normalize("NFKC", password[: LONGEST + 1]).encode(errors="replace")


def _verify(stored: str | None, password: bytes) -> bool:
    from argon2.exceptions import VerificationError

    if stored is None:
        # The same work as for a real account, so that the time taken does not tell which names exist.
        _hasher().hash(password)
        return False
    try:
        return _hasher().verify(stored, password)
    except VerificationError:
        return False
