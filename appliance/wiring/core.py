"""The parts that every feature connects to."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack

import structlog
from aiohttp import web

from appliance.api import deliveries, status, tasks, upkeep
from appliance.api.endpoints import Parts
from appliance.api.server import Api
from appliance.api.status import Overview
from appliance.config.current import CurrentSettings
from appliance.inbox.inbox import Inbox
from appliance.inbox.refusals import Refusals
from appliance.metrics import Metrics
from appliance.model.clock import Clock
from appliance.receiver.receiver import Receiver, health
from appliance.scheduler import Scheduler, raise_if_cancelled
from appliance.store.store import Store
from appliance.workers.workers import Workers

log = structlog.get_logger()

RESTART_SECONDS = 5


class Core:
    def __init__(self, current: CurrentSettings, store: Store, clock: Clock, closing: AsyncExitStack) -> None:
        # Unwound at shutdown: after the workers and listeners have stopped, before the store closes.
        self.closing = closing
        # Run once every feature is wired, and cancelled at shutdown.
        self.background: list[Callable[[], Coroutine[None, None, None]]] = []
        # Each runs in the retention job, and says what it removed.
        self.sweepers: list[Callable[[], Awaitable[str]]] = []
        self.parts = parts = Parts()
        self.clock = clock
        self.current = parts.add(current)
        self.store = parts.add(store)
        self.metrics = parts.add(Metrics())
        self.inbox = parts.add(Inbox(store, current, clock))
        self.refusals = parts.add(Refusals(store, clock))
        self.receiver = parts.add(Receiver(self.inbox, self.refusals, self.metrics))
        self.workers = parts.add(Workers(self.inbox, self.metrics))
        self.scheduler = parts.add(Scheduler(store, clock, self.metrics))
        self.overview = parts.add(Overview(self.inbox, self.workers, self.scheduler))
        self.admin = web.Application()
        self.api = Api(self.admin, parts)
        self.api.add([*status.endpoints, *deliveries.endpoints, *tasks.endpoints, *upkeep.endpoints])
        self.api.add(upkeep.at_root, prefix="")
        self.admin.router.add_get("/healthz", self._health)

    async def _health(self, request: web.Request) -> web.Response:
        return health(self.inbox)

    def start_background(self) -> None:
        running = [asyncio.create_task(self._keep_up(work)) for work in self.background]

        async def cancel() -> None:
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)

        self.closing.push_async_callback(cancel)

    async def _keep_up(self, work: Callable[[], Coroutine[None, None, None]]) -> None:
        while True:
            try:
                return await work()
            except Exception:
                raise_if_cancelled()
                log.exception("background work failed, and will start again")
                await self.clock.sleep(RESTART_SECONDS)
