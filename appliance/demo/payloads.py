"""Made-up GitHub CI events with the size and shape of real ones, for the demo and the benchmarks."""

import base64
import random
import time
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

Document = dict[str, Any]

_API, _WEB = "https://api.github.com", "https://github.com"
_REPOSITORY_LINKS = """
    forks keys{/key_id} collaborators{/collaborator} teams hooks issues/events{/number} events
    assignees{/user} branches{/branch} tags git/blobs{/sha} git/tags{/sha} git/refs{/sha} git/trees{/sha}
    statuses/{sha} languages stargazers contributors subscribers subscription commits{/sha} git/commits{/sha}
    comments{/number} issues/comments{/number} contents/{+path} compare/{base}...{head} merges downloads
    issues{/number} pulls{/number} milestones{/number} notifications{?since,all,participating} labels{/name}
    releases{/id} deployments"""
_ACCOUNT_LINKS = """
    followers following{/other_user} gists{/gist_id} starred{/owner}{/repo} subscriptions orgs repos
    events{/privacy} received_events"""
_RUN_LINKS = "jobs logs artifacts cancel rerun"
_WORKFLOWS = {
    "CI": ("lint", "test (3.11)", "test (3.12)", "build"),
    "Checks": ("types", "unit", "integration"),
    "Deploy": ("package", "release"),
}
_STEPS = ("Check out", "Set up the toolchain", "Restore the cache", "Install dependencies")
_VERBS = ("Fix", "Add", "Remove", "Speed up", "Rename", "Document", "Simplify", "Test")
_THINGS = ("the retry loop", "invoice export", "session expiry", "the search index", "image uploads",
           "the signup form", "rate limits", "dark mode", "the cache key", "time zones")  # fmt: skip


class Event(NamedTuple):
    at: float
    # As X-GitHub-Event names it.
    kind: str
    document: Document


@dataclass(frozen=True)
class Commit:
    sha: str
    branch: str
    message: str
    author: Document


def stamp(epoch_seconds: float | None) -> str | None:
    return None if epoch_seconds is None else time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(epoch_seconds))


def _links(base: str, paths: str) -> Document:
    return {
        f"{path.partition('{')[0].strip('/').replace('/', '_')}_url": f"{base}/{path}"
        for path in paths.split()
    }


def _identity(kind: str, number: int) -> Document:
    return {"id": number, "node_id": f"{kind}_{base64.b64encode(number.to_bytes(12, 'little')).decode()}"}


def account(number: int, login: str, kind: str = "User") -> Document:
    url = f"{_API}/users/{login}"
    return {
        "login": login,
        **_identity(kind[0], number),
        "avatar_url": f"https://avatars.githubusercontent.com/u/{number}?v=4",
        "url": url,
        "html_url": f"{_WEB}/{login}",
        **_links(url, _ACCOUNT_LINKS),
        "type": kind,
        "gravatar_id": "",
        "user_view_type": "public",
        "site_admin": False,
    }


class World:
    """An organization, its people and repositories. The same seed gives the same events."""

    def __init__(self, repository_names: list[str], seed: int = 0, organization: str = "acme") -> None:
        self.random = random.Random(seed)
        self.organization = account(9_100_200, organization, "Organization")
        self.people = [account(self.random.randrange(10**5, 10**8), f"dev-{n}") for n in range(1, 13)]
        self.repositories = [self._repository(name) for name in repository_names]
        self._ids = count(self.random.randrange(10**10, 10**11), 7)
        self._run_numbers = count(1)

    def new_id(self) -> int:
        return next(self._ids)

    def commit(self, branch: str | None = None) -> Commit:
        choose = self.random.choice
        message = f"{choose(_VERBS)} {choose(_THINGS)}"
        branch = branch or choose(("main", message.lower().replace(" ", "-")))
        return Commit(self.random.randbytes(20).hex(), branch, message, choose(self.people))

    def envelope(self, action: str, repository: Document, sender: Document, **subject: object) -> Document:
        return {
            "action": action, **subject, "repository": repository, "organization": self.organization,
            "sender": sender,
        }  # fmt: skip

    def run_events(
        self,
        repository: Document,
        at: float,
        commit: Commit | None = None,
        workflow: str | None = None,
        failure_rate: float = 0.04,
        pace: float = 1,
    ) -> list[Event]:
        """All the events of one workflow run, in order. Each job may fail; `pace` scales its durations."""
        commit, workflow = commit or self.commit(), workflow or self.random.choice(list(_WORKFLOWS))
        run = self._run(repository, commit, workflow, at)
        events = [
            event
            for name in _WORKFLOWS[workflow]
            for event in self._job_events(run, commit, name, at, self.random.random() < failure_rate, pace)
        ]
        failed = any(event.document["workflow_job"]["conclusion"] == "failure" for event in events)
        began = min(one.at for one in events if one.document["action"] == "in_progress")
        for action, status, conclusion, when in (
            ("requested", "queued", None, at),
            ("in_progress", "in_progress", None, began),
            ("completed", "completed", "failure" if failed else "success", max(one.at for one in events) + 1),
        ):
            state = run | {"status": status, "conclusion": conclusion, "updated_at": stamp(when)}
            described = {"id": run["workflow_id"], "name": workflow, "path": run["path"], "state": "active"}
            document = self.envelope(
                action, repository, commit.author, workflow_run=state, workflow=described
            )
            events.append(Event(when, "workflow_run", document))
        return sorted(events, key=lambda event: event.at)

    def _repository(self, name: str) -> Document:
        full_name = f"{self.organization['login']}/{name}"
        url, number = f"{_API}/repos/{full_name}", self.random.randrange
        return {
            **_identity("R", number(10**8, 10**9)),
            "name": name,
            "full_name": full_name,
            "private": True,
            "owner": self.organization,
            "html_url": f"{_WEB}/{full_name}",
            "description": f"The {name} service, and {self.random.choice(_THINGS)}",
            "fork": False,
            "url": url,
            **_links(url, _REPOSITORY_LINKS),
            **{
                f"{event}_at": stamp(number(15 * 10**8, 17 * 10**8))
                for event in ("created", "updated", "pushed")
            },
            "clone_url": f"{_WEB}/{full_name}.git",
            "ssh_url": f"git@github.com:{full_name}.git",
            "language": self.random.choice(("Python", "Go", "TypeScript", "Rust")),
            **{f"{what}_count": number(90) for what in ("stargazers", "watchers", "forks", "open_issues")},
            **{
                f"has_{what}": bool(number(2))
                for what in ("issues", "projects", "downloads", "wiki", "pages")
            },
            "size": number(10**5),
            **dict.fromkeys(("archived", "disabled", "is_template", "web_commit_signoff_required"), False),
            "git_url": f"git://github.com/{full_name}.git",
            "svn_url": f"{_WEB}/{full_name}",
            "homepage": f"https://{name}.example.com",
            "license": {"key": "mit", "name": "MIT License", "spdx_id": "MIT", "url": f"{_API}/licenses/mit"},
            "topics": self.random.sample(("backend", "frontend", "infra", "payments"), 2),
            "visibility": "private",
            "default_branch": "main",
        }

    def _run(self, repository: Document, commit: Commit, workflow: str, at: float) -> Document:
        run_id, login = self.new_id(), commit.author["login"]
        url = f"{repository['url']}/actions/runs/{run_id}"
        signature = {"name": login, "email": f"{login}@example.com"}
        return {
            **_identity("WFR", run_id),
            "name": workflow,
            "head_branch": commit.branch,
            "head_sha": commit.sha,
            "path": f".github/workflows/{workflow.lower()}.yml",
            "display_title": commit.message,
            "run_number": next(self._run_numbers),
            "event": "push" if commit.branch == "main" else "pull_request",
            "workflow_id": repository["id"] * 10 + list(_WORKFLOWS).index(workflow),
            "check_suite_id": self.new_id(),
            "url": url,
            "html_url": f"{repository['html_url']}/actions/runs/{run_id}",
            "pull_requests": [],
            "created_at": stamp(at),
            "actor": commit.author,
            "run_attempt": 1,
            "run_started_at": stamp(at),
            "triggering_actor": commit.author,
            **_links(url, _RUN_LINKS),
            "head_commit": {
                "id": commit.sha, "tree_id": self.random.randbytes(20).hex(), "message": commit.message,
                "timestamp": stamp(at), "author": signature, "committer": signature,
            },
            "repository": repository,
            "head_repository": repository,
        }  # fmt: skip

    def _job_events(
        self, run: Document, commit: Commit, name: str, at: float, fails: bool, pace: float
    ) -> list[Event]:
        job_id, repository = self.new_id(), run["repository"]
        began = ended = at + (1 + self.random.expovariate(1 / 8)) * pace
        steps: list[Document] = []
        for number, step in enumerate(
            ("Set up job", *_STEPS, f"Run {name}", "Save the cache", "Complete job"), 1
        ):
            is_main = step == f"Run {name}"
            seconds = self.random.lognormvariate(3.5 + len(name) / 12 if is_main else 1, 0.4) * pace
            steps.append(
                {"name": step, "status": "completed",
                 "conclusion": "failure" if fails and is_main else "success",
                 "number": number, "started_at": stamp(ended), "completed_at": stamp(ended + seconds)}
            )  # fmt: skip
            ended += seconds
        queued: Document = {
            **_identity("CR", job_id),
            "run_id": run["id"],
            "workflow_name": run["name"],
            "head_branch": commit.branch,
            "run_url": run["url"],
            "run_attempt": run["run_attempt"],
            "head_sha": commit.sha,
            "url": f"{repository['url']}/actions/jobs/{job_id}",
            "html_url": f"{run['html_url']}/job/{job_id}",
            "check_run_url": f"{repository['url']}/check-runs/{job_id}",
            "status": "queued", "conclusion": None,
            "created_at": stamp(at), "started_at": stamp(at), "completed_at": None,
            "name": name, "steps": [], "labels": ["ubuntu-latest"], "runner_id": None, "runner_name": None,
        }  # fmt: skip
        runner = self.random.randrange(1, 400)
        running = queued | {
            "status": "in_progress", "started_at": stamp(began), "runner_id": runner,
            "runner_name": f"GitHub Actions {runner}",
            "steps": [steps[0] | {"status": "in_progress", "conclusion": None, "completed_at": None}],
        }  # fmt: skip
        finished = running | {
            "status": "completed", "conclusion": "failure" if fails else "success",
            "completed_at": stamp(ended), "steps": steps,
        }  # fmt: skip
        return [
            Event(
                when,
                "workflow_job",
                self.envelope(str(job["status"]), repository, commit.author, workflow_job=job),
            )
            for when, job in ((at, queued), (began, running), (ended, finished))
        ]
