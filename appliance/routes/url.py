"""Forwarding a delivery to a URL."""

import os
from email.utils import parsedate_to_datetime

import aiohttp
from aiohttp.http import HttpProcessingError

from appliance.model.clock import Clock
from appliance.model.task import Claim, Outcome, Verdict
from appliance.model.text import one_line
from appliance.routes.outgoing import Outgoing
from appliance.routes.posting import CONNECT_SECONDS, Answer, Poster


def open_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        # Each route has its own limit. Idle connections close before most servers would close them.
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=1.5),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS),
    )


class Forwarder:
    def __init__(self, url: str, outgoing: Outgoing, session: aiohttp.ClientSession, clock: Clock) -> None:
        assert session.connector
        self._poster = Poster(url, session.connector)
        self._outgoing = outgoing
        self._clock = clock

    async def __call__(self, claim: Claim) -> Outcome:
        headers, body = await self._outgoing.message(claim)
        try:
            response = await self._poster.post(headers, body)
        except aiohttp.ClientConnectorError as error:
            return Outcome("unreachable", f"cannot connect: {_cause(error)}")
        except aiohttp.ConnectionTimeoutError:
            return Outcome("unreachable", f"no connection within {CONNECT_SECONDS} s")
        except aiohttp.ClientConnectionError:
            return Outcome("overloaded", "the connection closed before the answer")
        except (aiohttp.ClientError, HttpProcessingError) as error:
            # Its text would hold the URL, and a URL may hold a token.
            return Outcome("failed", f"the answer is not HTTP ({type(error).__name__})")
        status, output = response.status, response.tail.decode(errors="replace") or None
        if 200 <= status < 300:
            return Outcome("done", None, status, output)
        reason = f"HTTP {status}" + (" (redirects are not followed)" if 300 <= status < 400 else "")
        return Outcome(_verdict(status), reason, status, output, self._retry_after(response))

    def _retry_after(self, response: Answer) -> float | None:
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
