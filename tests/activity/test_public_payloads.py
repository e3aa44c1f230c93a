"""Bodies that others recorded are all handled."""

from tests.activity.events import SOURCES
from tests.support.payloads import public_payloads

# Gitea's files are named for the fine event type, and X-Gitea-Event has the coarse one.
GITEA_EVENTS = {
    "issue-comment": "issue_comment",
    "pull-request-comment": "issue_comment",
    "pull-request-review": "pull_request_comment",
    "issue": "issues",
    "pull-request": "pull_request",
}


async def applied(app):
    await app.idle()
    tasks = await app.items("/tasks", route="activity")
    assert [task["reason"] for task in tasks if task["state"] != "done"] == []
    return len(tasks)


async def values(app, path, *fields):
    return {tuple(item[field] for field in fields) for item in await app.items(path)}


async def test_every_github_body_is_applied(start):
    app = await start()
    for path in public_payloads("github"):
        await app.send(path.read_bytes(), path.parent.name)

    assert await applied(app) == 82
    assert ("289782451", "test", "success") in await values(app, "/runs", "id", "workflow", "conclusion")
    assert ("linters", "completed") in await values(app, "/jobs", "name", "status")
    assert ("279147437", 1, 1) in await values(app, "/pull-requests", "id", "additions", "changed_files")
    assert await values(app, "/reviews", "id", "state") == {("237895671", "dismissed")}


async def test_every_gitlab_body_is_applied(start):
    app = await start(SOURCES)
    for path in public_payloads("gitlab"):
        await app.send(path.read_bytes(), source="gitlab")

    assert await applied(app) == 17
    assert await values(app, "/runs", "id", "conclusion") == {("31", "success")}
    assert ("1977", "2366", "pending") in await values(app, "/jobs", "id", "run_id", "status")
    assert ("99", 1, "open") in await values(app, "/pull-requests", "id", "number", "state")
    assert ("301", 23, "open") in await values(app, "/issues", "id", "number", "state")


async def test_every_gitea_body_is_applied(start):
    app = await start(SOURCES)
    for path in public_payloads("gitea"):
        event = next((event for name, event in GITEA_EVENTS.items() if path.name.startswith(name)), None)
        await app.send(path.read_bytes(), event or path.name.removesuffix("-event.json"), "gitea")

    assert await applied(app) == 10
    assert await values(app, "/pull-requests", "number", "state") == {(2, "open")}
    assert await values(app, "/reviews", "author", "state", "submitted_at") == {
        ("example", "commented", "2022-03-09T07:36:51Z")
    }
    assert await values(app, "/issues", "number") == {(1,)}
