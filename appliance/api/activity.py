"""CI runs, pull requests and the figures on them."""

from appliance.activity import lists
from appliance.activity.figures import Insights
from appliance.activity.insights import InsightQuery, insights
from appliance.activity.lists import IssueQuery, JobQuery, PullRequestQuery, ReviewQuery, RunQuery
from appliance.api.endpoints import Endpoints
from appliance.inbox.inbox import Inbox
from appliance.model.activity import Issue, Job, PullRequest, Review, Run
from appliance.model.paging import Page
from appliance.model.scope import Sight
from appliance.store.store import Store

endpoints = Endpoints()


@endpoints.get("/runs", needs="guest")
async def runs(store: Store, sight: Sight, query: RunQuery) -> Page[Run]:
    """List CI runs, the last to start first. Each attempt is an item. `resource` takes a glob."""
    return await store.read(lists.list_runs, sight, query)


@endpoints.get("/jobs", needs="guest")
async def jobs(store: Store, sight: Sight, query: JobQuery) -> Page[Job]:
    """List CI jobs with their steps, newest first."""
    return await store.read(lists.list_jobs, sight, query)


@endpoints.get("/pull-requests", needs="guest")
async def pull_requests(store: Store, sight: Sight, query: PullRequestQuery) -> Page[PullRequest]:
    """List pull requests, the last to change first."""
    return await store.read(lists.list_pull_requests, sight, query)


@endpoints.get("/reviews", needs="guest")
async def reviews(store: Store, sight: Sight, query: ReviewQuery) -> Page[Review]:
    """List the reviews of pull requests, newest first."""
    return await store.read(lists.list_reviews, sight, query)


@endpoints.get("/issues", needs="viewer")
async def issues(store: Store, sight: Sight, query: IssueQuery) -> Page[Issue]:
    """List issues, the last to change first."""
    return await store.read(lists.list_issues, sight, query)


@endpoints.get("/insights", needs="guest")
async def figures(inbox: Inbox, sight: Sight, query: InsightQuery) -> Insights:
    """Give figures on CI and pull requests: in all, over time, and by repository, workflow or branch.

    `since` and `until` take a time or an age such as `7d`. A figure with no data is null.
    """
    return await insights(inbox.store, sight, query, inbox.clock.now())
