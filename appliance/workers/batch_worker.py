"""The worker of a queue whose work touches only the database."""

import asyncio

from appliance.inbox.batches import BATCH_TASKS, work_batch
from appliance.inbox.inbox import Inbox
from appliance.metrics import Metrics
from appliance.model.handlers import BatchHandler
from appliance.model.task import Claim, Outcome, Queue
from appliance.workers.loop import QueueLoop

# A batch has a fixed cost, so after a small one the next gets this long to fill.
GATHER_SECONDS = 0.005


class BatchWorker(QueueLoop):
    def __init__(self, queue: Queue, inbox: Inbox, metrics: Metrics, handler: BatchHandler) -> None:
        super().__init__(queue, inbox, metrics)
        self._handler = handler

    async def step(self) -> float | None:
        if not self.could_claim():
            return None
        began = self._clock.steady()
        try:
            ended, next_at = await self._commit_batch(careful=False)
        except Exception:
            ended, next_at = await self._commit_batch(careful=True)
        if ended:
            # A batch counts as one try, which waited as long as its oldest task.
            self._metrics.task_wait_seconds.observe(max(self._clock.now() - ended[0][0].created_at, 0))
            self._metrics.task_seconds.observe(self._clock.steady() - began)
            self.wake()
        for claim, outcome in ended:
            if outcome.verdict not in ("done", "ignored"):
                self.report_dead(claim, outcome.reason)
        if 0 < len(ended) < BATCH_TASKS // 2:
            await asyncio.sleep(GATHER_SECONDS)
        return next_at

    async def _commit_batch(self, careful: bool) -> tuple[list[tuple[Claim, Outcome]], float | None]:
        return await self._inbox.store.write_within(
            None, lambda txn: work_batch(txn, self.queue, self._handler, self._inbox, careful)
        )
