"""What CI alerts read from the state, and the failures that they remember."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import apsw
import msgspec

from appliance.activity.repositories import find_repositories
from appliance.activity.tables import JOBS, RUNS
from appliance.model.activity import FAILURES, Job, Repository, Run
from appliance.model.transaction import Transaction
from appliance.model.units import DAY
from appliance.store.rows import fetch_json, json_list

_FAILURES = ", ".join(f"'{conclusion}'" for conclusion in FAILURES)
_THIS_ATTEMPT = "repository = :repository AND run_id = :run_id AND attempt = :attempt"
# Two workflows may have one name.
_NO_OTHER_WORKFLOW = "(workflow_id = :workflow_id) IS NOT false"


class AttemptKey(NamedTuple):
    source: str
    repository_key: str
    run_id: str
    attempt: int

    @property
    def order(self) -> tuple[int, str, int]:
        """Every provider numbers its runs upwards, and a job names its run by nothing else."""
        return len(self.run_id), self.run_id, self.attempt


@dataclass
class Attempt:
    """One attempt of a run, of which perhaps only some jobs have been seen."""

    key: AttemptKey
    repository_id: int
    repository: Repository
    run: Run | None
    # Whose branch it is, and of which workflow, is the same for all attempts of a run.
    any_attempt: Run | None
    failed_jobs: list[Job]
    workflow: str | None
    branch: str | None
    sha: str | None

    @property
    def fork(self) -> str | None:
        return self.any_attempt.fork if self.any_attempt else None

    def parameters(self) -> dict[str, object]:
        return {
            "repository": self.repository_id,
            "run_id": self.key.run_id,
            "attempt": self.key.attempt,
            "workflow": self.workflow,
            "workflow_id": self.any_attempt.workflow_id if self.any_attempt else None,
            "branch": self.branch,
            "fork": self.fork,
        }


def load_attempts(db: apsw.Connection, keys: Iterable[AttemptKey]) -> Iterator[Attempt]:
    """Oldest first. Those that the state no longer holds are left out."""
    for key in sorted(keys, key=lambda key: key.order):
        for repository_id, repository in find_repositories(db, [key[:2]]).values():
            run_rows, job_rows = fetch_json(
                db,
                f"""SELECT json_array(
                    json((SELECT json_group_array(rowid) FROM runs
                        WHERE +repository = :repository AND id = :run_id)),
                    json((SELECT json_group_array(rowid) FROM jobs
                        WHERE {_THIS_ATTEMPT} AND conclusion IN ({_FAILURES})))
                )""",
                {"repository": repository_id, "run_id": key.run_id, "attempt": key.attempt},
            )
            runs = RUNS.load(db, run_rows) if run_rows else []
            run = next((one for one in runs if one.attempt == key.attempt), None)
            jobs = sorted(JOBS.load(db, job_rows), key=lambda job: job.name) if job_rows else []
            if run or jobs:
                any_attempt = run or next(iter(runs), None)
                known = any_attempt or jobs[0]
                yield Attempt(
                    key, repository_id, repository, run, any_attempt, jobs,
                    known.workflow, known.branch, known.sha,
                )  # fmt: skip


def on_broken_branches(db: apsw.Connection, branches: Mapping[AttemptKey, str | None]) -> list[AttemptKey]:
    """Most runs pass and mend nothing, so one statement sorts them out."""
    if not branches:
        return []
    places = fetch_json(
        db,
        """SELECT json_group_array(passed.key) FROM json_each(?) AS passed WHERE EXISTS (
            SELECT 1 FROM repositories CROSS JOIN ci_failures ON repository = repositories.id
            WHERE source = value ->> 0 AND repositories.key = value ->> 1
                AND branch IS value ->> 2 AND NOT recovered
        )""",
        (json_list((*key[:2], branch) for key, branch in branches.items()),),
    )
    keys = list(branches)
    return [keys[place] for place in places]


def unrecovered_failures(db: apsw.Connection, like: Attempt) -> list[AttemptKey]:
    """Of the same workflow and branch, oldest first. Only a run, which may come late, names a fork."""
    found = fetch_json(
        db,
        f"""SELECT json_group_array(json_array(f.run_id, f.attempt)) FROM ci_failures AS f
        LEFT JOIN runs ON runs.rowid = (
            SELECT rowid FROM runs WHERE id = f.run_id AND +repository = f.repository ORDER BY attempt DESC
        )
        WHERE f.repository = :repository AND f.branch IS :branch AND NOT recovered
            AND coalesce(runs.workflow, f.workflow) IS :workflow AND {_NO_OTHER_WORKFLOW}
            AND fork IS :fork""",
        like.parameters(),
    )
    keys = (like.key._replace(run_id=run_id, attempt=attempt) for run_id, attempt in found)
    return sorted(keys, key=lambda key: key.order)


def is_superseded(db: apsw.Connection, failed: Attempt) -> bool:
    """Whether it passed after all, or a newer run has a verdict. One that is still running has none."""
    began_at = (failed.any_attempt or failed.failed_jobs[0]).created_at.timestamp()
    if (failed.run and failed.run.conclusion == "success") or db.execute(
        f"""SELECT 1 FROM runs INDEXED BY runs_by_time
        WHERE repository = :repository AND started_at >= min(:began_at, (
                SELECT max(started_at) FROM runs WHERE repository = :repository
            )) - {DAY}
            AND workflow = :workflow AND {_NO_OTHER_WORKFLOW} AND branch IS :branch AND fork IS :fork
            AND conclusion IN ('success', {_FAILURES})
            AND (length(id), id, attempt) > (length(:run_id), :run_id, :attempt)
        ORDER BY started_at DESC LIMIT 1""",
        # A job can begin long after its run, and so after newer runs.
        failed.parameters() | {"began_at": began_at},
    ).get:
        return True
    return any(other.order > failed.key.order for other in unrecovered_failures(db, failed))


def channels_told(db: apsw.Connection, failed: Attempt) -> list[str]:
    told = db.execute(f"SELECT told FROM ci_failures WHERE {_THIS_ATTEMPT}", failed.parameters()).get
    return msgspec.json.decode(told or "[]", type=list[str])


def note_failure(txn: Transaction, failed: Attempt, told: list[str], kept_seconds: float) -> None:
    # Each new row takes up to two expired ones with it, so the table needs no job of its own.
    txn.db.execute(
        """DELETE FROM ci_failures
        WHERE rowid IN (SELECT rowid FROM ci_failures ORDER BY rowid LIMIT 2) AND noted_at < :expired;
        INSERT INTO ci_failures (repository, run_id, attempt, workflow, branch, told, noted_at)
        VALUES (:repository, :run_id, :attempt, :workflow, :branch, :told, :now)
        ON CONFLICT DO UPDATE SET workflow = :workflow, branch = :branch, told = :told""",
        failed.parameters()
        | {"told": json_list(told), "now": txn.steady, "expired": txn.steady - kept_seconds},
    )


def note_recovery(txn: Transaction, repository_id: int, failures: list[AttemptKey]) -> None:
    txn.db.execute(
        """UPDATE ci_failures SET recovered = true FROM json_each(?)
        WHERE repository = ? AND run_id = value ->> 2 AND attempt = value ->> 3""",
        (json_list(failures), repository_id),
    )
