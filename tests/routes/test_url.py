"""What a `url` route adds to a request, how fast it goes, and the settings of every route."""

from pathlib import Path

import pytest

from appliance.config.load import SettingsError, parse_settings
from appliance.config.sections.routes import Rate
from appliance.model.delivery import Delivery
from tests.providers.senders import provider
from tests.support.instance import SECRET, push, settings_text


@pytest.fixture
def route(destination):
    return f'[routes.app]\nsources = ["github"]\nurl = "{destination.url}"\n'


async def test_extra_headers_replace_the_senders_and_may_be_secrets(start, route, destination, monkeypatch):
    monkeypatch.setenv("APP_TOKEN", "Bearer hush")
    hookstead = await start(route + 'headers = { Authorization = { env = "APP_TOKEN" }, x-team = "ours" }')
    sent = {"X-Team": "theirs", "Hookstead-Task": "1", "Connection": "X-Hop", "X-Hop": "1", "X-Kept": "é"}
    delivery_id = await hookstead.send(headers=sent)
    [received] = await destination.until(1)
    [task] = await hookstead.until_tasks(1, route="app", state="done")
    assert received.headers["Authorization"] == "Bearer hush"
    assert received.headers.getall("X-Team") == ["ours"]
    assert received.headers.getall("Hookstead-Task") == [task["id"]]
    assert (received.headers["X-Kept"], "X-Hop" in received.headers) == ("é", False)
    assert "hush" not in str(await hookstead.get(f"/deliveries/{delivery_id}"))


async def test_a_delivery_fetched_from_the_api_is_signed_as_its_sender_would(start, route, destination):
    hookstead = await start(route + "recovered = true")
    fetched = Delivery("github", "github", "push", "1", None, None, [], b"{}", 0, recovered="gap")
    await hookstead.core.inbox.accept_recovered(fetched)
    [received] = await destination.until(1)
    provider("github", SECRET).verify(received.headers, b"{}", 0)


async def test_a_rate_limit_spaces_tries_across_lanes(start, route, destination, clock):
    times = []
    destination.answer = lambda received: times.append(clock.steady()) or 200
    hookstead = await start(route + 'rate_limit = "30/min"')
    for number in range(4):
        await hookstead.send(push(number, f"acme/{number}"))
    await hookstead.pass_time(10, step=1)
    assert [time - times[0] for time in times] == [0, 2, 4, 6]


@pytest.mark.parametrize(
    ("written", "per_second"), [("10/s", 10), ("120 / Min", 2), ("1/5s", 0.2), ("1800/hour", 0.5)]
)
def test_rates_as_people_write_them(written, per_second):
    assert Rate.parse(written) == per_second


URL = 'url = "http://127.0.0.1/"\n'


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("", "exactly one destination"),
        (URL + "pull = true", "exactly one destination"),
        (URL + 'cwd = "."', "only for a command"),
        ('command = ["true"]\nheaders = { a = "hush" }', "not for a command"),
        (URL + 'secret = "hush hush"', "whsec_ and then base64"),
        (URL + 'headers = { "a b" = "hush" }', "not the name of a header"),
        (URL + r'headers = { a = "hush\nb: c" }', "line break"),
        (URL + 'headers = { Content-Length = "1" }', "set by Hookstead"),
        ('url = "http://me:hush@127.0.0.1/"\nheaders = { Authorization = "x" }', "not both"),
        (URL + "rate_limit = 10", "not a rate"),
        (URL + 'rate_limit = "0/s"', "not a rate"),
        (URL + 'rate_limit = "1/0s"', "not a rate"),
        ('nats = { url = "http://hush@127.0.0.1", subject = "a" }', "nats:// or tls://"),
        ('nats = { url = "nats://127.0.0.1", subject = "a.>" }', "words joined by dots"),
        ('nats = { url = "nats://127.0.0.1", subject = "a.{events}" }', "words joined by dots"),
        (URL + 'when = "pull_request.merged == true"', "write `true`"),
        (URL + """when = 'action == "closed"'""", "write 'closed'"),
        (URL + 'when = "number > 5"', "`5`"),
        (URL + "when = \"startswith(ref, 'a')\"", "no function startswith"),
    ],
)
def test_a_route_that_cannot_work_is_refused_on_loading(keys, words):
    with pytest.raises(SettingsError, match=words) as caught:
        parse_settings(settings_text(f'[routes.app]\nsources = ["github"]\n{keys}'), Path("hookstead.toml"))
    assert "routes.app" in str(caught.value) and "hush" not in str(caught.value)


@pytest.mark.parametrize("padding", [0, 300_000])
async def test_when_lets_some_through_and_says_why_not_the_others(start, route, destination, padding):
    hookstead = await start(route + 'when = "length(labels) > `0`"')
    for labels in (["bug"], [], 7):
        await hookstead.send(push(labels=labels, padding="x" * padding))
    await hookstead.send(b"not JSON")
    await hookstead.idle()
    unreadable, raised, false, passed = await hookstead.items("/tasks", route="app")
    assert [one.json["labels"] for one in destination.received] == [["bug"]]
    assert [one["state"] for one in (passed, false, raised, unreadable)] == ["done"] + ["ignored"] * 3
    assert false["reason"] == "filtered: length(labels) > `0` is not true"
    assert "invalid type for value: 7" in raised["reason"]
    assert "not JSON" in unreadable["reason"]


async def test_a_filter_that_overflows_ignores_the_task(start, route):
    hookstead = await start(route + 'when = "ceil(to_number(number)) > `0`"')
    await hookstead.send(push("1e999"))
    await hookstead.idle()
    [task] = await hookstead.items("/tasks", route="app")
    assert task["state"] == "ignored"
    assert "infinity" in task["reason"]
