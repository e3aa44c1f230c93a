"""Code search."""

from appliance.api.endpoints import Endpoints
from appliance.codeindex.index import CodeIndex
from appliance.codeindex.views import CodeHits, CodeQuery, IndexedRepository
from appliance.model.paging import Page, PageQuery
from appliance.model.scope import Sight

endpoints = Endpoints()


@endpoints.get("/code/search", needs="viewer")
async def search_code(index: CodeIndex, sight: Sight, query: CodeQuery) -> CodeHits:
    """Search the code index, best hits first.

    `q` is words or identifiers. `resource` and `path` take globs.
    """
    return await index.search(sight, query)


@endpoints.get("/code/repositories", needs="viewer")
async def indexed_repositories(index: CodeIndex, sight: Sight, query: PageQuery) -> Page[IndexedRepository]:
    """List the repositories in the code index, newest first."""
    return await index.repositories(sight, query)
