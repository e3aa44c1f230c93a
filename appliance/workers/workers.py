"""A worker for each queue that has work. Each has its own slots, so no queue waits for another."""

import asyncio

from appliance.inbox.inbox import Inbox
from appliance.metrics import Metrics
from appliance.model.handlers import BatchHandler, Consumer
from appliance.model.task import Queue
from appliance.workers.batch_worker import BatchWorker
from appliance.workers.loop import QueueLoop
from appliance.workers.worker import Worker

# How long interrupted tasks get to end and be recorded.
LAST_WORDS_SECONDS = 10


class Workers:
    def __init__(self, inbox: Inbox, metrics: Metrics) -> None:
        self._inbox = inbox
        self._metrics = metrics
        self._consumers: dict[str, tuple[Consumer, str | None]] = {}
        self._batch_handlers: dict[str, BatchHandler] = {}
        self._workers: dict[Queue, QueueLoop] = {}
        self._loops: list[asyncio.Task[None]] = []
        self._trial = asyncio.Lock()
        self._accepts_work = False

    def serve(self, route: str, consumer: Consumer | None, workspace: str | None = None) -> None:
        """Say how a route's tasks get done from now on. With None they wait.

        With a `workspace`, the tasks that a route of this name left in any other wait too.
        """
        if consumer:
            self._consumers[route] = consumer, workspace
        else:
            self._consumers.pop(route, None)
        for worker in self._workers.values():
            if worker.queue.route == route and isinstance(worker, Worker):
                worker.consumer = self._consumer_of(worker.queue)
                worker.wake()

    def serve_batches(self, route: str, handler: BatchHandler) -> None:
        """Call this before `start`."""
        self._batch_handlers[route] = handler

    async def start(self) -> None:
        self._accepts_work = True
        self._inbox.lanes.on_work = self.wake
        await self._inbox.wake_all()

    def wake(self, queue: Queue) -> None:
        if worker := self._workers.get(queue):
            worker.wake()
        elif self._accepts_work:
            self._workers[queue] = worker = self._hire(queue)
            self._loops.append(asyncio.create_task(worker.run()))

    def wake_route(self, route: str) -> None:
        for queue, worker in self._workers.items():
            if queue.route == route:
                worker.wake()

    def probe_again(self) -> None:
        """The settings have changed, so a destination that asked for a long rest may have been replaced."""
        for worker in self._workers.values():
            if isinstance(worker, Worker):
                worker.health.probe_by(self._inbox.clock.steady())
                worker.wake()

    def is_down(self, queue: Queue) -> bool:
        worker = self._workers.get(queue)
        return isinstance(worker, Worker) and worker.health.probe_at is not None

    def could_claim(self, queue: Queue) -> bool:
        """Whether a task that is due in this queue would be started now."""
        worker = self._workers.get(queue)
        return worker.could_claim() if worker else self._accepts_work

    def interrupt(self, task_ids: set[int] | None = None) -> None:
        """Cancel running tasks, by default all."""
        for worker in self._workers.values():
            if isinstance(worker, Worker):
                worker.interrupt(task_ids)

    async def stop(self, seconds: float) -> None:
        """Claim no more, let running tasks finish for this long, then interrupt them."""
        self._accepts_work = False
        for worker in self._workers.values():
            worker.stop()
        if self._loops:
            await asyncio.wait(self._loops, timeout=seconds)
            self.interrupt()
            await asyncio.wait(self._loops, timeout=LAST_WORDS_SECONDS)
        for loop in self._loops:
            loop.cancel()

    def _hire(self, queue: Queue) -> QueueLoop:
        if handler := self._batch_handlers.get(queue.route):
            return BatchWorker(queue, self._inbox, self._metrics, handler)
        worker = Worker(queue, self._inbox, self._metrics, self._trial)
        worker.consumer = self._consumer_of(queue)
        return worker

    def _consumer_of(self, queue: Queue) -> Consumer | None:
        consumer, workspace = self._consumers.get(queue.route, (None, None))
        return consumer if workspace in (None, queue.workspace) else None
