"""Retention, erasure, and telling what is already held."""

from appliance.activity import forgetting
from appliance.activity.held import are_news, unfinished_runs
from tests.activity import events as e
from tests.activity.events import apply
from tests.activity.test_any_order import claim

DAY = 86400


async def test_activity_outlives_its_deliveries_until_its_own_limit(start):
    app = await start('[retention]\nfinished = "1h"\nactivity = "10d"')
    old = -20 * DAY
    await apply(
        app,
        e.run(1, "success", old),
        e.job(1, "queued", old),
        e.pull(1, "merged", old, old),
        e.run(2, "success", 5 * DAY),
        e.pull(2, "open", old, old),
        e.issue(1, "closed", old),
    )
    await app.pass_time(2 * 3600)
    await app.core.scheduler.start_now("retention")
    assert await app.items("/deliveries") == []
    assert len(await app.items("/runs")) == 2

    await app.pass_time(10 * DAY + 1)
    await app.core.scheduler.start_now("retention")
    assert await app.items("/jobs") == await app.items("/issues") == []
    assert [run["id"] for run in await app.items("/runs")] == ["2"]
    assert [pull["state"] for pull in await app.items("/pull-requests")] == ["open"]


async def test_a_person_is_forgotten_at_one_source_and_a_repeat_does_not_bring_them_back(start):
    app = await start(e.SOURCES)
    theirs = [
        e.run(1, "success", head_repository={"id": 9, "full_name": "ana/site"}, head_branch="ana-patch-1"),
        e.job(1, "queued", head_branch="ana-patch-1"),
        e.review(1, "approved", 5),
        e.issue(1, "open"),
    ]
    await apply(app, *theirs)
    await apply(app, e.merge_request("open", "opened", 0), source="gitlab")

    assert await forgetting.find_person(app.core.store, "github", "1") == (3, {"ana"})
    assert await forgetting.forget_person(app.core.store, "github", "1") == 3
    await apply(app, *theirs)

    for path in ("/runs", "/jobs", "/pull-requests", "/issues"):
        assert await app.items(path, source="github")
        assert b"ana" not in app.last_body and b"Fix it" not in app.last_body
    assert [review["author"] for review in await app.items("/reviews")] == ["bo"]
    assert [pull["author"] for pull in await app.items("/pull-requests", source="gitlab")] == ["ana"]


async def test_only_what_no_workspace_follows_is_deleted(start):
    app = await start()
    api = e.repository("acme/api", 2)
    await apply(
        app, e.run(1, "queued"), e.run(2, "queued", repository=api), e.job(1, "queued", repository=api)
    )
    await app.reconfigure('[workspaces.site]\nresources = ["acme/site"]')
    store, settings = app.core.store, app.core.current.settings

    assert await forgetting.count_unfollowed(store, settings) == 2
    assert await forgetting.forget_unfollowed(store, settings) == 2
    assert await app.sql("SELECT resource FROM repositories") == [("acme/site",)]
    assert await app.sql("SELECT id FROM runs UNION ALL SELECT id FROM jobs") == [("1",)]


async def test_only_what_would_move_the_state_is_news(start):
    app = await start()
    await apply(app, e.run(1, "in_progress", 0, 5), e.job(1, "queued", 9, run_id=2), e.pull(1, "open"))
    offers = [
        (e.run(1, "in_progress", 0, 5, display_title="More detail"), False),
        (e.run(1, "success", 0, 5), True),
        (e.run(1, "queued", run_attempt=2), True),
        (e.pull(1, "open"), False),
        (e.pull(1, "open", additions=1), True),
        (e.run(1, "queued", repository=e.repository("acme/api", 2)), True),
        (e.renamed(e.SITE), False),
        (e.renamed(e.repository("acme/web", changed=9)), True),
        (("workflow_run", {}), False),
    ]
    deliveries = [claim("github", *event).delivery for event, _ in offers]

    assert await app.core.store.read(are_news, deliveries) == [news for _, news in offers]
    assert await app.core.store.read(unfinished_runs, "github", "1", e.DAWN, e.DAWN + 9) == [
        ("2", 1),
        ("1", 1),
    ]
    assert await app.core.store.read(unfinished_runs, "github", "1", e.DAWN, e.DAWN + 8) == [("1", 1)]
