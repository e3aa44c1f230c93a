"""Each figure, against values worked out from its definition."""

from appliance.activity import measuring
from tests.activity import events as e
from tests.activity.events import apply

API = e.repository("acme/api", 2)
FORK = {"head_repository": {"id": 99, "full_name": "someone/site"}}


def spread(count, median, p95):
    return {"count": count, "median": median, "p95": p95}


async def test_a_period_without_data_is_empty_not_zero(start):
    app = await start()
    await apply(app, e.run(1, "success", 0, 60), e.run(2, "cancelled", -86400, -86000))
    found = await app.get("/insights", since="3d")

    assert (found["step"], found["queue_seconds"], found["pull_requests"]) == ("day", None, None)
    assert [point["runs"] and point["runs"]["passed"] for point in found["series"]] == [None, None, 1, None]
    assert found["series"][2]["start"] == e.at(0)
    nothing = await app.get("/insights", since="1h")
    assert (nothing["runs"], nothing["groups"], nothing["slowest_jobs"]) == (None, [], [])


async def test_success_rate_and_durations_by_group(start):
    app = await start()
    await apply(
        app,
        *(e.run(n, "success", 0, n * 10) for n in range(1, 20)),
        e.run(20, "timed_out", 0, 900, name="Deploy"),
        e.run(21, "cancelled", 0, 5000),
        e.run(22, "in_progress"),
        e.run(23, "failure", 0, 7, repository=API),
    )

    assert (await app.get("/insights", resource="acme/site"))["runs"] == {
        "passed": 19,
        "failed": 1,
        "success_rate": 0.95,
        "seconds": spread(20, 105, 190),
        "recovery_seconds": None,
    }
    groups = (await app.get("/insights", by="workflow"))["groups"]
    assert [(one["resource"], one["name"], one["runs"]["success_rate"]) for one in groups] == [
        ("acme/site", "CI", 1),
        ("acme/api", "CI", 0),
        ("acme/site", "Deploy", 0),
    ]
    assert (await app.get("/insights", workflow="Deploy"))["runs"]["seconds"] == spread(1, 900, 900)


async def test_recovery_runs_from_the_first_failure_and_only_the_same_branch_ends_it(start):
    app = await start()
    await apply(
        app,
        e.run(6, "success", 500, 600),
        e.run(1, "failure", 0, 100),
        e.run(2, "failure", 110, 200),
        e.run(3, "success", 210, 220, head_branch="fix"),
        e.run(4, "success", 230, 240, **FORK),
        e.run(5, "success", 250, 260, name="Deploy"),
        e.run(7, "failure", 700, 800),
    )

    assert (await app.get("/insights"))["runs"]["recovery_seconds"] == spread(1, 500, 500)
    assert (await app.get("/insights", branch="main"))["runs"]["passed"] == 2
    groups = (await app.get("/insights", by="branch"))["groups"]
    assert [one["name"] for one in groups] == ["main", "fix", "someone/site:main"]


async def test_queue_times_and_slowest_jobs_leave_out_what_did_not_run(start):
    app = await start()
    await apply(
        app,
        e.job(1, "success", 0, 10, 110),
        e.job(2, "success", 0, 20, 320),
        e.job(3, "failure", 0, 30, 9000),
        e.job(4, "success", 5, 4, 14, name="lint"),
        e.job(5, "queued"),
        e.job(6, "skipped", 0, 500, 500),
        e.job(7, "success", 1000, 20, 320, run_attempt=2),
    )
    found = await app.get("/insights")

    assert found["queue_seconds"] == spread(4, 15, 30)
    assert [(job["name"], job["seconds"]) for job in found["slowest_jobs"]] == [
        ("test", spread(2, 200, 300)),
        ("lint", spread(1, 10, 10)),
    ]
    assert found["job_sampling"] == 1


async def test_many_jobs_are_sampled_across_all_of_a_runs_jobs(start, monkeypatch):
    monkeypatch.setattr(measuring, "MOST_JOBS", 20)
    app = await start()
    await apply(app, *(e.job(n, "success", 0, 3, 9, name=f"part {n % 4}") for n in range(80)))
    found = await app.get("/insights")

    assert (found["job_sampling"], len(found["slowest_jobs"])) == (4, 4)
    assert 15 <= found["queue_seconds"]["count"] <= 25


async def test_a_job_is_flaky_if_it_failed_and_then_passed_on_one_commit(start):
    app = await start(e.SOURCES)
    await apply(
        app,
        e.job(1, "failure", 0, 1, 10),
        e.job(2, "success", 20, 21, 30, run_attempt=2),
        e.job(3, "timed_out", 0, 1, 50, run_id=2),
        e.job(4, "success", 60, 61, 70, run_id=3, head_sha="2sha"),
        e.run(3, "success", 60, 71, head_sha="2sha"),
        e.job(5, "failure", 0, 1, 10, 4, name="fixed"),
        e.job(6, "success", 20, 21, 30, 5, name="fixed"),
        e.job(7, "success", 0, 1, 10, name="broke"),
        e.job(8, "failure", 20, 21, 30, name="broke", run_attempt=2),
    )
    retried = e.pipeline("success", e.build(1, "failed", 0, 1, 5), e.build(2, "success", 6, 7, 9), finished=9)
    await apply(app, retried, source="gitlab")

    flaky = (await app.get("/insights"))["flaky_jobs"]
    assert [(job["workflow"], job["name"], job["commits"], job["last_failed_at"]) for job in flaky] == [
        ("CI", "test", 2, e.at(50)),
        ("Pipeline", "test", 1, e.at(5)),
    ]


async def test_pull_request_figures(start):
    app = await start()
    await apply(
        app,
        e.review(1, "commented", 5, user=e.ANA),
        e.review(2, "approved", 60),
        e.review(3, "approved", 40),
        e.pull(1, "merged", 0, 100, additions=10, deletions=5),
        e.pull(2, "merged", -40 * 86400, 0),
        e.pull(3, "closed", 0, 10),
        e.pull(4, "merged", 0, 300, additions=1, deletions=0),
        e.pull(5, "open"),
    )

    assert (await app.get("/insights"))["pull_requests"] == {
        "opened": 4,
        "merged": 3,
        "closed": 1,
        "merge_rate": 0.75,
        "cycle_seconds": spread(3, 300, 40 * 86400),
        "first_review_seconds": spread(1, 40, 40),
        "lines_changed": spread(2, 8, 15),
    }


async def test_a_workspace_counts_only_what_it_follows(start):
    app = await start('[workspaces.api]\nresources = ["acme/api"]\n[workspaces.all]')
    await apply(
        app, e.run(1, "failure", 0, 1), e.job(1, "success", 0, 1, 2), e.run(2, "success", repository=API)
    )
    found = await app.get("/insights", workspace="api")
    assert (found["runs"]["failed"], found["slowest_jobs"]) == (0, [])


async def test_a_period_that_makes_no_sense_is_refused(start):
    app = await start()
    for query, cause in (
        ({"since": "lately"}, "not a time"),
        ({"since": "1d", "until": "2d"}, "before"),
        ({"until": "9999-01-01"}, "10 years"),
    ):
        response = await app.call("GET", "/insights", params=query)
        assert (response.status, cause in await response.text()) == (400, True)
