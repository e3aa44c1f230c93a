"""Periodic jobs. A job never overlaps itself, and its last run is remembered across restarts."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

import apsw
import structlog
from msgspec import Struct

from appliance.config.suggest import unknown
from appliance.metrics import Metrics
from appliance.model.clock import Clock, moment, optional_moment
from appliance.model.errors import NotFound, StoreUnavailable, UserError
from appliance.model.handlers import Job
from appliance.model.transaction import Transaction
from appliance.model.units import MINUTE
from appliance.store.store import Store

log = structlog.get_logger()

RETRY_SECONDS = 10 * MINUTE
# A job that has never run waits this long at most, so that frequent restarts cannot starve it.
FIRST_RUN_SECONDS = 10 * MINUTE


class JobStatus(Struct, kw_only=True):
    name: str
    every_seconds: float = 0
    running: bool = False
    started_at: datetime | None = None
    seconds: float | None = None
    succeeded_at: datetime | None = None
    summary: str | None = None
    error: str | None = None


@dataclass
class _Slot:
    job: Job
    status: JobStatus
    # On the steady clock.
    last_start: float | None = None
    asked: bool = False
    signal: asyncio.Event = field(default_factory=asyncio.Event)
    waiters: list[asyncio.Future[None]] = field(default_factory=list)


class Scheduler:
    def __init__(self, store: Store, clock: Clock, metrics: Metrics) -> None:
        self._store = store
        self._clock = clock
        self._metrics = metrics
        self._slots: dict[str, _Slot] = {}

    def set(self, job: Job) -> None:
        """Add a job before `run`, or change one at any time."""
        slot = self._slots.setdefault(job.name, _Slot(job, JobStatus(name=job.name), asked=job.at_start))
        slot.job, slot.status.every_seconds = job, float(job.every_seconds)
        slot.signal.set()
        self._metrics.job_failures.labels(job.name)

    def statuses(self) -> list[JobStatus]:
        return [slot.status for slot in self._slots.values()]

    def start_now(self, name: str) -> asyncio.Future[None]:
        """Run a job now, or right after its current run. The future is done when that run is."""
        if name not in self._slots:
            raise NotFound(unknown("job", name, self._slots))
        slot = self._slots[name]
        slot.asked = True
        slot.signal.set()
        slot.waiters.append(asyncio.get_running_loop().create_future())
        return slot.waiters[-1]

    async def run(self) -> None:
        for last in await self._store.read(_last_runs):
            if (slot := self._slots.get(last.name)) and last.started_at:
                last.every_seconds = slot.status.every_seconds
                slot.status, slot.last_start = last, min(last.started_at.timestamp(), self._clock.steady())
                if last.succeeded_at:
                    self._metrics.job_last_success.labels(last.name).set(last.succeeded_at.timestamp())
        async with asyncio.TaskGroup() as group:
            for slot in self._slots.values():
                group.create_task(self._keep_running(slot, self._clock.steady()))

    async def _keep_running(self, slot: _Slot, since: float) -> None:
        while True:
            slot.signal.clear()
            every = slot.job.every_seconds
            if slot.last_start is None:
                due_at = since + min(every, FIRST_RUN_SECONDS)
            else:
                due_at = slot.last_start + (min(every, RETRY_SECONDS) if slot.status.error else every)
            if slot.asked or due_at <= self._clock.steady():
                await self._run_once(slot)
            else:
                await self._clock.wait(slot.signal, due_at - self._clock.steady())

    async def _run_once(self, slot: _Slot) -> None:
        status, waiters = slot.status, slot.waiters
        slot.asked, slot.waiters, slot.last_start = False, [], self._clock.steady()
        status.running, status.started_at = True, moment(self._clock.now())
        try:
            status.summary, status.error = await slot.job.run(), None
            status.succeeded_at = moment(self._clock.now())
            self._metrics.job_last_success.labels(status.name).set(self._clock.now())
            log.debug("a job ran", job=status.name, summary=status.summary)
        except Exception as error:
            raise_if_cancelled()
            expected = isinstance(error, UserError)
            status.summary, status.error = None, str(error) if expected else repr(error)
            self._metrics.job_failures.labels(status.name).inc()
            log.error("a job failed", job=status.name, error=status.error, exc_info=not expected)
        status.running, status.seconds = False, self._clock.steady() - slot.last_start
        with suppress(StoreUnavailable):
            await self._store.write(_remember, status)
        for waiter in waiters:
            if not waiter.done():
                waiter.set_result(None)


def raise_if_cancelled() -> None:
    """An error in a clean-up hides the cancellation, and a loop that went on would hang the shutdown."""
    if (task := asyncio.current_task()) and task.cancelling():
        raise asyncio.CancelledError


def _last_runs(db: apsw.Connection) -> list[JobStatus]:
    return [
        JobStatus(
            name=name,
            started_at=moment(started_at),
            seconds=seconds,
            succeeded_at=optional_moment(succeeded_at),
            summary=summary,
            error=error,
        )
        for name, started_at, seconds, succeeded_at, summary, error in db.execute("SELECT * FROM job_runs")
    ]


def _remember(txn: Transaction, run: JobStatus) -> None:
    started_at, succeeded_at = (time and time.timestamp() for time in (run.started_at, run.succeeded_at))
    txn.db.execute(
        "INSERT OR REPLACE INTO job_runs VALUES (?, ?, ?, ?, ?, ?)",
        (run.name, started_at, run.seconds, succeeded_at, run.summary, run.error),
    )
