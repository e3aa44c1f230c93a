import asyncio
import json
import logging
from email import message_from_bytes, policy

import pytest
import requests
from hypothesis import given
from hypothesis import strategies as st

from appliance.access.caller import Caller
from appliance.alerts import history
from appliance.alerts.alerts import Alerts
from appliance.alerts.channels import Channel, distinct_channels
from appliance.alerts.message import Message, defused
from appliance.alerts.sending import send
from appliance.model.errors import NotFound
from appliance.model.scope import Scope, Sight
from appliance.model.units import DAY, HOUR, MINUTE
from tests.alerts.rules import rule, titles
from tests.live.clients import connect, take
from tests.support.process import free_port

PINGS = (
    "<!channel> <@U123> <users/all> @everyone @here @room @**all** <at>ada</at> [here](https://example.com)"
)


async def announce(instance, title="Broken", workspace="default", delay=0, **fields):
    audience = [(workspace, one) for one in distinct_channels(instance.core.current.settings.alerts)]
    await instance.core.store.write(
        instance.core.parts[Alerts].announce, "recovery", Message(title, "Details", **fields), audience, delay
    )
    await instance.idle()


async def outcomes(instance, **query):
    return [(one["state"], one["reason"]) for one in reversed(await instance.items("/alerts", **query))]


async def test_an_alert_is_sent_recorded_and_streamed(start, channel):
    instance = await start(rule("ci", channel))
    stream = await connect(instance, type="alert")
    await announce(instance)
    assert (
        channel.received[0].json.items()
        >= {"title": "Broken", "message": "Details", "type": "success"}.items()
    )
    [sent] = await instance.items("/alerts")
    assert (sent["rule"], sent["channel"], sent["state"], sent["body"]) == ("ci", "json", "sent", "Details")
    pending, done = await take(stream, 2)
    assert (pending["data"]["state"], done["data"]) == ("pending", sent)


async def test_a_channel_that_is_down_holds_only_its_own_alerts_and_gets_them_in_order(start, channels):
    down, working = await channels(), await channels()
    await down.stop()
    instance = await start(rule("ci", down, working))
    await announce(instance, "First")
    await announce(instance, "Second")
    assert titles(working) == ["First", "Second"]
    await instance.pass_time(HOUR, step=5 * MINUTE)
    assert (await outcomes(instance, state="pending", kind="recovery"))[0] == (
        "pending",
        "waiting for the destination: the connection was refused",
    )
    await down.start()
    await instance.pass_time(5 * MINUTE)
    assert [title for title in titles(down) if "Hookstead" not in title] == ["First", "Second"]


async def test_a_channel_that_refuses_ends_in_a_dead_letter_that_can_be_replayed(start, channel):
    channel.answer = lambda received: 404
    instance = await start(rule("ci", channel))
    await announce(instance)
    await instance.pass_time(45 * MINUTE, step=5 * MINUTE)
    assert await outcomes(instance, kind="recovery") == [
        ("failed", "it answered HTTP 404, after 10 attempts")
    ]
    channel.answer = lambda received: 200
    await instance.post("/tasks/replay", state="dead", route="alerts")
    await instance.idle()
    assert await outcomes(instance, kind="recovery") == [("sent", None)]


async def test_a_waiting_alert_follows_its_url_or_the_one_that_replaces_it(start, channels):
    kept, typo, mended, removed = [await channels() for _ in range(4)]
    instance = await start(rule("ci", removed, typo, kept))
    await announce(instance, delay=1)
    await instance.reconfigure(rule("ci", kept, mended))
    await instance.pass_time(1)
    assert [len(one.received) for one in (kept, mended, typo, removed)] == [1, 1, 0, 0]
    assert await outcomes(instance, state="dropped") == [
        ("dropped", "its channel is no longer in the settings")
    ]


async def test_silent_mode_withholds_and_records_while_all_else_goes_on(start, channel, destination):
    instance = await start(
        f'{rule("ci", channel)}[routes.app]\nsources = ["github"]\nurl = "{destination.url}"'
    )
    await instance.post("/alerts/silent", silent=True)
    await announce(instance, "Unheard")
    await instance.post("/alerts/test")
    await instance.core.store.write(
        history.record_withheld, "review", "default", "github", Message("A review")
    )
    await instance.send()
    await destination.until(1)
    assert await outcomes(instance) == [("withheld", "silent mode was on")] * 3
    assert "silent mode is on" in str((await instance.get("/status"))["notices"])
    await instance.restart()
    await announce(instance, "Still unheard")
    await instance.post("/alerts/silent", silent=False)
    await announce(instance, "Heard")
    assert titles(channel) == ["Heard"]


async def test_a_test_says_how_each_channel_did_and_never_shows_a_url(start, channels, monkeypatch, capsys):
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler()])
    working, refusing = await channels(), await channels()
    refusing.answer = lambda received: 403
    urls = [
        f"ntfy://127.0.0.1:{free_port()}/s3cret-topic",
        "slak://s3cret/b/c",
        "slack://s3cret",
        "https://a.test/s3cret",
    ]
    instance = await start(rule("a", working, refusing) + rule("b", *urls, working))
    results = (await instance.post("/alerts/test"))["items"]
    assert [(one["rule"], one["channel"], one["reason"]) for one in results[:3]] == [
        ("a", "json #1", None),
        ("a", "json #2", "it answered HTTP 403"),
        ("b", "ntfy #1", "the connection was refused"),
    ]
    notices = (await instance.get("/status"))["notices"]
    problems = [notice["message"] for notice in notices if notice["level"] == "problem"]
    assert problems == [one["reason"] for one in results[3:]]
    assert (
        problems[0] == "alerts.b: notify entry 2 starts with slak://, which is no service that Apprise knows"
    )
    assert len(working.received) == 1
    await announce(instance)
    await instance.stop()
    assert "s3cret" not in f"{results}{capsys.readouterr()}"
    assert b"s3cret" not in instance.folder.database.read_bytes()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (rule("ci", "hooks.slack.com/s3cret"), "alerts.ci: notify: entry 1 is not one URL"),
        (rule("ci", "json://a/s3cret\njson://b"), "is not one URL"),
        (rule("ci", "json://a", on=[]), "alerts.ci.on"),
        ('[alerting]\nheartbeat_url = "hc-ping.com/s3cret"', "heartbeat_url: expected a URL"),
    ],
)
async def test_settings_that_cannot_work_are_refused(start, settings, words):
    with pytest.raises(Exception, match=words) as refused:
        await start(settings)
    assert "s3cret" not in str(refused.value)


async def test_a_workspace_sees_and_tests_only_its_own(start, channels):
    web, shared = await channels(), await channels()
    instance = await start(
        "[workspaces.web]\n[workspaces.ops]\n" + rule("web", web, workspace="web") + rule("all", shared)
    )
    await announce(instance, workspace="ops")
    sight = Caller("ada", roles={"web": "admin"}).sight(instance.core.current.settings, "admin")
    assert [one.rule for one in await instance.core.parts[Alerts].test(None, sight)] == ["web"]
    with pytest.raises(NotFound):
        await instance.core.parts[Alerts].test("all", sight)
    seen = await history.list_alerts(instance.core.store, Sight({"web": Scope()}), history.AlertQuery())
    assert [one.kind for one in seen.items] == ["test"]


async def test_a_member_of_the_only_workspace_tests_its_rules(start, channel):
    instance = await start(rule("ci", channel))
    for role, status in (("viewer", 403), ("member", 200)):
        token = (await instance.post("/tokens", name=role, role=role, workspace="default"))["token"]
        assert (await instance.call("POST", "/alerts/test", token)).status == status
    assert titles(channel) == ["Hookstead: a test alert"]


async def test_the_history_pages_and_ages_out(start, channel, clock):
    instance = await start(rule("ci", channel))
    for title in "abc":
        await announce(instance, title)
    first = await instance.get("/alerts", limit=2)
    second = await instance.get("/alerts", limit=2, cursor=first["next"])
    assert ([one["title"] for one in first["items"] + second["items"]], second["next"]) == (list("cba"), None)
    clock.advance(91 * DAY)
    await announce(instance, "d")
    await instance.post("/schedule/retention/run", wait=True)
    assert [one["title"] for one in await instance.items("/alerts", kind="recovery")] == ["d"]


async def test_an_erased_persons_alert_is_neither_kept_nor_sent(start, channel):
    instance = await start(rule("ci", channel))
    await announce(instance, "By Ada", delay=1, source="github", people=("7",))
    await announce(instance, "By Bo", delay=1, source="github", people=("77",))
    assert await instance.core.store.read(history.count_person, "github", "7") == 1
    assert await instance.core.store.write(history.forget_person, "github", "7") == 1
    await instance.pass_time(1)
    assert titles(channel) == [one["title"] for one in await instance.items("/alerts")] == ["By Bo"]


@pytest.mark.parametrize(
    "url",
    [
        "slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ/",
        "slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ/?blocks=yes",
        f"discord://{'1' * 24}/{'t' * 64}",
        f"discord://{'1' * 24}/{'t' * 64}?format=markdown",
        "workflows://127.0.0.1:443/workflow/signature",
        "mmost://127.0.0.1/3ccdd113474722377935511fc85d3dd4",
        "gchat://workspace/key/token",
    ],
)
def test_text_from_a_payload_pings_nobody(url, monkeypatch):
    posted = []

    def keep(adapter, request, **options):
        posted.append(json.dumps(json.loads(request.body), ensure_ascii=False))
        response = requests.Response()
        response.status_code, response._content, response.request = 200, b"ok", request
        return response

    # These services have fixed addresses, so the request is caught where it would leave.
    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", keep)
    assert send(Channel("ci", 0, "chat", url), "failure", Message(PINGS, PINGS)).verdict == "done"
    [text] = posted
    assert "everyone" in text
    assert not [ping for ping in [*PINGS.split()[:-2], "<at>", "](", "mention"] if ping in text]


@given(st.text("@<>![]() ab\n"))
def test_defusing_changes_nothing_that_shows(text):
    assert defused(text).replace("\u200b", "") == text


async def test_mail_arrives_as_text(start):
    mails = []

    async def smtp(reader, writer):
        writer.write(b"220 ready\r\n")
        async for line in reader:
            if line.upper().startswith(b"DATA"):
                writer.write(b"354 go on\r\n")
                mails.append(message_from_bytes(await reader.readuntil(b"\r\n.\r\n"), policy=policy.default))
            writer.write(b"221 bye\r\n" if line.upper().startswith(b"QUIT") else b"250 ok\r\n")
        writer.close()

    async with await asyncio.start_server(smtp, "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        url = f"mailto://127.0.0.1:{port}?from=ci@example.com&to=team@example.com"
        outcome = await asyncio.to_thread(
            send, Channel("ci", 0, "mailto", url), "failure", Message("Café", "<b>x</b>")
        )
    assert outcome.verdict == "done"
    assert mails[0]["Subject"] == "Café"
    assert "<b>" not in mails[0].get_body().get_content()
