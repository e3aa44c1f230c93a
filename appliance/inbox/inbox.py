"""The inbox as the receiver, the workers and the features use it."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from appliance.config.current import CurrentSettings
from appliance.config.settings import Settings
from appliance.inbox import claiming, restart, settling
from appliance.inbox.accepting import Acceptor, Arrival, Receipt
from appliance.inbox.claiming import Due
from appliance.inbox.disk import Disk, NoRoomYet
from appliance.inbox.loading import StoredDelivery, load_deliveries
from appliance.inbox.packing import Packer
from appliance.inbox.pauses import PauseKind, Pauses
from appliance.inbox.routing import BuiltInRoute, Routing, Subject
from appliance.inbox.settling import Fenced
from appliance.inbox.tasks import Lanes
from appliance.model.clock import Clock
from appliance.model.delivery import Delivery
from appliance.model.documents import SMALL_BODY_BYTES
from appliance.model.task import Claim, NewTask, Queue, Settlement
from appliance.model.transaction import Transaction
from appliance.store.store import WRITE_TIMEOUT_SECONDS, Store

# Senders give up soon after, so they hear "try again" by then.
ACCEPT_SECONDS = 2.0


class Exchange(NamedTuple):
    settled: list[Settlement | Fenced]
    leased: Due


class Inbox:
    def __init__(self, store: Store, current: CurrentSettings, clock: Clock) -> None:
        self.store = store
        self.current = current
        self.clock = clock
        self.packer = Packer()
        self.lanes = Lanes()
        self.pauses = Pauses()
        self.disk = Disk(store.path, clock)
        self.acceptor = Acceptor(self.lanes, self.disk)
        # Each may change a delivery that was fetched from an API, or withhold it by giving None.
        self.censors: list[Callable[[Delivery], Delivery | None]] = []
        self._built_in: list[BuiltInRoute] = []
        current.follow(self._take_settings)

    def _take_settings(self, settings: Settings) -> None:
        self.routing = Routing(settings, self._built_in)
        self.disk.reserve_bytes = settings.retention.reserve

    def add_built_in(self, route: BuiltInRoute) -> None:
        self._built_in.append(route)
        self._take_settings(self.current.settings)

    async def take_over(self, end_survivors: Callable[[set[int]], Awaitable[None]]) -> None:
        """Take over from the last process: end what it left running, and release its leases."""
        await self.store.read(self.pauses.load)
        await end_survivors(await self.store.read(restart.leased_task_ids))
        await self.store.write(restart.release_old_leases)

    async def accept(self, delivery: Delivery, seconds: float = ACCEPT_SECONDS) -> Receipt:
        """Return once the delivery and its tasks are on disk, or raise `StoreUnavailable`."""
        deadline = self.clock.steady() + seconds
        if len(delivery.body) <= SMALL_BODY_BYTES:
            packed = self.packer.pack(delivery.headers, delivery.body)
        else:
            packed = await asyncio.to_thread(self.packer.pack, delivery.headers, delivery.body)
        if self.disk.must_queue(len(packed)):
            await self.disk.wait_for_room(len(packed), deadline)
        while True:
            with suppress(NoRoomYet):
                return await self._submit(delivery, packed, deadline - self.clock.steady())
            await self.disk.wait_for_room(len(packed), deadline)

    def accept_small(self, delivery: Delivery) -> asyncio.Future[Receipt]:
        """A quicker `accept` for a small body. Where that waits for room, this fails with `NoRoomYet`."""
        return self._submit(delivery, self.packer.pack(delivery.headers, delivery.body), ACCEPT_SECONDS)

    def _submit(self, delivery: Delivery, packed: bytes, seconds: float) -> asyncio.Future[Receipt]:
        resource = delivery.resource.name if delivery.resource else None
        subject = Subject(delivery.source, delivery.event, resource, delivery.recovered is not None)
        audience = self.routing.audience(subject)
        return self.store.writer.submit(self.acceptor.store, Arrival(delivery, packed, audience), seconds)

    async def accept_recovered(self, delivery: Delivery) -> Receipt | None:
        """As `accept`, for what was fetched from a provider's API. None means that it was withheld."""
        for censor in self.censors:
            if (allowed := censor(delivery)) is None:
                return None
            delivery = allowed
        return await self.accept(delivery, WRITE_TIMEOUT_SECONDS)

    def enqueue(self, txn: Transaction, tasks: Sequence[NewTask]) -> range:
        """Add tasks as part of the caller's commit, and give their ids."""
        return self.lanes.add(txn, tasks)

    async def exchange(
        self,
        queue: Queue,
        settlements: Sequence[Settlement],
        most: int,
        most_bytes: int,
        hasten: bool = False,
    ) -> Exchange:
        """Record results and lease more work in one commit. If this raises, neither happened."""

        def trade(txn: Transaction) -> Exchange:
            settled = settling.settle(txn, settlements)
            if hasten:
                claiming.hasten_waiting(txn, queue)
            recent = self.acceptor.recent
            due = claiming.find_due(txn, queue, recent, most, most_bytes) if most > 0 else Due([], None)
            claiming.lease(txn, due.tasks)
            return Exchange(settled, due)

        return await self.store.write_within(None, trade)

    async def record_steps(
        self, claim: Claim, steps: bytes, also: Callable[[Transaction], None] | None = None
    ) -> bool:
        """Note how far a task has come, for its retries. False means it is no longer ours: stop."""

        def record(txn: Transaction) -> bool:
            if settling.fence(txn, [claim]) != [None]:
                return False
            txn.db.execute("UPDATE tasks SET steps = ? WHERE id = ?", (steps, claim.id))
            if also:
                also(txn)
            return True

        return await self.store.write_within(None, record)

    async def unpack(self, stored: StoredDelivery) -> Delivery:
        if stored.size <= SMALL_BODY_BYTES:
            return stored.unpack(self.packer)
        return await asyncio.to_thread(stored.unpack, self.packer)

    async def delivery(self, delivery_id: int) -> Delivery | None:
        stored = (await self.store.read(load_deliveries, [delivery_id])).get(delivery_id)
        return await self.unpack(stored) if stored else None

    async def set_paused(self, kind: PauseKind, name: str, paused: bool) -> None:
        await self.store.write(self.pauses.pause if paused else self.pauses.resume, kind, name)
        await self.wake_all()

    async def wake_all(self) -> None:
        for queue in await self.store.read(restart.queues_with_work):
            self.lanes.on_work(queue)
