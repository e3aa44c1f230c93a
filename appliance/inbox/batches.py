"""Work that touches only the database: claimed, applied and finished in one transaction."""

from collections import defaultdict
from collections.abc import Sequence

import structlog

from appliance.inbox.claiming import find_due
from appliance.inbox.inbox import Inbox
from appliance.inbox.settling import end_unleased
from appliance.inbox.tasks import task_change
from appliance.model.documents import Unreadable
from appliance.model.handlers import BatchHandler
from appliance.model.task import Claim, Outcome, Queue, TaskState
from appliance.model.transaction import Transaction
from appliance.model.units import MIB
from appliance.store.writer import STORE_FAULTS

log = structlog.get_logger()

# Senders wait for the same commit, so a batch stays within a few milliseconds.
BATCH_TASKS = 128
BATCH_BYTES = 4 * MIB

_STATES: dict[str, TaskState] = {"done": "done", "ignored": "ignored"}


def work_batch(
    txn: Transaction, queue: Queue, handler: BatchHandler, inbox: Inbox, careful: bool
) -> tuple[list[tuple[Claim, Outcome]], float | None]:
    """The tasks that ended, and when the next one that is not yet due will be.

    Only a `careful` batch survives a handler that raises, since a savepoint copies each page that it touches.
    """
    due = find_due(txn, queue, inbox.acceptor.recent, BATCH_TASKS, BATCH_BYTES, followers=True)
    claims, ended = [], []
    for task in due.tasks:
        claim = task.claim(queue)
        try:
            if task.stored:
                claim.delivery = task.stored.unpack(inbox.packer)
            claims.append(claim)
        except Unreadable as error:
            ended.append((claim, Outcome("hopeless", str(error))))
    if claims:
        outcomes = _apply_carefully(txn, handler, claims) if careful else handler(txn, claims)
        ended += zip(claims, outcomes, strict=True)
    alike: dict[tuple[TaskState, str | None], list[int]] = defaultdict(list)
    for claim, outcome in ended:
        state = _STATES.get(outcome.verdict, "dead")
        alike[state, outcome.reason].append(claim.id)
        delivery_id = claim.delivery.id if claim.delivery else None
        txn.changes.append(task_change(queue, claim.id, state, delivery_id, outcome.reason))
    for (state, reason), ids in alike.items():
        end_unleased(txn, ids, state, reason)
    return ended, due.next_at


def _apply_carefully(txn: Transaction, handler: BatchHandler, claims: list[Claim]) -> Sequence[Outcome]:
    try:
        with txn.savepoint():
            return handler(txn, claims)
    except STORE_FAULTS:
        raise
    except Exception as error:
        if len(claims) > 1:
            return [outcome for claim in claims for outcome in _apply_carefully(txn, handler, [claim])]
        log.exception("a task cannot be applied", task=str(claims[0].id), route=claims[0].queue.route)
        return [Outcome("hopeless", f"it cannot be applied: {error!r}")]
