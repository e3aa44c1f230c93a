"""Calling a provider's API with one credential, which goes to no other host."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar
from urllib.parse import quote

import aiohttp
import msgspec
from multidict import CIMultiDictProxy
from yarl import URL

from appliance import __version__
from appliance.model.clock import Clock
from appliance.model.documents import Unreadable, read_document
from appliance.model.errors import UserError
from appliance.model.text import one_line
from appliance.model.units import HOUR, MIB, MINUTE, spell_duration, spell_size

T = TypeVar("T")
Query = Mapping[str, str | int]

MAX_REPLY_BYTES = 32 * MIB
MAX_REDIRECTS = 3
PAGE_ITEMS = 100
WHOLE_PAGES = {"per_page": PAGE_ITEMS}


class ApiError(UserError):
    """A call gave no usable answer."""


class ApiDown(ApiError):
    """Nothing was wrong with the request: try it later. A write may have taken effect."""

    retry_after_seconds: float | None = None


class RateLimited(ApiDown):
    retry_after_seconds: float

    def __init__(self, host: str, seconds: float) -> None:
        super().__init__(f"the rate limit of {host} is spent for {spell_duration(seconds)}")
        self.retry_after_seconds = seconds


class ApiRefused(ApiError):
    """Repeating the request will not help: a bad credential, a missing permission, no such thing."""

    def __init__(self, message: str, status: int, body: bytes = b"") -> None:
        super().__init__(message)
        self.status = status
        self.body = body


def is_denied(error: ApiError) -> bool:
    return isinstance(error, ApiRefused) and error.status in (401, 403)


def is_out_of_reach(error: ApiError) -> bool:
    """The credential is good, but does not reach this thing; or the thing is gone."""
    return isinstance(error, ApiRefused) and error.status in (403, 404, 410)


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    headers: CIMultiDictProxy[str]
    body: bytes
    # The query that gives the next page. The rest of the link is not used, so it can lead nowhere else.
    next_query: Query | None

    @property
    def is_unchanged(self) -> bool:
        return self.status == 304

    @property
    def etag(self) -> str | None:
        return self.headers.get("ETag")

    def read(self, shape: type[T]) -> T:
        return read_json(self.body, shape)


def read_json(document: bytes | msgspec.Raw, shape: type[T]) -> T:
    try:
        found: T = read_document(bytes(document), _decoder(shape))  # type: ignore[arg-type]
    except Unreadable as error:
        raise ApiError(f"cannot read the API's answer: {error}; is api_url right?") from None
    return found


async def unless_gone(call: Awaitable[T]) -> T | None:
    """None for a thing that was deleted after it was listed."""
    try:
        return await call
    except ApiRefused as refused:
        if refused.status in (404, 410):
            return None
        raise


@cache
def _decoder(shape: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(shape)


def open_api_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(total=2 * MINUTE, sock_connect=10, sock_read=MINUTE),
        headers={"User-Agent": f"Hookstead/{__version__}"},
    )


# Gives the headers that carry a credential. It is told whether the last ones were turned down.
Credential = Callable[[bool], Awaitable[Mapping[str, str]]]


def fixed(headers: Mapping[str, str]) -> Credential:
    async def credential(renew: bool) -> Mapping[str, str]:
        return headers

    return credential


class ApiClient:
    def __init__(
        self, session: aiohttp.ClientSession, clock: Clock, url: str, credential: Credential
    ) -> None:
        self.url = URL(url.rstrip("/"))
        self._session = session
        self._clock = clock
        self._credential = credential
        self._limited_until = 0.0
        self._limits_in_a_row = 0
        self._scarce_until = 0.0

    def spare_the_rest(self) -> None:
        """For work that can wait: raise `RateLimited` while only the last tenth of the quota is left."""
        if (wait := self._scarce_until - self._clock.steady()) > 0:
            raise RateLimited(str(self.url.host), wait)

    async def get(self, path: str, shape: type[T], query: Query | None = None) -> T:
        return (await self.request("GET", path, query)).read(shape)

    async def pages(self, path: str, query: Query | None = None) -> AsyncIterator[Reply]:
        query = query or {}
        while query is not None:
            reply = await self.request("GET", path, query)
            yield reply
            query = reply.next_query

    async def all(self, path: str, shape: type[list[T]], query: Query | None = None) -> list[T]:
        """Every item of a short list."""
        pages = self.pages(path, {**WHOLE_PAGES, **(query or {})})
        return [item async for page in pages for item in page.read(shape)]

    async def request(
        self,
        method: str,
        path: str,
        query: Query | None = None,
        *,
        json: object = None,
        headers: Mapping[str, str] | None = None,
        etag: str | None = None,
    ) -> Reply:
        """A 2xx or 304 answer, or else `ApiDown`, `RateLimited` or `ApiRefused`. It never waits."""
        url = self.url.with_path(self.url.raw_path.rstrip("/") + quote(path, "/%:@"), encoded=True)
        url = url.with_query(query)
        own = {**(headers or {}), **({"If-None-Match": etag} if etag else {})}
        reply = await self._send_with_credential(method, url, own, json)
        for _ in range(MAX_REDIRECTS):
            if reply.status not in ((301, 302, 307, 308) if method == "GET" else (307, 308)):
                break
            url = url.join(URL(reply.headers.get("Location", "")))
            if url.origin() != self.url.origin():
                raise ApiRefused(f"{self.url.host} redirects to {url.origin()}; check api_url", reply.status)
            reply = await self._send_with_credential(method, url, own, json)
        if reply.status < 300 or reply.is_unchanged:
            return reply
        message = f"{self.url.host} answered {reply.status} to {method} {path}{_explanation(reply.body)}"
        if reply.status >= 500 or reply.status == 408:
            raise ApiDown(message)
        raise ApiRefused(message, reply.status, reply.body)

    async def _send_with_credential(
        self, method: str, url: URL, headers: Mapping[str, str], json: object
    ) -> Reply:
        if (wait := self._limited_until - self._clock.steady()) > 0:
            raise RateLimited(str(url.host), wait)
        proof = await self._credential(False)
        reply = await self._send(method, url, {**proof, **headers}, json)
        if reply.status == 401 and (renewed := await self._credential(True)) != proof:
            reply = await self._send(method, url, {**renewed, **headers}, json)
        self._obey_limits(reply)
        return reply

    async def _send(self, method: str, url: URL, headers: dict[str, str], json: object) -> Reply:
        data = None if json is None else msgspec.json.encode(json)
        if data:
            headers["Content-Type"] = "application/json"
        try:
            async with self._session.request(
                method, url, headers=headers, data=data, allow_redirects=False
            ) as response:
                body = bytearray()
                async for piece in response.content.iter_any():
                    body += piece
                    if len(body) > MAX_REPLY_BYTES:
                        raise ApiError(f"{url.host} answered with more than {spell_size(MAX_REPLY_BYTES)}")
                link = response.links.get("next") if "Link" in response.headers else None
                next_query = dict(URL(link["url"]).query) if link else None
                return Reply(response.status, response.headers, bytes(body), next_query)
        except (aiohttp.ClientError, TimeoutError) as error:
            cause = one_line(str(error)) or "it took too long"
            raise ApiDown(f"no answer from {url.host}: {cause}") from None

    def _obey_limits(self, reply: Reply) -> None:
        """Note how long this credential must rest, and raise if the request was turned away for that."""
        wait = _number(reply.headers.get("Retry-After"))
        left, limit, reset = (
            _number(reply.headers.get(f"X-RateLimit-{name}")) for name in ("Remaining", "Limit", "Reset")
        )
        if left is not None and reset:
            until_reset = min(reset - self._clock.now(), HOUR)
            if left < (limit or 0) // 10:
                self._scarce_until = self._clock.steady() + until_reset
            if left == 0 and wait is None:
                wait = until_reset
        is_limited = reply.status == 429 or (
            reply.status == 403 and (wait is not None or b"rate limit" in reply.body.lower())
        )
        if is_limited and wait is None:
            wait = MINUTE * 2 ** min(self._limits_in_a_row, 6)
        self._limits_in_a_row = self._limits_in_a_row + 1 if is_limited else 0
        if wait is not None:
            wait = min(max(wait, 1), HOUR)
            self._limited_until = self._clock.steady() + wait
            if is_limited:
                raise RateLimited(str(self.url.host), wait)


def _number(header: str | None) -> float | None:
    return float(header) if header and header.isascii() and header.replace(".", "", 1).isdigit() else None


def _explanation(body: bytes) -> str:
    try:
        answer = msgspec.json.decode(body, type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return ""
    told = answer.get("message") or answer.get("error")
    told = told.get("message") if isinstance(told, dict) else told
    return f": {one_line(str(told), 200)}" if told else ""
