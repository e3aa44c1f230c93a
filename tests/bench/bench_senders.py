"""Accepting from each kind of sender, with its own signature: small bodies at full load, and large ones."""

import json
import statistics
import time

from multidict import CIMultiDict

from appliance.config.edit import new_secret
from appliance.config.load import load_settings
from appliance.providers.registry import PROVIDERS
from tests.bench.contenders import EVERYTHING, serving
from tests.bench.load import send_all
from tests.bench.report import figure
from tests.bench.traffic import on_the_wire
from tests.support.process import Process

_OPTIONS = {"hmac": 'header = "X-Signature"\n'}


def requests_from(name, provider, count, padding_bytes):
    """The sender's built-in sample, padded with varied JSON."""
    padding = [{"n": n, "note": f"{n * 7919:x} and so on"} for n in range(padding_bytes // 42)]
    ending = b', "padding": ' + json.dumps(padding).encode() + b"}"
    for _ in range(count):
        sample = provider.sample(None, None, time.time())
        body = sample.body.rstrip()[:-1] + ending
        headers = sample.headers | provider.sign(CIMultiDict(sample.headers), body, time.time())
        yield on_the_wire(headers | {"Host": "x", "Content-Length": len(body)}, body, f"/hooks/{name}")


async def run(scratch):
    settings = "".join(
        f'[sources.{name}]\nprovider = "{name}"\nsecret = "{new_secret(name)}"\n{_OPTIONS.get(name, "")}'
        for name in PROVIDERS
    )
    process = Process(scratch / "data", settings)
    async with serving(process, paused=EVERYTHING) as contender:
        for name, source in load_settings(process.folder.settings_file).sources.items():
            stored_before, _ = await contender.counts()
            small = await send_all(contender.url, list(requests_from(name, source.sender(), 10_000, 2000)))
            large = list(requests_from(name, source.sender(), 5, 20_000_000))
            large = await send_all(contender.url, large, connections=1)
            assert (await contender.counts())[0] - stored_before == 10_005, (small.statuses, large.statuses)
            figure(f"{name}: bodies of 2 KB", small.accepted / (small.ended - small.began), "/s")
            figure(f"{name}: one body of 20 MB", statistics.median(large.seconds) * 1000, "ms")
