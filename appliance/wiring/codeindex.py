"""Connecting the code index: its route, its daily sweep and its search."""

from functools import partial

from appliance.api import code
from appliance.codeindex.coverage import index_scopes, indexed_globs
from appliance.codeindex.index import CodeIndex
from appliance.codeindex.indexer import POLICY, Indexer
from appliance.codeindex.model_server import ModelServer
from appliance.codeindex.sweep import Sweep
from appliance.config.settings import Settings
from appliance.inbox.routing import BuiltInRoute
from appliance.model.handlers import Consumer, Job
from appliance.model.units import DAY
from appliance.recovery.apis import Apis
from appliance.wiring.core import Core


async def wire(core: Core) -> None:
    apis, sweep_now = core.parts[Apis], partial(core.scheduler.start_now, "index")
    server = core.parts.add(ModelServer(core.clock, core.metrics))
    core.closing.push_async_callback(server.close)
    index = core.parts.add(CodeIndex(core.current, server, rebuild=sweep_now))
    core.inbox.add_built_in(BuiltInRoute("index", index_scopes, per_workspace=False))
    core.workers.serve("index", Consumer(Indexer(core.inbox, index, apis, server), POLICY))
    core.scheduler.set(Job("index", DAY, Sweep(core.inbox, index, apis), at_start=index.file.exists()))
    core.api.add(code.endpoints)
    swept_for: object = None

    def sweep_if_changed(settings: Settings) -> None:
        nonlocal swept_for
        embeddings = settings.model and (settings.model.embeddings, settings.model.embeddings_url)
        globs = indexed_globs(settings)
        now = (globs, settings.index, settings.workspaces, settings.sources, embeddings) if globs else None
        if now != swept_for:
            swept_for = now
            sweep_now()

    core.current.follow(sweep_if_changed)
