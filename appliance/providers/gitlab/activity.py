"""GitLab's pipeline, job, merge request and issue events as provider-neutral facts."""

from datetime import datetime, timedelta

from appliance.model.activity import (
    Approval,
    Facts,
    Issue,
    Item,
    Job,
    PullRequest,
    Repository,
    RetriedInPlace,
    Review,
    Run,
    UntimedRun,
    link,
)
from appliance.model.delivery import Delivery
from appliance.model.documents import Unreadable, read_document
from appliance.providers.activity_base import first_time, repository_of
from appliance.providers.gitlab.activity_bodies import EVENT, Attributes, Build, Event, Project, User, time_of

_PROJECT_EVENTS = (
    "project_create",
    "project_update",
    "project_rename",
    "project_transfer",
    "project_destroy",
)
EVENTS = ("pipeline", "build", "merge_request", "issue", "note", *_PROJECT_EVENTS)

_STATUSES = {
    "created": "pending",
    **dict.fromkeys(("pending", "preparing"), "queued"),
    **dict.fromkeys(("manual", "scheduled", "waiting_for_resource", "waiting_for_callback"), "waiting"),
    **dict.fromkeys(("running", "canceling"), "in_progress"),
}
_CONCLUSIONS = {"success": "success", "failed": "failure", "canceled": "cancelled", "skipped": "skipped"}
_TIMEOUTS = ("job_execution_timeout", "stuck_or_timeout_failure")
_APPROVALS = {
    "approval": "approved",
    "approved": "approved",
    "unapproval": "dismissed",
    "unapproved": "dismissed",
}
# A project has one configuration, but these run apart from its other pipelines and break apart too.
_WORKFLOWS = {"parent_pipeline": "Child pipeline", "schedule": "Scheduled pipeline"}


def read(delivery: Delivery) -> Facts:
    event, kind = read_document(delivery.document(), EVENT), delivery.event.partition(".")[0]
    resource, project, subject = repository_of(delivery), event.project or Project(), event.object_attributes
    items: list[Item] = []
    if kind in _PROJECT_EVENTS:
        happened_at: datetime | None = first_time(time_of(event.updated_at), otherwise=delivery)
    elif kind == "build":
        pipeline_id = event.pipeline_id or (event.commit and event.commit.id)
        if not pipeline_id:
            raise Unreadable("the job event has no pipeline_id")
        build = event.build()
        items.append(_job(build, str(pipeline_id), event.ref, event.sha, project, delivery))
        happened_at = _last_change(build)
    elif subject is None:
        raise Unreadable(f"the {kind} event has no object_attributes")
    elif kind == "pipeline":
        run = _run(subject, event, delivery)
        jobs = (_job(one, run.id, subject.ref, run.sha, project, delivery) for one in event.builds or ())
        items += [*jobs, run]
        happened_at = run.updated_at
    else:
        happened_at = first_time(time_of(subject.updated_at), time_of(subject.created_at), otherwise=delivery)
        items += _discussed(kind, subject, event, happened_at)
    repository = Repository(
        source=delivery.source,
        key=resource.key,
        resource=resource.name,
        url=link(project.web_url),
        default_branch=project.default_branch,
        deleted=kind == "project_destroy",
    )
    # A project has no time of its own in these events. Without a path, an event has no say on the name.
    changed_at = None if resource.name == resource.key else happened_at
    return Facts(repository, items, changed_at, kind in _PROJECT_EVENTS, happened_at)


def _progress(status: str | None) -> tuple[str, str | None]:
    if status in _CONCLUSIONS:
        return "completed", _CONCLUSIONS[status]
    return _STATUSES.get(status or "created", status or ""), None


def _last_change(build: Build) -> datetime | None:
    return time_of(build.finished_at or build.started_at or build.created_at)


def _run(pipeline: Attributes, event: Event, delivery: Delivery) -> Run:
    status, conclusion = _progress(pipeline.status)
    project_key = repository_of(delivery).key
    created_at = first_time(time_of(pipeline.created_at), otherwise=delivery)
    # The event has no time of its own, so it is as late as the last thing that it tells of.
    told = [created_at, time_of(pipeline.finished_at), *map(_last_change, event.builds or ())]
    if not (conclusion and pipeline.finished_at):
        told.append(time_of(pipeline.updated_at))
    updated_at = max(filter(None, told))
    request, commit, actor = event.merge_request, event.commit, event.user or pipeline.user or User()
    head = str(request.source_project_id or project_key) if request else project_key
    source = pipeline.source if isinstance(pipeline.source, str) else None
    project_url = event.project and event.project.web_url
    return (RetriedInPlace if pipeline.created_at else UntimedRun)(
        id=str(pipeline.id),
        url=link(pipeline.web_url or pipeline.url or f"{project_url}/-/pipelines/{pipeline.id}"),
        number=pipeline.iid,
        workflow=_WORKFLOWS.get(source or "", "Pipeline"),
        title=pipeline.name
        or ((commit.title or commit.message or "").partition("\n")[0] if commit else None),
        event=source,
        branch=pipeline.ref,
        sha=pipeline.sha,
        fork=None if head == project_key else f"project {head}",
        pull_request=request.iid if request else None,
        actor=actor.username,
        actor_id=actor.key,
        status=status,
        conclusion=conclusion,
        created_at=created_at,
        started_at=created_at,
        updated_at=updated_at,
        completed_at=time_of(pipeline.finished_at) or updated_at if conclusion else None,
    )


def _job(
    build: Build, run_id: str, ref: str | None, sha: str | None, project: Project, delivery: Delivery
) -> Job:
    status, conclusion = _progress(build.status)
    if conclusion == "failure" and build.allow_failure:
        conclusion = "neutral"
    elif conclusion == "failure" and build.failure_reason in _TIMEOUTS:
        conclusion = "timed_out"
    started_at = time_of(build.started_at)
    created_at = first_time(time_of(build.created_at), started_at, otherwise=delivery)
    if started_at and build.queued_duration is not None:
        # GitLab makes all jobs at once. Waiting for an earlier stage is not waiting for a runner.
        created_at = started_at - timedelta(seconds=round(build.queued_duration))
    return Job(
        id=str(build.id),
        url=link(f"{project.web_url}/-/jobs/{build.id}"),
        run_id=run_id,
        name=build.name or "Job",
        branch=None if ref and ref.startswith("refs/") else ref,
        sha=sha,
        status=status,
        conclusion=conclusion,
        runner=build.runner.description if build.runner else None,
        labels=sorted(build.runner.tags or ()) if build.runner else [],
        created_at=created_at,
        started_at=started_at,
        completed_at=time_of(build.finished_at) if conclusion else None,
        steps=[],
    )


def _discussed(kind: str, subject: Attributes, event: Event, updated_at: datetime) -> list[Item]:
    actor = event.user or User()
    # `user` is whoever caused the event.
    author = subject.author or (actor if actor.id == subject.author_id else User(subject.author_id))
    url, created_at = link(subject.web_url or subject.url), time_of(subject.created_at) or updated_at
    if kind == "note":
        if subject.system or not (event.merge_request and event.merge_request.iid):
            return []
        comment = Review(
            id=f"note-{subject.id}", url=url, pull_request=event.merge_request.iid, state="commented",
            author=author.username, author_id=author.key, submitted_at=created_at,
        )  # fmt: skip
        return [comment]
    if subject.iid is None:
        raise Unreadable(f"the {kind} event has no iid")
    labels = sorted(
        one if isinstance(one, str) else one.title for one in subject.labels or event.labels or ()
    )
    is_closed = subject.state == "closed"
    closed_at = time_of(subject.closed_at) or updated_at if is_closed else None
    if kind == "issue":
        issue = Issue(
            id=str(subject.id), url=url, number=subject.iid, title=subject.title or "",
            state="closed" if is_closed else "open", author=author.username, author_id=author.key,
            labels=labels, created_at=created_at, updated_at=updated_at, closed_at=closed_at,
        )  # fmt: skip
        return [issue]
    merged_at = time_of(subject.merged_at) or updated_at if subject.state == "merged" else None
    pull = PullRequest(
        id=str(subject.id),
        url=url,
        number=subject.iid,
        title=subject.title or "",
        state="merged" if merged_at else "closed" if is_closed else "open",
        draft=bool(subject.draft or subject.work_in_progress),
        author=author.username,
        author_id=author.key,
        labels=labels,
        branch=subject.source_branch,
        base_branch=subject.target_branch,
        sha=str(subject.last_commit.id) if subject.last_commit else subject.sha,
        created_at=created_at,
        updated_at=updated_at,
        closed_at=merged_at or closed_at,
        merged_at=merged_at,
    )
    if subject.action not in _APPROVALS or subject.system:
        return [pull]
    approval = Approval(
        id=f"{pull.id}-{actor.id}", url=url, pull_request=pull.number, state=_APPROVALS[subject.action],
        author=actor.username, author_id=actor.key, sha=pull.sha, submitted_at=updated_at,
    )  # fmt: skip
    return [pull, approval]
