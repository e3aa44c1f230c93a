"""Is everything all right?"""

from collections import Counter
from typing import Literal, NamedTuple

from appliance.access.caller import Caller
from appliance.api.endpoints import Parts
from appliance.api.status import Overview
from appliance.config.settings import Settings
from appliance.console.views import Done, Pages, Scoped, View, sources_in
from appliance.inbox.backlog import backlogs, source_counts
from appliance.inbox.inbox import Inbox
from appliance.inbox.refusals import RefusalQuery, Refusals
from appliance.inbox.traffic import Traffic
from appliance.model.clock import moment
from appliance.model.scope import Sight
from appliance.providers.registry import PROVIDERS
from appliance.scheduler import Scheduler

pages = Pages()

# How many columns, and the minutes of each.
_PERIODS = {"hour": (60, 1), "day": (48, 30)}
_MOST_SERIES = 4


class OverviewQuery(Scoped):
    period: Literal["hour", "day"] = "day"


class SourceRow(NamedTuple):
    name: str
    title: str
    deliveries: int
    last_received_at: float | None


@pages.get("/", needs="anyone")
async def overview(parts: Parts, caller: Caller, settings: Settings, query: OverviewQuery) -> View | Done:
    if not (caller.has_role("viewer", query.workspace) if query.workspace else caller.meets("viewer")):
        return Done("/runs" if caller.meets("guest") else "/settings/account")
    inbox, sight = parts[Inbox], caller.sight(settings, "viewer", query.workspace)
    routes = [one for one in await backlogs(inbox) if sight.has_workspace(one.workspace)]
    stored = await inbox.store.read(source_counts)
    tally = await parts[Traffic].tally(sight)
    columns = tally.columns(inbox.clock.now(), *_PERIODS[query.period])
    totals = sum((column for _, column in columns), Counter[str]())
    seen = sight.sources(settings.sources)
    # When a source last spoke to another workspace is that workspace's business.
    is_narrowed = any(scope.resources for scope in (sight.workspaces or {}).values())
    last = tally.last_received_at if is_narrowed else {source: at for source, (_, at) in stored.items()}
    busiest = sorted(source for source, _ in totals.most_common(_MOST_SERIES))
    return View(
        "overview",
        period=query.period,
        is_counting=not tally.is_whole,
        is_narrowed=is_narrowed,
        total=totals.total(),
        series=[
            (name, colour) for colour, name in enumerate(busiest + ["others"] * (len(totals) > len(busiest)))
        ],
        columns=[(moment(start), _split(column, busiest)) for start, column in columns],
        routes=sorted(routes, key=lambda one: one.route not in settings.routes),
        notices=await parts[Overview].notices(sight, routes),
        sources=[
            SourceRow(name, PROVIDERS[settings.sources[name].provider].title, totals[name], last.get(name))
            for name in sources_in(sight, settings)
        ],
        refusals=parts[Refusals].page(RefusalQuery(limit=5), seen).items,
        jobs=parts[Scheduler].statuses() if sight.workspaces is None else [],
        database_bytes=sum(inbox.store.file_sizes()),
    )


@pages.get("/refusals", needs="viewer")
async def refusals(kept: Refusals, settings: Settings, sight: Sight, query: RefusalQuery) -> View:
    seen = sight.sources(settings.sources)
    return View("refusals", page=kept.page(query, seen), sources=sources_in(sight, settings))


@pages.post("/jobs/{job}/run", needs="instance")
async def run_job(scheduler: Scheduler, job: str) -> Done:
    scheduler.start_now(job)
    return Done(None, f"Started the {job} job.")


def _split(column: Counter[str], named: list[str]) -> list[int]:
    counts = [column[source] for source in named]
    return [*counts, column.total() - sum(counts)]
