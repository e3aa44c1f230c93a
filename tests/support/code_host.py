"""A stand-in for GitHub that also serves git repositories, pull requests, reviews and check runs."""

import asyncio
import base64
import io
import json
import os
import re
import subprocess
from dataclasses import dataclass, field
from difflib import unified_diff
from itertools import count

import aiohttp
from aiohttp import web
from dulwich.index import commit_tree
from dulwich.objects import Blob, Commit
from dulwich.protocol import ReceivableProtocol
from dulwich.repo import MemoryRepo
from dulwich.server import DictBackend, UploadPackHandler

from appliance.config.load import load_settings
from tests.support.github import REPO, TOKEN, GitHubStandIn
from tests.support.stand_in import Refuse, answer, iso, paged

PULL = REPO + "/pulls/{number}"
MEMBER = {"id": 11, "login": "member-1"}
OUTSIDER = {"id": 99, "login": "outsider-1"}


@dataclass(frozen=True)
class Link:
    target: str


def changed_file(path, before, after):
    rows = list(unified_diff((before or "").splitlines(), (after or "").splitlines(), lineterm=""))[2:]
    status = "added" if before is None else "removed" if after is None else "modified"
    return {"filename": path, "status": status, "changes": len(rows), "patch": "\n".join(rows)}


def commentable_lines(patch):
    spans = re.findall(r"^@@ -\S+ \+(\d+)(?:,(\d+))? @@", patch, re.MULTILINE)
    return {line for start, length in spans for line in range(int(start), int(start) + int(length or 1))}


@dataclass
class PullRequest:
    repository: object
    json: dict
    files: list = field(default_factory=list)
    reviews: list = field(default_factory=list)

    @property
    def head(self):
        return self.json["head"]["sha"]


class CodeHost(GitHubStandIn):
    """Git is served by dulwich, or by the real program for a repository whose `holds` has a `folder`."""

    def __init__(self, clock):
        super().__init__(clock)
        self.checks = []
        # The size of each pack that was sent.
        self.packs = []
        # Awaited once a write has taken effect and before it is answered. It may raise `Refuse`.
        self.after_write = None
        self._ids = count(1)

    def add_repository(self, full_name="acme/site", files=None, **more):
        repository = super().add_repository(full_name, **more)
        repository.holds.update(git=MemoryRepo(), files={}, pulls={})
        repository.holds["git"].refs.set_symbolic_ref(b"HEAD", b"refs/heads/main")
        if files:
            self.commit(repository, files)
        return repository

    def commit(self, repository, changes):
        """Change files on the default branch; None deletes one. Gives the push event."""
        git, files = repository.holds["git"], repository.holds["files"]
        files.update(changes)
        entries = []
        for path, content in files.items():
            if content is not None:
                data = content.target if isinstance(content, Link) else content
                blob = Blob.from_string(data.encode() if isinstance(data, str) else data)
                git.object_store.add_object(blob)
                entries.append((path.encode(), blob.id, 0o120000 if isinstance(content, Link) else 0o100644))
        commit = Commit()
        commit.tree = commit_tree(git.object_store, entries)
        commit.parents = [git.refs[b"refs/heads/main"]] if b"refs/heads/main" in git.refs else []
        commit.author = commit.committer = b"member-1 <member-1@example.com>"
        commit.author_time = commit.commit_time = next(self._ids)
        commit.author_timezone = commit.commit_timezone = 0
        commit.message = b"Change files"
        git.object_store.add_object(commit)
        git.refs[b"refs/heads/main"] = commit.id
        return self.event(repository, ref="refs/heads/main", after=commit.id.decode())

    def event(self, repository, **fields):
        return {"repository": repository.json(), "installation": {"id": repository.installation_id}, **fields}

    def open_pull(self, repository, changes, user=MEMBER, **fields):
        number = len(repository.holds["pulls"]) + 1
        pull = repository.holds["pulls"][number] = PullRequest(
            repository,
            {
                "id": 5000 + number,
                "number": number,
                "state": "open",
                "draft": False,
                "title": "Change some things",
                "body": None,
                "user": user,
                "author_association": "MEMBER" if user is MEMBER else "NONE",
                "base": {"sha": "0" * 40, "ref": "main"},
                "created_at": iso(self.clock.now()),
                **fields,
            },
        )
        self.push_to(pull, changes)
        return pull

    def push_to(self, pull, changes):
        """`changes` are all that the new head has against the base. Gives the synchronize event."""
        base, step = pull.repository.holds["files"], next(self._ids)
        pull.files = [changed_file(path, base.get(path), after) for path, after in changes.items()]
        head = {"sha": f"{step:07x}".ljust(40, "a"), "ref": "topic"}
        before = pull.json.get("head", head)["sha"]
        pull.json.update(head=head, updated_at=iso(self.clock.now() + step), changed_files=len(changes))
        return self.pull_event(pull, "synchronize") | {"before": before}

    def pull_event(self, pull, action="opened"):
        return self.event(pull.repository, action=action, pull_request=dict(pull.json))

    def comment_event(self, pull, text="/review", user=MEMBER):
        association = "MEMBER" if user is MEMBER else "NONE"
        comment = {"id": next(self._ids), "body": text, "user": user, "author_association": association}
        issue = {"number": pull.json["number"], "pull_request": {}}
        return self.event(pull.repository, action="created", issue=issue, comment=comment)

    def admit(self, request):
        return {} if ".git/" in request.path else super().admit(request)

    def routes(self):
        return [
            *super().routes(),
            ("*", "/{owner}/{repo}.git/{service:.+}", self._git),
            (
                "GET",
                "/user/repos",
                lambda request: paged(request, [r.json() for r in self.repositories.values()]),
            ),
            ("GET", PULL, lambda request: self._pull(request).json),
            ("GET", f"{PULL}/files", lambda request: paged(request, self._pull(request).files[:3000])),
            ("GET", f"{PULL}/reviews", lambda request: paged(request, self._pull(request).reviews)),
            ("POST", f"{PULL}/reviews", self._review),
            ("GET", REPO + "/contents/{path:.+}", self._contents),
            ("GET", REPO + "/commits/{sha}/check-runs", self._checks),
            ("POST", f"{REPO}/check-runs", self._check),
        ]

    def _pull(self, request):
        if pull := self.repository_of(request).holds["pulls"].get(int(request.match_info["number"])):
            return pull
        raise Refuse(404, "Not Found")

    async def _review(self, request):
        pull, review = self._pull(request), await request.json()
        lines = {file["filename"]: commentable_lines(file.get("patch", "")) for file in pull.files}
        for comment in review["comments"]:
            if comment["side"] != "RIGHT" or comment["line"] not in lines.get(comment["path"], ()):
                return answer(
                    {"message": "Unprocessable Entity", "errors": ["Line could not be resolved"]}, 422
                )
        if not 0 < len(review["body"]) <= 65536:
            raise Refuse(422, "Unprocessable Entity")
        review["id"] = next(self._ids)
        review["html_url"] = f"{self.url}/pull/{pull.json['number']}#pullrequestreview-{review['id']}"
        pull.reviews.append(review)
        if self.after_write:
            await self.after_write(request)
        return review

    async def _check(self, request):
        self.repository_of(request)
        if self.caller_of(request) == "user":
            raise Refuse(403, "You must authenticate via a GitHub App.")
        self.checks.append(await request.json())
        if self.after_write:
            await self.after_write(request)
        return answer(self.checks[-1], 201)

    def _checks(self, request):
        found = [check for check in self.checks if check["head_sha"] == request.match_info["sha"]]
        return paged(request, found, lambda page: {"total_count": len(found), "check_runs": page})

    def _contents(self, request):
        content = self.repository_of(request).holds["files"].get(request.match_info["path"])
        if content is None or request.query.get("ref") != "main":
            raise Refuse(404, "Not Found")
        return {
            "type": "file",
            "encoding": "base64",
            "content": base64.encodebytes(content.encode()).decode(),
        }

    async def _git(self, request):
        basic = request.headers.get("Authorization", "").removeprefix("Basic ")
        token = base64.b64decode(basic).decode().removeprefix("x-access-token:")
        repository = self.repositories.get(f"{request.match_info['owner']}/{request.match_info['repo']}")
        if not repository:
            raise Refuse(404, "Not Found")
        may_read = token == TOKEN or self.tokens.get(token, [None])[0] == repository.installation_id
        if not may_read and not repository.holds.get("public"):
            raise Refuse(401, "Bad credentials")
        advertises, asked = request.method == "GET", await request.read()
        if folder := repository.holds.get("folder"):
            protocol = request.headers.get("Git-Protocol", "")
            body = await asyncio.to_thread(_real_upload_pack, folder, advertises, asked, protocol)
        else:
            body = _upload_pack(repository.holds["git"], advertises, asked)
        if advertises:
            body = b"001e# service=git-upload-pack\n0000" + body
        elif b"want " in asked:
            self.packs.append(len(body))
        kind = "advertisement" if advertises else "result"
        return web.Response(body=body, content_type=f"application/x-git-upload-pack-{kind}")


def _upload_pack(git, advertises, asked):
    said = io.BytesIO()
    protocol = ReceivableProtocol(io.BytesIO(asked).read, said.write)
    UploadPackHandler(DictBackend({"/": git}), ["/"], protocol, True, advertises).handle()
    return said.getvalue()


def _real_upload_pack(folder, advertises, asked, protocol):
    command = ["git", "-c", "uploadpack.allowFilter=true", "upload-pack", "--stateless-rpc"]
    command += [*["--advertise-refs"] * advertises, folder]
    environment = {"PATH": os.environ["PATH"], "GIT_PROTOCOL": protocol}
    return subprocess.run(command, input=asked, stdout=subprocess.PIPE, env=environment).stdout


class WorkTree:
    """A repository on disk, made and served by the real git."""

    def __init__(self, host, folder, full_name="acme/site"):
        self.host, self.folder = host, folder
        self.repository = host.add_repository(full_name)
        self.repository.holds["folder"] = folder
        folder.mkdir(parents=True, exist_ok=True)
        self.git("init", "-b", "main")

    def git(self, *arguments):
        identity = ("-c", "user.name=member-1", "-c", "user.email=member-1@example.com", "-c", "gc.auto=0")
        done = subprocess.run(
            ["git", *identity, *arguments], cwd=self.folder, check=True, capture_output=True
        )
        return done.stdout.decode()

    def commit(self, changes, *options):
        """Gives the push event."""
        for path, content in changes.items():
            (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / path).write_text(content)
        self.repository.holds["files"].update(changes)
        self.git("add", "--all", "--force")
        self.git("commit", "--message", "Change files", *options)
        return self.host.event(self.repository, ref="refs/heads/main")


async def send_to(process, event, kind):
    """Post a signed webhook to a Hookstead process."""
    sender = load_settings(process.folder.settings_file).sources["github"].sender()
    sample = sender.sample(kind, json.dumps(event).encode(), 0)
    headers = sample.headers | sender.sign(sample.headers, sample.body, 0)
    async with aiohttp.request(
        "POST", f"{process.public}/hooks/github", data=sample.body, headers=headers
    ) as reply:
        assert reply.status == 202
