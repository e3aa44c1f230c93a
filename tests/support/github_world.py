"""A GitHub on which things happen: each sends its webhook, enters the log, and shows in the lists."""

import hmac
import itertools
import uuid
from dataclasses import dataclass, field
from operator import itemgetter

import msgspec

from tests.support.github import REPO, GitHubStandIn
from tests.support.instance import SECRET
from tests.support.stand_in import Refuse, answer, epoch, iso, link_to, paged

LOG_SECONDS = 3 * 86400
RUNS_CAP = 1000
HOOK_ID = 51234
AUTHOR = {"id": 501, "login": "author"}
REVIEWER = {"id": 502, "login": "reviewer"}


@dataclass
class Sent:
    guid: str
    event: str
    body: dict


@dataclass
class Contents:
    # By run id: its attempts, and the jobs of all of them.
    runs: dict = field(default_factory=dict)
    jobs: dict = field(default_factory=dict)
    # By number, least recently updated first. Issues include the pull requests.
    pulls: dict = field(default_factory=dict)
    issues: dict = field(default_factory=dict)
    reviews: dict = field(default_factory=dict)


class GitHubWorld(GitHubStandIn):
    def __init__(self, clock):
        super().__init__(clock)
        # Where webhooks go. With None they fail, as when the receiver is down.
        self.receiver = None
        # "integration", "repository" or "organization"
        self.hook_kind = "integration"
        self.secret = SECRET
        self.is_sending = True
        self.log = []
        self._by_attempt = {}
        # Too large for a float to hold exactly.
        self._ids = itertools.count(3_800_000_000_000_000_001, 2)

    async def emit(self, repository, event, body, at=None, status=None):
        """Send an event, or with `status` only log that answer. Gives its guid."""
        if not self.is_sending:
            return None
        body = body | {"repository": repository.json() | body.get("repository", {})}
        if self.hook_kind == "integration":
            body["installation"] = {"id": repository.installation_id}
        sent = Sent(str(uuid.uuid4()), event, body)
        await self.attempt(sent, False, at, status)
        return sent.guid

    async def attempt(self, sent, is_redelivery, at=None, status=None):
        if status is None and self.receiver:
            content = msgspec.json.encode(sent.body)
            headers = {
                "Content-Type": "application/json",
                "X-GitHub-Event": sent.event,
                "X-GitHub-Delivery": sent.guid,
                "X-GitHub-Hook-ID": str(HOOK_ID),
                "X-GitHub-Hook-Installation-Target-Type": self.hook_kind,
                "X-Hub-Signature-256": "sha256=" + hmac.digest(self.secret.encode(), content, "sha256").hex(),
            }
            status = await self.post_hook(self.receiver, headers, content)
        row = {
            "id": next(self._ids),
            "guid": sent.guid,
            "delivered_at": iso(at or self.clock.now()),
            "redelivery": is_redelivery,
            "status_code": 502 if status is None else status,
            "event": sent.event,
            "action": sent.body.get("action"),
            "repository_id": sent.body["repository"]["id"],
        }
        self.log.append(row)
        self._by_attempt[str(row["id"])] = row, sent

    def sent(self, guid):
        return next(sent for _, sent in self._by_attempt.values() if sent.guid == guid)

    def redelivered(self):
        return [row["guid"] for row in self.log if row["redelivery"]]

    def contents(self, repository):
        return repository.holds.setdefault("contents", Contents())

    async def start_run(self, repository, run=None, jobs=2, at=None):
        """A new run, or another attempt of an old one."""
        now, held = iso(at or self.clock.now()), self.contents(repository)
        first = run or {"id": next(self._ids), "run_attempt": 0, "created_at": now}
        run = first | {
            "name": "CI", "workflow_id": 9, "run_number": first.get("run_number", len(held.runs) + 1),
            "head_branch": "main", "head_sha": "a" * 40, "event": "push", "actor": AUTHOR,
            "run_attempt": first["run_attempt"] + 1, "status": "in_progress", "conclusion": None,
            "run_started_at": now, "updated_at": now,
        }  # fmt: skip
        held.runs.setdefault(run["id"], []).append(run)
        await self.emit(repository, "workflow_run", {"action": "in_progress", "workflow_run": dict(run)})
        for number in range(jobs):
            job = {
                "id": next(self._ids), "run_id": run["id"], "run_attempt": run["run_attempt"],
                "name": f"test {number}", "workflow_name": "CI", "head_branch": "main",
                "status": "in_progress", "conclusion": None,
                "created_at": now, "started_at": now, "completed_at": None, "steps": [],
            }  # fmt: skip
            held.jobs.setdefault(run["id"], []).append(job)
            await self.emit(repository, "workflow_job", {"action": "in_progress", "workflow_job": dict(job)})
        return run

    async def finish_jobs(self, repository, run, conclusion="success", at=None):
        for job in self.contents(repository).jobs.get(run["id"], ()):
            if job["status"] != "completed":
                job.update(
                    status="completed", conclusion=conclusion, completed_at=iso(at or self.clock.now())
                )
                await self.emit(
                    repository, "workflow_job", {"action": "completed", "workflow_job": dict(job)}
                )

    async def finish_run(self, repository, run, conclusion="success", at=None):
        await self.finish_jobs(repository, run, conclusion, at)
        run.update(status="completed", conclusion=conclusion, updated_at=iso(at or self.clock.now()))
        await self.emit(repository, "workflow_run", {"action": "completed", "workflow_run": dict(run)})
        return run

    async def open(self, repository, kind="pull_request", at=None):
        """A pull request or an issue."""
        number = len(self.contents(repository).issues) + 1
        item = {
            "id": next(self._ids), "number": number, "title": f"Change {number}", "state": "open",
            "user": AUTHOR, "labels": [], "created_at": iso(at or self.clock.now()), "closed_at": None,
        }  # fmt: skip
        if kind == "pull_request":
            item |= {"head": {"ref": f"topic-{number}", "sha": "b" * 40}, "base": {"ref": "main"}}
            item |= {"merged_at": None, "additions": number % 90, "deletions": 3, "changed_files": 2}
        return await self.change(repository, item, "opened", at)

    async def change(self, repository, item, action, at=None, **fields):
        """With no action, as after a comment, no webhook tells of it. "merged" is an action too."""
        now, held = iso(at or self.clock.now()), self.contents(repository)
        item.update(fields, updated_at=now)
        if action in ("closed", "merged", "reopened"):
            is_open = action == "reopened"
            item.update(state="open" if is_open else "closed", closed_at=None if is_open else now)
        if action == "merged":
            item["merged_at"], action = now, "closed"
        for listed in (held.issues, held.pulls) if "head" in item else (held.issues,):
            listed.pop(item["number"], None)
            listed[item["number"]] = item
        if action:
            event, key = ("pull_request", "pull_request") if "head" in item else ("issues", "issue")
            await self.emit(repository, event, {"action": action, key: dict(item)})
        return item

    async def review(self, repository, pull, state="approved", dismissing=None):
        review = dismissing or {
            "id": next(self._ids),
            "user": REVIEWER,
            "submitted_at": iso(self.clock.now()),
        }
        review["state"] = "DISMISSED" if dismissing else state.upper()
        if not dismissing:
            self.contents(repository).reviews.setdefault(pull["number"], []).append(review)
        await self.change(repository, pull, None)
        told = {"review": review | {"state": review["state"].lower()}, "pull_request": _short(pull)}
        action = "dismissed" if dismissing else "submitted"
        await self.emit(repository, "pull_request_review", {"action": action, **told})
        return review

    def routes(self):
        hooks = ("/app/hook", f"{REPO}/hooks/{HOOK_ID}", f"/orgs/{{org}}/hooks/{HOOK_ID}")
        return [
            *super().routes(),
            *(("GET", f"{hook}/deliveries", self.app_log) for hook in hooks[1:]),
            *(("GET", f"{hook}/deliveries/{{id}}", self._logged_request) for hook in hooks),
            *(("POST", f"{hook}/deliveries/{{id}}/attempts", self._redeliver) for hook in hooks),
            ("GET", f"{REPO}/actions/runs", self._runs),
            ("GET", f"{REPO}/actions/runs/{{id}}", lambda request: self._attempts(request)[-1]),
            ("GET", f"{REPO}/actions/runs/{{id}}/attempts/{{number}}", self._attempt),
            ("GET", f"{REPO}/actions/runs/{{id}}/jobs", self._jobs),
            ("GET", f"{REPO}/pulls", self._pulls),
            ("GET", f"{REPO}/pulls/{{number}}", lambda request: self._held(request).pulls[_number(request)]),
            ("GET", f"{REPO}/pulls/{{number}}/reviews", self._reviews),
            ("GET", f"{REPO}/issues", self._issues),
        ]

    def app_log(self, request):
        end = int(request.query.get("cursor", f"v1_{len(self.log)}").removeprefix("v1_"))
        start = max(end - min(int(request.query.get("per_page", 30)), 100), 0)
        oldest = iso(self.clock.now() - LOG_SECONDS)
        rows = [row for row in reversed(self.log[start:end]) if row["delivered_at"] >= oldest]
        has_more = start and len(rows) == end - start
        return answer(rows, headers=link_to(request, cursor=f"v1_{start}") if has_more else None)

    def _logged(self, request):
        row, sent = self._by_attempt.get(request.match_info["id"], (None, None))
        if row is None or epoch(row["delivered_at"]) < self.clock.now() - LOG_SECONDS:
            raise Refuse(404, "Not Found")
        return sent

    def _logged_request(self, request):
        return {"request": {"payload": self._logged(request).body}}

    async def _redeliver(self, request):
        await self.attempt(self._logged(request), True)
        return answer({}, 202)

    def _held(self, request):
        return self.contents(self.repository_of(request))

    def _runs(self, request):
        start, end = request.query["created"].split("..")
        runs = [one[-1] for one in self._held(request).runs.values() if start <= one[0]["created_at"] <= end]
        runs.sort(key=itemgetter("created_at"), reverse=True)
        return paged(request, runs[:RUNS_CAP], lambda page: {"total_count": len(runs), "workflow_runs": page})

    def _attempts(self, request):
        if attempts := self._held(request).runs.get(int(request.match_info["id"])):
            return attempts
        raise Refuse(404, "Not Found")

    def _attempt(self, request):
        return self._attempts(request)[_number(request) - 1]

    def _jobs(self, request):
        latest = self._attempts(request)[-1]
        jobs = [
            job
            for job in self._held(request).jobs.get(latest["id"], ())
            if request.query.get("filter") == "all" or job["run_attempt"] == latest["run_attempt"]
        ]
        return paged(request, jobs, lambda page: {"total_count": len(jobs), "jobs": page})

    def _pulls(self, request):
        pulls = _sorted(request, self._held(request).pulls)
        return paged(request, pulls, lambda page: [_short(pull) for pull in page])

    def _reviews(self, request):
        return paged(request, self._held(request).reviews.get(_number(request), []))

    def _issues(self, request):
        def as_issue(item):
            return _short(item) | {"id": item["id"] + 1, "pull_request": {}} if "head" in item else item

        issues = _sorted(request, self._held(request).issues)
        return paged(request, issues, lambda page: [as_issue(item) for item in page])


def _number(request):
    return int(request.match_info["number"])


def _short(pull):
    return {
        key: value for key, value in pull.items() if key not in ("additions", "deletions", "changed_files")
    }


def _sorted(request, by_number):
    items = list(by_number.values())
    if request.query.get("state") != "all":
        items = [item for item in items if item["state"] == "open"]
    if request.query.get("sort") != "updated":
        items.sort(key=itemgetter("number"))
    return items[::-1] if request.query.get("direction") == "desc" else items
