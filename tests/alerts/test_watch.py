import asyncio

import apsw
import pytest

from appliance.alerts.checks import QueueCheck
from appliance.alerts.watch import Condition, Watch
from appliance.model.errors import UserError
from appliance.model.handlers import Job
from appliance.model.task import NewTask, Queue
from appliance.model.units import DAY, HOUR, MINUTE
from tests.alerts.rules import last_text, rule, titles
from tests.support.instance import push

FAILING = '[routes.deploy]\nsources = ["github"]\ncommand = ["false"]\n'
DEAD = "Hookstead: Route deploy has 1 dead letter"
RESOLVED = "Hookstead: resolved"


async def watch(instance, seconds=0, step=MINUTE):
    """Let time pass, with a look after each step."""
    for done in range(0, seconds + 1, step):
        await instance.pass_time(step if done else 0)
        # Or the next step would time out their writes.
        await instance.until(lambda: not any(job.running for job in instance.core.scheduler.statuses()))
        await instance.core.parts[Watch].look()
        await instance.idle()


def add_check(instance):
    present = []

    async def check():
        return list(present)

    instance.core.parts[Watch].checks.append(check)
    return present


async def test_the_watch_runs_by_itself(start, channel, clock):
    instance = await start(FAILING + rule("ci", channel))
    await instance.send()
    await instance.pass_time(5)
    await channel.until(1)
    assert titles(channel) == [DEAD]
    assert "hookstead tasks replay --route deploy" in last_text(channel)
    assert "after 1 attempt" in last_text(channel)


async def test_dead_letters_are_told_once_and_more_of_them_hourly(start, channel):
    instance = await start(FAILING + rule("ci", channel))
    await instance.send()
    await watch(instance)
    await instance.restart()
    await instance.send()
    await instance.send()
    await watch(instance, 50 * MINUTE, step=10 * MINUTE)
    assert titles(channel) == [DEAD]
    await watch(instance, 4 * HOUR, step=HOUR)
    assert titles(channel) == [DEAD, "Hookstead: Route deploy has 3 dead letters"]
    await instance.post("/tasks/drop", state="dead")
    await watch(instance, 6 * MINUTE)
    await instance.send()
    await watch(instance)
    assert titles(channel)[2:] == [DEAD]


async def test_work_that_waits_is_told_with_its_reason_and_so_is_its_end(start, channel, destination):
    await destination.stop()
    instance = await start(
        f'[routes.app]\nsources = ["github"]\nurl = "{destination.url}"\n' + rule("ci", channel)
    )
    await instance.send()
    await watch(instance, 5 * MINUTE)
    assert titles(channel) == []
    await watch(instance, 20 * MINUTE)
    assert titles(channel) == ["Hookstead: Route app has work waiting for over 5 min"]
    assert "cannot connect" in last_text(channel)
    await destination.start()
    await watch(instance, 11 * MINUTE)
    assert titles(channel)[1:] == [RESOLVED]


async def test_the_reason_for_waiting_is_found_during_a_retry_too(start, destination):
    destination.answer = lambda received: 503
    instance = await start(f'[routes.app]\nsources = ["github"]\nurl = "{destination.url}"\n')
    await instance.send()
    await instance.pass_time(6 * MINUTE)
    (waiting,) = await QueueCheck(instance.core.inbox)()
    may_answer = asyncio.Event()

    async def hang(received):
        await may_answer.wait()
        return 200

    destination.answer = hang
    instance.clock.advance(MINUTE)
    await destination.until(3)
    assert "503" in await waiting.explain()
    may_answer.set()


async def test_work_whose_route_was_removed_is_told_with_that_cause(start, channel):
    instance = await start('[routes.app]\nsources = ["github"]\npull = true\n')
    await instance.send()
    await instance.reconfigure(rule("ci", channel))
    await watch(instance, 7 * MINUTE)
    assert "Cause: its route is no longer in the settings" in last_text(channel)


async def test_an_import_may_take_two_hours(start, channel):
    instance = await start(rule("ci", channel))
    late = NewTask(Queue("", "sync"), "github:1", delay_seconds=DAY)
    await instance.core.store.write(instance.core.inbox.enqueue, [late])
    await watch(instance, 2 * HOUR, step=40 * MINUTE)
    assert titles(channel) == []
    await watch(instance, 2 * MINUTE)
    assert titles(channel) == ["Hookstead: Route sync has work waiting for over 2 h"]


async def test_paused_work_is_told_after_an_hour_though_its_workspace_is_paused(start, channel):
    instance = await start(FAILING + rule("ci", channel))
    await instance.post("/pause", workspace="default")
    await watch(instance, 2 * HOUR, step=HOUR)
    await instance.send()
    await watch(instance, HOUR, step=20 * MINUTE)
    assert titles(channel) == []
    await watch(instance, 2 * MINUTE)
    assert titles(channel) == ["Hookstead: Route deploy has been paused for over an hour"]


@pytest.mark.parametrize(("refused", "some_pass", "told"), [(2, False, 1), (1, False, 0), (2, True, 0)])
async def test_a_source_that_only_refuses_signatures_is_told(start, channel, refused, some_pass, told):
    instance = await start(rule("ci", channel))
    await instance.send()
    await watch(instance, MINUTE)
    await instance.pass_time(1)
    headers, body = instance.signed()
    for _ in range(refused):
        assert (await instance.post_hook(headers, body + b" ")).status == 401
    await watch(instance, 9 * MINUTE)
    assert titles(channel) == []
    if some_pass:
        await instance.send()
    await watch(instance, 10 * MINUTE)
    assert titles(channel) == ["Hookstead: Source github has only refused signatures for 10 minutes"] * told


async def test_a_failing_store_is_told_without_it_and_recorded_afterwards(start, channel):
    instance = await start(rule("ci", channel))
    writer, looking = instance.core.store.writer, instance.core.parts[Watch]

    def fail(txn):
        raise apsw.FullError("database or disk is full")

    writer.before_commit.append(fail)
    for _ in range(3):
        assert (await instance.post_hook(*instance.signed())).status == 503
        await looking.look()
    assert titles(channel) == ["Hookstead: Deliveries cannot be stored"]
    assert "disk is full" in last_text(channel)
    writer.before_commit.remove(fail)
    await instance.send()
    await watch(instance, 6 * MINUTE)
    history = await instance.items("/alerts")
    assert [(one["kind"], one["state"]) for one in history] == [("resolved", "sent"), ("system", "sent")]


async def test_a_failing_job_is_told(start, channel):
    async def fail():
        raise UserError("there is no room")

    instance = await start(rule("ci", channel))
    instance.core.scheduler.set(Job("retention", HOUR, fail))
    await instance.post("/schedule/retention/run", wait=True)
    await watch(instance, 30 * MINUTE, step=10 * MINUTE)
    assert titles(channel) == ["Hookstead: The retention job is failing"]
    assert "there is no room" in last_text(channel)


async def test_a_trouble_that_comes_and_goes_is_one_trouble(start, channel):
    instance = await start(rule("ci", channel))
    present = add_check(instance)
    for _ in range(4):
        present.append(Condition("flap", "It flaps"))
        await watch(instance)
        present.clear()
        await watch(instance, 4 * MINUTE)
    assert titles(channel) == ["Hookstead: It flaps"]
    await watch(instance, MINUTE)
    assert last_text(channel) == f"{RESOLVED}\nNo longer so: It flaps"


async def test_a_check_that_breaks_is_told_and_ends_nothing(start, channel):
    instance = await start(rule("ci", channel))
    answers = [[Condition("a", "Something")]]

    async def check():
        return answers[0]

    instance.core.parts[Watch].checks.append(check)
    await watch(instance)
    answers.clear()
    await watch(instance, 10 * MINUTE)
    assert titles(channel) == ["Hookstead: Something", "Hookstead: Its own health cannot be checked"]


async def test_a_broken_channel_does_not_make_alerts_about_alerts_for_ever(start, channel):
    channel.answer = lambda received: 404
    instance = await start(FAILING + rule("ci", channel))
    await instance.send()
    await watch(instance, 4 * HOUR, step=5 * MINUTE)
    assert [(one["title"], one["state"]) for one in await instance.items("/alerts")] == [(DEAD, "failed")]


async def test_once_a_rule_names_system_only_such_rules_hear_and_only_of_their_workspace(start, channels):
    ci, web, ops = [await channels() for _ in range(3)]
    instance = await start(
        '[workspaces.web]\n[workspaces.ops]\nresources = ["ops/*"]\n'
        + f'{FAILING}workspace = "web"\n'
        + rule("ci", ci)
        + rule("web", web, on=["system"], workspace="web")
        + rule("ops", ops, on=["system"], workspace="ops")
    )
    add_check(instance).append(Condition("whole", "Everyone's trouble"))
    await instance.send(push())
    await watch(instance)
    assert (titles(ci), titles(ops)) == ([], ["Hookstead: Everyone's trouble"])
    assert titles(web) == [
        "Hookstead: Route deploy in web has 1 dead letter",
        "Hookstead: Everyone's trouble",
    ]


@pytest.mark.parametrize("on", [["failure"], ["system"]])
async def test_a_workspace_neither_learns_of_anothers_trouble_nor_hides_it(start, channels, on):
    web, ops = await channels(), await channels()
    instance = await start(
        f'[workspaces.web]\n[workspaces.ops]\n{FAILING}workspace = "web"\n'
        + rule("web", web, workspace="web")
        + rule("ops", ops, workspace="ops", on=on)
    )
    add_check(instance).append(Condition("job", "A job is failing", "on web/private"))
    await instance.send()
    await watch(instance)
    assert titles(web)[0] == "Hookstead: Route deploy in web has 1 dead letter"
    unasked = ["Hookstead: Another workspace needs attention"] if on == ["failure"] else []
    assert titles(ops) == [*unasked, "Hookstead: A job is failing"]
    assert not [one for one in ops.received if b"web" in one.body]


async def test_a_trouble_that_outlasts_silent_mode_is_told_then(start, channel):
    instance = await start("[alerting]\nsilent = true\n" + FAILING + rule("ci", channel))
    await instance.send()
    await watch(instance, 3 * MINUTE)
    assert [one["state"] for one in await instance.items("/alerts")] == ["withheld"]
    await instance.post("/alerts/silent", silent=False)
    await watch(instance, 3 * MINUTE)
    assert titles(channel) == [DEAD]


async def test_the_heartbeat_goes_each_minute_while_all_is_well(start, destination):
    instance = await start(f'[alerting]\nsilent = true\nheartbeat_url = "{destination.url}"\n{FAILING}')
    await watch(instance, 2 * MINUTE, step=20)
    assert len(destination.received) == 3
    await instance.send()
    await watch(instance, 3 * MINUTE)
    assert len(destination.received) == 3
    await instance.post("/tasks/drop", state="dead")
    destination.answer = lambda received: 404
    await watch(instance)
    assert len(destination.received) == 4
    assert "heartbeat_url cannot be pinged: it answered HTTP 404" in str(await instance.get("/status"))
