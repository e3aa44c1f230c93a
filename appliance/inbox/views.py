"""Deliveries and tasks as the API, the console and the live stream show them."""

from datetime import datetime

from msgspec import Struct

from appliance.inbox.routing import Mismatch
from appliance.model.delivery import DeliveryStatus
from appliance.model.task import TaskState, Verdict


class DeliverySummary(Struct, gc=False):
    id: str
    source: str
    provider_id: str | None
    event: str
    resource: str | None
    status: DeliveryStatus
    received_at: datetime
    size: int
    recovered: str | None


class TaskChange(Struct, gc=False):
    id: str
    route: str
    state: TaskState
    delivery_id: str | None
    reason: str | None


class Attempt(Struct):
    number: int
    started_at: datetime
    seconds: float
    verdict: Verdict
    status: int | None
    reason: str | None
    output: str | None


class TaskSummary(Struct):
    id: str
    workspace: str
    route: str
    state: TaskState
    # Tries that counted against `max_attempts`, and all tries.
    attempts: int
    tries: int
    reason: str | None
    delivery_id: str | None
    event: str | None
    resource: str | None
    replays: int
    created_at: datetime
    ended_at: datetime | None
    retry_at: datetime | None
    # The task at the head of the lane, while this one waits behind it.
    held_by: str | None


class TaskDetail(TaskSummary):
    history: list[Attempt]


class DeliveryDetail(DeliverySummary):
    provider: str
    ref: str | None
    headers: dict[str, str]
    # Why nothing was done with it, if nothing was.
    reason: str | None
    repeats: int
    repeated_at: datetime | None
    tasks: list[TaskDetail]
    # By today's settings.
    unmatched: list[Mismatch]
