import pytest

from tests.recovery.large_import import PULL_REQUESTS, RUNS, large_import
from tests.recovery.support import DAY, MINUTE, HastyClock, hook_url, quiet, run_job
from tests.support.github_world import GitHubWorld


async def test_a_two_day_outage_of_5000_deliveries_is_recovered_and_each_handled_once(start, destination):
    clock = HastyClock()
    async with GitHubWorld(clock) as hub:
        repositories = [hub.add_repository(f"acme/r{number}", id=number + 1) for number in range(10)]
        route = f'[routes.all]\nsources = ["github"]\nurl = "{destination.url}"'
        hookstead = await quiet(await start(hub.source() + route, clock))
        await hookstead.stop()
        for number in range(5000):
            clock.skip(2 * DAY / 5000)
            await hub.open(repositories[number % 10])
        missed = [row["guid"] for row in hub.log]
        await hookstead.start()
        hub.receiver = hook_url(hookstead)
        await quiet(hookstead)
        for run in range(18):
            clock.skip(5 * MINUTE)
            assert (await run_job(hookstead, "redelivery"))["error"] is None
            if run == 8:
                await hookstead.restart()
                hub.receiver = hook_url(hookstead)

        assert hub.redelivered() == missed
        assert sorted(one.headers["X-GitHub-Delivery"] for one in destination.received) == sorted(missed)
        assert await hookstead.sql("SELECT count(*) FROM pull_requests") == [(5000,)]
        [counts] = (await hookstead.get("/missed/counts"))["items"]
        assert (counts["waiting"], counts["unrecovered"]) == (0, 0)


@pytest.mark.timeout(600)
async def test_a_large_import_outlasts_a_kill_and_rate_limits_in_flat_memory(tmp_path):
    found = await large_import(tmp_path / "data")
    assert found.listed == {"runs": RUNS, "jobs": RUNS, "pull-requests": PULL_REQUESTS}
    assert found.status["deliveries"] == 2 * RUNS + PULL_REQUESTS
    assert found.rate_limited >= 3
    # Two requests for each pull request and one for each run, and the lists.
    assert found.requests < 1.03 * (2 * PULL_REQUESTS + RUNS)
    assert found.quiet_requests == 4
    assert max(found.memory) < 1.25 * max(found.memory[: len(found.memory) // 5])
