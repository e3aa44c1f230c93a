"""Recording what became of claims."""

from collections.abc import Sequence
from typing import Literal

import structlog

from appliance.inbox.tasks import task_change
from appliance.model.task import Claim, Settlement
from appliance.model.transaction import Transaction
from appliance.store.rows import execute_rows, fetch_json, json_list
from appliance.store.writer import STORE_FAULTS

log = structlog.get_logger()

Fenced = Literal["erased", "lease_lost"]

ATTEMPTS_KEPT = 20


def fence(txn: Transaction, claims: Sequence[Claim]) -> list[Fenced | None]:
    """For each claim, why it may not write. A worker can outlive its lease, or its task."""
    epochs = dict(
        fetch_json(
            txn.db,
            """SELECT json_group_array(json_array(id, iif(state = 'leased', epoch, -1)))
            FROM tasks WHERE id IN (SELECT value FROM json_each(?))""",
            (json_list([claim.id for claim in claims]),),
        )
    )
    return [
        None if epochs.get(claim.id) == claim.epoch else "lease_lost" if claim.id in epochs else "erased"
        for claim in claims
    ]


def settle(txn: Transaction, settlements: Sequence[Settlement]) -> list[Settlement | Fenced]:
    """For each settlement, what was recorded, or why nothing was."""
    if not settlements:
        return []
    fenced = fence(txn, [settlement.claim for settlement in settlements])
    results = [why or _with_own_writes(txn, one) for one, why in zip(settlements, fenced, strict=True)]
    record(txn, [result for result in results if isinstance(result, Settlement)])
    return results


def _with_own_writes(txn: Transaction, settlement: Settlement) -> Settlement:
    if settlement.outcome.write is None:
        return settlement
    try:
        with txn.savepoint():
            settlement.outcome.write(txn)
    except STORE_FAULTS:
        raise
    except Exception as error:
        log.exception("a task's result cannot be written", task=str(settlement.claim.id))
        reason = f"its result cannot be written: {error!r}"
        return Settlement(
            settlement.claim, settlement.outcome, "dead", reason, duration_seconds=settlement.duration_seconds
        )
    return settlement


def record(txn: Transaction, settlements: Sequence[Settlement]) -> None:
    """Write the new states and attempts of tasks that the caller is known to hold."""
    now, steady = txn.now, txn.steady
    tasks, attempts, long_histories = [], [], []
    for one in settlements:
        claim, outcome, seconds = one.claim, one.outcome, one.duration_seconds
        tasks.append(
            (claim.id, one.state, steady + one.wait_seconds, one.wait_seconds, seconds is not None,
             one.spends_attempt, one.down_since, None if one.state == "queued" else now, one.reason,
             (outcome.retry_after_seconds or 0) > 0)
        )  # fmt: skip
        if seconds is not None:
            attempts.append(
                (claim.id, claim.attempt_number, now - seconds, seconds, outcome.verdict, outcome.status,
                 outcome.reason, outcome.output)
            )  # fmt: skip
            if claim.tries >= ATTEMPTS_KEPT or claim.replayed:
                long_histories.append((claim.id, ATTEMPTS_KEPT))
        delivery_id = claim.delivery.id if claim.delivery else None
        txn.changes.append(task_change(claim.queue, claim.id, one.state, delivery_id, one.reason))
    execute_rows(
        txn.db,
        """UPDATE tasks SET
            state = column2, due_at = column3, wait = column4, tries = tries + column5,
            attempts = attempts + column6, down_since = column7, ended_at = column8, reason = column9,
            wait_was_asked = column10,
            crashes = iif(column5, 0, crashes), crashes_alone = iif(column5, 0, crashes_alone)
        FROM ({rows}) WHERE id = column1""",
        tasks,
    )
    execute_rows(
        txn.db,
        "INSERT INTO attempts (task_id, number, started_at, seconds, verdict, status, reason, output) {rows}",
        attempts,
    )
    if long_histories:
        txn.db.executemany(
            """DELETE FROM attempts
            WHERE id IN (SELECT id FROM attempts WHERE task_id = ? ORDER BY id DESC LIMIT -1 OFFSET ?)""",
            long_histories,
        )


def end_unleased(txn: Transaction, ids: Sequence[int], state: str, reason: str | None) -> None:
    """End waiting tasks. Lane heads go last, so that each lane is released once, not once per task."""
    listed = json_list(ids)
    for position in ("due_at IS NULL", "due_at IS NOT NULL"):
        txn.db.execute(
            f"""UPDATE tasks SET state = ?, reason = ?, ended_at = ?, due_at = ?
            WHERE id IN (SELECT value FROM json_each(?)) AND ended_at IS NULL AND {position}""",
            (state, reason, txn.now, txn.steady, listed),
        )
