"""What changed in a GitHub repository."""

from collections.abc import Awaitable, Callable, Mapping
from datetime import datetime
from functools import partial

from msgspec import Raw, Struct

from appliance.model import activity
from appliance.model.clock import moment
from appliance.model.units import DAY
from appliance.providers.client import PAGE_ITEMS, ApiClient, Query, read_json, unless_gone
from appliance.providers.feeds import Changed, Changes, Event, Feed, Listing, Place, Window, transition
from appliance.providers.github.api_accounts import Repository

# A list of runs that is filtered by time ends here, however many there are.
RUNS_CAP = 1000
# For this long a run can be run again, which does not change its time of creation.
RERUN_SECONDS = 31 * DAY

_NEWEST_FIRST: Query = {"state": "all", "sort": "updated", "direction": "desc", "per_page": PAGE_ITEMS}


class _Settings(Struct):
    archived: bool = False
    default_branch: str | None = None
    topics: list[str] = []


class _Runs(Struct):
    total_count: int
    workflow_runs: list[Raw]


class _Run(Struct, gc=False):
    id: int
    updated_at: datetime
    status: str | None = None
    run_attempt: int = 1


class _Jobs(Struct):
    jobs: list[Raw]


class _Progress(Struct, gc=False):
    status: str | None = None


class _Issue(Struct, gc=False):
    """Or a pull request."""

    id: int
    number: int
    state: str
    updated_at: datetime
    created_at: datetime | None = None
    closed_at: datetime | None = None
    title: str | None = None
    html_url: str | None = None
    additions: int | None = None
    # Marks the pull requests in a list of issues.
    pull_request: dict[str, Raw] | None = None

    def action(self, held: str | None, window: Window) -> str:
        closed_at = (self.closed_at or self.updated_at).timestamp() if self.state == "closed" else None
        return transition(held, (self.created_at or self.updated_at).timestamp(), closed_at, window.since)


class GitHubChanges(Changes):
    def __init__(self, client: ApiClient, repository: bytes) -> None:
        self.client = client
        self.resource = read_json(repository, Repository).resource()
        self._repository = Raw(repository)
        self._path = f"/repos/{self.resource.name}"

    @classmethod
    async def open(cls, client: ApiClient, full_name: str) -> "GitHubChanges":
        return cls(client, (await client.request("GET", f"/repos/{full_name}")).body)

    def feeds(self) -> Mapping[str, Feed]:
        return {
            "runs": self._runs,
            "pull_requests": partial(self._by_update, "/pulls", "pull request", self._pull_request_events),
            "issues": partial(self._by_update, "/issues", "issue", self._issue_events),
        }

    def about_itself(self, held: activity.Repository) -> list[Event]:
        now = read_json(self._repository, _Settings)
        if self.resource.name != held.resource:
            return [self._event("repository", "renamed")]
        if now.archived != held.archived:
            return [self._event("repository", "archived" if now.archived else "unarchived")]
        is_edited = (now.default_branch, now.topics) != (held.default_branch, held.topics)
        return [self._event("repository", "edited")] if is_edited and held.default_branch else []

    def _event(self, kind: str, action: str, **objects: object) -> Event:
        body = {"action": action, **objects, "repository": self._repository}
        return Event({"X-GitHub-Event": kind}, body, id_headers=("X-GitHub-Delivery",))

    async def _runs(self, window: Window, place: Place) -> Listing:
        """The place holds the spans of creation time still to read, oldest first, and the first's page."""
        whole = [int(window.since - window.is_deep * RERUN_SECONDS), int(window.until)]
        (start, end), *later = place.get("spans", [whole])
        page = place.get("page", 1)
        query = {"created": f"{_stamp(start)}..{_stamp(end)}", "per_page": PAGE_ITEMS, "page": page}
        reply = await self.client.request("GET", f"{self._path}/actions/runs", query)
        listed = reply.read(_Runs)
        if listed.total_count >= RUNS_CAP and start < end:
            middle = (start + end) // 2
            return Listing([], {"spans": [[start, middle], [middle + 1, end], *later]})
        changed = []
        for raw in listed.workflow_runs:
            run = read_json(raw, _Run)
            if (at := run.updated_at.timestamp()) >= window.since:
                key = f"run {run.id} {run.run_attempt} {run.status} {at:.0f}"
                changed.append(Changed(key, at, partial(self._run_events, run, raw), name=f"run {run.id}"))
        if reply.next_query and page * PAGE_ITEMS < RUNS_CAP:
            return Listing(changed, {"spans": [[start, end], *later], "page": page + 1})
        return Listing(changed, {"spans": later} if later else None)

    async def _run_events(self, run: _Run, raw: Raw, held: str | None = None) -> list[Event]:
        path = f"{self._path}/actions/runs/{run.id}"
        earlier = [
            await unless_gone(self.client.get(f"{path}/attempts/{attempt}", Raw))
            for attempt in range(1, run.run_attempt)
        ]
        jobs = await unless_gone(self._jobs(path)) or []
        # Jobs go first, so that an alert about the run can name them.
        events = [self._event("workflow_job", _status(job) or "queued", workflow_job=job) for job in jobs]
        for attempt in filter(None, [*earlier, raw]):
            status = _status(attempt)
            action = status if status in ("in_progress", "completed") else "requested"
            events.append(self._event("workflow_run", action, workflow_run=attempt))
        return events

    async def _jobs(self, run_path: str) -> list[Raw]:
        pages = self.client.pages(f"{run_path}/jobs", {"filter": "all", "per_page": PAGE_ITEMS})
        return [job async for page in pages for job in page.read(_Jobs).jobs]

    async def poll(self, run_id: str) -> list[Event]:
        raw = await unless_gone(self.client.get(f"{self._path}/actions/runs/{run_id}", Raw))
        return await self._run_events(read_json(raw, _Run), raw) if raw else []

    async def _by_update(
        self,
        path: str,
        noun: str,
        events: Callable[[_Issue, Raw, Window, str | None], Awaitable[list[Event]]],
        window: Window,
        place: Place,
    ) -> Listing:
        """Whatever changes meanwhile moves to the front, so a page may repeat an item but skips none."""
        etag = None if place else window.etag
        reply = await self.client.request("GET", self._path + path, {**_NEWEST_FIRST, **place}, etag=etag)
        if reply.is_unchanged:
            return Listing([], None, etag)
        changed, following = [], reply.next_query
        for raw in reply.read(list[Raw]):
            item = read_json(raw, _Issue)
            if (at := item.updated_at.timestamp()) < window.since:
                following = None
            elif item.pull_request is None:
                key = f"{path[1:]} {item.id} {item.state} {at:.0f}"
                name = f"{noun} {item.number}"
                changed.append(Changed(key, at, partial(events, item, raw, window), str(item.id), name))
        return Listing(changed, dict(following) if following else None, reply.etag)

    async def _pull_request_events(
        self, pull: _Issue, raw: Raw, window: Window, held: str | None
    ) -> list[Event]:
        path = f"{self._path}/pulls/{pull.number}"
        if pull.additions is None and (whole := await unless_gone(self.client.get(path, Raw))):
            pull, raw = read_json(whole, _Issue), whole
        events = [
            self._event("pull_request", pull.action(held, window), number=pull.number, pull_request=raw)
        ]
        # With no state in it, a review's event is news only if the review is.
        named = {"id": pull.id, "number": pull.number, "title": pull.title, "html_url": pull.html_url}
        for review in await unless_gone(self.client.all(f"{path}/reviews", list[dict[str, object]])) or []:
            state = review["state"] = str(review.get("state")).lower()
            if state != "pending":
                action = "dismissed" if state == "dismissed" else "submitted"
                events.append(self._event("pull_request_review", action, review=review, pull_request=named))
        return events

    async def _issue_events(self, issue: _Issue, raw: Raw, window: Window, held: str | None) -> list[Event]:
        return [self._event("issues", issue.action(held, window), issue=raw)]


def _status(item: Raw) -> str | None:
    return read_json(item, _Progress).status


def _stamp(seconds: int) -> str:
    return moment(max(seconds, 0)).strftime("%Y-%m-%dT%H:%M:%SZ")
