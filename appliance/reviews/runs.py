"""Review runs as they are stored, and each step that changes one."""

from typing import NamedTuple

import apsw
import msgspec
from msgspec import Struct

from appliance.config.settings import Settings
from appliance.model.task import NO_WORKSPACE, Queue
from appliance.model.transaction import Change, Transaction
from appliance.model.units import DAY
from appliance.reviews.asking import Answer, Call
from appliance.reviews.views import Finding, Result, RunState
from appliance.store.rows import fetch_all

QUEUE = Queue(NO_WORKSPACE, "review-runs")


class Run(NamedTuple):
    id: int
    source: str
    resource_key: str
    resource: str
    number: int
    pull: str
    installation_id: int | None
    head_sha: str
    head_seen_at: float
    author_id: str | None
    trigger: str
    marker: str
    state: str
    model: str | None
    answers: str
    result: str | None
    sent_at: float | None

    def answered(self) -> dict[str, Answer]:
        return msgspec.json.decode(self.answers, type=dict[str, Answer])

    def judged(self) -> Result | None:
        return msgspec.json.decode(self.result, type=Result) if self.result else None


class RunChange(Struct):
    id: str
    source: str
    resource: str
    number: int
    state: RunState


def load_run(db: apsw.Connection, run_id: int) -> Run | None:
    rows = fetch_all(db, f"SELECT {', '.join(Run._fields)} FROM review_runs WHERE id = ?", (run_id,))
    return Run(*rows[0]) if rows else None


def posted_findings(db: apsw.Connection, pull: str) -> list[Finding]:
    sql = "SELECT result FROM review_runs WHERE pull = ? AND state = 'posted' AND result NOT NULL"
    results = [msgspec.json.decode(result, type=Result) for (result,) in fetch_all(db, sql, (pull,))]
    return [finding for result in results for finding in result.kept()]


def followers(settings: Settings, source: str, resource: str) -> list[str]:
    return [name for name, workspace in settings.workspaces.items() if workspace.follows(source, resource)]


def announce(txn: Transaction, settings: Settings, run_id: int, state: RunState) -> None:
    sql = "SELECT source, resource, number FROM review_runs WHERE id = ?"
    for source, resource, number in fetch_all(txn.db, sql, (run_id,)):
        change = RunChange(str(run_id), source, resource, number, state)
        txn.changes += [
            Change("review_run", workspace, change) for workspace in followers(settings, source, resource)
        ]


def begin(txn: Transaction, run_id: int, task_id: int) -> None:
    # A replayed task has a new id.
    txn.db.execute("UPDATE review_runs SET task_id = ? WHERE id = ?", (task_id, run_id))


def record_call(txn: Transaction, run_id: int, model: str, digest: str, call: Call) -> None:
    answers = {digest: call.answer} if isinstance(call.answer, Answer) else {}
    txn.db.execute(
        """UPDATE review_runs SET
            model = ?, calls = calls + 1, prompt_tokens = prompt_tokens + ?,
            completion_tokens = completion_tokens + ?,
            answers = json_patch(answers, iif(state = 'open', ?, '{}'))
        WHERE id = ?""",
        (model, call.prompt_tokens, call.completion_tokens, msgspec.json.encode(answers).decode(), run_id),
    )
    txn.db.execute(
        "INSERT INTO review_tokens VALUES (?, ?) ON CONFLICT DO UPDATE SET tokens = tokens + excluded.tokens",
        (int(txn.now // DAY), call.prompt_tokens + call.completion_tokens),
    )


def record_result(txn: Transaction, run_id: int, result: Result) -> None:
    txn.db.execute(
        "UPDATE review_runs SET result = ? WHERE id = ?", (msgspec.json.encode(result).decode(), run_id)
    )


def record_sending(txn: Transaction, run_id: int) -> None:
    # From here on a newer push leaves the run alone: only GitHub can say whether it has the review.
    txn.db.execute("UPDATE review_runs SET sent_at = ? WHERE id = ? AND state = 'open'", (txn.now, run_id))


def record_setback(txn: Transaction, run_id: int, reason: str | None) -> None:
    """The task has the reason too, but the run outlives it."""
    txn.db.execute("UPDATE review_runs SET reason = ? WHERE id = ? AND state = 'open'", (reason, run_id))


def end(
    txn: Transaction,
    settings: Settings,
    run_id: int,
    state: RunState,
    reason: str | None,
    url: str | None = None,
) -> None:
    txn.db.execute(
        """UPDATE review_runs SET state = ?, reason = ?, url = ?, ended_at = ?, answers = '{}'
        WHERE id = ? AND state IN ('open', 'waiting')""",
        (state, reason, url, txn.now, run_id),
    )
    if txn.db.changes():
        announce(txn, settings, run_id, state)
