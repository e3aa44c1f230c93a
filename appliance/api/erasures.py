"""Erasing a person or a workspace."""

from typing import Annotated

from msgspec import Meta, Struct

from appliance.api.endpoints import Endpoints
from appliance.erasure.eraser import Eraser
from appliance.erasure.receipts import Receipt, list_receipts
from appliance.model.errors import UserError
from appliance.model.paging import Page, PageQuery
from appliance.store.store import Store

endpoints = Endpoints()


class Erasure(Struct, forbid_unknown_fields=True):
    source: str | None = None
    user_id: Annotated[str, Meta(max_length=200)] | int | None = None
    workspace: str | None = None
    preview: bool = False


@endpoints.post("/erasures", needs="instance")
async def erase(eraser: Eraser, body: Erasure) -> Receipt:
    """Erase a person by their `source` and `user_id`, or what only a removed `workspace` held.

    With `preview` it only counts. It reads every stored delivery of the source, and answers when it is done.
    """
    user_id = "" if body.user_id is None else str(body.user_id).strip()
    if body.source and user_id and body.workspace is None:
        return await eraser.person(body.source, user_id, body.preview)
    if body.workspace and body.source is None and body.user_id is None:
        return await eraser.workspace(body.workspace, body.preview)
    raise UserError("give a source and a user_id, or else a workspace")


@endpoints.get("/erasures", needs="instance")
async def erasures(store: Store, query: PageQuery) -> Page[Receipt]:
    """List the receipts of past erasures, newest first. They do not say who was erased."""
    return await store.read(list_receipts, query)
