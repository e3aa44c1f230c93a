"""What features give to the workers and the scheduler."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from appliance.model.task import Claim, Outcome
from appliance.model.transaction import Transaction


@dataclass(frozen=True, slots=True)
class Policy:
    """How the tasks of one route are run and retried."""

    concurrency: int = 1
    max_attempts: int = 10
    backoff_seconds: float = 2
    # None where the handler keeps its own time.
    timeout_seconds: float | None = 30
    # False where a failed try must not be repeated for free, even if the destination looks down.
    repeatable: bool = True
    # The least time between the starts of two tries.
    spacing_seconds: float = 0
    # While tries are quick, lease the next tasks early, so that a slot that frees waits for no commit.
    leases_ahead: bool = False


class Handler(Protocol):
    """Work with outside effects. It is cancelled at its time-out; an exception counts as `failed`."""

    async def __call__(self, claim: Claim, /) -> Outcome: ...


class BatchHandler(Protocol):
    """Work that touches only the database, so that claiming, applying and finishing are one commit.

    It runs on the writer thread with claims in arrival order, and gives an outcome for each:
    `done`, `ignored` or `hopeless`. If it raises, the claims are offered again one at a time.
    """

    def __call__(self, txn: Transaction, claims: Sequence[Claim], /) -> Sequence[Outcome]: ...


class Screen(Protocol):
    """A check before a handler runs. It gives the reason to ignore the task, or None."""

    async def __call__(self, claim: Claim, /) -> str | None: ...


@dataclass(frozen=True, slots=True)
class Consumer:
    """How the tasks of one route get done."""

    handler: Handler
    policy: Policy = Policy()
    screens: tuple[Screen, ...] = ()
    # For work that is handed to other machines: how many tasks they are asking for right now.
    demand: Callable[[], int] | None = None


@dataclass(frozen=True, slots=True)
class Job:
    """Periodic work. It may return a line that sums up its run; an exception marks the run failed."""

    name: str
    every_seconds: float
    run: Callable[[], Awaitable[str | None]]
    at_start: bool = False
