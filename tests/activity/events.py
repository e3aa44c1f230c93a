"""Small event bodies. Times are seconds after `DAWN`, which is a day before the fake clock starts."""

from appliance.demo.payloads import stamp
from tests.support.clock import START
from tests.support.instance import SECRET

DAWN = START - 86400
SOURCES = "".join(
    f'[sources.{name}]\nprovider = "{name}"\nsecret = "{SECRET}"\n' for name in ("gitlab", "gitea")
)
ANA, BO = {"id": 1, "login": "ana"}, {"id": 2, "login": "bo"}


def at(seconds):
    return None if seconds is None else stamp(DAWN + seconds)


def repository(name="acme/site", id=1, changed=-9999, **more):
    return {"id": id, "full_name": name, "updated_at": at(changed), "default_branch": "main", **more}


SITE = repository()


def _event(kind, action, repository, **subjects):
    return kind, {"action": action, "repository": repository, **subjects}


def _progress(state):
    """A state is an unfinished status, or a conclusion."""
    if state in ("queued", "waiting", "in_progress"):
        return {"status": state, "conclusion": None}
    return {"status": "completed", "conclusion": state}


def run(id, state, started=0, updated=None, repository=SITE, **more):
    said = {
        "id": id, "run_attempt": 1, "name": "CI", "head_branch": "main", "head_sha": f"{id}sha", "actor": ANA,
        "created_at": at(started), "run_started_at": at(started),
        "updated_at": at(started if updated is None else updated), **_progress(state), **more,
    }  # fmt: skip
    return _event("workflow_run", said["status"], repository, workflow_run=said)


def job(id, state, created=0, started=None, completed=None, run_id=1, repository=SITE, **more):
    said = {
        "id": id, "run_id": run_id, "run_attempt": 1, "name": "test", "workflow_name": "CI",
        "head_branch": "main", "head_sha": f"{run_id}sha", "created_at": at(created),
        "started_at": at(created if started is None else started), "completed_at": at(completed),
        **_progress(state), **more,
    }  # fmt: skip
    return _event("workflow_job", said["status"], repository, workflow_job=said)


def _numbered(number, state, created, updated, **more):
    return {
        "id": 1000 + number, "number": number, "title": "Fix it", "user": ANA, "created_at": at(created),
        "state": "open" if state == "open" else "closed", "updated_at": at(updated),
        "closed_at": None if state == "open" else at(updated), **more,
    }  # fmt: skip


def pull(number, state, created=0, updated=0, repository=SITE, **more):
    more = {"merged_at": at(updated) if state == "merged" else None, "base": {"ref": "main"}, **more}
    return _event(
        "pull_request", "edited", repository, pull_request=_numbered(number, state, created, updated, **more)
    )


def review(id, state, submitted, number=1, user=BO, created=0, repository=SITE):
    said = {"id": id, "state": state, "user": user, "submitted_at": at(submitted)}
    reviewed = pull(number, "open", created, submitted)[1]["pull_request"]
    action = "dismissed" if state == "dismissed" else "submitted"
    return _event("pull_request_review", action, repository, review=said, pull_request=reviewed)


def issue(number, state, updated=0, action="edited", repository=SITE, **more):
    return _event("issues", action, repository, issue=_numbered(number, state, 0, updated, **more))


def renamed(repository):
    return _event("repository", "renamed", repository)


async def apply(app, *events, source="github"):
    for kind, body in events:
        await app.send(body, kind, source)
    await app.idle()


PROJECT = {"id": 7, "path_with_namespace": "acme/lab", "web_url": "https://gitlab.example.com/acme/lab"}


def _gitlab_time(seconds):
    return None if seconds is None else at(seconds).replace("T", " ").replace("Z", " UTC")


def build(id, status, created=0, started=None, finished=None, **more):
    times = {"created_at": created, "started_at": started, "finished_at": finished}
    return {
        "id": id,
        "name": "test",
        "status": status,
        **{k: _gitlab_time(v) for k, v in times.items()},
        **more,
    }


def gitlab_job(build, project=PROJECT):
    fields = {f"build_{name}": value for name, value in build.items()}
    return "build", {
        "object_kind": "build",
        "pipeline_id": 1,
        "ref": "main",
        "sha": "abc",
        "project": project,
        **fields,
    }


def pipeline(status, *builds, finished=None, project=PROJECT, **more):
    said = {
        "id": 1, "ref": "main", "sha": "abc", "status": status, "source": "push",
        "created_at": _gitlab_time(0), "finished_at": _gitlab_time(finished),
    }  # fmt: skip
    return "pipeline", {
        "object_kind": "pipeline",
        "object_attributes": said,
        "builds": builds,
        "project": project,
        **more,
    }


def merge_request(action, state, updated, user=ANA, project=PROJECT, **more):
    said = {
        "id": 50, "iid": 5, "title": "Fix it", "author_id": ANA["id"], "action": action, "state": state,
        "created_at": _gitlab_time(0), "updated_at": _gitlab_time(updated), **more,
    }  # fmt: skip
    actor = {"id": user["id"], "username": user["login"]}
    return "merge_request", {
        "object_kind": "merge_request",
        "object_attributes": said,
        "user": actor,
        "project": project,
    }


def gitea_run(state, started=None, completed=None):
    never = "1970-01-01T01:00:00+01:00"
    said = {
        "id": 1, "run_attempt": 0, "path": "ci.yml@refs/heads/main", **_progress(state),
        "started_at": at(started) or never, "completed_at": at(completed) or never,
    }  # fmt: skip
    return _event(
        "workflow_run", "requested", SITE, workflow_run=said, workflow={"id": "ci.yml", "name": "CI"}
    )
