"""Forwarding a delivery to a URL."""

import os
from email.utils import parsedate_to_datetime

import aiohttp
from yarl import URL

from appliance.model.clock import Clock
from appliance.model.task import Claim, Outcome, Verdict
from appliance.model.text import one_line
from appliance.model.units import KIB, MIB
from appliance.routes.outgoing import Outgoing

KEPT_BYTES = 4 * KIB
MOST_READ_BYTES = MIB
CONNECT_SECONDS = 10


def open_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        # Each route has its own limit. Idle connections close before most servers would close them.
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=1.5),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS),
        skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
    )


class Forwarder:
    def __init__(self, url: str, outgoing: Outgoing, session: aiohttp.ClientSession, clock: Clock) -> None:
        self._url = URL(url)
        self._outgoing = outgoing
        self._session = session
        self._clock = clock

    async def __call__(self, claim: Claim) -> Outcome:
        headers, body = await self._outgoing.message(claim)
        try:
            async with self._session.post(
                self._url, data=body, headers=headers, allow_redirects=False
            ) as response:
                output = await _end_of(response)
        except aiohttp.ClientConnectorError as error:
            return Outcome("unreachable", f"cannot connect: {_cause(error)}")
        except aiohttp.ConnectionTimeoutError:
            return Outcome("unreachable", f"no connection within {CONNECT_SECONDS} s")
        except aiohttp.ClientConnectionError:
            return Outcome("overloaded", "the connection closed before the answer")
        except aiohttp.ClientError as error:
            # Its text would hold the URL, and a URL may hold a token.
            return Outcome("failed", f"the answer is not HTTP ({type(error).__name__})")
        status = response.status
        if 200 <= status < 300:
            return Outcome("done", None, status, output)
        reason = f"HTTP {status}" + (" (redirects are not followed)" if 300 <= status < 400 else "")
        return Outcome(_verdict(status), reason, status, output, self._retry_after(response))

    def _retry_after(self, response: aiohttp.ClientResponse) -> float | None:
        written = response.headers.get("Retry-After", "").strip()
        try:
            if written.isdigit():
                return float(written)
            return parsedate_to_datetime(written).timestamp() - self._clock.now()
        except (ValueError, OverflowError):
            return None


def _verdict(status: int) -> Verdict:
    return "overloaded" if status in (429, 502, 503, 504) or 520 <= status <= 529 else "failed"


def _cause(error: aiohttp.ClientConnectorError) -> str:
    if type(error) is aiohttp.ClientConnectorError and error.errno:
        return os.strerror(error.errno)
    return one_line(str(error.os_error))


async def _end_of(response: aiohttp.ClientResponse) -> str | None:
    tail = b""
    # The status has been given, so an answer that breaks off or never ends changes nothing.
    try:
        while response.content.total_bytes <= MOST_READ_BYTES and (chunk := await response.content.readany()):
            tail = (tail + chunk)[-KEPT_BYTES:]
    except aiohttp.ClientError:
        pass
    return tail.decode(errors="replace") or None
