"""A clock that moves only when told to."""

import asyncio
from dataclasses import dataclass

from appliance.model.clock import Clock

START = 1_798_761_600.0  # 2027-01-01T00:00:00Z


@dataclass(eq=False)
class FakeTimer:
    clock: "FakeClock"
    due_at: float
    callback: object

    def cancel(self):
        self.clock.timers.pop(self, None)


class FakeClock(Clock):
    def __init__(self, start=START):
        self._steady = start
        self._wall_offset = 0.0
        self.timers = {}
        self._timer_set = asyncio.Event()

    def now(self):
        return self._steady + self._wall_offset

    def steady(self):
        return self._steady

    def call_later(self, seconds, callback):
        if seconds <= 0:
            return asyncio.get_running_loop().call_soon(callback)
        timer = FakeTimer(self, self._steady + seconds, callback)
        self.timers[timer] = None
        self._timer_set.set()
        return timer

    def advance(self, seconds):
        """Jump ahead, firing every timer on the way: time-outs of work in progress too."""
        self._steady += seconds
        for timer in sorted(self.timers, key=lambda timer: timer.due_at):
            if timer.due_at <= self._steady + 1e-6 and timer in self.timers:
                timer.cancel()
                timer.callback()

    def jump_wall_clock(self, seconds):
        self._wall_offset += seconds

    async def someone_waits(self, seconds):
        """Return once a timer is set to fire in exactly this long."""
        while not any(abs(timer.due_at - self._steady - seconds) < 1e-4 for timer in self.timers):
            self._timer_set.clear()
            await self._timer_set.wait()
