"""Signed GitHub CI requests. Every body is different, and each changes the state of a run or job."""

import heapq
import hmac
import time
import uuid
from itertools import islice

import msgspec

from appliance.demo.payloads import World
from tests.support.instance import SECRET

_NOUNS = ("api", "billing", "search", "web", "mobile", "gateway", "ledger", "mailer", "reports", "identity")
_RUNS_A_SECOND = 0.2


def ci_events(repositories=200, seed=0, since=None):
    """Endless (kind, body) pairs, with many runs under way at once."""
    world = World(
        [f"{_NOUNS[n % len(_NOUNS)]}-service-{n}" for n in range(repositories)], seed, "acme-engineering"
    )
    now, coming = since or time.time() - 86400, []
    while True:
        now += world.random.expovariate(_RUNS_A_SECOND)
        for event in world.run_events(world.random.choice(world.repositories), now):
            heapq.heappush(coming, (event.at, world.new_id(), event))
        while coming and coming[0][0] < now:
            event = heapq.heappop(coming)[2]
            yield event.kind, msgspec.json.encode(event.document)


def github_headers(kind, body):
    return {
        "Host": "127.0.0.1",
        "User-Agent": "GitHub-Hookshot/8f4c2e1",
        "Accept": "*/*",
        "Content-Type": "application/json",
        "Content-Length": str(len(body)),
        "X-GitHub-Delivery": str(uuid.uuid4()),
        "X-GitHub-Event": kind,
        "X-GitHub-Hook-ID": "481516234",
        "X-GitHub-Hook-Installation-Target-ID": "9100200",
        "X-GitHub-Hook-Installation-Target-Type": "organization",
        "X-Hub-Signature": "sha1=" + hmac.digest(SECRET.encode(), body, "sha1").hex(),
        "X-Hub-Signature-256": "sha256=" + hmac.digest(SECRET.encode(), body, "sha256").hex(),
    }


def on_the_wire(headers, body, path="/hooks/github"):
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"POST {path} HTTP/1.1\r\n{lines}\r\n".encode() + body


def ci_requests(count, repositories=200, seed=0):
    events = islice(ci_events(repositories, seed), count)
    return [on_the_wire(github_headers(kind, body), body) for kind, body in events]
