"""Start-up and shutdown."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from appliance.backups.taking import back_up_before_upgrade
from appliance.config.current import CurrentSettings
from appliance.config.folder import DataFolder
from appliance.config.load import load_settings
from appliance.model.clock import Clock
from appliance.routes.survivors import end_survivors
from appliance.store.lock import exclusive
from appliance.store.store import Store
from appliance.wiring import (
    access,
    activity,
    alerts,
    ci_alerts,
    codeindex,
    console,
    erasure,
    live,
    recovery,
    reviews,
    routes,
    storage,
    tls,
    upkeep,
)
from appliance.wiring.core import Core
from appliance.wiring.listeners import Urls, listening

# Each may use the parts of those before it.
FEATURES = (
    upkeep, access, live, alerts, storage, tls, routes, activity, ci_alerts, recovery, codeindex, reviews,
    erasure, console,
)  # fmt: skip


@asynccontextmanager
async def running(folder: DataFolder, clock: Clock) -> AsyncIterator[tuple[Core, Urls]]:
    """The whole appliance. Leaving interrupts the tasks that are still running."""
    async with AsyncExitStack() as closing:
        closing.enter_context(exclusive(folder.lock))
        current = CurrentSettings(folder, await asyncio.to_thread(load_settings, folder.settings_file), clock)
        await back_up_before_upgrade(folder, current.settings, clock)
        store = await Store.open(folder.database, clock)
        closing.push_async_callback(store.close)
        core = Core(current, store, clock, closing)
        for feature in FEATURES:
            await feature.wire(core)
        await core.inbox.take_over(partial(end_survivors, folder.path))
        async with listening(core) as urls:
            try:
                await core.workers.start()
                core.start_background()
                yield core, urls
            finally:
                await core.workers.stop(0)
