"""The model's reviews, and searching the code index."""

from typing import Annotated, get_args

from msgspec import Meta

from appliance.codeindex.index import CodeIndex
from appliance.codeindex.views import CodeHits, CodeQuery
from appliance.console.views import Limit, Pages, View
from appliance.inbox.inbox import Inbox
from appliance.model.errors import UserError
from appliance.model.paging import PageQuery
from appliance.model.scope import Sight
from appliance.reviews.reading import RunQuery, list_runs, show_run, token_use
from appliance.reviews.views import RunState

pages = Pages()


class Listing(RunQuery, kw_only=True):
    limit: Limit = 40


class Search(CodeQuery, kw_only=True):
    q: Annotated[str, Meta(max_length=1000)] = ""
    limit: Limit = 20


@pages.get("/review-runs", needs="viewer")
async def review_runs(inbox: Inbox, sight: Sight, query: Listing) -> View:
    page = await list_runs(inbox, sight, query)
    return View("review_runs", page=page, tokens=await token_use(inbox), states=get_args(RunState))


@pages.get("/review-runs/{id}", needs="viewer")
async def review_run(inbox: Inbox, sight: Sight, id: str) -> View:
    return View("review_run", run=await show_run(inbox, sight, id))


@pages.get("/code", needs="viewer")
async def code(index: CodeIndex, sight: Sight, query: Search) -> View:
    if not query.q.strip():
        return View("code", hits=None, indexed=(await index.repositories(sight, PageQuery())).items)
    try:
        return View("code", hits=await index.search(sight, query))
    except UserError as error:
        return View("code", hits=CodeHits([], note=str(error)))
