"""Getting back what was missed: redeliveries, syncs and installations."""

from typing import get_args

from appliance.access.caller import Caller
from appliance.api import recovery as api
from appliance.api.endpoints import Parts
from appliance.config.sections.source_api import RECOVERABLE
from appliance.config.settings import Settings
from appliance.console.views import Done, Limit, Pages, View, sources_in
from appliance.inbox.inbox import Inbox
from appliance.model.scope import Sight
from appliance.model.text import counted
from appliance.recovery import reconciliation, redelivery
from appliance.recovery.hooks import list_hooks
from appliance.recovery.installations import list_installations
from appliance.recovery.missed import MissedQuery, list_missed
from appliance.recovery.reconciliation import Reconciliation
from appliance.recovery.redelivery import Redelivery
from appliance.recovery.syncs import SyncQuery, list_syncs
from appliance.recovery.views import MissedState
from appliance.scheduler import Scheduler
from appliance.store.store import Store

pages = Pages()


class Syncs(SyncQuery, kw_only=True):
    limit: Limit = 30


class Missed(MissedQuery, kw_only=True):
    limit: Limit = 50


@pages.get("/recovery", needs="viewer")
async def recovery(parts: Parts, caller: Caller, settings: Settings, sight: Sight, query: Syncs) -> View:
    store, seen = parts[Store], sources_in(sight, settings)
    view = View(
        "recovery",
        page=await list_syncs(store, settings, sight, query),
        sources={
            name: source.has_credential
            for name, source in settings.sources.items()
            if source.provider in RECOVERABLE and name in seen
        },
    )
    if caller.is_instance_admin:
        jobs = {job.name: job for job in parts[Scheduler].statuses()}
        view.shown |= {
            "asking": jobs[redelivery.JOB],
            "syncing": jobs[reconciliation.JOB],
            "counts": await parts[Redelivery].counts(),
            "hooks": await list_hooks(store, settings),
            "installations": await list_installations(store, settings),
        }
    return view


@pages.get("/recovery/missed", needs="instance")
async def missed(store: Store, query: Missed) -> View:
    return View("missed", page=await list_missed(store, query), states=get_args(MissedState))


@pages.post("/recovery/redeliver", needs="instance")
async def redeliver(inbox: Inbox, asking: Redelivery, scheduler: Scheduler) -> Done:
    await api.redeliver(inbox, asking, scheduler, api.Redeliver())
    return Done(None, "Asking the senders again for every missed event.")


@pages.post("/recovery/dismiss", needs="instance")
async def dismiss(asking: Redelivery) -> Done:
    return Done(None, f"Dismissed {counted(await asking.dismiss(None), 'event')}.")


@pages.post("/recovery/sync", needs="instance")
async def sync(inbox: Inbox, fetching: Reconciliation, scheduler: Scheduler, body: api.Sync) -> Done:
    await api.sync(inbox, fetching, scheduler, body)
    return Done(None, "Started a sync.")


@pages.post("/recovery/installations/{id}/adopt", needs="instance")
async def adopt_installation(inbox: Inbox, id: str, body: api.Adopt) -> Done:
    adopted = await api.adopt_installation(inbox, id, body)
    stored = counted(adopted.deliveries, "stored delivery", "stored deliveries")
    return Done(None, f"Added workspace {adopted.workspace}, with {stored}.")
