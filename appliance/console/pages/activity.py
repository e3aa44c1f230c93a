"""CI runs, pull requests and insights."""

from typing import Annotated, Literal

from msgspec import Meta, structs

from appliance.activity import lists
from appliance.activity.insights import InsightQuery, insights
from appliance.activity.verdicts import verdicts
from appliance.console.views import Limit, Pages, Scoped, View
from appliance.inbox.inbox import Inbox
from appliance.model.scope import Sight
from appliance.store.store import Store

pages = Pages()


class Runs(lists.RunQuery, kw_only=True):
    limit: Limit = 30
    # The place of the run whose jobs are shown: its source, id and attempt.
    open: Annotated[str, Meta(pattern=r"^[^/]+/.+/[1-9][0-9]{0,8}\Z")] | None = None


class Attempt(Scoped):
    attempt: Annotated[int, Meta(ge=1, le=2**31)] | None = None


class PullRequests(lists.PullRequestQuery, kw_only=True):
    limit: Limit = 40


class Period(InsightQuery, kw_only=True):
    by: Literal["resource", "workflow", "branch"] = "workflow"
    limit: Limit = 15


@pages.get("/runs", needs="guest")
async def runs(store: Store, sight: Sight, query: Runs) -> View:
    page = await store.read(lists.list_runs, sight, query)
    jobs = []
    for run in page.items:
        if query.open == f"{run.source}/{run.id}/{run.attempt}":
            jobs = (await store.read(lists.show_run, sight, run.source, run.id, run.attempt)).jobs
    return View("runs", page=page, jobs=jobs)


@pages.get("/runs/{source}/{id}", needs="guest")
async def run(store: Store, sight: Sight, source: str, id: str, query: Attempt) -> View:
    detail = await store.read(lists.show_run, sight, source, id, query.attempt)
    return View("run", **structs.asdict(detail), run_id=id)


@pages.get("/pull-requests", needs="guest")
async def pull_requests(store: Store, sight: Sight, query: PullRequests) -> View:
    page = await store.read(lists.list_pull_requests, sight, query)
    return View("pull_requests", page=page, verdicts=await store.read(verdicts, sight, page.items))


@pages.get("/insights", needs="guest")
async def insights_page(inbox: Inbox, sight: Sight, query: Period) -> View:
    return View(
        "insights", found=await insights(inbox.store, sight, query, inbox.clock.now()), since=query.since
    )
