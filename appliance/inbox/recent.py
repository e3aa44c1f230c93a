"""The deliveries just stored. Workers that keep up take them from here, and need not read and unpack them."""

from collections import deque

from appliance.model.delivery import Delivery
from appliance.model.documents import SMALL_BODY_BYTES
from appliance.model.units import MIB

KEPT_BYTES = 4 * MIB
KEPT_DELIVERIES = 512


class Recent:
    """Only the writer's thread uses it. What a rolled-back commit leaves is harmless: no task names it."""

    def __init__(self) -> None:
        self.by_id: dict[int, Delivery] = {}
        self._oldest_first: deque[tuple[int, int]] = deque()
        self._bytes = 0

    def add(self, deliveries: list[Delivery]) -> None:
        for delivery in deliveries:
            if (size := len(delivery.body)) <= SMALL_BODY_BYTES:
                self.by_id[delivery.id] = delivery
                self._oldest_first.append((delivery.id, size))
                self._bytes += size
        while self._bytes > KEPT_BYTES or len(self._oldest_first) > KEPT_DELIVERIES:
            delivery_id, size = self._oldest_first.popleft()
            self.by_id.pop(delivery_id, None)
            self._bytes -= size
