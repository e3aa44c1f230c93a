"""Time, behind one object so that tests can own it."""

import asyncio
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Protocol


class Timer(Protocol):
    def cancel(self) -> None: ...


class Clock:
    def __init__(self) -> None:
        self._steady_origin = time.time() - time.monotonic()

    def now(self) -> float:
        """Wall time, for records that people read."""
        return time.time()

    def steady(self) -> float:
        """Time for waits and leases: the wall time of start-up, then immune to the wall clock's jumps."""
        return self._steady_origin + time.monotonic()

    def cautious_now(self) -> float:
        """Wall time that a forward jump does not carry along, for deciding what is old enough to delete."""
        return min(self.now(), self.steady())

    def call_later(self, seconds: float, callback: Callable[[], object]) -> Timer:
        return asyncio.get_running_loop().call_later(seconds, callback)

    async def wait(self, signal: asyncio.Event, seconds: float | None) -> None:
        """Return once the signal is set. When the time runs out, this sets it."""
        timer = None if seconds is None else self.call_later(max(seconds, 0), signal.set)
        try:
            await signal.wait()
        finally:
            if timer:
                timer.cancel()

    async def sleep(self, seconds: float) -> None:
        await self.wait(asyncio.Event(), seconds)


def moment(epoch_seconds: float) -> datetime:
    return datetime.fromtimestamp(epoch_seconds, UTC)


def optional_moment(epoch_seconds: float | None) -> datetime | None:
    return None if epoch_seconds is None else moment(epoch_seconds)
