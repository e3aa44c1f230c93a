"""GitHub's CI events, with only what alerts look at."""

from datetime import UTC, datetime

from tests.support.clock import START

SITE = {"id": 1, "full_name": "acme/site", "html_url": "https://github.test/acme/site", "topics": ["web"]}
FORK = {"id": 2, "full_name": "bo/site"}
ADA = {"id": 7, "login": "ada"}


def _time(run_id, seconds):
    return datetime.fromtimestamp(START + run_id * 60 + seconds, UTC).isoformat()


def run(id, conclusion=None, attempt=1, branch="main", workflow="CI", repository=SITE, head=None, actor=ADA):
    status = "completed" if conclusion else "in_progress"
    return "workflow_run", {
        "action": status,
        "repository": repository,
        "workflow_run": {
            "id": id,
            "run_number": id,
            "run_attempt": attempt,
            "name": workflow,
            "display_title": "Mend the footer",
            "head_branch": branch,
            "head_sha": "abc1234" + "0" * 33,
            "head_repository": head or repository,
            "actor": actor,
            "status": status,
            "conclusion": conclusion,
            "html_url": f"https://github.test/runs/{id}",
            "created_at": _time(id, 0),
            "run_started_at": _time(id, attempt),
            "updated_at": _time(id, attempt + (30 if conclusion else 0)),
        },
    }


def job(run_id, number=0, conclusion="failure", attempt=1, branch="main", workflow="CI"):
    return "workflow_job", {
        "action": "completed",
        "repository": SITE,
        "workflow_job": {
            "id": run_id * 10_000 + attempt * 1000 + number,
            "run_id": run_id,
            "run_attempt": attempt,
            "name": f"test ({number:02})",
            "workflow_name": workflow,
            "head_branch": branch,
            "head_sha": "abc1234" + "0" * 33,
            "status": "completed",
            "conclusion": conclusion,
            "html_url": f"https://github.test/runs/{run_id}/job/{number}",
            "created_at": _time(run_id, 2),
            "started_at": _time(run_id, 3),
            "completed_at": _time(run_id, 20),
            "steps": [
                {"number": 1, "name": "Check out", "status": "completed", "conclusion": "success"},
                {"number": 2, "name": "Run tests", "status": "completed", "conclusion": conclusion},
            ],
        },
    }
