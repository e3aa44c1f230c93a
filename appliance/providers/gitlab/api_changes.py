"""What changed in a GitLab project. The API's objects stand where a webhook has its own forms of them."""

from collections.abc import Awaitable, Callable, Mapping
from datetime import datetime
from functools import partial
from typing import Any

from msgspec import Struct

from appliance.model.clock import moment
from appliance.model.delivery import Resource
from appliance.providers.client import PAGE_ITEMS, ApiClient, unless_gone
from appliance.providers.feeds import Changed, Changes, Event, Feed, Listing, Place, Window, transition

Object = dict[str, Any]

_ACTIONS = {"opened": "open", "closed": "close", "reopened": "reopen", "edited": "update"}
# Only these notes say when an approval was given or withdrawn.
_APPROVALS = {"approved this merge request": "approval", "unapproved this merge request": "unapproval"}
_REPEATED = ("commit", "pipeline", "project")


class _Project(Struct):
    id: int
    path_with_namespace: str
    name: str | None = None
    web_url: str | None = None
    default_branch: str | None = None


class _Item(Struct, gc=False):
    id: int
    updated_at: datetime
    iid: int | None = None
    state: str | None = None
    status: str | None = None
    created_at: datetime | None = None
    closed_at: datetime | None = None
    merged_at: datetime | None = None

    def action(self, held: str | None, window: Window) -> str:
        is_closed = self.state in ("closed", "merged")
        closed_at = (self.merged_at or self.closed_at or self.updated_at).timestamp() if is_closed else None
        found = transition(held, (self.created_at or self.updated_at).timestamp(), closed_at, window.since)
        return "merge" if found == "closed" and self.state == "merged" else _ACTIONS[found]


Events = Callable[[_Item, Object, Window, str | None], Awaitable[list[Event]]]


class GitLabChanges(Changes):
    def __init__(self, client: ApiClient, project: _Project) -> None:
        self.client = client
        self.resource = Resource(str(project.id), project.path_with_namespace)
        self._project = project
        self._path = f"/projects/{project.id}"

    @classmethod
    async def open(cls, client: ApiClient, project_id: str) -> "GitLabChanges":
        return cls(client, await client.get(f"/projects/{project_id}", _Project))

    def feeds(self) -> Mapping[str, Feed]:
        return {
            "runs": self._pipelines,
            "pull_requests": partial(self._by_update, "merge_requests", self._merge_request_events),
            "issues": partial(self._by_update, "issues", self._issue_events),
        }

    def _event(self, kind: str, attributes: Object, user: object, **more: object) -> Event:
        body = {"object_kind": kind, "user": user, "project": self._project, "object_attributes": attributes}
        hook = f"{kind.replace('_', ' ').title()} Hook"
        return Event({"X-Gitlab-Event": hook}, body | more, id_headers=("Idempotency-Key", "webhook-id"))

    async def _by_update(self, path: str, events: Events, window: Window, place: Place) -> Listing:
        """Each page ends the next one's window, since GitLab refuses deep offsets."""
        query = {
            "order_by": "updated_at", "sort": "desc", "per_page": PAGE_ITEMS,
            "updated_after": moment(window.since).isoformat(), **place,
        }  # fmt: skip
        reply = await self.client.request("GET", f"{self._path}/{path}", query)
        changed = []
        for item, whole in zip(reply.read(list[_Item]), reply.read(list[Object]), strict=True):
            at = item.updated_at.timestamp()
            key = f"{path} {item.id} {item.state or item.status} {at:.3f}"
            item_id = None if item.state is None else str(item.id)
            name = f"{path.removesuffix('s').replace('_', ' ')} {item.iid if item_id else item.id}"
            changed.append(Changed(key, at, partial(events, item, whole, window), item_id, name))
        if not (changed and (reply.next_query or reply.headers.get("X-Next-Page"))):
            return Listing(changed, None)
        # GitLab keeps microseconds but shows milliseconds.
        before = moment(changed[-1].at + 0.001).isoformat()
        is_stuck = before == place.get("updated_before")
        page = place.get("page", 1) + 1 if is_stuck else 1
        return Listing(changed, {**place, "updated_before": before, "page": page})

    async def _pipelines(self, window: Window, place: Place) -> Listing:
        listing = await self._by_update("pipelines", self._pipeline_events, window, place)
        # Child pipelines are listed only when they are asked for.
        return (
            listing
            if listing.next or "source" in place
            else listing._replace(next={"source": "parent_pipeline"})
        )

    async def _pipeline_events(self, item: _Item, *_: object) -> list[Event]:
        return await self.poll(str(item.id))

    async def poll(self, run_id: str) -> list[Event]:
        path = f"{self._path}/pipelines/{run_id}"
        if (pipeline := await unless_gone(self.client.get(path, Object))) is None:
            return []
        jobs = await unless_gone(self.client.all(f"{path}/jobs", list[Object], {"include_retried": "true"}))
        commit = jobs[0].get("commit") if jobs else None
        builds = [{key: value for key, value in job.items() if key not in _REPEATED} for job in jobs or ()]
        request = None
        if (ref := str(pipeline.get("ref"))).startswith("refs/merge-requests/"):
            request_path = f"{self._path}/merge_requests/{ref.split('/')[2]}"
            if request := await unless_gone(self.client.get(request_path, Object)):
                pipeline["ref"] = request.get("source_branch")
        user = pipeline.get("user")
        return [self._event("pipeline", pipeline, user, commit=commit, builds=builds, merge_request=request)]

    async def _merge_request_events(
        self, item: _Item, whole: Object, window: Window, held: str | None
    ) -> list[Event]:
        events = [
            self._event("merge_request", whole | {"action": item.action(held, window)}, whole.get("author"))
        ]
        path = f"{self._path}/merge_requests/{item.iid}/notes"
        for note in await unless_gone(self.client.all(path, list[Object], {"sort": "asc"})) or ():
            if not note.get("system"):
                url = f"{whole.get('web_url')}#note_{note.get('id')}"
                events.append(
                    self._event("note", note | {"url": url}, note.get("author"), merge_request=whole)
                )
            elif action := _APPROVALS.get(str(note.get("body"))):
                as_then = whole | {"action": action, "updated_at": note.get("created_at")}
                events.append(self._event("merge_request", as_then, note.get("author")))
        return events

    async def _issue_events(
        self, item: _Item, whole: Object, window: Window, held: str | None
    ) -> list[Event]:
        # A hook gets confidential issues only if it asks for them.
        if whole.get("confidential") and held is None:
            return []
        return [self._event("issue", whole | {"action": item.action(held, window)}, whole.get("author"))]
