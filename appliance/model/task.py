"""A task: one piece of queued work, from its making to its outcome."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from msgspec import Struct

from appliance.model.delivery import Delivery
from appliance.model.transaction import Transaction

TaskState = Literal["queued", "leased", "done", "ignored", "dead"]

# The workspace of work that belongs to the whole instance.
NO_WORKSPACE = ""


class Queue(NamedTuple):
    """The tasks of one route in one workspace. Queues never wait for each other."""

    workspace: str
    route: str


class NewTask(Struct, gc=False):
    queue: Queue
    lane: str
    delivery_id: int | None = None
    # What a task needs beyond a delivery, in its handler's own format.
    payload: bytes | None = None
    delay_seconds: float = 0
    replays: int = 0


class Claim(Struct, gc=False):
    """A leased task. Only the holder of the current epoch can write its result."""

    id: int
    epoch: int
    queue: Queue
    lane: str
    delivery: Delivery | None
    payload: bytes | None
    created_at: float
    # Finished tries, and those of them that counted against `max_attempts`.
    tries: int = 0
    attempts: int = 0
    # What the handler last recorded with `Inbox.record_steps`.
    steps: bytes | None = None
    # When the destination was first found down, if it still is.
    down_since: float | None = None
    # How often the process died while it held this task.
    crashes: int = 0
    replayed: bool = False

    @property
    def attempt_number(self) -> int:
        return self.tries + 1

    @property
    def size(self) -> int:
        return len(self.delivery.body) if self.delivery else 0


Verdict = Literal[
    "done",
    "ignored",  # nothing to do, for the reason given
    "failed",  # the task's fault: spends an attempt
    "overloaded",  # the destination's fault, unless other lanes get through
    "unreachable",  # the destination's fault for certain: never spends an attempt
    "hopeless",  # can never work: dead at once
    "released",  # never tried, or given up with no result: due again at once
]


class Outcome(Struct, gc=False):
    """What a handler found."""

    verdict: Verdict
    reason: str | None = None
    # The HTTP or exit status, and the end of the response or output.
    status: int | None = None
    output: str | None = None
    retry_after_seconds: float | None = None
    # The task's own writes, new tasks and changes. They commit with its result, behind the fence.
    write: Callable[[Transaction], None] | None = None
    # Told, after the commit, whether the result got past the fence.
    on_settled: Callable[[bool], object] | None = None


class Settlement(Struct, gc=False):
    """What becomes of a claim, once the retry policy has judged its outcome."""

    claim: Claim
    outcome: Outcome
    state: Literal["queued", "done", "ignored", "dead"]
    reason: str | None = None
    spends_attempt: bool = False
    wait_seconds: float = 0
    down_since: float | None = None
    # None when the destination was never tried, so that there is no attempt to record.
    duration_seconds: float | None = None
