"""Keeping a reserve of disk space, so that finishing and deleting can go on when accepting cannot."""

import shutil
from pathlib import Path

from appliance.model.transaction import Transaction
from appliance.model.units import MIB

MEASURE_EVERY_SECONDS = 1


class Disk:
    def __init__(self, folder: Path) -> None:
        self.reserve_bytes = 128 * MIB
        # Whether the last deliveries were turned away.
        self.is_full = False
        self._folder = folder
        self._spare_bytes = 0.0
        self._measured_at = 0.0

    def take(self, txn: Transaction, size: int) -> bool:
        """Whether this many more bytes leave the reserve whole."""
        self._spare_bytes -= size
        if self._spare_bytes < 0 or txn.steady - self._measured_at > MEASURE_EVERY_SECONDS:
            self._spare_bytes, self._measured_at = self._measure(txn) - size, txn.steady
        self.is_full = self._spare_bytes < 0
        return not self.is_full

    def _measure(self, txn: Transaction) -> float:
        usage = shutil.disk_usage(self._folder)
        reusable: int = txn.db.pragma("freelist_count") * txn.db.pragma("page_size")
        reserve = min(self.reserve_bytes, usage.total / 4)
        # Free pages inside the file are no help to the log, which needs the disk itself.
        return usage.free - reserve + (reusable if usage.free > reserve / 2 else 0)
