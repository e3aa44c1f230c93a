"""Signing in and out."""

from appliance.access.directory import Directory, User, issue, revoke
from appliance.access.passwords import Passwords, Throttle
from appliance.model.clock import Clock
from appliance.model.errors import Forbidden, Unauthenticated
from appliance.model.transaction import Transaction
from appliance.model.units import DAY

SESSION_SECONDS = 30 * DAY
FREE_TRIES_PER_NAME = 5
# Higher, since a whole team may come through one tunnel or proxy.
FREE_TRIES_PER_ADDRESS = 30


class Sessions:
    def __init__(self, directory: Directory, passwords: Passwords, clock: Clock) -> None:
        self._directory = directory
        self._passwords = passwords
        self._clock = clock
        self._by_name = Throttle(clock, FREE_TRIES_PER_NAME)
        self._by_address = Throttle(clock, FREE_TRIES_PER_ADDRESS)

    async def check_password(self, name: str, password: str, address: str) -> User:
        name = name.strip().lower()[:100]
        self._by_name.check(name)
        self._by_address.check(address)
        # Counted before the slow check, or many guesses at once would all pass for the first.
        self._by_name.count(name)
        failure = self._by_address.count(address)
        user = self._directory.users.get(name)
        if not await self._passwords.verify(user.password_hash if user else None, password) or not user:
            raise Unauthenticated("that name and password do not match")
        self._by_name.clear(name)
        self._by_address.take_back(address, failure)
        return user

    async def spend_link(self, code: str) -> User:
        link = self._directory.credential("link", code, self._clock.now())
        if not link or not link.user or not await self._directory.change(revoke, link.id):
            raise Unauthenticated(
                "this link has been used or has expired; `hookstead user link` makes another"
            )
        return self._directory.user(link.user)

    async def start(self, user: User) -> str:
        """Give the secret for a browser's cookie."""
        if secret := await self._directory.change(_start, user):
            return secret
        raise Forbidden("this account is disabled")

    async def end(self, secret: str) -> None:
        if session := self._directory.credential("session", secret, self._clock.now()):
            await self._directory.change(revoke, session.id)


def _start(txn: Transaction, user: User) -> str | None:
    # The account may have been disabled, or given a new password, while the old one was being checked.
    txn.db.execute(
        "UPDATE users SET signed_in_at = ? WHERE name = ? AND NOT disabled AND password_hash IS ?",
        (txn.now, user.name, user.password_hash),
    )
    return issue(txn, "session", user.name, SESSION_SECONDS) if txn.db.changes() else None
