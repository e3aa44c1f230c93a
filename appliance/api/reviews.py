"""The model's reviews of pull requests."""

from appliance.api.endpoints import Endpoints
from appliance.inbox.inbox import Inbox
from appliance.model.paging import Page
from appliance.model.scope import Sight
from appliance.reviews.reading import RunQuery, list_runs, show_run, token_use
from appliance.reviews.views import ReviewRun, ReviewRunDetail, TokenUse

endpoints = Endpoints()


@endpoints.get("/review-runs", needs="viewer")
async def review_runs(inbox: Inbox, sight: Sight, query: RunQuery) -> Page[ReviewRun]:
    """List the model's review runs, newest first. `resource` takes a glob."""
    return await list_runs(inbox, sight, query)


@endpoints.get("/review-runs/{id}", needs="viewer")
async def review_run(inbox: Inbox, sight: Sight, id: str) -> ReviewRunDetail:
    """Show a review run with its findings, and the files that it left out."""
    return await show_run(inbox, sight, id)


@endpoints.get("/review-tokens", needs="viewer")
async def review_tokens(inbox: Inbox) -> TokenUse:
    """Show how much of today's token budget is spent."""
    return await token_use(inbox)
