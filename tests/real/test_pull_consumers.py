"""Two `hookstead listen` processes share a backlog, and one is killed."""

import asyncio
import json
import subprocess
from collections import Counter, defaultdict
from itertools import groupby

from tests.bench.load import send_all
from tests.bench.traffic import on_the_wire
from tests.support.instance import push
from tests.support.listener import kill, listening
from tests.support.load import api, github_headers, until_all_done

DELIVERIES, LANES = 20_000, 100


def request(number):
    body = json.dumps(push(number, f"acme/{'r' * (number % LANES + 1)}")).encode()
    return on_the_wire(github_headers(body, **{"Host": "127.0.0.1", "Content-Length": len(body)}), body)


async def test_two_consumers_handle_every_delivery_in_order_though_one_is_killed(launch, destination):
    process = await launch('[routes.jobs]\nsources = ["github"]\npull = true\ntimeout = "10s"')
    assert (
        await send_all(process.public, [request(number) for number in range(DELIVERIES)])
    ).accepted == DELIVERIES
    stuck = asyncio.Event()

    async def answer(received):
        # The doomed consumer is made to hold tasks when it dies.
        if received.headers["Consumer"] == "doomed" and len(destination.received) > DELIVERIES // 2:
            stuck.set()
            await asyncio.Event().wait()
        return 200

    def consumer(name):
        options = ("--to", destination.url, "--header", f"Consumer: {name}")
        return listening(process.folder, "jobs", *options, stdout=subprocess.DEVNULL)

    destination.answer = answer
    async with consumer("doomed") as doomed, consumer("survivor"):
        await stuck.wait()
        await kill(doomed)
        await until_all_done(process, 240)

    lanes, handled = defaultdict(list), Counter()
    for received in destination.received:
        lanes[received.json["number"] % LANES].append(int(received.headers["Hookstead-Delivery"]))
        handled[received.headers["Consumer"]] += 1
    assert {received.json["number"] for received in destination.received} == set(range(DELIVERIES))
    for ids in lanes.values():
        # Ids rise in the order of arrival. A task may come twice, but never after its successor.
        assert [one for one, _ in groupby(ids)] == sorted(set(ids))
    assert handled["doomed"] > 1000
    assert 1 <= handled.total() - DELIVERIES <= 64
    [route] = [one for one in (await api(process, "GET", "/status"))["routes"] if one["route"] == "jobs"]
    assert route["done"] == DELIVERIES
