"""Keeping a reserve of disk space, so that finishing and deleting can go on when accepting cannot."""

import asyncio
import shutil
from pathlib import Path
from typing import NamedTuple

import apsw

from appliance.model.transaction import Transaction
from appliance.model.units import MIB

MEASURE_EVERY_SECONDS = 1


class Room(NamedTuple):
    free: int
    # Free pages inside the database, which new deliveries fill first.
    reusable: int
    reserve: int

    @property
    def spare(self) -> int:
        """What new deliveries may still take."""
        # Free pages are no help to the log, which needs the disk itself.
        return self.free - self.reserve + (self.reusable if self.free > self.reserve / 2 else 0)

    @property
    def is_low(self) -> bool:
        return self.spare < self.reserve


class Disk:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.reserve_bytes = 128 * MIB
        # Whether the last deliveries were turned away.
        self.is_full = False
        # Set when deliveries arrive and there is little room for more.
        self.ran_low = asyncio.Event()
        self._unmeasured_allowance = 0
        self._measured_at = 0.0

    def take(self, txn: Transaction, size: int) -> bool:
        """Whether this many more bytes leave the reserve whole."""
        self._unmeasured_allowance -= size
        if self._unmeasured_allowance < 0 or txn.steady - self._measured_at > MEASURE_EVERY_SECONDS:
            room, self._measured_at = self.measure(txn.db), txn.steady
            # Rows, indexes and the log take several times what small bodies do.
            self._unmeasured_allowance = (room.spare - room.reserve - size) // 8
            self.is_full = room.spare < size
            if room.is_low or self.is_full:
                txn.after_commit.append(self.ran_low.set)
        return not self.is_full

    def measure(self, db: apsw.Connection) -> Room:
        usage = shutil.disk_usage(self.folder)
        reusable = db.pragma("freelist_count") * db.pragma("page_size")
        return Room(usage.free, reusable, reserve_on(usage.total, self.reserve_bytes))


def reserve_on(total_bytes: int, wanted_bytes: int) -> int:
    """A small filesystem keeps a smaller reserve, or it would have no room for deliveries at all."""
    return min(wanted_bytes, total_bytes // 4)
