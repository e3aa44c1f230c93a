import asyncio
import gzip
import json
from urllib.parse import urlencode

import apsw
import pytest

from tests.support.instance import SECRET, push
from tests.support.payloads import public_payloads

MIB = 2**20


@pytest.fixture
async def hookstead(start, destination):
    return await start(f'[routes.app]\nsources = ["github"]\nurl = "{destination.url}"')


async def stored_body(hookstead, delivery_id):
    await hookstead.call("GET", f"/deliveries/{delivery_id}/body")
    return hookstead.last_body


@pytest.mark.parametrize(
    "body",
    [
        b'{ "ok": true }',
        '{"title": "naïve 🙂"}'.encode(),
        rb'{"action": "a\u0000b", "repository": {"id": 1, "full_name": "a\u0000/\ud83d"}}',
        b"not JSON \xff\x00",
        b"[1, 2]",
        b'{"repository": "a string", "action": 7}',
        b"",
        b'{"a":' * 50_000 + b"1" + b"}" * 50_000,
        b'{"padding": "%s"}' % (b"x" * 2 * MIB),
    ],
    ids=lambda body: repr(body[:20]),
)
async def test_any_signed_body_is_stored_and_forwarded_as_it_came(hookstead, destination, body):
    delivery_id = await hookstead.send(body, event="never_seen_before")
    assert await stored_body(hookstead, delivery_id) == body
    assert (await destination.until(1))[0].body == body
    assert [one["id"] for one in await hookstead.items("/deliveries")] == [delivery_id]


async def test_every_public_github_body_but_the_pings_is_forwarded(hookstead, destination):
    files = public_payloads("github")
    for file in files:
        await hookstead.send(file.read_bytes(), event=file.parent.name)
    wanted = sorted(file.read_bytes() for file in files if file.parent.name != "ping")
    assert sorted(one.body for one in await destination.until(len(wanted))) == wanted
    assert (await hookstead.get("/status"))["deliveries"] == len(wanted)


async def test_a_form_body_is_described_by_its_inner_json(hookstead, destination):
    body = urlencode({"payload": json.dumps(push(action="made"))}).encode()
    await hookstead.send(body, headers={"Content-Type": "application/x-www-form-urlencoded"})
    [delivery] = await hookstead.items("/deliveries")
    assert (delivery["event"], delivery["resource"]) == ("push.made", "acme/site")
    assert (await destination.until(1))[0].body == body


async def test_a_chunked_body_is_accepted_up_to_the_limit(hookstead):
    async def chunks(body):
        for start in range(0, len(body), MIB):
            yield body[start : start + MIB]

    for size, status in ((25 * MIB, 202), (25 * MIB + 1, 413)):
        headers, body = hookstead.signed(b"x" * size)
        assert (await hookstead.post_hook(headers, chunks(body))).status == status


@pytest.mark.parametrize("signed_compressed", [False, True])
@pytest.mark.parametrize("padding", [0, MIB])
async def test_a_forwarded_gzip_body_agrees_with_its_headers(
    hookstead, destination, signed_compressed, padding
):
    content = json.dumps(push(padding="x" * padding)).encode()
    wire = gzip.compress(content)
    headers, signed = hookstead.signed(wire if signed_compressed else content)
    assert (await hookstead.post_hook(headers | {"Content-Encoding": "gzip"}, wire)).status == 202
    [received] = await destination.until(1)
    assert received.body == signed
    assert ("Content-Encoding" in received.headers) == signed_compressed
    assert (await hookstead.items("/deliveries"))[0]["resource"] == "acme/site"


async def test_a_gzip_bomb_is_refused(hookstead):
    response = await hookstead.post_hook({"Content-Encoding": "gzip"}, gzip.compress(bytes(100 * MIB), 1))
    assert response.status == 413


@pytest.mark.parametrize(
    ("changed", "status", "words"),
    [
        ({"X-Hub-Signature-256": None}, 401, "has the hook a secret?"),
        ({"X-Hub-Signature-256": "sha256=00"}, 401, "does not match"),
        ({"X-Hub-Signature-256": "sha256=é"}, 401, "does not match"),
        ({"X-GitHub-Delivery": None}, 400, "X-GitHub-Delivery"),
        ({"X-GitHub-Event": None}, 400, "X-GitHub-Event"),
        ({"X-GitHub-Delivery": "x" * 600}, 400, "longer than"),
    ],
)
async def test_a_refusal_says_why_and_is_listed_after_a_restart(hookstead, changed, status, words):
    headers, body = hookstead.signed()
    response = await hookstead.post_hook({k: v for k, v in (headers | changed).items() if v}, body)
    assert response.status == status
    assert words in (await response.json())["message"]
    await hookstead.restart()
    [refusal] = await hookstead.items("/refusals")
    assert (refusal["source"], refusal["status"]) == ("github", status)
    assert words in refusal["reason"]
    assert await hookstead.items("/deliveries") == []


async def test_unknown_sources_add_no_metric_labels(hookstead):
    for name in ("a", "b"):
        assert (await hookstead.post_hook({}, b"{}", name)).status == 404
    assert (await hookstead.metrics())['refusals_total{reason="unknown_source",source=""}'] == 2


async def test_the_public_listener_serves_only_hooks_and_health(start):
    hookstead = await start(f'[sources.github]\nprovider = "github"\nsecret = "{SECRET}"\npath = "/old/hook"')
    for path, status in (("/old/hook", 202), ("/hooks/github/?a=b", 202), ("/api/v1/pause", 404)):
        headers, body = hookstead.signed()
        async with hookstead.http.post(hookstead.urls.public + path, data=body, headers=headers) as response:
            assert response.status == status
    for path, status in (("/healthz", 200), ("/metrics", 404), ("/hooks/github", 405)):
        async with hookstead.http.get(hookstead.urls.public + path) as response:
            assert response.status == status


async def test_repeats_are_stored_once_per_source(start):
    hookstead = await start(f'[sources.other]\nprovider = "github"\nsecret = "{SECRET}"')
    request = hookstead.signed()
    responses = await asyncio.gather(*(hookstead.post_hook(*request) for _ in range(10)))
    answers = [await response.json() for response in responses]
    assert len({answer["id"] for answer in answers}) == 1
    assert sum(not answer["duplicate"] for answer in answers) == 1
    shown = await hookstead.get(f"/deliveries/{answers[0]['id']}")
    assert (shown["repeats"], shown["status"], shown["reason"]) == (9, "ignored", "no route matched")
    assert not (await (await hookstead.post_hook(*request, "other")).json())["duplicate"]


async def test_either_secret_verifies_during_a_rotation(start):
    hookstead = await start()
    old = hookstead.signed()
    await hookstead.reconfigure(f'[sources.github]\nprovider = "github"\nsecret = ["new", "{SECRET}"]')
    assert (await hookstead.post_hook(*old)).status == 202
    await hookstead.send()
    await hookstead.reconfigure('[sources.github]\nprovider = "github"\nsecret = "new"')
    assert (await hookstead.post_hook(*old)).status == 401


async def test_credentials_are_neither_stored_nor_forwarded(hookstead, destination):
    delivery_id = await hookstead.send(headers={"Authorization": "Basic abc", "Cookie": "a=b", "X-Kept": "1"})
    for headers in (
        (await hookstead.get(f"/deliveries/{delivery_id}"))["headers"],
        (await destination.until(1))[0].headers,
    ):
        assert "X-Kept" in headers
        assert "Authorization" not in headers
        assert "Cookie" not in headers


async def test_a_locked_database_means_503_and_the_retry_is_stored_once(start, clock):
    hookstead = await start()
    intruder = apsw.Connection(str(hookstead.folder.database))
    intruder.set_busy_timeout(5000)
    intruder.execute("BEGIN IMMEDIATE")
    request = hookstead.signed()
    posting = asyncio.create_task(hookstead.post_hook(*request))
    await clock.someone_waits(2)
    clock.advance(2)
    response = await posting
    assert (response.status, "Retry-After" in response.headers) == (503, True)
    intruder.close()
    assert (await hookstead.post_hook(*request)).status == 202
    assert len(await hookstead.items("/deliveries")) == 1


async def test_x_forwarded_for_counts_only_from_a_trusted_proxy(start):
    hookstead = await start()
    for settings, address in (("", "127.0.0.1"), ('trusted_proxies = ["127.0.0.0/8"]', "203.0.113.9")):
        await hookstead.reconfigure(settings)
        await hookstead.post_hook({"X-Forwarded-For": "198.51.100.1, 203.0.113.9"}, b"{}")
        assert (await hookstead.items("/refusals"))[0]["address"] == address
