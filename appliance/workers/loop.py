"""What every worker does between its steps: sleep until there is work, and ride out a failing store."""

import asyncio
from abc import ABC, abstractmethod

import structlog

from appliance.inbox.inbox import Inbox
from appliance.metrics import Metrics
from appliance.model.errors import StoreUnavailable
from appliance.model.task import Claim, Queue

log = structlog.get_logger()

PAUSE_AFTER_FAULT_SECONDS = 1.0


class QueueLoop(ABC):
    def __init__(self, queue: Queue, inbox: Inbox, metrics: Metrics) -> None:
        self.queue = queue
        self._inbox = inbox
        self._clock = inbox.clock
        self._metrics = metrics
        self._retries = metrics.retries.labels(queue.route)
        self._dead_letters = metrics.dead_letters.labels(queue.route)
        self._signal = asyncio.Event()
        self._stopping = asyncio.Event()

    @abstractmethod
    async def step(self) -> float | None:
        """Do what can be done now. Gives the steady time at which more can be, if that is known."""

    def is_busy(self) -> bool:
        return False

    def wake(self) -> None:
        self._signal.set()

    def stop(self) -> None:
        """Claim no more. `run` returns once the running tasks have been recorded."""
        self._stopping.set()
        self.wake()

    def could_claim(self) -> bool:
        return not self._stopping.is_set() and self._inbox.pauses.holding_since(self.queue) is None

    async def run(self) -> None:
        while True:
            self._signal.clear()
            try:
                next_at = await self.step()
            except Exception as error:
                if not isinstance(error, StoreUnavailable):
                    log.exception("a worker's step failed", route=self.queue.route)
                await self._clock.sleep(PAUSE_AFTER_FAULT_SECONDS)
                continue
            if self._stopping.is_set() and not self.is_busy():
                return
            if not self._signal.is_set():
                await self._clock.wait(self._signal, next_at and next_at - self._clock.steady())

    def report_dead(self, claim: Claim, reason: str | None) -> None:
        self._dead_letters.inc()
        log.error("a task is a dead letter", task=str(claim.id), route=self.queue.route, reason=reason)
