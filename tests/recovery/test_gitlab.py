import pytest
from aiohttp import web

from tests.recovery.support import DAY, HOUR, MINUTE, held_ids, hook_url, notices, quiet, run_job
from tests.support.gitlab import USER, GitLabStandIn, stamp


@pytest.fixture
async def lab(clock):
    async with GitLabStandIn(clock) as lab:
        yield lab


@pytest.fixture
async def hookstead(start, lab):
    deploy = '[routes.deploy]\nsources = ["gitlab"]\nevents = ["push"]\ncommand = ["true"]'
    hookstead = await quiet(await start(lab.source() + deploy))
    lab.receiver = hook_url(hookstead, "gitlab")
    await lab.emit("release")
    return hookstead


@pytest.mark.parametrize("logs_time", [True, False])
async def test_failed_events_are_resent_within_the_limit(hookstead, lab, clock, logs_time):
    lab.logs_time, lab.receiver = logs_time, None
    keys = []
    for _ in range(30):
        clock.skip(MINUTE)
        keys.append(await lab.emit("push"))
    lab.receiver = hook_url(hookstead, "gitlab")
    clock.skip(MINUTE)
    newest = await lab.emit("push")
    for _ in range(3):
        clock.skip(11 * MINUTE)
        await run_job(hookstead, "redelivery")
    assert (await held_ids(hookstead))[1:] == [newest, *keys]
    assert [call.status for call in lab.called("POST", "/resend")] == [201] * 30
    assert len(await hookstead.items("/tasks", route="deploy", state="ignored")) == 30


async def test_resends_that_keep_failing_turn_into_probes(hookstead, lab, clock):
    lab.receiver = lab.url + "/api/v4/not-a-receiver"
    lab.interfere = lambda request: web.Response(status=503) if "receiver" in request.path else None
    for _ in range(12):
        await lab.emit("push")
    for _ in range(2):
        clock.skip(15 * MINUTE)
        await run_job(hookstead, "redelivery")
    assert len(lab.called("POST", "/resend")) == 12 + 3


async def test_a_disabled_hook_is_reported(hookstead, lab):
    lab.hook["alert_status"] = "disabled"
    await run_job(hookstead, "redelivery")
    assert "the hook of acme/web/site sends nothing to source gitlab: GitLab has disabled" in await notices(
        hookstead, "problem"
    )
    lab.hook["alert_status"] = "executable"
    await run_job(hookstead, "redelivery")
    assert await notices(hookstead, "problem") == ""


async def test_a_project_with_no_hook_of_ours_is_left_alone(hookstead, lab):
    lab.hook["url"] = "https://ci.example/build"
    await run_job(hookstead, "redelivery")
    assert "no hook has the path /hooks/gitlab" in await notices(hookstead)


async def test_pipelines_merge_requests_and_issues_are_reconciled(hookstead, lab, clock):
    await run_job(hookstead, "reconcile")
    clock.skip(10 * DAY)
    now, reviewer = stamp(clock.now()), {"id": 8, "username": "reviewer"}
    request = lab.add("merge_requests", source_branch="topic", source_project_id=99)
    pipeline = lab.add("pipelines", ref="refs/merge-requests/1/head", status="failed", user=USER)
    lab.add("pipelines", source="parent_pipeline")
    lab.jobs[pipeline["id"]] = [
        {"id": n, "name": "test", "status": "failed", "finished_at": now} for n in (1, 2)
    ]
    lab.notes[1] = [
        {"id": 1, "body": "Why?", "system": False, "author": reviewer, "created_at": now},
        {
            "id": 2,
            "body": "approved this merge request",
            "system": True,
            "author": reviewer,
            "created_at": now,
        },
        {"id": 3, "body": "added 1 commit", "system": True, "author": USER, "created_at": now},
    ]
    lab.add("issues")
    lab.add("issues", confidential=True)
    clock.skip(HOUR)
    request.update(state="merged", merged_at=stamp(clock.now()), updated_at=stamp(clock.now()))
    await run_job(hookstead, "reconcile")

    async def listed(path, *keys):
        return sorted(tuple(one[key] for key in keys) for one in await hookstead.items(path))

    assert await listed("/runs", "conclusion", "branch", "fork") == [
        ("failure", "topic", "project 99"),
        ("success", "main", None),
    ]
    assert await listed("/jobs", "id") == [("1",), ("2",)]
    assert await listed("/pull-requests", "state", "author", "labels") == [("merged", "author", ["bug"])]
    assert await listed("/reviews", "state", "author") == [
        ("approved", "reviewer"),
        ("commented", "reviewer"),
    ]
    assert await listed("/issues", "number") == [(1,)]
    assert len(await hookstead.items("/deliveries", event="merge_request.merge")) == 1
    lab.calls.clear()
    assert "recovered 0 " in (await run_job(hookstead, "reconcile"))["summary"]
    assert len(lab.calls) == 5


async def test_an_import_needs_no_deep_offset_even_across_ties(start, lab, clock):
    lab.deepest_offset = 300
    for number in range(600):
        lab.add("issues", at=clock.now() - 40 * DAY + (0 if 100 < number < 330 else number))
    hookstead = await start(lab.source())
    await hookstead.post("/syncs", resource="acme/web/site", since="2026-01-01", wait=True)
    await hookstead.idle()
    assert len(await hookstead.items("/issues")) == (await hookstead.get("/status"))["deliveries"] == 600
