"""GitHub's CI and pull request events as provider-neutral facts.

Objects from the REST API come this way too, so whatever either form may lack is optional.
"""

from datetime import datetime

import msgspec
from msgspec import Struct

from appliance.model.activity import (
    Facts,
    Issue,
    Item,
    Job,
    PullRequest,
    Repository,
    Review,
    Run,
    Step,
    Time,
    link,
    utc,
)
from appliance.model.delivery import Delivery
from appliance.model.documents import Unreadable, read_document
from appliance.providers.activity_base import first_time, repository_of

EVENTS = ("workflow_run", "workflow_job", "pull_request", "pull_request_review", "issues", "repository")


class User(Struct, gc=False):
    id: int | None = None
    login: str | None = None

    @property
    def key(self) -> str | None:
        return None if self.id is None else str(self.id)


NOBODY = User()


class _Named(Struct, gc=False):
    name: str | None = None


class _Repository(Struct, gc=False):
    id: int | None = None
    full_name: str | None = None
    html_url: str | None = None
    default_branch: str | None = None
    topics: list[str] | None = None
    archived: bool | None = None
    updated_at: Time | None = None


class _Numbered(Struct, gc=False):
    number: int | None = None


class _Run(Struct, gc=False):
    id: int
    status: str | None = None
    conclusion: str | None = None
    run_attempt: int | None = None
    run_number: int | None = None
    name: str | None = None
    path: str | None = None
    workflow_id: int | str | None = None
    display_title: str | None = None
    event: str | None = None
    head_branch: str | None = None
    head_sha: str | None = None
    head_repository: _Repository | None = None
    pull_requests: list[_Numbered | None] | None = None
    actor: User | None = None
    triggering_actor: User | None = None
    html_url: str | None = None
    created_at: Time | None = None
    run_started_at: Time | None = None
    updated_at: Time | None = None
    # Only Gitea's runs have these.
    started_at: Time | None = None
    completed_at: Time | None = None


class _Job(Struct, gc=False):
    id: int
    run_id: int
    status: str | None = None
    conclusion: str | None = None
    run_attempt: int | None = None
    name: str | None = None
    workflow_name: str | None = None
    head_branch: str | None = None
    head_sha: str | None = None
    runner_name: str | None = None
    labels: list[str] | None = None
    steps: list[Step] | None = None
    html_url: str | None = None
    created_at: Time | None = None
    started_at: Time | None = None
    completed_at: Time | None = None


class _Branch(Struct, gc=False):
    ref: str | None = None
    sha: str | None = None


class _Issue(Struct, gc=False):
    id: int
    number: int
    title: str | None = None
    state: str | None = None
    user: User | None = None
    labels: list[_Named] | None = None
    html_url: str | None = None
    created_at: Time | None = None
    updated_at: Time | None = None
    closed_at: Time | None = None
    # The REST API lists pull requests among the issues, marked by this.
    pull_request: _Named | None = None

    def label_names(self) -> list[str]:
        return sorted(label.name for label in self.labels or () if label.name)


class _PullRequest(_Issue):
    draft: bool | None = None
    merged: bool | None = None
    merged_at: Time | None = None
    head: _Branch | None = None
    base: _Branch | None = None
    additions: int | None = None
    deletions: int | None = None
    changed_files: int | None = None


class _Review(Struct, gc=False):
    id: int | None = None
    state: str | None = None
    user: User | None = None
    commit_id: str | None = None
    html_url: str | None = None
    submitted_at: Time | None = None


class Event(Struct, gc=False):
    action: str | None = None
    repository: _Repository | None = None
    workflow: _Named | None = None
    workflow_run: _Run | None = None
    workflow_job: _Job | None = None
    pull_request: _PullRequest | None = None
    review: _Review | None = None
    issue: _Issue | None = None


_EVENT = msgspec.json.Decoder(Event)
_NO_REPOSITORY = _Repository()


def read(delivery: Delivery) -> Facts:
    return facts_of(delivery, read_document(delivery.document(), _EVENT))


def facts_of(delivery: Delivery, event: Event) -> Facts:
    kind = delivery.event.partition(".")[0]
    items: list[Item] = []
    happened_at: datetime | None = None
    if kind == "workflow_job" and event.workflow_job:
        items.append(job := _job(event.workflow_job, event.action, delivery))
        happened_at = job.completed_at or job.started_at or job.created_at
    elif kind == "workflow_run" and event.workflow_run:
        items.append(run := _run(event.workflow_run, event, delivery))
        happened_at = run.updated_at
    elif kind.startswith("pull_request") and (pull := event.pull_request):
        # A review may come with a mere stub of its pull request, which must not replace the whole.
        if (pull.state and pull.updated_at) or not event.review:
            items.append(_pull_request(pull, delivery))
        if event.review:
            items += _review(event.review, pull, event.action, delivery)
        happened_at = utc(pull.updated_at)
    elif kind == "issues" and event.issue:
        if not event.issue.pull_request:
            items.append(_issue(event.issue, event.action, delivery))
        happened_at = utc(event.issue.updated_at)
    elif kind != "repository":
        raise Unreadable(f"the body lacks the object that a {kind} event is about")
    said, resource = event.repository or _NO_REPOSITORY, repository_of(delivery)
    repository = Repository(
        source=delivery.source,
        key=resource.key,
        resource=resource.name,
        url=link(said.html_url),
        default_branch=said.default_branch,
        topics=said.topics or [],
        archived=bool(said.archived),
        deleted=kind == "repository" and event.action == "deleted",
    )
    return Facts(repository, items, utc(said.updated_at), kind == "repository", happened_at)


def _run(run: _Run, event: Event, delivery: Delivery) -> Run:
    status = run.status or event.action or "queued"
    updated_at = first_time(
        run.updated_at, run.completed_at, run.started_at, run.created_at, otherwise=delivery
    )
    started_at = utc(run.run_started_at or run.started_at or run.created_at) or updated_at
    head, actor = run.head_repository, run.actor or run.triggering_actor or NOBODY
    return Run(
        id=str(run.id),
        url=link(run.html_url),
        attempt=run.run_attempt or 1,
        number=run.run_number,
        # A run's own name may be made up anew for each run.
        workflow=(event.workflow and event.workflow.name) or run.name or run.path or "Workflow",
        workflow_id=None if run.workflow_id is None else str(run.workflow_id),
        title=run.display_title,
        event=run.event,
        branch=run.head_branch or None,
        sha=run.head_sha,
        fork=head.full_name or "a fork" if head and _is_another(head, event.repository) else None,
        pull_request=next((pull.number for pull in run.pull_requests or () if pull), None),
        actor=actor.login,
        actor_id=actor.key,
        status=status,
        conclusion=run.conclusion or None if status == "completed" else None,
        created_at=utc(run.created_at) or started_at,
        started_at=started_at,
        updated_at=updated_at,
        completed_at=updated_at if status == "completed" else None,
    )


def _is_another(head: _Repository, ours: _Repository | None) -> bool:
    if ours and head.id and ours.id:
        return head.id != ours.id
    return bool(ours and head.full_name and ours.full_name and head.full_name != ours.full_name)


def _job(job: _Job, action: str | None, delivery: Delivery) -> Job:
    status = job.status or action or "queued"
    is_completed = status == "completed"
    return Job(
        id=str(job.id),
        url=link(job.html_url),
        run_id=str(job.run_id),
        attempt=job.run_attempt or 1,
        name=job.name or "Job",
        workflow=job.workflow_name,
        branch=job.head_branch or None,
        sha=job.head_sha,
        status=status,
        conclusion=job.conclusion or None if is_completed else None,
        runner=job.runner_name or None,
        labels=job.labels or [],
        created_at=utc(job.created_at) or first_time(job.started_at, job.completed_at, otherwise=delivery),
        # GitHub fills this in while the job is still queued.
        started_at=utc(job.started_at) if is_completed or status == "in_progress" else None,
        completed_at=utc(job.completed_at) if is_completed else None,
        steps=job.steps or [],
    )


def _pull_request(pull: _PullRequest, delivery: Delivery) -> PullRequest:
    updated_at = first_time(pull.updated_at, pull.created_at, otherwise=delivery)
    merged_at = utc(pull.merged_at) or (updated_at if pull.merged else None)
    author, head = pull.user or NOBODY, pull.head or _Branch()
    return PullRequest(
        id=str(pull.id),
        url=link(pull.html_url),
        number=pull.number,
        title=pull.title or "",
        state="merged" if merged_at else "closed" if pull.state == "closed" else "open",
        draft=bool(pull.draft),
        author=author.login,
        author_id=author.key,
        labels=pull.label_names(),
        branch=head.ref,
        base_branch=pull.base.ref if pull.base else None,
        sha=head.sha,
        additions=pull.additions,
        deletions=pull.deletions,
        changed_files=pull.changed_files,
        created_at=utc(pull.created_at) or updated_at,
        updated_at=updated_at,
        closed_at=utc(pull.closed_at) or merged_at or (updated_at if pull.state == "closed" else None),
        merged_at=merged_at,
    )


def _review(review: _Review, pull: _PullRequest, action: str | None, delivery: Delivery) -> list[Review]:
    """Nothing for a pending review, which only its author may see."""
    author = review.user or NOBODY
    state = "dismissed" if action == "dismissed" else (review.state or "commented").lower()
    if review.id is None or state == "pending":
        return []
    return [
        Review(
            id=str(review.id),
            url=link(review.html_url),
            pull_request=pull.number,
            state=state,
            author=author.login,
            author_id=author.key,
            sha=review.commit_id,
            submitted_at=first_time(review.submitted_at, pull.updated_at, otherwise=delivery),
        )
    ]


def _issue(issue: _Issue, action: str | None, delivery: Delivery) -> Issue:
    updated_at = first_time(issue.updated_at, issue.created_at, otherwise=delivery)
    author = issue.user or NOBODY
    is_gone = action in ("deleted", "transferred")
    return Issue(
        id=str(issue.id),
        url=link(issue.html_url),
        number=issue.number,
        title="" if is_gone else issue.title or "",
        state="deleted" if is_gone else issue.state or "open",
        author=author.login,
        author_id=author.key,
        labels=issue.label_names(),
        created_at=utc(issue.created_at) or updated_at,
        updated_at=updated_at,
        closed_at=utc(issue.closed_at),
    )
