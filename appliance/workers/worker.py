"""The worker of one queue: it leases what is due, runs it, and hands back the results."""

import asyncio
from collections import deque
from contextlib import suppress

import structlog

from appliance.inbox.claiming import DueTask
from appliance.inbox.inbox import Inbox
from appliance.inbox.restart import SUSPECT_AFTER_CRASHES, put_on_trial
from appliance.inbox.settling import Fenced
from appliance.metrics import Metrics
from appliance.model.documents import Unreadable
from appliance.model.errors import StoreUnavailable, UserError
from appliance.model.handlers import Consumer
from appliance.model.task import Claim, Outcome, Queue, Settlement
from appliance.model.units import MIB, spell_duration
from appliance.workers.loop import QueueLoop
from appliance.workers.retries import Health, released

log = structlog.get_logger()

BYTES_IN_FLIGHT = 32 * MIB
# Senders wait for the same commit.
MOST_PER_CLAIM = 256
# While most tasks are still running, results wait this long for others to share their commit.
GATHER_SECONDS = 0.002
# Behind tries slower than this, the wait for a commit is too small a part to lease ahead for.
QUICK_SECONDS = 0.05


class Worker(QueueLoop):
    def __init__(self, queue: Queue, inbox: Inbox, metrics: Metrics, trial: asyncio.Lock) -> None:
        super().__init__(queue, inbox, metrics)
        self.consumer: Consumer | None = None
        self.health = Health()
        self._trial = trial
        self._running: dict[int, asyncio.Task[None]] = {}
        # Leased ahead, and waiting for a slot. Their bodies count among the running bytes.
        self._ahead: deque[DueTask] = deque()
        self._running_bytes = 0
        # The running task that was started to see whether the destination is back.
        self._probe_id: int | None = None
        self._settlements: list[Settlement] = []
        self._last_start_at = 0.0
        self._unstarted = 0

    def is_busy(self) -> bool:
        return bool(self._running or self._ahead or self._settlements)

    def interrupt(self, task_ids: set[int] | None = None) -> None:
        """Cancel running tasks, by default all. They spend no attempt."""
        self._release_ahead()
        for task_id, running in self._running.items():
            if task_ids is None or task_id in task_ids:
                # After its first step, or it could not record that it was interrupted.
                running.get_loop().call_soon(running.cancel)

    async def step(self) -> float | None:
        consumer = self.consumer
        self._start_ahead()
        slots, opens_at = self._free_slots()
        if not slots and not self._settlements:
            return opens_at
        settlements, self._settlements = self._settlements, []
        hasten, self.health.came_back = self.health.came_back, False
        try:
            settled, due = await self._inbox.exchange(
                self.queue, settlements, slots, BYTES_IN_FLIGHT - self._running_bytes, hasten
            )
        except Exception:
            self._settlements[:0] = settlements
            self.health.came_back |= hasten
            raise
        for asked, result in zip(settlements, settled, strict=True):
            self._report(asked, result)
        if consumer:
            for task in due.tasks:
                self._running_bytes += task.size
                if len(self._running) < consumer.policy.concurrency:
                    self._start(task, consumer)
                else:
                    self._ahead.append(task)
        # A limit on this claim, rather than on the route, may have left due tasks behind.
        if due.tasks and (len(due.tasks) == MOST_PER_CLAIM or self._running_bytes >= BYTES_IN_FLIGHT):
            self.wake()
        return opens_at or due.next_at

    def could_claim(self) -> bool:
        return self._free_slots()[0] > 0

    def _free_slots(self) -> tuple[int, float | None]:
        """How many tasks may start now; or none, and the time when one may."""
        consumer = self.consumer
        if consumer is None or not super().could_claim():
            return 0, None
        policy, probe_at = consumer.policy, self.health.probe_at
        wanted = policy.concurrency
        if policy.leases_ahead:
            wanted += min(sum(map(_was_quick, self._settlements)), policy.concurrency)
        slots = min(wanted - len(self._running) - len(self._ahead), MOST_PER_CLAIM)
        if probe_at is not None:
            slots = min(slots, 0 if self._probe_id in self._running else 1)
        if consumer.demand:
            slots = min(slots, consumer.demand() - self._unstarted)
        if policy.spacing_seconds:
            slots = min(slots, 1 - self._unstarted)
        if slots <= 0 or self._running_bytes >= BYTES_IN_FLIGHT:
            return 0, None
        opens_at = max(probe_at or 0, self._last_start_at + policy.spacing_seconds)
        return (slots, None) if opens_at <= self._clock.steady() else (0, opens_at)

    def _start(self, task: DueTask, consumer: Consumer) -> None:
        self._unstarted += 1
        if self.health.probe_at is not None:
            self._probe_id = task.id
        self._running[task.id] = asyncio.create_task(self._work(task, consumer))

    def _start_ahead(self) -> None:
        """Fill the free slots. After a pause, a stop, an outage or a change of settings, give all back."""
        if not self._ahead:
            return
        consumer, is_up = self.consumer, self.health.probe_at is None
        if consumer and consumer.policy.leases_ahead and is_up and super().could_claim():
            while self._ahead and len(self._running) < consumer.policy.concurrency:
                self._start(self._ahead.popleft(), consumer)
        else:
            self._release_ahead()

    def _release_ahead(self) -> None:
        while self._ahead:
            task = self._ahead.popleft()
            self._running_bytes -= task.size
            self._settlements.append(released(task.claim(self.queue), Outcome("released")))
            self.wake()

    async def _work(self, task: DueTask, consumer: Consumer) -> None:
        claim, seconds = task.claim(self.queue), None
        try:
            try:
                outcome = await self._prepare(task, claim, consumer)
            finally:
                self._unstarted -= 1
            if outcome is None:
                began = self._last_start_at = self._clock.steady()
                if consumer.policy.spacing_seconds:
                    self.wake()
                is_suspect = claim.crashes >= SUSPECT_AFTER_CRASHES and not consumer.demand
                outcome = await (self._try_alone if is_suspect else self._try)(claim, consumer)
                seconds = None if outcome.verdict == "released" else self._clock.steady() - began
        except asyncio.CancelledError:
            outcome = Outcome("released", "it was interrupted")
        except StoreUnavailable as error:
            outcome = Outcome("unreachable", str(error))
        except Exception as error:
            log.exception("a task cannot be started", task=str(claim.id), route=self.queue.route)
            outcome = Outcome("failed", repr(error))
        settlement = self.health.judge(claim, outcome, consumer.policy, self._clock.steady())
        settlement.duration_seconds = seconds
        self._settlements.append(settlement)
        self._running_bytes -= task.size
        del self._running[task.id]
        self._start_ahead()
        if len(self._settlements) >= min(len(self._running), MOST_PER_CLAIM):
            self.wake()
        elif len(self._settlements) == 1:
            asyncio.get_running_loop().call_later(GATHER_SECONDS, self.wake)

    async def _prepare(self, task: DueTask, claim: Claim, consumer: Consumer) -> Outcome | None:
        """Give the claim its delivery. An outcome means that the handler need not run."""
        if task.stored:
            try:
                claim.delivery, task.stored = await self._inbox.unpack(task.stored), None
            except Unreadable as error:
                return Outcome("hopeless", str(error))
        for screen in consumer.screens:
            if reason := await screen(claim):
                return Outcome("ignored", reason)
        return None

    async def _try(self, claim: Claim, consumer: Consumer) -> Outcome:
        if not claim.tries:
            self._metrics.task_wait_seconds.observe(max(self._clock.now() - claim.created_at, 0))
        limit, timed_out = consumer.policy.timeout_seconds, False

        def time_out() -> None:
            nonlocal timed_out
            timed_out = True
            self._running[claim.id].cancel()

        timer = None if limit is None else self._clock.call_later(limit, time_out)
        try:
            return await consumer.handler(claim)
        except asyncio.CancelledError:
            if not timed_out:
                raise
            return Outcome("failed", f"no result within {spell_duration(limit or 0)}")
        except StoreUnavailable:
            raise
        except UserError as error:
            return Outcome("failed", str(error))
        except Exception as error:
            log.exception("a handler raised", task=str(claim.id), route=self.queue.route)
            return Outcome("failed", repr(error))
        finally:
            if timer:
                timer.cancel()

    async def _try_alone(self, claim: Claim, consumer: Consumer) -> Outcome:
        """Run one suspect at a time, and leave word of which, so that a crash has a culprit."""
        async with self._trial:
            await self._inbox.store.write(put_on_trial, claim.id)
            try:
                return await self._try(claim, consumer)
            finally:
                with suppress(StoreUnavailable):
                    await self._inbox.store.write(put_on_trial, None)

    def _report(self, asked: Settlement, result: Settlement | Fenced) -> None:
        if asked.outcome.on_settled:
            asked.outcome.on_settled(not isinstance(result, str))
        if isinstance(result, str):
            self._metrics.fenced.labels(result).inc()
            return
        if result.duration_seconds is not None:
            self._metrics.task_seconds.observe(result.duration_seconds)
        if result.state == "dead":
            self.report_dead(result.claim, result.reason)
        elif result.state == "queued" and result.outcome.verdict != "released":
            self._retries.inc()
            log.warning("a task will be retried", task=str(result.claim.id), route=self.queue.route,
                        reason=result.outcome.reason, wait=spell_duration(result.wait_seconds))  # fmt: skip


def _was_quick(settlement: Settlement) -> bool:
    return settlement.state == "done" and (settlement.duration_seconds or 0) < QUICK_SECONDS
