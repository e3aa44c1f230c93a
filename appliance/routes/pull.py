"""Handing tasks to programs that ask for them.

To the worker, a consumer on another machine is just a slow handler. So order, fence, retries and
filters are the same as on any other route.
"""

import asyncio
import secrets
from collections.abc import Callable
from itertools import islice

import apsw

from appliance.config.sections.routes import Route
from appliance.inbox.inbox import Inbox
from appliance.model.clock import Clock, Timer
from appliance.model.errors import Conflict
from appliance.model.task import Claim, Outcome
from appliance.model.units import spell_duration
from appliance.routes.outgoing import Message, Outgoing
from appliance.workers.workers import Workers

# How long a task that was leased for a poll that has just ended is kept for the next one.
OFFER_SECONDS = 1
# How long even a claim with no `wait` gives the worker to lease tasks that are known to be due.
LEASING_SECONDS = 1


class Lease:
    def __init__(self, claim: Claim, message: Message, seconds: float, clock: Clock) -> None:
        self.claim = claim
        self.message = message
        self.seconds = float(seconds)
        self.token = secrets.token_hex(8)
        self.holder: str | None = None
        self.outcome: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
        self._clock = clock
        self._timer: Timer = clock.call_later(OFFER_SECONDS, lambda: self.end(Outcome("released")))

    def is_held_by(self, holder: str, token: str | None) -> bool:
        if self.holder is None or self.outcome.done():
            return False
        # With no token, the caller's name is all that tells one consumer from another.
        return self.holder == holder if token is None else self.token == token

    def renew(self) -> None:
        self._timer.cancel()
        reason = f"its consumer gave no result and no renewal within {spell_duration(self.seconds)}"
        self._timer = self._clock.call_later(self.seconds, lambda: self.end(Outcome("released", reason)))

    def end(self, outcome: Outcome) -> None:
        self._timer.cancel()
        if not self.outcome.done():
            self.outcome.set_result(outcome)

    async def settle(self, outcome: Outcome) -> None:
        """Return once the result is on disk."""
        recorded: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        outcome.on_settled = recorded.set_result
        self.end(outcome)
        if not await asyncio.shield(recorded):
            raise Conflict(f"task {self.claim.id} was erased, so its result was not recorded")


class PullRoute:
    """It outlives a reload of the settings, as its leases must."""

    def __init__(self, name: str, inbox: Inbox, workers: Workers) -> None:
        self.name = name
        self.leases: dict[int, Lease] = {}
        self._inbox = inbox
        self._clock = inbox.clock
        self._workers = workers
        self._offers: dict[int, Lease] = {}
        # The waiting polls, oldest first, each with how many tasks it asks for.
        self._polls: dict[asyncio.Event, int] = {}
        self._last_poll_at = self._clock.steady()
        self._is_closed = False

    def configure(self, route: Route, outgoing: Outgoing, lease_seconds: float) -> None:
        self.route = route
        self._outgoing = outgoing
        self._lease_seconds = lease_seconds

    def demand(self) -> int:
        return sum(self._polls.values()) - len(self._offers)

    def unattended_seconds(self) -> float:
        return 0 if self._polls or self.leases else self._clock.steady() - self._last_poll_at

    async def __call__(self, claim: Claim) -> Outcome:
        lease = Lease(claim, await self._outgoing.message(claim), self._lease_seconds, self._clock)
        self.leases[claim.id] = self._offers[claim.id] = lease
        self._wake_first_poll()
        try:
            return await lease.outcome
        except asyncio.CancelledError:
            # Interrupted just after a result came: its giver still waits to hear of the commit.
            if lease.outcome.cancelled():
                raise
            return lease.outcome.result()
        finally:
            lease.end(Outcome("released"))
            del self.leases[claim.id]
            self._offers.pop(claim.id, None)

    async def claim(
        self, holder: str, limit: int, seconds: float, is_connected: Callable[[], bool]
    ) -> list[Lease]:
        """Up to `limit` tasks, each of another lane, as soon as there is one."""
        if seconds < LEASING_SECONDS and await self._inbox.store.read(
            _any_due, self.name, self._clock.steady()
        ):
            seconds = LEASING_SECONDS
        deadline, signal = self._clock.steady() + seconds, asyncio.Event()
        self._polls[signal] = limit
        try:
            if not self._offers:
                self._workers.wake_route(self.name)
            while is_connected() and not self._is_closed:
                if (taken := self._take(holder, limit)) or self._clock.steady() >= deadline:
                    return taken
                signal.clear()
                await self._clock.wait(signal, deadline - self._clock.steady())
            return []
        finally:
            del self._polls[signal]
            self._last_poll_at = self._clock.steady()
            if self._offers:
                self._wake_first_poll()

    def close(self) -> None:
        """End the polls. Tasks that are out can still be acknowledged."""
        self._is_closed = True
        for signal in self._polls:
            signal.set()

    def _take(self, holder: str, limit: int) -> list[Lease]:
        taken = list(islice((one for one in self._offers.values() if not one.outcome.done()), limit))
        for lease in taken:
            del self._offers[lease.claim.id]
            lease.holder = holder
            lease.renew()
        return taken

    def _wake_first_poll(self) -> None:
        if self._polls:
            next(iter(self._polls)).set()


def _any_due(db: apsw.Connection, route: str, now: float) -> bool:
    sql = "SELECT 1 FROM tasks WHERE route = ? AND state = 'queued' AND due_at <= ? LIMIT 1"
    return bool(db.execute(sql, (route, now)).get)
