"""GitHub's pull requests: their events, their changes, and posting a review."""

from base64 import b64decode
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta, Struct

from appliance.providers.client import WHOLE_PAGES, ApiClient, ApiRefused
from appliance.providers.github.repositories import Id, Installation, Repository

# GitHub lists no more than this many of a pull request's files.
MOST_FILES = 3000
# Patches beyond this much text in all are not kept, since no budget would reach them.
MOST_PATCH_CHARACTERS = 16_000_000
CHECK_NAME = "Hookstead review"
MEMBER_ASSOCIATIONS = ("OWNER", "MEMBER", "COLLABORATOR")


class User(Struct):
    id: Id
    login: str


class Head(Struct):
    sha: Annotated[str, Meta(pattern=r"^[0-9A-Za-z]{1,64}\Z")]


class Base(Struct):
    ref: str = ""
    sha: str = ""


class PullRequest(Struct):
    number: Id
    head: Head
    base: Base
    updated_at: datetime | None = None
    state: str = "open"
    draft: bool = False
    title: str = ""
    body: str | None = None
    user: User | None = None
    author_association: str | None = None
    changed_files: int = 0

    def changed_at(self) -> float:
        return self.updated_at.timestamp() if self.updated_at else 0


class Comment(Struct):
    id: Id
    body: str | None = None
    user: User | None = None
    author_association: str | None = None


class Issue(Struct):
    number: Id
    pull_request: object = None


class PullEvent(Struct):
    repository: Repository
    pull_request: PullRequest
    # For a push, the head that it replaced.
    before: str | None = None
    installation: Installation | None = None


class CommentEvent(Struct):
    repository: Repository
    issue: Issue
    comment: Comment
    installation: Installation | None = None


PULL_EVENT = msgspec.json.Decoder(PullEvent)
COMMENT_EVENT = msgspec.json.Decoder(CommentEvent)


class ChangedFile(Struct):
    filename: str
    status: str = "modified"
    changes: int = 0
    # Absent for binary files and very large changes.
    patch: str | None = None


class Review(Struct):
    body: str | None = None
    html_url: str | None = None


class LineComment(NamedTuple):
    path: str
    line: int
    body: str


class _Content(Struct):
    content: str = ""


class _CheckRun(Struct):
    external_id: str | None = None


class _CheckRuns(Struct):
    check_runs: list[_CheckRun]


class Pull:
    """The calls about one pull request."""

    def __init__(self, client: ApiClient, full_name: str, number: int) -> None:
        self._client = client
        self._repository = f"/repos/{full_name}"
        self._path = f"/repos/{full_name}/pulls/{number}"

    async def fetch(self) -> PullRequest:
        return await self._client.get(self._path, PullRequest)

    async def files(self) -> list[ChangedFile]:
        files: list[ChangedFile] = []
        room = MOST_PATCH_CHARACTERS
        async for reply in self._client.pages(f"{self._path}/files", WHOLE_PAGES):
            for file in reply.read(list[ChangedFile]):
                if len(file.patch or "") > room:
                    file.patch = None
                room -= len(file.patch or "")
                files.append(file)
            if len(files) >= MOST_FILES:
                break
        return files

    async def text_at(self, path: str, ref: str) -> str | None:
        try:
            reply = await self._client.request("GET", f"{self._repository}/contents/{path}", {"ref": ref})
        except ApiRefused as refused:
            # 403 is a credential that may read pull requests but not contents.
            if refused.status in (403, 404):
                return None
            raise
        # A folder is answered with a list.
        content = "" if reply.body.lstrip().startswith(b"[") else reply.read(_Content).content
        return b64decode(content).decode("utf-8-sig", "replace").strip() or None

    async def review_with(self, marker: str) -> Review | None:
        async for reply in self._client.pages(f"{self._path}/reviews", WHOLE_PAGES):
            for review in reply.read(list[Review]):
                if marker in (review.body or ""):
                    return review
        return None

    async def post_review(self, head_sha: str, body: str, comments: Sequence[LineComment]) -> Review:
        review = {
            "commit_id": head_sha,
            # The only event that neither approves nor blocks.
            "event": "COMMENT",
            "body": body,
            "comments": [comment._asdict() | {"side": "RIGHT"} for comment in comments],
        }
        return (await self._client.request("POST", f"{self._path}/reviews", json=review)).read(Review)

    async def has_check(self, head_sha: str, external_id: str) -> bool:
        path = f"{self._repository}/commits/{head_sha}/check-runs"
        async for reply in self._client.pages(
            path, {"check_name": CHECK_NAME, "filter": "all", **WHOLE_PAGES}
        ):
            if any(check.external_id == external_id for check in reply.read(_CheckRuns).check_runs):
                return True
        return False

    async def post_check(self, head_sha: str, external_id: str, title: str, summary: str) -> None:
        check = {
            "name": CHECK_NAME,
            "head_sha": head_sha,
            "external_id": external_id,
            "status": "completed",
            # A green tick would read as approval, and a red cross could block a merge.
            "conclusion": "neutral",
            "output": {"title": title, "summary": summary},
        }
        await self._client.request("POST", f"{self._repository}/check-runs", json=check)
