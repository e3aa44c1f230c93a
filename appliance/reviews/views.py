"""What the API and the console are told about review runs."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from appliance.config.sections.reviews import Severity

# A run is `waiting` for a member's /review, and `withheld` when silent mode kept it from GitHub.
RunState = Literal["waiting", "queued", "running", "posted", "withheld", "superseded", "skipped", "failed"]


class Finding(Struct):
    path: str
    line: int
    severity: Severity
    # As the model wrote it: untrusted text.
    message: str
    # The line that it is about.
    code: str = ""
    # Why it is not in the review, if it is not.
    dropped: str | None = None


class LeftOut(Struct):
    path: str
    reason: str


class Result(Struct):
    # Untrusted text, as a finding's message is.
    summary: str
    findings: list[Finding]
    left_out: list[LeftOut]
    # The file on the base branch that guided the model.
    guidance: str | None = None

    def kept(self) -> list[Finding]:
        return [finding for finding in self.findings if not finding.dropped]


class ReviewRun(Struct):
    id: str
    source: str
    resource: str
    number: int
    title: str
    author: str | None
    head_sha: str
    # The pull request's action, or "comment".
    trigger: str
    requester: str | None
    state: RunState
    reason: str | None
    task_id: str | None
    model: str | None
    calls: int
    prompt_tokens: int
    completion_tokens: int
    # The findings that were kept.
    comments: int
    # The review on GitHub.
    url: str | None
    created_at: datetime
    ended_at: datetime | None


class ReviewRunDetail(ReviewRun):
    summary: str | None
    findings: list[Finding]
    left_out: list[LeftOut]
    guidance: str | None


class TokenUse(Struct):
    # Since midnight in UTC, over the whole instance.
    today: int
    # None while reviews are off.
    daily_tokens: int | None
