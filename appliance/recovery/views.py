"""What recovery shows to people."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

HookKind = Literal["app", "organization", "repository", "project", "account"]
MissedState = Literal["waiting", "recovered", "delivered", "refused", "exhausted", "expired", "dismissed"]

UNRECOVERED: tuple[MissedState, ...] = ("refused", "exhausted", "expired")


class HookStatus(Struct):
    source: str
    kind: HookKind
    name: str
    # When its log was last read in full.
    checked_at: datetime | None
    error: str | None
    # Set while the sender sends nothing to it.
    disabled: str | None


class MissedEvent(Struct):
    id: str
    source: str
    provider_id: str
    event: str
    resource: str | None
    happened_at: datetime
    state: MissedState
    # What the sender's log has for the latest try. Zero if there was no answer.
    status: int
    requests: int
    requested_at: datetime | None
    # Why the sender turned the last request down.
    refusal: str | None


class MissedCounts(Struct):
    source: str
    waiting: int
    unrecovered: int


class Installation(Struct):
    source: str
    id: str
    account: str | None
    account_type: str | None
    state: Literal["active", "suspended", "deleted"]
    repositories: int
    members: int
    # Those that follow any of it. With none, it can be adopted.
    workspaces: list[str]
    seen_at: datetime


class Adopted(Struct):
    workspace: str
    # The stored deliveries that the new workspace's activity was given.
    deliveries: int


class ResourceSync(Struct):
    source: str
    resource: str
    # Everything that changed before this has been fetched.
    synced_at: datetime | None
    # What an unfinished pass has yet to complete, such as "runs".
    pending: list[str]
    # By the present or else the last passes: things looked into, and deliveries made of them.
    examined: int
    recovered: int
    error: str | None
    # Set while a rate limit holds the pass.
    resumes_at: datetime | None
