"""What the lists show after events that come late, twice, or in the same second."""

import pytest

from appliance.activity.applying import Activity
from appliance.activity.lists import show_run
from appliance.model.errors import NotFound
from appliance.model.scope import EVERYTHING, Scope, Sight
from tests.activity import events as e
from tests.activity.events import apply

TEAMS = """
    [workspaces.site]
    resources = ["acme/site"]
    [workspaces.everyone]
    resources = ["acme/*"]
"""


async def shown(app, path, *fields, **query):
    found = await app.items(path, **query)
    return [item[fields[0]] if len(fields) == 1 else tuple(item[field] for field in fields) for item in found]


def listen(app):
    heard = []
    app.core.parts[Activity].listeners.append(lambda txn, updates: heard.extend(updates))
    return heard


async def test_a_job_has_its_steps_timing_and_runner_in_utc(start):
    app = await start()
    step = {"number": 1, "name": "Test", "status": "completed", "conclusion": "failure"}
    late = {"started_at": "2026-12-30T17:00:05.000-07:00", "completed_at": None}
    await apply(app, e.job(9, "failure", 0, 5, 65, steps=[step | late], runner_name="box", labels=["arm"]))

    assert await app.items("/jobs") == [
        {
            "source": "github",
            "resource": "acme/site",
            "id": "9",
            "url": None,
            "run_id": "1",
            "attempt": 1,
            "name": "test",
            "workflow": "CI",
            "branch": "main",
            "sha": "1sha",
            "status": "completed",
            "conclusion": "failure",
            "runner": "box",
            "labels": ["arm"],
            "created_at": e.at(0),
            "started_at": e.at(5),
            "completed_at": e.at(65),
            "steps": [step | {"started_at": e.at(5), "completed_at": None}],
        }
    ]


async def test_a_queued_job_has_not_started(start):
    app = await start()
    await apply(app, e.job(9, "queued"))
    assert await shown(app, "/jobs", "status", "started_at") == [("queued", None)]


@pytest.mark.parametrize(
    ("path", "field", "expected", "final", "late"),
    [
        ("/jobs", "status", "completed", e.job(1, "success", 0, 1, 2), e.job(1, "in_progress", 0, 9)),
        ("/runs", "status", "completed", e.run(1, "success", 0, 5), e.run(1, "in_progress", 0, 6)),
        ("/runs", "status", "in_progress", e.run(1, "in_progress"), e.run(1, "queued")),
        ("/pull-requests", "state", "merged", e.pull(1, "merged", 0, 5), e.pull(1, "open", 0, 6)),
        ("/pull-requests", "state", "closed", e.pull(1, "closed", 0, 5), e.pull(1, "open", 0, 5)),
        ("/pull-requests", "state", "open", e.pull(1, "open", 0, 6), e.pull(1, "closed", 0, 5)),
        ("/reviews", "state", "dismissed", e.review(1, "dismissed", 5), e.review(1, "APPROVED", 5)),
        ("/issues", "state", "closed", e.issue(1, "closed", 5), e.issue(1, "open", 4)),
    ],
)
async def test_a_stale_event_changes_nothing_and_tells_no_one(start, path, field, expected, final, late):
    app = await start()
    await apply(app, final)
    heard = listen(app)
    await apply(app, late, final)

    assert await shown(app, path, field) == [expected]
    assert heard == []
    assert "already known" in (await app.items("/tasks"))[0]["reason"]


async def test_every_attempt_is_kept_and_jobs_may_come_before_their_run(start):
    app = await start()
    await apply(app, e.job(2, "success", 100, 101, 110, run_attempt=2), e.job(1, "failure", 0, 1, 10))
    early = await app.core.store.read(show_run, EVERYTHING, "github", "1")
    await apply(app, e.run(1, "success", 100, 111, run_attempt=2), e.run(1, "failure", 0, 11))
    first = await app.core.store.read(show_run, EVERYTHING, "github", "1", 1)

    assert await shown(app, "/runs", "id", "attempt", "conclusion") == [
        ("1", 2, "success"),
        ("1", 1, "failure"),
    ]
    assert (early.run, [job.id for job in early.jobs], early.attempts) == (None, ["2"], [1, 2])
    assert (first.run.conclusion, [job.id for job in first.jobs]) == ("failure", ["1"])
    with pytest.raises(NotFound):
        await app.core.store.read(show_run, Sight({"other": Scope(resources=("other/*",))}), "github", "1")


async def test_an_old_event_never_restores_an_old_name(start):
    app = await start()
    await apply(
        app, e.run(1, "queued"), e.renamed(e.repository("acme/web", changed=5)), e.run(2, "queued", 1)
    )

    assert await shown(app, "/runs", "resource", resource="ACME/web") == ["acme/web", "acme/web"]
    assert await app.items("/runs", resource="acme/site") == []


async def test_a_review_does_not_blank_the_size_of_its_pull_request(start):
    app = await start()
    await apply(
        app,
        e.review(1, "approved", 9),
        e.pull(1, "open", additions=3, deletions=1),
        e.review(2, "commented", 20),
    )
    assert await shown(app, "/pull-requests", "additions", "updated_at") == [(3, e.at(20))]


async def test_what_is_not_an_issue_or_not_yet_a_review_is_not_listed(start):
    app = await start()
    await apply(
        app,
        e.issue(1, "open", action="deleted"),
        e.issue(1, "open", 9),
        e.issue(2, "open", pull_request={}),
        e.issue(3, "open"),
        e.review(1, "PENDING", 5),
    )
    assert await shown(app, "/issues", "number") == [3]
    assert await app.items("/reviews") == []


async def test_workspaces_share_a_run_and_see_only_what_they_follow(start):
    app = await start(TEAMS)
    heard = listen(app)
    await apply(
        app,
        e.run(1, "queued"),
        e.run(2, "queued", 1, repository=e.repository("acme/api", 2)),
        e.run(3, "queued", repository=e.repository("other/app", 3)),
    )
    token = (await app.post("/tokens", name="site", role="viewer", workspace="site"))["token"]

    assert await shown(app, "/runs", "id") == ["2", "1"]
    assert await shown(app, "/runs", "id", workspace="site") == ["1"]
    assert [run["id"] for run in (await (await app.call("GET", "/runs", token)).json())["items"]] == ["1"]
    assert [(one.item.id, one.workspaces) for one in heard] == [
        ("1", ("site", "everyone")),
        ("2", ("everyone",)),
    ]


async def test_pages_hold_each_item_once_even_within_one_second(start):
    app = await start()
    places = [e.repository(f"acme/r{n}", n) for n in range(3)]
    await apply(app, *(e.job(n, "queued", n // 7, repository=places[n % 3]) for n in range(20)))

    seen, cursor = [], ""
    while cursor is not None:
        page = await app.get("/jobs", limit=3, cursor=cursor)
        seen, cursor = seen + page["items"], page["next"]

    assert sorted(int(job["id"]) for job in seen) == list(range(20))
    assert [job["created_at"] for job in seen] == sorted((job["created_at"] for job in seen), reverse=True)


async def test_filters(start):
    app = await start()
    await apply(
        app,
        e.job(1, "queued"),
        e.job(2, "failure", 1, 1, 2, run_id=2),
        e.job(3, "success", 2, 2, 3, run_id=2),
        e.run(1, "queued", head_branch="fix"),
        e.run(2, "failure", name="Deploy"),
        e.pull(1, "open"),
        e.pull(2, "merged", user=e.BO),
    )

    assert await shown(app, "/jobs", "id", status="queued") == ["1"]
    assert await shown(app, "/jobs", "id", conclusion="Failure") == ["2"]
    assert await shown(app, "/jobs", "id", run_id="2", attempt=1) == ["3", "2"]
    assert await shown(app, "/runs", "id", branch="fix") == ["1"]
    assert await shown(app, "/runs", "id", workflow="Deploy", conclusion="failure") == ["2"]
    assert await shown(app, "/pull-requests", "number", state="merged", author="BO") == [2]
    for query in ({"cursor": "soon"}, {"attempt": "2"}, {"run_id": "1", "attempt": "9" * 30}):
        assert (await app.call("GET", "/jobs", params=query)).status == 400


async def test_a_bad_body_is_dead_with_its_cause_and_harms_no_neighbour(start):
    app = await start()
    await app.post("/pause", route="activity")
    awkward = "nul \0, <b>, ' and 🙂"
    await apply(
        app,
        ("workflow_job", b"not json"),
        ("workflow_run", {"repository": e.SITE}),
        e.job("x", "queued"),
        e.pull(10**30, "open"),
        e.issue(1, "open", title="x" * 300_000),
        e.pull(1, "open", title=awkward, html_url="javascript:alert(1)"),
        e.job(1, "brand_new"),
    )
    await app.post("/resume", route="activity")
    await app.idle()

    reasons = (await shown(app, "/tasks", "reason", state="dead"))[::-1]
    causes = ("not JSON", "lacks the object", "workflow_job.id", "too large", "256 KiB")
    assert all(cause in reason for cause, reason in zip(causes, reasons, strict=True)), reasons
    assert await shown(app, "/pull-requests", "title", "url") == [(awkward, None)]
    assert await shown(app, "/jobs", "conclusion") == ["brand_new"]


async def test_a_gitlab_retry_reopens_its_pipeline_and_keeps_both_jobs(start):
    app = await start(e.SOURCES)
    failed, again = e.build(1, "failed", 0, 5, 20), e.build(2, "running", 60, 70, queued_duration=3.2)
    allowed = e.build(3, "failed", 0, 1, 2, allow_failure=True)
    from_fork = {"merge_request": {"id": 50, "iid": 5, "source_project_id": 8}}
    await apply(
        app,
        e.pipeline("running", again, finished=21, **from_fork),
        e.pipeline("failed", failed, allowed, finished=21),
        source="gitlab",
    )

    assert await shown(app, "/runs", "status", "fork", "pull_request") == [("in_progress", "project 8", 5)]
    assert sorted(await shown(app, "/jobs", "id", "workflow", "conclusion", "created_at")) == [
        ("1", "Pipeline", "failure", e.at(0)),
        ("2", "Pipeline", None, e.at(67)),
        ("3", "Pipeline", "neutral", e.at(0)),
    ]


async def test_a_gitlab_merge_request_keeps_its_author_and_the_time_of_its_merge(start):
    app = await start(e.SOURCES)
    await apply(
        app,
        e.merge_request("update", "merged", 90, e.BO),
        e.merge_request("merge", "merged", 50, e.BO),
        e.merge_request("approved", "opened", 30, e.BO),
        e.merge_request("unapproved", "opened", 20, e.BO),
        e.merge_request("approved", "opened", 10, e.BO),
        e.merge_request("open", "opened", 0),
        source="gitlab",
    )

    assert await shown(app, "/pull-requests", "state", "author", "merged_at") == [("merged", "ana", e.at(50))]
    assert await shown(app, "/reviews", "state", "author", "submitted_at") == [("approved", "bo", e.at(10))]


async def test_a_late_gitea_run_event_with_no_time_is_stale(start):
    app = await start(e.SOURCES)
    await apply(app, e.gitea_run("in_progress", 5), e.gitea_run("queued"), source="gitea")
    assert await shown(app, "/runs", "workflow", "status", "started_at") == [("CI", "in_progress", e.at(5))]


async def test_a_built_in_sample_is_no_dead_letter(start):
    app = await start(e.SOURCES)
    for source, event in (
        ("github", "pull_request.closed"),
        ("gitlab", "pipeline"),
        ("gitea", "issues.opened"),
    ):
        sample = app.core.current.settings.sources[source].sender().sample(event, None, 0)
        await app.send(sample.body, event, source)
    await app.idle()
    assert await shown(app, "/tasks", "state") == ["ignored"] * 3


async def test_an_event_with_no_time_is_as_old_as_its_arrival(start):
    app = await start()
    await apply(app, ("workflow_job", {"repository": e.SITE, "workflow_job": {"id": 1, "run_id": 1}}))
    assert await shown(app, "/jobs", "created_at") == ["2027-01-01T00:00:00Z"]


async def test_gitlab_events_with_no_time_neither_reopen_a_pipeline_nor_lose_a_rename(start):
    app = await start(e.SOURCES)
    for status in ("success", "running"):
        await apply(app, e.pipeline(status, object_attributes={"id": 1, "status": status}), source="gitlab")
        await app.pass_time(1)
    rename = {"event_name": "project_rename", "project_id": 7, "path_with_namespace": "acme/new"}
    await apply(app, ("project_rename", rename), source="gitlab")
    assert await shown(app, "/runs", "resource", "status") == [("acme/new", "completed")]


async def test_a_sparse_review_counts_and_leaves_its_pull_request_alone(start):
    app = await start()
    stub = {"id": 1001, "number": 1, "state": "open"}
    dismissal = {"repository": e.SITE, "pull_request": stub, "review": {"id": 1, "state": "dismissed"}}
    await apply(
        app, e.review(1, "approved", 5), e.pull(1, "closed", 0, 9), ("pull_request_review", dismissal)
    )
    assert await shown(app, "/reviews", "state", "submitted_at") == [("dismissed", e.at(5))]
    assert await shown(app, "/pull-requests", "state", "title") == [("closed", "Fix it")]


@pytest.mark.parametrize(("head", "fork"), [("acme/site", None), ("bo/site", "bo/site")])
async def test_a_head_repository_with_no_id_is_judged_by_its_name(start, head, fork):
    app = await start()
    await apply(app, e.run(1, "failure", head_repository={"full_name": head}))
    assert await shown(app, "/runs", "fork") == [fork]
