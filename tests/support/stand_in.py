"""What the loopback stand-ins for providers' APIs share."""

import hashlib
import inspect
from collections import deque
from datetime import UTC, datetime
from typing import NamedTuple

import aiohttp
import msgspec
from aiohttp import web

from tests.support.instance import SECRET


class Call(NamedTuple):
    method: str
    path: str
    query: dict
    status: int
    at: float


def iso(seconds):
    return datetime.fromtimestamp(int(seconds), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def epoch(text):
    return datetime.fromisoformat(text).timestamp()


def answer(value, status=200, headers=None):
    body = msgspec.json.encode(value)
    return web.Response(body=body, status=status, headers=headers, content_type="application/json")


class Refuse(Exception):
    def __init__(self, status, message="", headers=None):
        self.response = answer({"message": message}, status, headers)


class StandIn:
    """Use as `async with`. A subclass gives `routes` and `admit`."""

    def __init__(self, clock):
        self.clock = clock
        self.calls = deque(maxlen=200_000)
        # Given each request first, plain or async. A response that it gives is the answer.
        self.interfere = lambda request: None

    def routes(self):
        """(method, path, handler) triples. A handler, plain or async, gives a response or a JSON value."""
        return []

    def admit(self, request):
        """Raise `Refuse` unless the credential and the rate limit allow it. Gives headers for the answer."""
        return {}

    def source_table(self, provider, token):
        keys = {"provider": provider, "secret": SECRET, "api_url": self.url, "token": token}
        return f"[sources.{provider}]\n" + "".join(f'{key} = "{value}"\n' for key, value in keys.items())

    def called(self, method, ending=""):
        return [call for call in self.calls if call.method == method and call.path.endswith(ending)]

    async def __aenter__(self):
        app = web.Application(middlewares=[self._serve], client_max_size=2**25)
        for method, path, handler in self.routes():
            app.router.add_route(method, path, _as_handler(handler))
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.http = aiohttp.ClientSession()
        return self

    async def __aexit__(self, *error):
        await self.http.close()
        await self._runner.cleanup()

    async def post_hook(self, url, headers, body):
        """The status that a receiver answers with, or None if it cannot be reached."""
        if url is None:
            return None
        try:
            async with self.http.post(url, data=body, headers=headers) as response:
                return response.status
        except aiohttp.ClientError:
            return None

    @web.middleware
    async def _serve(self, request, handler):
        try:
            if (response := await _settled(self.interfere(request))) is None:
                headers = self.admit(request)
                response = await handler(request)
                response.headers.update(headers)
        except Refuse as refused:
            response = refused.response
        except web.HTTPNotFound:
            response = answer({"message": "Not Found"}, 404)
        if request.method == "GET" and response.status == 200 and getattr(response, "body", None):
            etag = response.headers["ETag"] = f'W/"{hashlib.sha1(response.body).hexdigest()}"'
            if request.headers.get("If-None-Match") == etag:
                response = web.Response(status=304, headers={"ETag": etag})
        call = Call(request.method, request.path, dict(request.query), response.status, self.clock.now())
        self.calls.append(call)
        return response


def paged(request, items, wrap=lambda page: page, default=30, most=100):
    """One numbered page of a list, with a Link to the next."""
    size = min(int(request.query.get("per_page", default)), most)
    page = int(request.query.get("page", 1))
    headers = link_to(request, page=page + 1) if page * size < len(items) else None
    return answer(wrap(items[(page - 1) * size : page * size]), headers=headers)


def link_to(request, **query):
    return {"Link": f'<{request.url.update_query(query)}>; rel="next"'}


def _as_handler(handler):
    async def handle(request):
        result = await _settled(handler(request))
        return result if isinstance(result, web.StreamResponse) else answer(result)

    return handle


async def _settled(result):
    return await result if inspect.isawaitable(result) else result
