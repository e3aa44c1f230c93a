"""What a pull consumer and the server say to each other."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

LONGEST_WAIT_SECONDS = 60


class Wanted(Struct, kw_only=True):
    limit: Annotated[int, Meta(ge=1, le=1000)] | None = None
    # Seconds to wait while there is no task.
    wait: Annotated[float, Meta(ge=0, le=LONGEST_WAIT_SECONDS)] = 0


class PulledTask(Struct, gc=False):
    id: str
    # Names this hand-out of the task, so that a consumer that has lost it cannot speak for the next.
    lease: str
    lease_seconds: float
    attempt: int
    delivery_id: str
    source: str
    provider: str
    provider_id: str | None
    event: str
    resource: str | None
    received_at: datetime
    headers: dict[str, str]
    # The exact body: as text if it is UTF-8, otherwise in base64.
    body: str | None
    body_base64: bytes | None


class Pulled(Struct):
    items: list[PulledTask]


class Held(Struct, kw_only=True):
    lease: str | None = None


class Ack(Held, kw_only=True):
    # For the task's history.
    status: Annotated[int, Meta(ge=-(2**31), le=2**31)] | None = None
    output: str | None = None


class Nack(Ack, kw_only=True):
    reason: str | None = None
    verdict: Literal["failed", "overloaded", "unreachable", "hopeless", "released"] = "failed"
    retry_after: Annotated[float, Meta(ge=0)] | None = None
    # False makes a failure final, unless the route sets `max_attempts`.
    repeatable: bool = True
