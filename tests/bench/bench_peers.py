"""Hookstead beside its peers: the same requests, in turns, with the median of several rounds."""

import os
import statistics
from collections import defaultdict

from tests.bench.contenders import bullmq, debian_webhook, hookstead, install_peers, plain_aiohttp
from tests.bench.load import Sink
from tests.bench.measuring import WARM_UP, measure
from tests.bench.report import figure
from tests.bench.traffic import ci_requests

ROUNDS = int(os.environ.get("ROUNDS", 5))
REQUESTS = 40_000
# Rates that the BullMQ stack keeps up with, workers and all.
OFFERED_RATES = (1000, 2500)


async def run(scratch):
    install_peers()
    spread, single = ci_requests(WARM_UP + REQUESTS), ci_requests(WARM_UP + REQUESTS, repositories=1)
    figure("Mean request, with its headers", statistics.mean(map(len, spread)) / 1000, "KB")
    rounds = defaultdict(list)
    async with Sink() as sink:
        for number in range(ROUNDS):
            turns = list(_turns(scratch, spread, single, sink.url))
            for name, starting, requests, options in turns[:: -1 if number % 2 else 1]:
                measured = await measure(starting, requests, **options)
                rounds[name].append(measured.p99_milliseconds if "rate" in options else measured.rate)
    for (scenario, who), values in rounds.items():
        spread_words = (
            f"{min(values):,.1f} to {max(values):,.1f}"
            if "p99" in scenario
            else f"{min(values):,.0f} to {max(values):,.0f}"
        )
        figure(
            f"{scenario}: {who} ({spread_words})",
            statistics.median(values),
            "ms" if "p99" in scenario else "/s",
        )
    print()
    _compare({name: statistics.median(values) for name, values in rounds.items()})


def _turns(scratch, spread, single, sink_url):
    for scenario, set_up, options in (
        ("accepted", {}, {}),
        ("applied", {"works": True}, {"works": True}),
        ("forwarded", {"works": True, "forward_to": sink_url}, {"works": True}),
        *((f"p99 at {rate:,}", {"works": True}, {"works": True, "rate": rate}) for rate in OFFERED_RATES),
        ("new connections", {}, {"reuse": False}),
    ):
        yield (scenario, "Hookstead"), hookstead(scratch, **set_up), spread, options
        yield (scenario, "BullMQ"), bullmq(scratch, **set_up), spread, options
        if scenario in ("accepted", "applied"):
            yield (scenario, "Hookstead, one repository"), hookstead(scratch, **set_up), single, options
    only_forwarding = hookstead(scratch, True, sink_url, paused={"route": "activity"})
    yield ("forwarded", "Hookstead, no CI state"), only_forwarding, spread, {"works": True}
    yield ("accepted", "aiohttp + aiosqlite"), plain_aiohttp(scratch), spread, {}
    yield ("answered", "Debian's webhook"), debian_webhook(scratch), spread, {}
    yield ("answered", "aiohttp, signatures only"), plain_aiohttp(scratch, stores=False), spread, {}


def _compare(medians):
    def times(scenario, other, ours="Hookstead", **target):
        ratio = medians[scenario, ours] / medians[scenario, other]
        figure(f"{scenario}: {ours} against {other}", ratio, "x", **target)

    times("accepted", "BullMQ", at_least=2)
    times("applied", "BullMQ", at_least=2)
    times("forwarded", "BullMQ", at_least=1.5)
    times("forwarded", "BullMQ", "Hookstead, no CI state")
    for rate in OFFERED_RATES:
        times(f"p99 at {rate:,}", "BullMQ", under=0.5)
    times("new connections", "BullMQ", at_least=1.5)
    for scenario in ("accepted", "applied"):
        times(scenario, "Hookstead", "Hookstead, one repository", at_least=0.7)
    times("accepted", "aiohttp + aiosqlite", at_least=4)
