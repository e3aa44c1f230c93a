"""A whole Hookstead inside the test's own event loop, on real sockets and a real database."""

import asyncio
import inspect
import json
from contextlib import AsyncExitStack
from textwrap import dedent

import aiohttp
from multidict import CIMultiDict

from appliance.app import running
from appliance.config.folder import DataFolder
from appliance.model.task import Queue

SECRET = "correct horse battery staple"
LISTENERS = '[server]\nlisten = "127.0.0.1:0"\nadmin_listen = "127.0.0.1:0"\n'
GITHUB = f'[sources.github]\nprovider = "github"\nsecret = "{SECRET}"\n'


def settings_text(extra=""):
    """Free ports and a `github` source, unless `extra` brings its own. Bare keys go under [server]."""
    extra = dedent(extra)
    return f"{LISTENERS}{extra}\n{'' if '[sources.github]' in extra else GITHUB}"


def push(number=0, repository="acme/site", ref="refs/heads/main", **more):
    identity = sum(repository.encode()) * 1000 + len(repository)
    return {"number": number, "ref": ref, "repository": {"id": identity, "full_name": repository}, **more}


class Instance:
    def __init__(self, path, clock):
        self.folder = DataFolder.find(path)
        self.clock = clock
        self._stack = AsyncExitStack()
        self._committed = asyncio.Event()

    async def start(self, settings=None):
        self.folder.create()
        if settings is not None:
            self.folder.settings_file.write_text(settings_text(settings))
        self.core, self.urls = await self._stack.enter_async_context(running(self.folder, self.clock))
        self.core.store.writer.before_commit.append(lambda txn: txn.after_commit.append(self._committed.set))
        self.http = await self._stack.enter_async_context(aiohttp.ClientSession())
        self.token = self.folder.admin_token.read_text().strip()
        return self

    async def stop(self):
        await self._stack.aclose()

    async def restart(self, settings=None):
        await self.stop()
        await self.start(settings)

    async def reconfigure(self, settings):
        self.folder.settings_file.write_text(settings_text(settings))
        await self.post("/settings/reload")

    def signed(self, body=None, event="push", source="github", headers=None):
        """The headers and bytes of a request as the source's sender would make it."""
        content = body if isinstance(body, bytes) else json.dumps(push() if body is None else body).encode()
        provider = self.core.current.settings.sources[source].sender()
        sample = provider.sample(event, content, self.clock.now())
        unsigned = CIMultiDict(sample.headers)
        unsigned.update(headers or {})
        return {**unsigned, **provider.sign(unsigned, sample.body, self.clock.now())}, sample.body

    async def post_hook(self, headers, body, source="github"):
        async with self.http.post(
            f"{self.urls.public}/hooks/{source}", data=body, headers=headers
        ) as response:
            await response.read()
            return response

    async def send(self, body=None, event="push", source="github", headers=None):
        """Send a webhook that must be accepted, and give the delivery's id."""
        response = await self.post_hook(*self.signed(body, event, source, headers), source)
        assert response.status in (200, 202), await response.text()
        return (await response.json()).get("id")

    async def call(self, method, path, token=None, **options):
        headers = {"Authorization": f"Bearer {token or self.token}"}
        url = self.urls.admin + (path if path == "/metrics" else f"/api/v1{path}")
        async with self.http.request(method, url, headers=headers, **options) as response:
            self.last_body = await response.read()
            return response

    async def get(self, path, **query):
        response = await self.call("GET", path, params=query)
        assert response.status == 200, await response.text()
        return await response.json()

    async def post(self, path, **body):
        response = await self.call("POST", path, json=body)
        assert response.status == 200, await response.text()
        return await response.json()

    async def items(self, path, **query):
        return (await self.get(path, **{"limit": 1000, **query}))["items"]

    async def metrics(self):
        text = await (await self.call("GET", "/metrics")).text()
        lines = (line.rpartition(" ") for line in text.splitlines() if not line.startswith("#"))
        return {name.removeprefix("hookstead_"): float(value) for name, _, value in lines}

    async def sql(self, statement, *values):
        return await self.core.store.read(lambda db: db.execute(statement, values).fetchall())

    async def until(self, check):
        """Try a check, plain or async, after every commit until it gives something true."""
        async with asyncio.timeout(20):
            while True:
                self._committed.clear()
                found = check()
                if found := (await found if inspect.isawaitable(found) else found):
                    return found
                await self._committed.wait()

    async def until_tasks(self, count, **query):
        async def enough():
            found = await self.items("/tasks", **query)
            return found if len(found) >= count else None

        return await self.until(enough)

    async def idle(self):
        """Wait until no task is running or due. Only then is it safe to advance the clock far."""

        async def nothing_to_do():
            busy = await self.sql(
                """SELECT DISTINCT workspace, route, state FROM tasks
                WHERE state = 'leased' OR (state = 'queued' AND due_at <= ?)""",
                self.clock.steady(),
            )
            return not self._committed.is_set() and not any(
                state == "leased" or self.core.workers.could_claim(Queue(workspace, route))
                for workspace, route, state in busy
            )

        await self.until(nothing_to_do)

    async def pass_time(self, seconds, step=None):
        """Advance the clock, letting the workers catch up before and after each step."""
        await self.idle()
        while seconds > 0:
            self.clock.advance(min(step or seconds, seconds))
            seconds -= step or seconds
            await self.idle()
