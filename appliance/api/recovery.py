"""Missed events, reconciliation and installations."""

from msgspec import Struct

from appliance.api.endpoints import Endpoints
from appliance.api.upkeep import RunJob, run_job
from appliance.config.settings import Settings
from appliance.config.values import Name
from appliance.inbox.inbox import Inbox
from appliance.model.errors import UserError
from appliance.model.paging import Page
from appliance.model.scope import Sight
from appliance.model.units import parse_time
from appliance.recovery import reconciliation, redelivery
from appliance.recovery.adoption import adopt
from appliance.recovery.hooks import list_hooks
from appliance.recovery.installations import list_installations
from appliance.recovery.missed import MissedQuery, list_missed
from appliance.recovery.reconciliation import Reconciliation
from appliance.recovery.redelivery import Redelivery
from appliance.recovery.syncs import SyncQuery, list_syncs
from appliance.recovery.views import (
    Adopted,
    HookStatus,
    Installation,
    MissedCounts,
    MissedEvent,
    ResourceSync,
)
from appliance.scheduler import JobStatus, Scheduler
from appliance.store.store import Store

endpoints = Endpoints()


class OfSource(Struct, kw_only=True, forbid_unknown_fields=True):
    source: str | None = None


class Redeliver(OfSource, kw_only=True):
    # Also ask for the events since then that the sender counts as delivered, but that we lack.
    since: str | None = None
    # Answer only once the run has ended.
    wait: bool = False


class Sync(OfSource, kw_only=True):
    # A glob, or the name of a resource that we have not heard from.
    resource: str | None = None
    # Also import what changed since then, as history.
    since: str | None = None
    wait: bool = False


class Adopt(OfSource, kw_only=True):
    workspace: Name | None = None


class Dismissed(Struct):
    dismissed: int


@endpoints.get("/hooks", needs="instance")
async def hooks(store: Store, settings: Settings) -> Page[HookStatus]:
    """List the hooks whose delivery logs are read, each with its last check."""
    return Page(await list_hooks(store, settings))


@endpoints.get("/missed", needs="instance")
async def missed(store: Store, query: MissedQuery) -> Page[MissedEvent]:
    """List the events that the senders' logs showed to be missing, and what became of each."""
    return await list_missed(store, query)


@endpoints.get("/missed/counts", needs="instance")
async def missed_counts(asking: Redelivery) -> Page[MissedCounts]:
    """Count, by source, the missed events that are still asked for and those given up on."""
    return Page(await asking.counts())


@endpoints.post("/missed/redeliver", needs="instance")
async def redeliver(inbox: Inbox, asking: Redelivery, scheduler: Scheduler, body: Redeliver) -> JobStatus:
    """Ask once more for every missed event, even those that were refused or given up on."""
    await asking.ask_again(body.source, _time(inbox, body.since))
    return await run_job(scheduler, redelivery.JOB, RunJob(body.wait))


@endpoints.post("/missed/dismiss", needs="instance")
async def dismiss(asking: Redelivery, body: OfSource) -> Dismissed:
    """Stop counting the events that could not be recovered."""
    return Dismissed(await asking.dismiss(body.source))


@endpoints.get("/syncs", needs="viewer")
async def syncs(store: Store, settings: Settings, sight: Sight, query: SyncQuery) -> Page[ResourceSync]:
    """List the resources that are reconciled, each with its last sync and last error."""
    return await list_syncs(store, settings, sight, query)


@endpoints.post("/syncs", needs="instance")
async def sync(inbox: Inbox, fetching: Reconciliation, scheduler: Scheduler, body: Sync) -> JobStatus:
    """Reconcile now. `source` and `resource` say whose history `since` imports."""
    await fetching.prepare(body.source, body.resource, _time(inbox, body.since))
    return await run_job(scheduler, reconciliation.JOB, RunJob(body.wait))


@endpoints.get("/installations", needs="instance")
async def installations(store: Store, settings: Settings) -> Page[Installation]:
    """List where the GitHub Apps are installed, and the workspaces that follow each installation."""
    return Page(await list_installations(store, settings))


@endpoints.post("/installations/{id}/adopt", needs="instance")
async def adopt_installation(inbox: Inbox, id: str, body: Adopt) -> Adopted:
    """Add a workspace for an installation, named by its id or account, with its stored deliveries."""
    return await adopt(inbox, body.source, id, body.workspace)


def _time(inbox: Inbox, written: str | None) -> float | None:
    if written is None:
        return None
    now = inbox.clock.now()
    try:
        time = max(parse_time(written, now).timestamp(), 0)
    except ValueError as error:
        raise UserError(f"since: {error}") from None
    if time > now:
        raise UserError(f"since: {written} is in the future")
    return time
