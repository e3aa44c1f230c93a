"""Bodies that others recorded are all handled."""

from tests.support.payloads import public_payloads

LISTS = ("/runs", "/jobs", "/pull-requests", "/reviews")


async def test_every_github_body_is_applied(start):
    app = await start()
    for path in public_payloads("github"):
        await app.send(path.read_bytes(), path.parent.name)
    await app.idle()

    tasks = await app.items("/tasks", route="activity")
    assert len(tasks) == 82
    assert [task["reason"] for task in tasks if task["state"] != "done"] == []
    for path in LISTS:
        assert await app.items(path), path
