"""Whatever else arrives, small deliveries keep being answered, and memory stays within bounds."""

import asyncio
import gzip
import io
import os
import resource
from collections import Counter
from contextlib import asynccontextmanager

import aiohttp
import pytest
from yarl import URL

from appliance.model.units import MIB
from tests.support.footprint import descriptors, megabytes
from tests.support.load import Load, api, eventually, forwarding, github_headers, post_hook, until_all_done

MOST_MEGABYTES = 400


@pytest.fixture
async def process(launch, destination):
    # The second route takes the awkward bodies too, and has its filter read them.
    return await launch(f"""{forwarding(destination)}resources = ["acme/*"]
        [routes.filtered]
        sources = ["github"]
        when = "number == `-1`"
        url = "{destination.url}"
    """)


@asynccontextmanager
async def beside_small_deliveries(process):
    """Gives a function that posts a request, as many times as a 503 asks it to."""
    stored = []

    async def post(body, headers):
        # As a stream. Given bytes, this test's own loop would stall on copying forty bodies.
        while (answer := await post_hook(http, process, io.BytesIO(body), headers)).status == 503:
            await asyncio.sleep(1)
        stored.extend([headers] * (answer.status == 202))
        return answer.status

    async with aiohttp.ClientSession() as http, Load(process, pause=0.05) as load:
        await load.until_more(20)
        yield post
        await load.until_more(20)
    load.assert_all_answered()
    await load.assert_stored_once(others=len(stored))
    peak, slowest = megabytes(process, "VmHWM"), max(answer.seconds for answer in load.answers)
    print(f"peak memory {peak:.0f} MB; slowest small delivery {slowest * 1000:.0f} ms")
    assert peak < MOST_MEGABYTES
    assert not [line for line in process.log if "exception" in line]


HEAD = b"POST /hooks/github HTTP/1.1\r\nHost: here\r\n"
EARLY = [b"", HEAD, HEAD + b"Content-Length: 5000\r\n\r\n{"]
LATE = [
    HEAD + b"Content-Length: 250000\r\n\r\n" + bytes(200_000),
    HEAD + b"Content-Length: 20000000\r\n\r\n" + bytes(300_000),
]


# Those that have sent much are dropped, oldest first, for the memory that they hold.
@pytest.mark.parametrize(("stalls", "still_open"), [(EARLY, 2000), (LATE, 1)], ids=["early", "late"])
async def test_two_thousand_stalled_connections(process, stalls, still_open):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 8192), most))
    at_rest = descriptors(process)
    async with beside_small_deliveries(process) as post:
        writers = []
        for number in range(2000):
            _, writer = await asyncio.open_connection("127.0.0.1", URL(process.public).port)
            writer.write(stalls[number % len(stalls)])
            writers.append(writer)
        await asyncio.sleep(5)
        assert descriptors(process) >= at_rest + still_open
        # On a new connection, which has no standing yet.
        assert await post(b"{}", github_headers(b"{}")) == 202
        for writer in writers:
            writer.transport.abort()

    async def released():
        return descriptors(process) < at_rest + 50

    await eventually(released)
    await until_all_done(process)


async def test_forty_bodies_of_25_mib_at_once(process):
    # Random, so that compression saves nothing.
    body = b'{"blob":"%s"}' % os.urandom(25 * MIB).translate(bytes(range(93, 125)) * 8)[: 25 * MIB - 11]
    signed = github_headers(body)
    async with beside_small_deliveries(process) as post:
        requests = (post(body, signed | {"X-GitHub-Delivery": f"large-{number}"}) for number in range(40))
        assert Counter(await asyncio.gather(*requests)) == {202: 40}
        await eventually(lambda: finished(process, "large-39"), 120)
    await until_all_done(process)
    assert megabytes(process, "VmHWM") < MOST_MEGABYTES


async def finished(process, provider_id):
    [found] = (await api(process, "GET", "/deliveries", params={"provider_id": provider_id}))["items"]
    return found["status"] not in ("queued", "processing")


@pytest.mark.parametrize("depth", [900, 100_000, 4_000_000])
async def test_deeply_nested_json(process, depth):
    bodies = [
        b"[" * depth + b"]" * depth,
        b'{"a":' * depth + b"1" + b"}" * depth,
        b'{"action":"completed","repository":{"id":1,"full_name":"deep/end"},"workflow_run":%s}'
        % (b"[" * depth + b"]" * depth),
    ]
    async with beside_small_deliveries(process) as post:
        for number, body in enumerate(bodies):
            headers = github_headers(
                body, **{"X-GitHub-Event": "workflow_run", "X-GitHub-Delivery": str(number)}
            )
            assert await post(body, headers) == 202
            await eventually(lambda number=number: finished(process, str(number)))
        erasure = {"source": "github", "user_id": "1", "preview": True}
        await api(process, "POST", "/erasures", json=erasure)


async def test_gzip_bombs(process):
    bomb = gzip.compress(bytes(MIB)) * 1024
    single = gzip.compress(bytes(200 * MIB))
    async with beside_small_deliveries(process) as post:
        statuses = await asyncio.gather(
            *(
                post(body, github_headers(body, **{"Content-Encoding": "gzip"}))
                for body in [single, bomb] * 10
            )
        )
    # A gigabyte in many streams is refused for not being one stream, before it is found too large.
    assert statuses == [413, 400] * 10
