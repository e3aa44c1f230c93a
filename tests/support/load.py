"""Senders that keep a real process busy, and the checks that it lost nothing of theirs."""

import asyncio
import hmac
import json
import random
import time
import uuid
from collections import defaultdict
from itertools import groupby
from typing import NamedTuple

import aiohttp

from tests.support.instance import SECRET, push


def forwarding(destination):
    return f'[routes.app]\nsources = ["github"]\nurl = "{destination.url}"\nbackoff = "100ms"\n'


def github_headers(body, **more):
    return {
        "Content-Type": "application/json",
        "X-GitHub-Event": "push",
        "X-GitHub-Delivery": str(uuid.uuid4()),
        "X-Hub-Signature-256": "sha256=" + hmac.digest(SECRET.encode(), body, "sha256").hex(),
        **more,
    }


class Answer(NamedTuple):
    # None if the connection failed.
    status: int | None
    seconds: float
    retry_after: str | None = None


async def post_hook(http, process, body, headers=None):
    began = time.monotonic()
    url = f"{process.public}/hooks/github"
    try:
        async with http.post(url, data=body, headers=headers or github_headers(body)) as response:
            await response.read()
            return Answer(response.status, time.monotonic() - began, response.headers.get("Retry-After"))
    except aiohttp.ClientError:
        return Answer(None, time.monotonic() - began)


async def api(process, method, path, **options):
    url = f"{process.admin}/api/v1{path}"
    async with aiohttp.request(method, url, headers=process.authorization, **options) as response:
        assert response.status == 200, await response.text()
        return await response.json()


async def stored_ids(process):
    """The sender's id of every stored delivery."""
    ids, cursor = [], ""
    while cursor is not None:
        page = await api(process, "GET", "/deliveries", params={"limit": 1000, "cursor": cursor})
        ids += [one["provider_id"] for one in page["items"]]
        cursor = page["next"]
    return ids


async def eventually(check, seconds=60):
    """Another process gives us no signal, so this polls an async check until it gives something true."""
    async with asyncio.timeout(seconds):
        while not (found := await check()):
            await asyncio.sleep(0.05)
    return found


async def until_all_done(process, seconds=120):
    async def counts_at_rest():
        counts = (await api(process, "GET", "/status"))["tasks"]
        return None if counts["queued"] or counts["leased"] else counts

    assert (await eventually(counts_at_rest, seconds))["dead"] == 0


class Load:
    """A sender for each repository. Each sends the same delivery until it is acknowledged, then the next."""

    def __init__(self, process, repositories=8, pause=0.01, size=4000):
        self.process = process
        self.acknowledged = []
        self.answers = []
        self.counts = {f"acme/{'r' * (number + 1)}": 0 for number in range(repositories)}
        self._pause = pause
        self._size = size
        self._stopping = False

    async def __aenter__(self):
        self._http = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=60))
        self._senders = asyncio.gather(*map(self._keep_sending, self.counts))
        return self

    async def __aexit__(self, failure, *details):
        async with self._http:
            if failure:
                self._senders.cancel()
                await asyncio.gather(self._senders, return_exceptions=True)
            else:
                await self.stop()

    async def stop(self):
        """Return once each sender's last delivery has been acknowledged."""
        self._stopping = True
        await asyncio.wait_for(self._senders, 60)

    async def _keep_sending(self, repository):
        noise = random.Random(repository)
        while not self._stopping:
            padding = noise.randbytes(self._size // 2).hex()
            body = json.dumps(push(self.counts[repository], repository, padding=padding)).encode()
            headers = github_headers(body)
            while True:
                self.answers.append(answer := await post_hook(self._http, self.process, body, headers))
                if answer.status == 202:
                    break
                await asyncio.sleep(0.05)
            self.acknowledged.append(headers["X-GitHub-Delivery"])
            self.counts[repository] += 1
            await asyncio.sleep(self._pause)

    async def until_more(self, count):
        """Wait for this many more acknowledgements."""
        goal = len(self.acknowledged) + count

        async def reached():
            return len(self.acknowledged) >= goal

        await eventually(reached)

    async def until_refused(self, count):
        """Wait for this many more answers of 503, and give them."""
        start = len(self.answers)

        async def refusals():
            found = [answer for answer in self.answers[start:] if answer.status == 503]
            return len(found) >= count and found

        return await eventually(refusals)

    def assert_all_answered(self, within_seconds=2.2):
        amiss = [
            answer for answer in self.answers if answer.status != 202 or answer.seconds >= within_seconds
        ]
        assert self.answers and not amiss, amiss[:10]

    async def assert_stored_once(self, others=0):
        stored = await stored_ids(self.process)
        lost = set(self.acknowledged) - set(stored)
        assert not lost, f"{len(lost)} acknowledged deliveries are not stored"
        assert len(stored) == len(self.acknowledged) + others, "a delivery is stored twice, or unacknowledged"

    async def assert_forwarded_in_order(self, destination):
        """At least once: after a crash, a delivery may come again, but never after its successor."""
        await until_all_done(self.process)
        numbers = defaultdict(list)
        for received in destination.received:
            body = received.json
            numbers[body["repository"]["full_name"]].append(body["number"])
        for repository, count in self.counts.items():
            assert [number for number, _ in groupby(numbers[repository])] == list(range(count))
