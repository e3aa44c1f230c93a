import random

import pytest

from tests.recovery.support import DAY, HOUR, MINUTE, activity_state, hook_url, notices, quiet, run_job
from tests.support.instance import GITHUB
from tests.support.stand_in import answer


def routes(destination):
    common = f'sources = ["github"]\nurl = "{destination.url}"\n'
    return f"[routes.live]\n{common}[routes.everything]\n{common}recovered = true\n"


async def recovered(hookstead):
    sql = "SELECT event, recovered FROM deliveries WHERE recovered NOT NULL ORDER BY id"
    return await hookstead.sql(sql)


class Team:
    """Does things at random in some repositories."""

    def __init__(self, hub, seed):
        self.hub = hub
        self.random = random.Random(seed)
        self.runs, self.items, self.reviews = [], [], []

    async def work(self, steps, seconds):
        for _ in range(steps):
            self.hub.clock.skip(seconds // steps)
            await self.random.choice([self.begin, self.go_on_with_run, self.go_on_with_item])()

    async def begin(self):
        repository = self.random.choice(list(self.hub.repositories.values()))
        self.runs.append([repository, await self.hub.start_run(repository)])
        kind = self.random.choice(["pull_request", "issue"])
        self.items.append((repository, await self.hub.open(repository, kind)))

    async def go_on_with_run(self):
        repository, run = entry = self.random.choice(self.runs)
        if run["status"] == "completed":
            entry[1] = await self.hub.start_run(repository, run)
        else:
            finish = self.random.choice([self.hub.finish_jobs, self.hub.finish_run, self.hub.finish_run])
            await finish(repository, run, self.random.choice(["success", "failure"]))

    async def go_on_with_item(self):
        repository, item = self.random.choice(self.items)
        if item["state"] == "closed":
            await self.hub.change(
                repository, item, "edited" if item.get("merged_at") else "reopened", title="New"
            )
        elif "head" not in item or self.random.random() < 0.4:
            await self.hub.change(
                repository, item, self.random.choice(["closed", "merged"][: 1 + ("head" in item)])
            )
        elif self.reviews and self.random.random() < 0.3:
            repository, item, review = self.reviews.pop()
            await self.hub.review(repository, item, dismissing=review)
        else:
            self.reviews.append((repository, item, await self.hub.review(repository, item)))


@pytest.mark.parametrize("seed", range(3))
async def test_after_an_outage_longer_than_the_log_the_state_is_as_if_nothing_was_missed(
    connect, start, hub, site, clock, seed
):
    witness = await start(GITHUB)
    hookstead = await connect()
    attempt = hub.attempt

    async def attempt_at_both(sent, is_redelivery, *rest):
        if not is_redelivery:
            await witness.send(sent.body, sent.event)
        await attempt(sent, is_redelivery, *rest)

    hub.attempt = attempt_at_both
    team = Team(hub, seed)
    await team.begin()
    await team.work(15, 2 * DAY)
    await run_job(hookstead, "reconcile")
    await hookstead.stop()
    hub.receiver = None
    await team.work(10, DAY)
    hub.add_repository("acme/new")
    hub.rename(site, "acme/renamed")
    await hub.emit(site, "repository", {"action": "renamed"})
    await team.work(50, 6 * DAY)
    clock.skip(4 * DAY)

    await hookstead.start()
    hub.receiver = hook_url(hookstead)
    await run_job(hookstead, "reconcile")
    await witness.idle()
    expected = await activity_state(witness)
    assert all(expected.values())
    assert await activity_state(hookstead) == expected
    assert hub.redelivered() == []


async def test_only_what_we_lack_is_stored_and_only_some_routes_get_it(
    connect, hub, site, clock, destination
):
    hookstead = await connect(routes(destination))
    await hub.finish_run(site, await hub.start_run(site))
    pull, merged = await hub.open(site), await hub.open(site)
    await hub.review(site, pull)
    await hub.change(site, merged, "merged")
    await run_job(hookstead, "reconcile")
    assert await recovered(hookstead) == []

    clock.skip(HOUR)
    hub.is_sending = False
    await hub.change(site, pull, "merged")
    clock.skip(1)
    await hub.change(site, merged, None)
    destination.received.clear()
    job = await run_job(hookstead, "reconcile")
    assert job["summary"] == "github: recovered 2 deliveries from 1 resource"
    assert await recovered(hookstead) == [("pull_request.closed", "gap"), ("pull_request.edited", "gap")]
    assert len(destination.received) == 2
    first = destination.received[0]
    hookstead.core.current.settings.sources["github"].sender().verify(first.headers, first.body, clock.now())
    assert (first.headers["Hookstead-Recovered"], first.json["pull_request"]["additions"]) == ("gap", 1)


async def test_a_pass_with_nothing_new_costs_a_few_requests(connect, hub, site, clock):
    hub.is_sending = False
    for _ in range(120):
        await hub.finish_run(site, await hub.start_run(site, jobs=0))
        await hub.open(site)
    hookstead = await connect()
    await run_job(hookstead, "reconcile")
    # The first still overlaps the two pages of runs.
    for pages_of_runs in (2, 1):
        clock.skip(HOUR)
        hub.calls.clear()
        await run_job(hookstead, "reconcile")
        statuses = [call.status for call in hub.calls if call.path.startswith("/repos/")]
        assert statuses == [200] + [200] * pages_of_runs + [304, 304]


async def test_an_import_splits_capped_windows_and_outlasts_a_rate_limit_and_a_restart(
    connect, hub, site, clock
):
    hub.is_sending = False
    for number in range(1100):
        at = clock.now() - 60 * DAY + number * 5
        await hub.finish_run(site, await hub.start_run(site, jobs=0, at=at), at=at)
    for number in range(150):
        await hub.open(site, at=clock.now() - 50 * DAY + number)
    hub.limit = 700
    hookstead = await connect()
    job = await hookstead.post("/syncs", since="90d", wait=True)
    assert job["summary"].endswith("goes on in 1 h, after a rate limit")
    [shown] = await hookstead.items("/syncs")
    assert (shown["pending"], shown["error"]) == (["issues", "pull_requests", "runs"], None)
    assert shown["resumes_at"] and shown["synced_at"]

    await hookstead.stop()
    clock.skip(HOUR)
    await hookstead.start()
    await quiet(hookstead)
    clock.advance(HOUR)
    await run_job(hookstead, "reconcile")
    state = await activity_state(hookstead)
    assert (len(state["runs"]), len(state["pull_requests"])) == (1100, 150)
    assert [kind for _, kind in await recovered(hookstead)] == ["history"] * 1250
    assert len(hub.called("GET", "/jobs")) == 1100
    assert all(call.status < 400 for call in hub.calls if call.path.startswith("/repos/"))


async def test_a_short_rate_limit_is_sat_out_and_an_endless_one_is_not(connect, hub, site):
    hub.is_sending = False
    for _ in range(30):
        await hub.open(site)
    hookstead = await connect()
    hub.interfere = lambda request: hub.secondary_limit(30) if len(hub.calls) % 7 == 0 else None
    await run_job(hookstead, "reconcile")
    assert len(await hookstead.items("/pull-requests")) == 30
    hub.interfere = lambda request: hub.secondary_limit(30)
    assert "after a rate limit" in (await run_job(hookstead, "reconcile"))["summary"]


async def test_a_slow_import_lets_the_present_go_first_and_survives_a_refused_page(connect, hub, site, clock):
    hub.is_sending = False
    for number in range(250):
        await hub.open(site, "issue", at=clock.now() - 50 * DAY + number)
    hookstead = await connect()

    async def slowly(request):
        if request.query.get("page") == "2" and not any(call.status == 422 for call in hub.calls):
            return answer({"message": "the cursor has expired"}, 422)
        if request.query.get("page") == "2":
            clock.skip(35 * MINUTE)
            await hub.open(site)
        return None

    hub.interfere = slowly
    assert "422" in (await hookstead.post("/syncs", since="90d", wait=True))["error"]
    await run_job(hookstead, "reconcile")
    await hookstead.until(lambda: hookstead.sql("SELECT 1 FROM issues WHERE number = 1"))
    events = [event for event, _ in await recovered(hookstead)]
    # The new pull request pushed one issue on to the third page.
    assert events == ["issues.opened"] * 199 + ["pull_request.opened"] + ["issues.opened"] * 51


async def test_what_stays_unfinished_is_polled(connect, hub, site, clock):
    hookstead = await connect()
    run = await hub.start_run(site)
    clock.skip(HOUR)
    await run_job(hookstead, "reconcile")
    hub.is_sending = False
    await hub.finish_run(site, run, "failure")
    clock.skip(HOUR)
    await run_job(hookstead, "reconcile")
    found = await hookstead.items("/runs") + await hookstead.items("/jobs")
    assert [one["conclusion"] for one in found] == ["failure"] * 3


async def test_history_alerts_no_one_but_a_gap_does(connect, hub, site, clock, destination):
    hub.is_sending = False
    await hub.finish_run(site, await hub.start_run(site), "failure")
    clock.skip(HOUR)
    hookstead = await connect(
        f'[alerts.ci]\non = ["failure"]\nnotify = ["{destination.url.replace("http", "json")}"]'
    )
    for expected in (0, 1):
        await run_job(hookstead, "reconcile")
        assert len(await hookstead.items("/tasks", route="alerts")) == expected
        clock.skip(MINUTE)
        await hub.finish_run(site, await hub.start_run(site), "failure")
    assert len(await hookstead.items("/runs")) == 2


async def test_one_refused_kind_is_shown_and_the_others_go_on(connect, hub, site):
    hub.is_sending = False
    await hub.open(site, "issue")
    hookstead = await connect()
    refusal = {"message": "Resource not accessible by integration"}
    hub.interfere = lambda request: answer(refusal, 403) if "/actions/" in request.path else None
    assert (await run_job(hookstead, "reconcile"))["error"] is None
    assert len(await hookstead.items("/issues")) == 1
    assert "cannot reconcile acme/site: runs: 127.0.0.1 answered 403" in await notices(hookstead)
    hub.interfere = lambda request: None
    await run_job(hookstead, "reconcile")
    [shown] = await hookstead.items("/syncs")
    assert (shown["error"], shown["synced_at"]) == (None, "2027-01-01T00:00:00Z")


async def test_an_item_that_always_fails_is_got_past_and_shown(connect, hub, site, clock):
    hub.is_sending = False
    for _ in range(3):
        await hub.open(site)
    hookstead = await connect()
    hub.interfere = lambda request: answer({}, 500) if request.path.endswith("/pulls/2") else None
    assert [bool((await run_job(hookstead, "reconcile"))["error"]) for _ in range(3)] == [True, True, False]
    assert sorted(one["number"] for one in await hookstead.items("/pull-requests")) == [1, 3]

    clock.skip(HOUR)
    await run_job(hookstead, "reconcile")
    [sync] = await hookstead.items("/syncs")
    assert "skipped pull request 2" in sync["error"]
    assert "answered 500" in await notices(hookstead)

    hub.interfere = lambda request: None
    await hookstead.post("/syncs", since="1d", wait=True)
    await hookstead.idle()
    assert len(await hookstead.items("/pull-requests")) == 3
    assert [one["error"] for one in await hookstead.items("/syncs")] == [None]


async def test_a_failed_search_for_repositories_does_not_stop_the_import_of_known_ones(
    connect, hub, site, clock
):
    hub.is_sending = False
    await hub.open(site)
    clock.skip(5 * DAY)
    hookstead = await connect()
    await run_job(hookstead, "reconcile")
    hub.interfere = lambda request: answer({}, 502) if request.path.endswith("/app/installations") else None
    assert "answered 502" in (await hookstead.post("/syncs", since="9d", wait=True))["error"]
    await hookstead.idle()
    assert len(await hookstead.items("/pull-requests")) == 1


async def test_a_token_reconciles_what_is_heard_from_or_named_and_followed(connect, hub, site):
    hub.hook_kind = "repository"
    others = [
        hub.add_repository(name) for name in ("acme/named", "acme/typed", "acme/unknown", "other/heard")
    ]
    hookstead = await connect('[workspaces.acme]\nresources = ["acme/*", "acme/named"]', app=False)
    await hub.open(site)
    await hub.open(others[-1])
    await hookstead.post("/syncs", resource="acme/typed", wait=True)
    assert [one["resource"] for one in await hookstead.items("/syncs")] == [
        "acme/named",
        "acme/site",
        "acme/typed",
    ]
    assert not [call for call in hub.calls if "other/heard" in call.path]
    assert (await hookstead.call("POST", "/syncs", json={"resource": "acme/nothing"})).status == 404


async def test_a_name_that_another_repository_has_taken_is_not_mistaken(connect, hub, site):
    hub.hook_kind = "repository"
    hookstead = await connect(app=False)
    await hub.emit(site, "release", {})
    hub.is_sending = False
    await hub.open(hub.add_repository("acme/site", id=99))
    await run_job(hookstead, "reconcile")
    assert "another repository now has the name acme/site" in await notices(hookstead)
    assert await recovered(hookstead) == []


async def test_progress_is_saved_within_a_slow_page(connect, hub, site, clock):
    hub.is_sending = False
    for _ in range(3):
        await hub.open(site)
    hookstead = await connect()
    stored = []
    hookstead.core.inbox.acceptor.on_stored.append(lambda txn, deliveries: stored.append(clock.now()))
    hub.interfere = lambda request: clock.skip(5) if request.path.endswith("/reviews") else None
    await run_job(hookstead, "reconcile")
    assert len(set(stored)) == 3
