"""Keeping a reserve of disk space, so that finishing and deleting can go on when accepting cannot."""

import asyncio
import shutil
from pathlib import Path
from typing import NamedTuple

import apsw

from appliance.model.clock import Clock
from appliance.model.documents import SMALL_BODY_BYTES
from appliance.model.errors import StoreUnavailable
from appliance.model.transaction import Transaction
from appliance.model.units import MIB

MEASURE_EVERY_SECONDS = 1


class NoRoomYet(StoreUnavailable):
    """The delivery was not stored, but room may be made for it in time."""


class Room(NamedTuple):
    free: int
    # What the database's file will grow by, all at once, when the log is copied into it.
    owed: int
    # Free pages inside the database, which new deliveries fill first.
    reusable: int
    reserve: int

    @property
    def unclaimed(self) -> int:
        return self.free - self.owed

    @property
    def cramps_the_log(self) -> bool:
        """Free pages are then no help: the log needs the disk itself."""
        return self.unclaimed <= self.reserve / 2

    @property
    def spare(self) -> int:
        """What new deliveries may still take."""
        return self.unclaimed - self.reserve + (0 if self.cramps_the_log else self.reusable)

    @property
    def is_low(self) -> bool:
        return self.spare < self.reserve

    def after(self, size: int) -> "Room":
        """What is left at worst: these bytes go to the log, and then to the database as well."""
        reused = min(size, self.reusable)
        return Room(self.free - size, self.owed + size - reused, self.reusable - reused, self.reserve)


class Waiter(NamedTuple):
    # On the steady clock.
    deadline: float
    size: int
    woken: asyncio.Event


class Disk:
    def __init__(self, database: Path, clock: Clock) -> None:
        self.folder = database.parent
        self.reserve_bytes = 128 * MIB
        # From when a delivery has waited for room in vain until there is some.
        self.is_full = False
        # Set when deliveries arrive and there is little room for more.
        self.ran_low = asyncio.Event()
        self.waiters: set[Waiter] = set()
        self._database = database
        self._clock = clock
        self._unmeasured_allowance = 0
        self._measured_at = 0.0

    def measure(self, db: apsw.Connection) -> Room:
        page_size = db.pragma("page_size")
        # In this order, a checkpoint in between makes it count too much and never too little.
        owed = max(db.pragma("page_count") * page_size - self._database.stat().st_size, 0)
        usage = shutil.disk_usage(self.folder)
        reusable = db.pragma("freelist_count") * page_size
        return Room(usage.free, owed, reusable, reserve_on(usage.total, self.reserve_bytes))

    def take(self, txn: Transaction, size: int) -> bool:
        """Whether this many more bytes leave the reserve whole."""
        self._unmeasured_allowance -= size
        if self._unmeasured_allowance < 0 or txn.steady - self._measured_at > MEASURE_EVERY_SECONDS:
            left, self._measured_at = self.measure(txn.db).after(size), txn.steady
            # Rows, indexes and the log take several times what small bodies do.
            self._unmeasured_allowance = (left.spare - left.reserve) // 8
            if left.is_low:
                txn.after_commit.append(self.ran_low.set)
            if left.spare < 0:
                return False
            self.is_full = False
        return True

    @property
    def awaited_bytes(self) -> int:
        return sum(waiter.size for waiter in self.waiters)

    def must_queue(self, size: int) -> bool:
        """Whether this would take the room that is being made for others. Small bodies pass large ones."""
        return any(size > SMALL_BODY_BYTES or waiter.size <= SMALL_BODY_BYTES for waiter in self.waiters)

    async def wait_for_room(self, size: int, deadline: float) -> None:
        """Return once room is offered, or raise `StoreUnavailable`: at once, if others waited in vain."""
        if not self.is_full:
            waiter = Waiter(deadline, size, asyncio.Event())
            self.waiters.add(waiter)
            self.ran_low.set()
            try:
                await self._clock.wait(waiter.woken, deadline - self._clock.steady())
                if waiter not in self.waiters:
                    return
            finally:
                self.waiters.discard(waiter)
            self.is_full = True
        raise StoreUnavailable("the disk is nearly full")

    def offer(self, room: Room) -> None:
        """Wake as many of the waiting deliveries as fit, the most urgent first."""
        for waiter in sorted(self.waiters, key=lambda waiter: waiter.deadline):
            if (left := room.after(waiter.size)).spare >= 0:
                room = left
                self.waiters.remove(waiter)
                waiter.woken.set()


def reserve_on(total_bytes: int, wanted_bytes: int) -> int:
    """A small filesystem keeps a smaller reserve, or it would have no room for deliveries at all."""
    return min(wanted_bytes, total_bytes // 4)
