"""CI and pull requests in GitHub's words, whoever sent them.

An event is a snapshot of an item. Its `rank` says how far the item had come, so that of two
snapshots the later one is known without regard to which arrived first.
"""

from datetime import UTC, datetime
from typing import Annotated, ClassVar, Literal

from msgspec import Meta, Struct

Time = Annotated[datetime, Meta(tz=True)]
# Compared in this order: a stage that cannot be left, a time, and a rule for the same second.
Rank = tuple[int, datetime | None, int]

PullRequestState = Literal["open", "closed", "merged"]

FAILURES = ("failure", "timed_out", "startup_failure")

# A gated job is queued both before and after it waits, so those two have no true order.
_PROGRESS = {"requested": 1, "pending": 2, "queued": 3, "waiting": 4, "in_progress": 5, "completed": 6}


def utc(time: datetime | None) -> datetime | None:
    """To the second, since one time may come both with and without a fraction. Some senders' null is zero."""
    if time is None or time.year <= 1970:
        return None
    return (
        time if time.tzinfo is UTC and not time.microsecond else time.astimezone(UTC).replace(microsecond=0)
    )


def link(url: str | None) -> str | None:
    """Only what is safe to click."""
    return url if url and url.startswith(("https://", "http://")) else None


def seconds_between(start: datetime | None, end: datetime | None) -> float | None:
    return max((end - start).total_seconds(), 0) if start and end else None


class Repository(Struct, kw_only=True, gc=False):
    source: str
    # As in `Resource`: the provider's id, which survives a rename, and the full name.
    key: str
    resource: str
    url: str | None = None
    default_branch: str | None = None
    topics: list[str] = []
    archived: bool = False
    deleted: bool = False


class Item(Struct, kw_only=True, gc=False):
    """Something in a repository. `resource` is the repository's present name, and `id` is the provider's."""

    kind: ClassVar[str]

    source: str = ""
    resource: str = ""
    id: str
    url: str | None = None

    def rank(self) -> Rank:
        raise NotImplementedError


class Run(Item, kw_only=True):
    """One attempt of a workflow run or pipeline."""

    kind = "run"

    attempt: int = 1
    number: int | None = None
    workflow: str
    workflow_id: str | None = None
    title: str | None = None
    # What set it off, such as "push" or "schedule".
    event: str | None = None
    branch: str | None = None
    sha: str | None = None
    # The repository that the branch is in, if that is not this one.
    fork: str | None = None
    pull_request: int | None = None
    actor: str | None = None
    actor_id: str | None = None
    status: str
    conclusion: str | None = None
    created_at: datetime
    # When this attempt began, which includes its wait for a runner.
    started_at: datetime
    updated_at: datetime
    completed_at: datetime | None = None

    @property
    def seconds(self) -> float | None:
        return seconds_between(self.started_at, self.completed_at)

    def rank(self) -> Rank:
        return self.status == "completed", self.updated_at, _PROGRESS.get(self.status, 0)


class RetriedInPlace(Run):
    """A run whose sender does not number attempts, so that a retry opens it again."""

    def rank(self) -> Rank:
        return 0, *super().rank()[1:]


class UntimedRun(Run):
    """A run whose events carry no time until it starts, so that only its status can order them."""

    def rank(self) -> Rank:
        return _PROGRESS.get(self.status, 0), self.updated_at, 0


class Step(Struct, gc=False):
    number: int | None = None
    name: str | None = None
    status: str | None = None
    conclusion: str | None = None
    started_at: Time | None = None
    completed_at: Time | None = None

    @property
    def seconds(self) -> float | None:
        return seconds_between(self.started_at, self.completed_at)


class Job(Item, kw_only=True):
    kind = "job"

    run_id: str
    attempt: int = 1
    name: str
    workflow: str | None = None
    branch: str | None = None
    sha: str | None = None
    status: str
    conclusion: str | None = None
    runner: str | None = None
    labels: list[str] = []
    created_at: datetime
    # None until a runner has taken it.
    started_at: datetime | None = None
    completed_at: datetime | None = None
    # None on the live stream, which leaves them out.
    steps: list[Step] | None = None

    @property
    def seconds(self) -> float | None:
        return seconds_between(self.started_at, self.completed_at)

    @property
    def queued_seconds(self) -> float | None:
        return seconds_between(self.created_at, self.started_at)

    @property
    def failed_steps(self) -> list[Step]:
        return [step for step in self.steps or () if step.conclusion in FAILURES]

    def rank(self) -> Rank:
        # A job carries no time of its last change, but its steps show how far it has come.
        steps_done = [step.status for step in self.steps].count("completed") if self.steps else 0
        return _PROGRESS.get(self.status, 0), self.completed_at or self.started_at, steps_done


class PullRequest(Item, kw_only=True):
    kind = "pull_request"

    number: int
    title: str
    state: PullRequestState
    draft: bool = False
    author: str | None = None
    author_id: str | None = None
    labels: list[str] = []
    # The branch that it would merge, and the one that it would merge into.
    branch: str | None = None
    base_branch: str | None = None
    sha: str | None = None
    additions: int | None = None
    deletions: int | None = None
    changed_files: int | None = None
    created_at: datetime
    updated_at: datetime
    closed_at: datetime | None = None
    merged_at: datetime | None = None

    def rank(self) -> Rank:
        return self.state == "merged", self.updated_at, self.state == "closed"


class Review(Item, kw_only=True):
    kind = "review"

    # Its pull request's number.
    pull_request: int
    # approved, changes_requested, commented or dismissed
    state: str
    author: str | None = None
    author_id: str | None = None
    sha: str | None = None
    submitted_at: datetime

    def rank(self) -> Rank:
        return self.state == "dismissed", self.submitted_at, 0


class Approval(Review):
    """One person's approval, where it can be withdrawn and given again under the same id."""

    def rank(self) -> Rank:
        return 0, self.submitted_at, self.state == "dismissed"


class Issue(Item, kw_only=True):
    kind = "issue"

    number: int
    title: str
    # open or closed; or deleted, which includes moved to another repository
    state: str
    author: str | None = None
    author_id: str | None = None
    labels: list[str] = []
    created_at: datetime
    updated_at: datetime
    closed_at: datetime | None = None

    def rank(self) -> Rank:
        return self.state == "deleted", self.updated_at, self.state == "closed"


class Facts(Struct, gc=False):
    """What one delivery says."""

    repository: Repository
    items: list[Item]
    # These three decide, in this order, whose account of the repository stands: when it last
    # changed, whether the event is about that change, and when the event happened.
    repository_changed_at: datetime | None
    is_about_repository: bool
    happened_at: datetime | None
