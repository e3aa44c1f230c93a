"""The console's pages over a million deliveries, a search through their bodies, and one body of 25 MB."""

import json
import re
import time
from html import unescape

import aiohttp
import apsw

from appliance.console.frame import NAVIGATION, SETTINGS_TABS
from tests.bench.filling import fill
from tests.bench.report import figure, median_milliseconds
from tests.support import chromium
from tests.support.process import Process

DELIVERIES, WAITING, DEAD = 1_000_000, 100_000, 20_000
SETTINGS = """
[workspaces.default]
[workspaces.part]
resources = ["*/s*"]
[routes.app]
workspace = "default"
sources = ["github"]
pull = true
"""
FILTERED = [
    "/tasks", "/tasks?state=dead", "/tasks?state=ignored", "/refusals", "/deliveries?status=failed",
    "/deliveries?status=ignored", "/deliveries?resource=no/such", "/deliveries?workspace=part",
    "/?workspace=part", "/settings/sources/github", "/settings/routes/app",
    "/settings/route-trial?sources=github&when=repository.private",
]  # fmt: skip


async def run(scratch):
    hookstead = Process(scratch / "data", SETTINGS)
    await fill(hookstead.folder, DELIVERIES, waiting=WAITING)
    with apsw.Connection(str(hookstead.folder.database)) as db:
        db.execute(
            """UPDATE tasks SET state = 'dead', reason = 'HTTP ' || (400 + id % 7)
            WHERE id IN (SELECT id FROM tasks LIMIT ?)""",
            (DEAD,),
        )
    db.close()
    await hookstead.start()
    try:
        await measure(hookstead, scratch)
    finally:
        await hookstead.kill()


async def sign_in_link(hookstead):
    return json.loads((await hookstead.cli("user", "link", "--json"))[1])["url"]


async def measure(hookstead, scratch):
    async with aiohttp.ClientSession(
        cookie_jar=aiohttp.CookieJar(unsafe=True), raise_for_status=True
    ) as http:

        async def get(path):
            async with http.get(path if path.startswith("http") else hookstead.admin + path) as response:
                return await response.text()

        link, began = await sign_in_link(hookstead), time.perf_counter()
        await get(link)
        figure("The first page after a start, which loads Jinja2", (time.perf_counter() - began) * 1000, "ms")
        for path in ("/", "/?workspace=part"):
            while "still counting" in await get(path):
                pass
        figure("Counting a day's traffic for two charts, in the background", time.perf_counter() - began, "s")

        dead = json.loads(await get("/api/v1/tasks?state=dead&limit=1"))["items"][0]
        places = [place.path for group in (*NAVIGATION.values(), SETTINGS_TABS) for place in group]
        paths = [*places, *FILTERED, f"/deliveries/{dead['delivery_id']}", f"/tasks/{dead['id']}"]
        took = {path: await median_milliseconds(lambda path=path: get(path)) for path in paths}
        print(f"{len(paths)} pages, with {DELIVERIES:,} deliveries, {WAITING:,} waiting and {DEAD:,} dead:")
        for path in dict.fromkeys(["/", "/deliveries", *sorted(took, key=took.get, reverse=True)[:6]]):
            figure(f"  {path}", took[path], "ms", under=100)

        for name, text in (("a common word", "failure"), ("a word that is nowhere", "zzzzqq")):
            took = await median_milliseconds(lambda text=text: get(f"/deliveries?q={text}"), rounds=3)
            figure(f"Body search for {name}: the first answer", took, "ms", under=1000)
        onward = unescape(re.search(r'rel="next" href="(.*?)"', await get("/deliveries?q=zzzzqq"))[1])
        figure("  and the next", await median_milliseconds(lambda: get(onward), rounds=3), "ms", under=1000)

        large = scratch / "large.json"
        large.write_text(json.dumps({"commits": [{"id": n, "message": "é" * 10} for n in range(275_000)]}))
        page = (
            "/deliveries/"
            + re.search(r"delivery (\d+)", (await hookstead.cli("send", "github", large))[1])[1]
        )
        figure(
            f"The page of a {large.stat().st_size / 1e6:.0f} MB body",
            await median_milliseconds(lambda: get(page)),
            "ms",
            under=100,
        )
    if chromium.PROGRAM:
        await in_browser(hookstead, page)


async def in_browser(hookstead, path):
    async with chromium.tab() as page:
        await page.goto(await sign_in_link(hookstead))
        await page.add_init_script(
            """window.stalls = [0];
            new PerformanceObserver((seen) => stalls.push(...seen.getEntries().map((one) => one.duration)))
                .observe({type: "long-animation-frame", buffered: true})"""
        )
        began = time.perf_counter()
        await page.goto(hookstead.admin + path)
        await page.evaluate("new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)))")
        figure("  loaded and drawn in Chromium", (time.perf_counter() - began) * 1000, "ms")
        await page.wait_for_timeout(300)
        figure("  its longest frame, counted from 50 ms", await page.evaluate("Math.max(...stalls)"), "ms")
