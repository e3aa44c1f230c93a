"""The words of failure and recovery alerts."""

from urllib.parse import quote

import msgspec

from appliance.activity.ci_alerts_queries import Attempt
from appliance.alerts.message import Message
from appliance.model.activity import Job
from appliance.model.text import counted, one_line

MOST_JOBS_NAMED = 25
MOST_STEPS_NAMED = 3

_WHAT_HAPPENED = {"timed_out": "timed out", "startup_failure": "could not start"}


def failure_message(attempt: Attempt) -> Message:
    run, jobs = attempt.run, attempt.failed_jobs
    lines = []
    if jobs:
        is_over = run and run.status == "completed"
        lines += ["", f"{counted(len(jobs), 'job')} failed{'' if is_over else ' so far'}:"]
        lines += [_job_line(job) for job in jobs[:MOST_JOBS_NAMED]]
        if len(jobs) > MOST_JOBS_NAMED:
            lines.append(f"and {len(jobs) - MOST_JOBS_NAMED} more")
    return _message(attempt, _WHAT_HAPPENED.get((run and run.conclusion) or "", "failed"), lines)


def recovery_message(attempt: Attempt, failures: int) -> Message:
    return _message(attempt, "is green again", [f"It passed after {counted(failures, 'failure')}."])


def _message(attempt: Attempt, what_happened: str, last_lines: list[str]) -> Message:
    run, key, repository = attempt.run, attempt.key, attempt.repository
    title = f"{_short(repository.resource)}: {_short(attempt.workflow or 'a workflow')} {what_happened}"
    if attempt.branch:
        title += f" on {_short(attempt.branch)}" + (
            f" (fork: {_short(attempt.fork)})" if attempt.fork else ""
        )
    commit = f"Commit {_short(attempt.sha[:7])}" if attempt.sha else "Started"
    if run:
        commit += (f" by {_short(run.actor)}" if run.actor else "") + (
            f": {_short(run.title)}" if run.title else ""
        )
    lines = [] if commit == "Started" else [commit]
    name = f"Run #{run.number}" if run and run.number else f"Run {key.run_id}"
    name += f", attempt {key.attempt}" if key.attempt > 1 else ""
    actor_id = attempt.any_attempt.actor_id if attempt.any_attempt else None
    return Message(
        title,
        "\n".join([*lines, name + _link(run.url if run else None), *last_lines]),
        source=key.source,
        people=(actor_id,) if actor_id else (),
        subject=msgspec.json.encode(key).decode(),
    )


def _job_line(job: Job) -> str:
    steps = ", ".join(f"“{_short(step.name or 'a step')}”" for step in job.failed_steps[:MOST_STEPS_NAMED])
    how = _WHAT_HAPPENED.get(job.conclusion or "")
    return f"• {_short(job.name)}{f' {how}' if how else ''}{f' at {steps}' if steps else ''}{_link(job.url)}"


def _short(text: str) -> str:
    return one_line(text, 100)


def _link(url: str | None) -> str:
    return f": {quote(url[:500], safe=':/?#&=%+')}" if url else ""
