from itertools import pairwise

import pytest
from aiohttp import web

from appliance.recovery.restores import mark_restored
from tests.recovery.support import DAY, HOUR, MINUTE, held_ids, hook_url, notices, quiet, run_job
from tests.support.github_world import Sent
from tests.support.instance import SECRET
from tests.support.stand_in import answer

DEPLOY = """
[routes.deploy]
sources = ["github"]
events = ["push"]
command = ["true"]
"""


async def miss(hub, site, count=1, status=502, event="release", **body):
    return [await hub.emit(site, event, body, status=status) for _ in range(count)]


async def states(hookstead):
    return [one["state"] for one in await hookstead.items("/missed")]


def asked(hub):
    return hub.called("POST", "/attempts")


async def test_an_outage_is_made_good_oldest_first_at_one_request_a_second(
    connect, hub, site, clock, destination
):
    hookstead = await connect(f'[routes.all]\nsources = ["github"]\nurl = "{destination.url}"')
    await hub.emit(site, "release", {})
    await hookstead.stop()
    guids = []
    for _ in range(320):
        clock.skip(9 * MINUTE)
        guids += await miss(hub, site)
    await hookstead.start()
    hub.receiver = hook_url(hookstead)
    await quiet(hookstead)
    assert hub.redelivered() == guids[:300]
    assert {later.at - earlier.at for earlier, later in pairwise(asked(hub))} == {1}
    assert "asking again for 20 missed events" in await notices(hookstead)
    await run_job(hookstead, "redelivery")
    assert [one.headers["X-GitHub-Delivery"] for one in destination.received[1:]] == guids
    metrics = await hookstead.metrics()
    assert metrics['redeliveries_total{outcome="requested"}'] == 320
    assert metrics['redeliveries_total{outcome="truncated"}'] == 1
    assert set(await states(hookstead)) == {"recovered"}


async def test_what_we_hold_or_what_later_succeeded_is_not_asked_for(connect, hub, site):
    hookstead = await connect()
    stored_but_timed_out = await hub.emit(site, "release", {})
    hub.log[-1]["status_code"] = 0
    [made_good] = await miss(hub, site)
    await miss(hub, site, 150, status=202)
    await hub.attempt(hub.sent(made_good), True, status=200)
    await miss(hub, site, event="ping")
    await run_job(hookstead, "redelivery")
    assert (asked(hub), await held_ids(hookstead)) == ([], [stored_but_timed_out])


async def test_the_log_is_read_back_only_two_hours_once_it_has_been_checked(connect, hub, site, clock):
    for _ in range(500):
        clock.skip(5 * MINUTE)
        await miss(hub, site, status=202)
    hookstead = await connect()
    assert len(hub.called("GET", "/deliveries")) == 5
    await run_job(hookstead, "redelivery")
    assert len(hub.called("GET", "/deliveries")) == 6


async def test_a_check_that_broke_off_is_made_again_in_full(connect, hub, site, clock):
    hookstead = await connect()
    guids = await miss(hub, site)
    clock.skip(DAY)
    await miss(hub, site, 150, status=202)
    hub.log[1]["delivered_at"] = hub.log[0]["delivered_at"]
    hub.interfere = lambda request: web.Response(status=502) if "cursor" in request.query else None
    assert "answered 502" in (await run_job(hookstead, "redelivery"))["error"]
    hub.interfere = lambda request: None
    clock.skip(3 * HOUR)
    assert (await run_job(hookstead, "redelivery"))["error"] is None
    assert await held_ids(hookstead) == guids


@pytest.mark.parametrize("outage", [0, DAY])
async def test_five_requests_keep_their_gaps_and_then_a_person_is_told(
    connect, hub, site, clock, outage, destination
):
    hookstead = await connect(
        f'[alerts.ops]\non = ["system"]\nnotify = ["{destination.url.replace("http", "json")}"]'
    )
    hub.receiver = None
    began = clock.now() + outage
    await miss(hub, site)
    clock.skip(outage)
    for _ in range(14):
        await run_job(hookstead, "redelivery")
        clock.skip(10 * MINUTE)
    assert [(call.at - began) / MINUTE for call in asked(hub)] == [0, 10, 20, 40, 80]
    assert (await hookstead.metrics())['unrecovered_deliveries{source="github"}'] == 1
    assert "1 missed event of source github could not be recovered" in await notices(hookstead, "problem")
    await hookstead.pass_time(10, step=5)
    assert "could not be recovered" in (await destination.until(1))[0].body.decode()

    hub.receiver = hook_url(hookstead)
    await hookstead.post("/missed/redeliver", wait=True)
    assert await states(hookstead) == ["recovered"]
    assert await notices(hookstead, "problem") == ""


@pytest.mark.parametrize(
    ("status", "requests", "spent"), [(403, 1, 0), (429, 1, 0), (422, 5, 5), (500, 5, 0)]
)
async def test_a_run_stops_when_github_turns_it_away(connect, hub, site, status, requests, spent):
    hookstead = await connect()
    await miss(hub, site, 8)
    hub.interfere = lambda request: answer({}, status) if request.path.endswith("/attempts") else None
    job = await run_job(hookstead, "redelivery")
    assert len(asked(hub)) == requests
    assert sum(one["requests"] for one in await hookstead.items("/missed")) == spent
    assert (job["error"] is None) == (status == 429)


async def test_events_that_left_the_log_do_not_hold_up_newer_ones(connect, hub, site, clock):
    hookstead = await connect()
    await miss(hub, site, 7)
    hub.interfere = lambda request: answer({}, 500) if request.method == "POST" else None
    await run_job(hookstead, "redelivery")
    hub.interfere = lambda request: None
    clock.skip(4 * DAY)
    fresh = await miss(hub, site)
    await run_job(hookstead, "redelivery")
    assert await held_ids(hookstead) == fresh
    assert sorted(await states(hookstead)) == ["expired"] * 7 + ["recovered"]
    assert await hookstead.post("/missed/dismiss") == {"dismissed": 7}
    assert await notices(hookstead, "problem") == ""


async def test_while_redeliveries_fail_only_probes_are_sent(connect, hub, site, clock):
    hookstead = await connect()
    hub.receiver = None
    await miss(hub, site, 12)
    counts = []
    for round in range(6):
        hub.receiver = hook_url(hookstead) if round >= 3 else None
        before = len(asked(hub))
        await run_job(hookstead, "redelivery")
        counts.append(len(asked(hub)) - before)
        clock.skip(11 * MINUTE)
    assert counts == [12, 3, 3, 3, 9, 0]
    assert len(await held_ids(hookstead)) == 12
    assert (await hookstead.metrics())['redeliveries_total{outcome="paused"}'] == 3


async def test_refused_events_wait_until_a_changed_secret_verifies(connect, hub, site, clock):
    hookstead = await connect()
    hub.secret = "the secret that was meant"
    refused = await hub.emit(site, "release", {})
    hub.secret = SECRET
    await hub.emit(site, "release", {})
    clock.skip(MINUTE)
    await run_job(hookstead, "redelivery")
    assert (asked(hub), await states(hookstead)) == ([], ["refused"])

    hub.secret = "the secret that was meant"
    await hookstead.reconfigure(hub.source(secret=hub.secret))
    await run_job(hookstead, "redelivery")
    assert asked(hub) == []
    await hub.emit(site, "release", {})
    await run_job(hookstead, "redelivery")
    assert (await held_ids(hookstead))[-1] == refused


async def test_a_person_can_ask_for_refused_events_that_no_check_has_seen_yet(connect, hub, site):
    hookstead = await connect()
    guids = await miss(hub, site, status=401)
    await hookstead.post("/missed/redeliver", wait=True)
    assert await held_ids(hookstead) == guids


@pytest.mark.parametrize(
    ("kind", "path"),
    [("repository", "/repos/acme/site/hooks/51234"), ("organization", "/orgs/acme/hooks/51234")],
)
async def test_a_hooks_id_is_learnt_from_its_deliveries(connect, hub, site, kind, path):
    hub.hook_kind = kind
    guids = await miss(hub, site)
    hookstead = await connect(app=False)
    assert not hub.calls
    await hub.emit(site, "release", {})
    await run_job(hookstead, "redelivery")
    assert hub.redelivered() == guids
    assert asked(hub)[0].path.startswith(path)


async def test_a_log_that_the_token_may_not_read_is_shown_and_in_time_forgotten(connect, hub, site, clock):
    hub.hook_kind = "repository"
    hookstead = await connect(app=False)
    await hub.emit(site, "release", {})
    hub.interfere = lambda request: answer({"message": "Not Found"}, 404)
    assert (await run_job(hookstead, "redelivery"))["error"] is None
    assert "no redelivery for hook 51234 of acme/site" in await notices(hookstead)
    clock.skip(8 * DAY)
    await run_job(hookstead, "redelivery")
    assert (await hookstead.get("/hooks"))["items"] == []


async def test_after_a_restore_successes_that_we_lack_are_asked_for_until_they_come(
    connect, hub, site, clock
):
    await miss(hub, site, status=200)
    clock.skip(DAY)
    hookstead = await connect()
    await hub.emit(site, "release", {})
    clock.skip(HOUR)
    lost = await miss(hub, site, 2, status=202)
    clock.skip(5 * HOUR)
    await hookstead.core.store.write(lambda txn: mark_restored(txn.db, txn.now))
    clock.skip(1)
    hub.receiver = None
    await run_job(hookstead, "redelivery")
    hub.receiver = hook_url(hookstead)
    await miss(hub, site, status=202)
    clock.skip(11 * MINUTE)
    await run_job(hookstead, "redelivery")
    assert (await held_ids(hookstead))[1:] == lost


async def outcomes(hookstead, route):
    return [(one["state"], one["reason"]) for one in await hookstead.items("/tasks", route=route)][::-1]


async def test_an_overtaken_push_deploys_nothing_but_is_still_forwarded(
    connect, hub, site, clock, destination
):
    forward = f'sources = ["github"]\nurl = "{destination.url}"\n'
    hookstead = await connect(f"{DEPLOY}[routes.all]\n{forward}[routes.newest]\n{forward}latest = true")
    await hookstead.core.inbox.set_paused("route", "newest", True)
    await miss(hub, site, event="push", ref="refs/heads/main")
    await miss(hub, site, event="push", ref="refs/heads/other")
    clock.skip(MINUTE)
    await hub.emit(site, "push", {"ref": "refs/heads/main"})
    await run_job(hookstead, "redelivery")
    await hookstead.core.inbox.set_paused("route", "newest", False)
    await hookstead.idle()
    superseded = ("ignored", "superseded: it was redelivered after a newer push to refs/heads/main")
    for route in ("deploy", "newest"):
        assert await outcomes(hookstead, route) == [("done", None), superseded, ("done", None)]
    assert await outcomes(hookstead, "all") == [("done", None)] * 3


async def test_a_push_that_an_earlier_receiver_took_also_overtakes(connect, hub, site, clock):
    hookstead = await connect(DEPLOY)
    await miss(hub, site, event="push", ref="refs/heads/main")
    clock.skip(MINUTE)
    await miss(hub, site, event="push", ref="refs/heads/main", status=200)
    await run_job(hookstead, "redelivery")
    assert [state for state, _ in await outcomes(hookstead, "deploy")] == ["ignored"]


@pytest.mark.parametrize("senders_clock", [-30, 0, 30])
@pytest.mark.parametrize(("order", "state"), [(("sent", "missed"), "done"), (("missed", "sent"), "ignored")])
async def test_the_logs_order_decides_whatever_the_clocks_say(
    connect, hub, site, clock, senders_clock, order, state
):
    hookstead = await connect(DEPLOY)
    for fate in order:
        status = 502 if fate == "missed" else None
        await hub.emit(site, "push", {"ref": "refs/heads/main"}, clock.now() + senders_clock, status)
    await run_job(hookstead, "redelivery")
    assert [found for found, _ in await outcomes(hookstead, "deploy")] == ["done", state]


async def test_a_push_redelivered_by_hand_is_known_by_its_own_time(start, clock):
    hookstead = await start(DEPLOY)
    for age in (2, HOUR):
        repository = {"id": 1, "full_name": "acme/site", "pushed_at": int(clock.now() - age)}
        await hookstead.send({"ref": "refs/heads/main", "repository": repository})
    await hookstead.idle()
    assert [state for state, _ in await outcomes(hookstead, "deploy")] == ["done", "ignored"]


async def test_without_a_credential_nothing_is_called_and_status_says_so(start, hub, site):
    hookstead = await start(
        f'[sources.github]\nprovider = "github"\nsecret = "{SECRET}"\napi_url = "{hub.url}"'
    )
    hub.receiver = hook_url(hookstead)
    await hub.emit(site, "release", {})
    for job in ("redelivery", "reconcile", "members"):
        assert (await run_job(hookstead, job))["error"] is None
    assert not hub.calls
    assert "source github has no recovery of missed events, for lack of a credential" in await notices(
        hookstead
    )
    response = await hookstead.call("POST", "/missed/redeliver")
    assert (response.status, b"add `token` under [sources.github]" in hookstead.last_body) == (400, True)


@pytest.mark.parametrize("seconds_apart", [10, 0])
async def test_the_newest_push_deploys_although_github_was_slow_to_send_it(start, clock, seconds_apart):
    hookstead = await start(DEPLOY)
    first_at = int(clock.now()) - 50
    for pushed_at in (first_at, first_at + seconds_apart):
        repository = {"id": 1, "full_name": "acme/site", "pushed_at": pushed_at}
        await hookstead.send({"ref": "refs/heads/main", "repository": repository})
        clock.skip(30)
    await hookstead.idle()
    assert await outcomes(hookstead, "deploy") == [("done", None)] * 2


async def test_an_old_push_that_was_logged_after_a_newer_one_deploys_nothing(connect, hub, site, clock):
    hookstead = await connect(DEPLOY)
    for age, status in ((0, None), (30, 502)):
        repository = {"pushed_at": int(clock.now() - age)}
        await hub.emit(site, "push", {"ref": "refs/heads/main", "repository": repository}, status=status)
        clock.skip(5)
    await run_job(hookstead, "redelivery")
    assert [state for state, _ in await outcomes(hookstead, "deploy")] == ["done", "ignored"]


async def test_a_repeat_retries_a_failed_deploy_only_of_the_newest_push(connect, hub, site, clock):
    hookstead = await connect(DEPLOY.replace("true", "false"))
    sent = [Sent(name, "push", {"ref": "refs/heads/main", "repository": site.json()}) for name in "ab"]
    for is_redelivery in (False, True):
        for push in sent:
            await hub.attempt(push, is_redelivery)
            await hookstead.idle()
            clock.skip(1)
    sql = "SELECT state, replays FROM tasks WHERE route = 'deploy' ORDER BY delivery_id"
    assert await hookstead.sql(sql) == [("ignored", 1), ("dead", 1)]
