"""Writes on their way to a commit, as the event loop sees them."""

import asyncio
import math
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from msgspec import Struct

from appliance.model.clock import Clock, Timer
from appliance.model.errors import StoreUnavailable
from appliance.model.transaction import Transaction

Item = TypeVar("Item")
Result = TypeVar("Result")
# Takes all the waiting items of its kind, and gives a result or an error for each.
Operation = Callable[[Transaction, list[Item]], Sequence[Result | Exception]]

MAX_WAITING = 50_000
# The writer and the loop share one interpreter lock, and each commit passes it back and forth a dozen
# times. So writes go over together: at the end of the loop's turn, or as soon as there are this many.
HAND_OVER_AT = 32


class Write(Struct, eq=False):
    operation: Operation[Any, Any]
    item: Any
    future: asyncio.Future[Any]
    # On the steady clock.
    deadline: float = math.inf
    is_expired: bool = False


class Waiting:
    def __init__(self, clock: Clock, wake_writer: Callable[[], object]) -> None:
        # The only attribute that the writer's thread touches.
        self.handed_over: deque[Write] = deque()
        self._clock = clock
        self._loop = asyncio.get_running_loop()
        self._wake_writer = wake_writer
        self._gathered: list[Write] = []
        self._unanswered: set[Write] = set()
        # One timer, for the earliest deadline.
        self._alarm: Timer | None = None
        self._alarm_at = math.inf

    def add(
        self, operation: Operation[Item, Result], item: Item, timeout_seconds: float | None
    ) -> asyncio.Future[Result]:
        if len(self.handed_over) >= MAX_WAITING:
            raise StoreUnavailable("the database is not keeping up")
        write = Write(operation, item, self._loop.create_future())
        if timeout_seconds is not None:
            write.deadline = self._clock.steady() + timeout_seconds
            self._unanswered.add(write)
            if write.deadline < self._alarm_at:
                self._set_alarm(write.deadline)
        self._gathered.append(write)
        if len(self._gathered) == 1:
            self._loop.call_soon(self.hand_over)
        elif len(self._gathered) >= HAND_OVER_AT:
            self.hand_over()
        return write.future

    def hand_over(self) -> None:
        if self._gathered:
            self.handed_over += self._gathered
            self._gathered = []
            self._wake_writer()

    def resolve(self, writes: list[Write], results: list[Any]) -> None:
        for write, result in zip(writes, results, strict=True):
            if write.future.done():
                continue
            if isinstance(result, Exception):
                write.future.set_exception(result)
            else:
                write.future.set_result(result)
        self._unanswered.difference_update(writes)
        if not self._unanswered:
            self._set_alarm(math.inf)

    def reject(self, writes: list[Write], error: Exception) -> None:
        self.resolve(writes, [error] * len(writes))

    def _set_alarm(self, at: float) -> None:
        if self._alarm:
            self._alarm.cancel()
        self._alarm_at = at
        self._alarm = (
            None if at == math.inf else self._clock.call_later(at - self._clock.steady(), self._expire)
        )

    def _expire(self) -> None:
        # Timers keep milliseconds, so one may fire a hair early.
        now = self._clock.steady() + 0.002
        late = [write for write in self._unanswered if write.deadline <= now]
        for write in late:
            # In this order, for the writer. If a sync hangs, bodies must not pile up behind it.
            write.is_expired, write.item = True, None
        self.reject(late, StoreUnavailable("the database did not commit in time: is it locked or slow?"))
        self._set_alarm(min((write.deadline for write in self._unanswered), default=math.inf))
