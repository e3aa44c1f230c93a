"""A stand-in for one GitLab project: its hook, the hook's log, and its lists."""

import itertools
import uuid
from datetime import UTC, datetime

import msgspec

from tests.support.instance import SECRET
from tests.support.stand_in import Refuse, StandIn, answer, epoch, paged

TOKEN = "glpat-a-token"
PROJECT = {
    "id": 15,
    "path_with_namespace": "acme/web/site",
    "web_url": "https://gitlab.example/acme/web/site",
    "default_branch": "main",
}
USER = {"id": 7, "username": "author"}


def stamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class GitLabStandIn(StandIn):
    def __init__(self, clock):
        super().__init__(clock)
        self.receiver = None
        self.hook = {"id": 3, "url": "https://hooks.example/hooks/gitlab", "alert_status": "executable"}
        self.log = []
        # Older versions leave the time out.
        self.logs_time = True
        self.lists = {"pipelines": [], "merge_requests": [], "issues": []}
        self.jobs, self.notes = {}, {}
        self.deepest_offset = 50_000
        self._ids = itertools.count(1000)

    def source(self):
        return self.source_table("gitlab", TOKEN)

    async def emit(self, kind="push", key=None, **body):
        key = key or str(uuid.uuid4())
        headers = {"X-Gitlab-Event": f"{kind.title()} Hook", "Idempotency-Key": key}
        body = {"object_kind": kind, "project": PROJECT, "ref": "refs/heads/main", **body}
        status = await self.post_hook(
            self.receiver, headers | {"X-Gitlab-Token": SECRET}, msgspec.json.encode(body)
        )
        row = {
            "id": next(self._ids),
            "trigger": f"{kind}_hooks",
            "request_headers": headers | {"X-Gitlab-Token": "[REDACTED]"},
            "request_data": body,
            "response_status": str(status or "internal error"),
        }
        self.log.append(row | ({"created_at": stamp(self.clock.now())} if self.logs_time else {}))
        return key

    def add(self, kind, at=None, **fields):
        time, listed = stamp(at or self.clock.now()), self.lists[kind]
        item = {"id": next(self._ids), "iid": len(listed) + 1, "created_at": time, "updated_at": time}
        if kind == "pipelines":
            item |= {
                "ref": "main",
                "sha": "a" * 40,
                "status": "success",
                "source": "push",
                "finished_at": time,
            }
        else:
            item |= {"title": f"Change {item['iid']}", "state": "opened", "author": USER, "labels": ["bug"]}
        listed.append(item | fields)
        return listed[-1]

    def admit(self, request):
        if request.headers.get("PRIVATE-TOKEN") != TOKEN:
            raise Refuse(401, "401 Unauthorized")
        if request.match_info.get("project") not in (str(PROJECT["id"]), PROJECT["path_with_namespace"]):
            raise Refuse(404, "404 Project Not Found")
        return {}

    def routes(self):
        project = "/api/v4/projects/{project}"
        another_hook = {"id": 2, "url": "https://chat.example/notify"}
        return [
            ("GET", project, lambda request: PROJECT),
            ("GET", f"{project}/hooks", lambda request: [another_hook, self.hook]),
            ("GET", f"{project}/hooks/3/events", self._events),
            ("POST", f"{project}/hooks/3/events/{{id}}/resend", self._resend),
            ("GET", f"{project}/{{kind}}", self._list),
            ("GET", f"{project}/{{kind}}/{{id}}", self._one),
            ("GET", f"{project}/pipelines/{{id}}/jobs", self._jobs),
            ("GET", f"{project}/merge_requests/{{id}}/notes", self._notes),
        ]

    def _events(self, request):
        if int(request.query.get("per_page", 20)) > 20:
            raise Refuse(400, "per_page does not have a valid value")
        return paged(request, self.log[::-1], default=20)

    async def _resend(self, request):
        if sum(call.at > self.clock.now() - 60 for call in self.called("POST", "/resend")) >= 5:
            raise Refuse(429, "This endpoint has been requested too many times", {"Retry-After": "60"})
        row = next(row for row in self.log if str(row["id"]) == request.match_info["id"])
        body = dict(row["request_data"])
        await self.emit(body.pop("object_kind"), row["request_headers"]["Idempotency-Key"], **body)
        if not self.log[-1]["response_status"].isdigit():
            raise Refuse(422, "Failed to open TCP connection")
        return answer({"response_status": int(self.log[-1]["response_status"])}, 201)

    def _list(self, request):
        query = request.query
        if (int(query.get("page", 1)) - 1) * int(query.get("per_page", 20)) >= self.deepest_offset:
            raise Refuse(405, "Offset pagination has a maximum allowed offset")
        after, before = epoch(query["updated_after"]), epoch(query.get("updated_before", "2100-01-01T00:00Z"))
        found = [
            item
            for item in self.lists[request.match_info["kind"]]
            if after <= epoch(item["updated_at"]) <= before
            and (item.get("source") == "parent_pipeline") == ("source" in query)
        ]
        found.sort(key=lambda item: (item[query["order_by"]], item["id"]), reverse=query["sort"] == "desc")
        return paged(request, found, lambda page: [one | {"finished_at": None} for one in page], default=20)

    def _one(self, request):
        key = "id" if request.match_info["kind"] == "pipelines" else "iid"
        return next(
            i for i in self.lists[request.match_info["kind"]] if str(i[key]) == request.match_info["id"]
        )

    def _jobs(self, request):
        return paged(request, self.jobs.get(int(request.match_info["id"]), []), default=20)

    def _notes(self, request):
        return paged(request, self.notes.get(int(request.match_info["id"]), []), default=20)
