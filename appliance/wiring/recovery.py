"""Getting back what was missed, and following a GitHub App's installations and members."""

from collections.abc import Iterable
from functools import partial

from appliance.alerts.watch import Condition, Watch
from appliance.api.recovery import endpoints
from appliance.api.status import Notice
from appliance.config.settings import Settings
from appliance.inbox.routing import BuiltInRoute
from appliance.model.handlers import Job
from appliance.providers.client import open_api_session
from appliance.recovery import account_events, member_sync, reconciliation, redelivery, troubles
from appliance.recovery.account_events import AccountEvents
from appliance.recovery.apis import Apis
from appliance.recovery.hooks import logged_sources
from appliance.recovery.learning import Learner
from appliance.recovery.member_sync import MemberSync
from appliance.recovery.members import Members
from appliance.recovery.missed import count_missed
from appliance.recovery.pushes import PushGuard
from appliance.recovery.reconciliation import Reconciliation
from appliance.recovery.redelivery import Redelivery
from appliance.recovery.syncs import has_unfinished
from appliance.wiring.core import Core


async def wire(core: Core) -> None:
    inbox, scheduler = core.inbox, core.scheduler
    session = await core.closing.enter_async_context(open_api_session())
    apis = core.parts.add(Apis(core.current, session, core.clock))
    members = core.parts.add(Members())
    asking = core.parts.add(
        Redelivery(inbox, apis, core.metrics, partial(scheduler.start_now, redelivery.JOB))
    )
    fetching = core.parts.add(Reconciliation(inbox, apis, partial(scheduler.start_now, reconciliation.JOB)))
    core.closing.callback(fetching.close)

    was_cut_short = await core.store.read(has_unfinished)
    scheduler.set(Job(redelivery.JOB, redelivery.EVERY_SECONDS, asking.run, at_start=True))
    scheduler.set(Job(reconciliation.JOB, reconciliation.EVERY_SECONDS, fetching.run, at_start=was_cut_short))
    sync_members = MemberSync(inbox, apis, members).run
    scheduler.set(Job(member_sync.JOB, member_sync.EVERY_SECONDS, sync_members, at_start=True))

    guard = PushGuard(inbox)
    inbox.acceptor.on_stored += [Learner(inbox).on_stored, guard.on_stored]
    inbox.acceptor.on_revived.append(guard.on_revived)
    inbox.add_built_in(BuiltInRoute(account_events.ROUTE, account_events.scopes, per_workspace=False))
    events = AccountEvents(members, partial(scheduler.start_now, member_sync.JOB))
    core.workers.serve_batches(account_events.ROUTE, events.apply)
    core.api.add(endpoints)
    _start_when_sources_change(core)
    _report(core)


def _start_when_sources_change(core: Core) -> None:
    """So that a new credential shows at once whether it works, and a change of secret is put on record."""
    before = core.current.settings.sources

    def take_settings(settings: Settings) -> None:
        nonlocal before
        if settings.sources != before:
            before = settings.sources
            core.scheduler.start_now(redelivery.JOB)
            core.scheduler.start_now(member_sync.JOB)

    core.current.follow(take_settings)


def _report(core: Core) -> None:
    gauge = core.metrics.gauge("unrecovered_deliveries", "Missed events that we have given up on", "source")

    async def conditions() -> list[Condition]:
        settings = core.current.settings
        return await core.store.read(troubles.problems, settings) if logged_sources(settings) else []

    async def notices() -> Iterable[Notice]:
        problems = [Notice("problem", f"{one.title}: {one.detail}") for one in await conditions()]
        notes = await core.store.read(troubles.notes, core.current.settings)
        return [*problems, *(Notice("note", note) for note in notes)]

    async def sample() -> None:
        counts = [await core.store.read(count_missed, source) for source in core.current.settings.sources]
        gauge.clear()
        for one in counts:
            gauge.labels(one.source).set(one.unrecovered)

    core.parts[Watch].checks.append(conditions)
    core.overview.checks.append(notices)
    core.metrics.samplers.append(sample)
