"""The parts of GitLab's events that activity reads. Objects from the REST API fit them too."""

from datetime import UTC, datetime

import msgspec
from msgspec import Struct

from appliance.model.activity import utc
from appliance.model.documents import Unreadable


def time_of(text: str | None) -> datetime | None:
    """GitLab writes ISO 8601, `2027-01-31 09:30:00 UTC` and `2027-01-31 10:30:00 +0100`."""
    if not text:
        return None
    try:
        time = datetime.fromisoformat(text.removesuffix(" UTC").replace(" +", "+").replace(" -", "-"))
    except ValueError:
        raise Unreadable(f"{text[:40]!r} is not a time") from None
    return utc(time if time.tzinfo else time.replace(tzinfo=UTC))


class User(Struct, gc=False):
    id: int | None = None
    username: str | None = None

    @property
    def key(self) -> str | None:
        return None if self.id is None else str(self.id)


class Project(Struct, gc=False):
    web_url: str | None = None
    default_branch: str | None = None


class Runner(Struct, gc=False):
    description: str | None = None
    tags: list[str] | None = None


class Commit(Struct, gc=False):
    # In a job event this is the pipeline's id.
    id: str | int | None = None
    title: str | None = None
    message: str | None = None


class Label(Struct, gc=False):
    title: str = ""


class Build(Struct, gc=False):
    id: int
    name: str | None = None
    status: str | None = None
    allow_failure: bool | None = None
    failure_reason: str | None = None
    queued_duration: float | None = None
    runner: Runner | None = None
    created_at: str | None = None
    started_at: str | None = None
    finished_at: str | None = None


class Attributes(Struct, gc=False):
    """A pipeline, merge request, issue or note."""

    id: int
    iid: int | None = None
    action: str | None = None
    system: bool | None = None
    name: str | None = None
    title: str | None = None
    state: str | None = None
    status: str | None = None
    draft: bool | None = None
    work_in_progress: bool | None = None
    source: str | Project | None = None
    ref: str | None = None
    sha: str | None = None
    last_commit: Commit | None = None
    source_branch: str | None = None
    target_branch: str | None = None
    source_project_id: int | None = None
    author_id: int | None = None
    author: User | None = None
    user: User | None = None
    labels: list[Label | str] | None = None
    url: str | None = None
    web_url: str | None = None
    created_at: str | None = None
    updated_at: str | None = None
    finished_at: str | None = None
    closed_at: str | None = None
    merged_at: str | None = None


class Event(Struct, gc=False):
    user: User | None = None
    project: Project | None = None
    object_attributes: Attributes | None = None
    merge_request: Attributes | None = None
    commit: Commit | None = None
    builds: list[Build] | None = None
    labels: list[Label | str] | None = None
    # Of a project, in a system hook.
    updated_at: str | None = None
    # The rest is a job event.
    pipeline_id: int | None = None
    ref: str | None = None
    sha: str | None = None
    runner: Runner | None = None
    build_id: int | None = None
    build_name: str | None = None
    build_status: str | None = None
    build_allow_failure: bool | None = None
    build_failure_reason: str | None = None
    build_queued_duration: float | None = None
    build_created_at: str | None = None
    build_started_at: str | None = None
    build_finished_at: str | None = None

    def build(self) -> Build:
        if self.build_id is None:
            raise Unreadable("the job event has no build_id")
        fields = (name for name in Build.__struct_fields__ if name != "runner")
        return Build(runner=self.runner, **{name: getattr(self, f"build_{name}") for name in fields})


EVENT = msgspec.json.Decoder(Event)
