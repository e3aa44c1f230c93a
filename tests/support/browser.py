"""A browser with no script, for the console's pages: it keeps cookies, and sends forms with their token."""

import re
from dataclasses import dataclass
from html import unescape

import aiohttp

from appliance.access.accounts import Accounts


@dataclass
class Seen:
    status: int
    html: str
    url: object
    headers: object

    @property
    def text(self):
        return " ".join(unescape(re.sub(r"<[^>]*>", " ", self.html)).split())

    @property
    def secret(self):
        return unescape(re.search(r'<code id="secret">(.*?)</code>', self.html)[1])


class Browser:
    def __init__(self, hookstead):
        self.hookstead = hookstead
        self.csrf = ""
        self.http = aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True))

    async def request(self, method, path, **options):
        async with self.http.request(method, self.hookstead.urls.admin + path, **options) as response:
            seen = Seen(response.status, await response.text(), response.url, response.headers)
        if found := re.search(r'name="csrf" value="(\w+)"', seen.html):
            self.csrf = found[1]
        return seen

    async def get(self, path, **query):
        return await self.request("GET", path, params=query)

    async def post(self, path, **fields):
        pairs = [
            (key, one) for key, value in fields.items() for one in (value if type(value) is list else [value])
        ]
        return await self.request("POST", path, data=[("csrf", self.csrf), *pairs])

    async def sign_in(self, name=None, **access):
        """As `admin`, or as a user who is first added with this `role` and `workspace`."""
        if access:
            await self.hookstead.post("/users", name=name, **access)
        seen = await self.get(await self.hookstead.core.parts[Accounts].sign_in_link(name))
        assert seen.status == 200, seen.text
        return self


async def close_code(stream):
    async for _ in stream:
        pass
    return stream.close_code
