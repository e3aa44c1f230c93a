"""Pushing committed changes to the clients that are up to date. It never waits for any of them."""

import asyncio
from collections import deque
from dataclasses import dataclass, field
from itertools import islice

import structlog

from appliance.live.journal import forget_changes, read_after
from appliance.live.messages import Batch, Interest
from appliance.model.clock import Clock
from appliance.model.transaction import Transaction
from appliance.model.units import MIB
from appliance.store.store import Store

log = structlog.get_logger()

MAX_UNSENT_BYTES = 4 * MIB
# Enough to bridge the commits that land while a client reads its last page of the journal.
RECENT_BATCHES = 128
RECENT_AT_ONCE = 16


@dataclass(eq=False)
class Client:
    name: str
    transport: asyncio.Transport
    # How far it has been told. Not kept up while it is in the hub's audience.
    cursor: int
    interest: Interest | None = None
    # Set when its rights must be looked at again.
    doubted: asyncio.Event = field(default_factory=asyncio.Event)

    def send(self, frames: bytes) -> None:
        if self.transport.is_closing():
            return
        if self.transport.get_write_buffer_size() > MAX_UNSENT_BYTES:
            self.drop()
        else:
            self.transport.write(frames)

    def drop(self) -> None:
        log.warning("dropped a live client that does not keep up", caller=self.name)
        # A closing handshake would only queue behind what it has not read.
        self.transport.abort()


class Hub:
    def __init__(self, store: Store, clock: Clock, head: int) -> None:
        self.clock = clock
        # The last change that the audience has been told.
        self.head = head
        self.clients: set[Client] = set()
        self.is_closing = False
        self._store = store
        self._audience: dict[Interest, set[Client]] = {}
        self._untold: list[Batch] = []
        # Each with the cursor that it follows.
        self._recent: deque[tuple[int, Batch]] = deque(maxlen=RECENT_BATCHES)
        self._rested_at = 0.0

    def publish(self, batch: Batch) -> None:
        if self._untold:
            self._untold.append(batch)
        elif self.clients:
            self._untold.append(batch)
            self.clock.call_later(self._rested_at - self.clock.steady(), self._tell)
        else:
            self.head = batch.last
            self._recent.clear()

    def _tell(self) -> None:
        began = self.clock.steady()
        batches, self._untold = self._untold, []
        for batch in batches:
            self._recent.append((self.head, batch))
            self.head = batch.last
        for interest, clients in self._audience.items():
            if frames := interest.frames(batches):
                for client in clients:
                    client.send(frames)
        # Resting as long as that took leaves half the loop to senders, however many clients there are.
        # Commits that land meanwhile share the next write.
        self._rested_at = 2 * self.clock.steady() - began

    async def missed(self, cursor: int) -> list[Batch] | None:
        """Some of what follows a cursor, or None if that is no longer known."""
        if (recent := self._recent_after(cursor)) is not None:
            return recent
        return await self._store.read(read_after, cursor, self.head)

    def _recent_after(self, cursor: int) -> list[Batch] | None:
        for place, (follows, _) in enumerate(self._recent):
            if follows == cursor:
                return [batch for _, batch in islice(self._recent, place, place + RECENT_AT_ONCE)]
        return None

    def forget(self, txn: Transaction) -> None:
        """Drop every earlier change, as an erasure must. A client that has missed one is told to reload."""
        forget_changes(txn)
        txn.after_commit.append(self._recent.clear)

    def join(self, client: Client, interest: Interest) -> None:
        assert client.cursor == self.head
        client.interest = interest
        self._audience.setdefault(interest, set()).add(client)

    def leave(self, client: Client) -> None:
        if client.interest:
            alike = self._audience[client.interest]
            alike.remove(client)
            if not alike:
                del self._audience[client.interest]
            client.interest, client.cursor = None, self.head

    def recheck(self) -> None:
        """Rights have changed. No client is told more until its own have been looked at again."""
        for client in self.clients:
            self.leave(client)
            client.doubted.set()

    def close(self) -> None:
        self.is_closing = True
        self.recheck()
