"""The code index: a real tree, fetched from the real git through a real process.

With $HOOKSTEAD_MODELS_PYTHON it goes on to real embeddings, which takes a few minutes more.
"""

import asyncio
import shutil
import statistics
import time
from functools import partial

from appliance.model.clock import Clock
from tests.bench.contenders import fetch
from tests.bench.measuring import RATE, report_senders_during
from tests.bench.relevance import QUERIES, SITE_PACKAGES, mean_ndcg
from tests.bench.report import figure, percentile
from tests.bench.traffic import ci_requests
from tests.support import small_models
from tests.support.code_host import CodeHost, WorkTree, send_to
from tests.support.process import Process

PACKAGES = (
    "acme", "aiohttp", "cyclopts", "dulwich", "jinja2", "jwt", "nats", "prometheus_client", "rich",
    "structlog", "tomlkit", "urllib3",
)  # fmt: skip
INDEX = '[index]\nresources = ["acme/*"]\n'
EDITED = "aiohttp/helpers.py"


def copy_packages(folder):
    """Gives the number of lines."""
    lines = 0
    for file in (file for package in PACKAGES for file in (SITE_PACKAGES / package).rglob("*.py")):
        copy = folder / file.relative_to(SITE_PACKAGES)
        copy.parent.mkdir(parents=True, exist_ok=True)
        lines += shutil.copyfile(file, copy).read_bytes().count(b"\n")
    return lines


async def run(scratch):
    async with CodeHost(Clock()) as hub:
        process = await Process(scratch / "data", hub.source() + INDEX).start()
        try:
            await measure(process, hub, scratch / "tree")
        finally:
            await process.kill()


async def measure(process, hub, folder):
    async def get(path, **query):
        return await fetch(f"{process.admin}/api/v1{path}", headers=process.authorization, params=query)

    async def search(query):
        found = await get("/code/search", q=query, limit=10)
        assert not found["note"], found["note"]
        return found["items"]

    async def seconds_until(is_ready, gap=0.02):
        began = time.perf_counter()
        async with asyncio.timeout(1800):
            while not any(map(is_ready, (await get("/code/repositories"))["items"])):
                assert not (dead := (await get("/tasks", state="dead", route="index"))["items"]), dead
                await asyncio.sleep(gap)
        return time.perf_counter() - began

    async def seconds_to_index(push):
        head, began = tree.git("rev-parse", "HEAD").strip(), time.perf_counter()
        await send_to(process, push, "push")
        await seconds_until(lambda repository: repository["commit"] == head)
        return time.perf_counter() - began

    async def report_queries(how, **target):
        took = []
        for query in [*QUERIES["held_out"]] * 3:
            began = time.perf_counter()
            await search(query)
            took.append((time.perf_counter() - began) * 1000)
        figure(f"Query through the API {how}, median", statistics.median(took), "ms", **target)
        figure(f"Query through the API {how}, p95", percentile(took, 0.95), "ms", **target)
        for name, queries in QUERIES.items():
            title = f"NDCG@10 {how}, {len(queries)} model-labelled {name.replace('_', '-')} queries"
            figure(title, await mean_ndcg(search, queries))

    await fetch(f"{process.admin}/api/v1/schedule/index/run", "POST", headers=process.authorization)
    tree = WorkTree(hub, folder)
    figure("Lines in the tree", copy_packages(folder), at_least=200_000)
    figure("From a push to a searchable index", await seconds_to_index(tree.commit({})), "s", under=15)
    await report_queries("by words", under=20)
    figure("Size of the index", (process.folder.path / "index.db").stat().st_size / 1e6, "MB")
    changes = []
    for number in range(5):
        edited = (folder / EDITED).read_text() + f"\n\ndef added_{number}():\n    pass\n"
        changes.append(await seconds_to_index(tree.commit({EDITED: edited})))
    figure("From a one-file push to a searchable index, median", statistics.median(changes), "s", under=1)

    def edit_every_file():
        files = {str(file.relative_to(folder)): file for file in folder.rglob("*.py")}
        return tree.commit({name: file.read_text() + "\n" for name, file in files.items()})

    indexing = partial(seconds_to_index, edit_every_file())
    await report_senders_during(process, "Indexing every file again", indexing, ci_requests(RATE * 30))

    if not small_models.PYTHON:
        print("Set HOOKSTEAD_MODELS_PYTHON for the figures with embeddings; see docs/reviews.md.")
        return
    async with small_models.embeddings_server() as url:
        process.configure(f'{hub.source()}{INDEX}[model]\nurl = "{url}"\nembeddings = "all-MiniLM-L6-v2"')
        took = await seconds_until(lambda repository: repository["vectors"] == repository["chunks"], gap=1)
        figure("Making vectors with all-MiniLM-L6-v2 on one thread", took, "s")
        await report_queries("with embeddings")
