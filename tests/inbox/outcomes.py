"""Deliveries that end in each of the ways that removal tells apart."""

import base64
import os

from tests.support.instance import push


async def start_fussy(start, destination):
    """Its route finishes a push to main at once, and makes a dead letter of any other."""
    destination.answer = lambda received: 200 if received.json["ref"].endswith("main") else 400
    return await start(f"""
        [backup]
        enabled = false
        [routes.app]
        sources = ["github"]
        events = ["push"]
        url = "{destination.url}"
        max_attempts = 1
    """)


def incompressible(size):
    return b'{"noise":"%s"}' % base64.b64encode(os.urandom(size))


async def one_of_each(hookstead):
    ids = {
        "done": await hookstead.send(),
        "dead": await hookstead.send(push(ref="broken")),
        "unrouted": await hookstead.send(event="star"),
    }
    await hookstead.idle()
    await hookstead.post("/pause", route="app")
    return ids | {"waiting": await hookstead.send()}


async def left_of(hookstead, ids):
    stored = {one["id"] for one in await hookstead.items("/deliveries")}
    return {name for name, delivery_id in ids.items() if delivery_id in stored}
