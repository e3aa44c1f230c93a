"""POSTing many bodies to one URL.

It uses aiohttp's connection pool, writer and parser, but not its session: cookies, redirects and
request objects are of no use to a forward, and would double its cost.
"""

import asyncio
from contextlib import suppress
from typing import NamedTuple

import aiohttp
from aiohttp.http import HttpProcessingError, StreamWriter
from multidict import CIMultiDict, CIMultiDictProxy
from yarl import URL

from appliance.model.units import KIB, MIB

KEPT_BYTES = 4 * KIB
MOST_READ_BYTES = MIB
CONNECT_SECONDS = 10

_TIMEOUT = aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS)


class Answer(NamedTuple):
    status: int
    headers: CIMultiDictProxy[str]
    # The end of the body.
    tail: bytes


class Poster:
    def __init__(self, url: str, connector: aiohttp.BaseConnector) -> None:
        self._connector = connector
        self._loop = asyncio.get_running_loop()
        # Never sent. It tells the pool where to connect, and spells Host and any credentials in the URL.
        self._model = aiohttp.ClientRequest("POST", URL(url), loop=self._loop)
        self._request_line = f"POST {self._model.url.raw_path_qs} HTTP/1.1"
        self._own_headers = {
            name: self._model.headers[name]
            for name in ("Host", "Authorization")
            if name in self._model.headers
        }

    async def post(self, headers: CIMultiDict[str], body: bytes) -> Answer:
        """Raises `aiohttp.ClientError`, or `HttpProcessingError` for an answer that is not HTTP."""
        headers.update(self._own_headers)
        headers["Content-Length"] = str(len(body))
        connection = await self._connector.connect(self._model, [], _TIMEOUT)
        protocol, transport = connection.protocol, connection.transport
        is_reusable = False
        try:
            if protocol is None or transport is None:
                raise aiohttp.ServerDisconnectedError
            protocol.set_response_params(read_until_eof=True, auto_decompress=False)
            writer = StreamWriter(protocol, self._loop)
            await writer.write_headers(self._request_line, headers)
            # Not drained: a server may answer before it has read everything.
            await writer.write(body, drain=False)
            writer.send_headers()
            message, content = await protocol.read()
            while message.code < 200:
                message, content = await protocol.read()
            tail = await _end_of(content)
            is_reusable = content.is_eof() and not transport.get_write_buffer_size()
            return Answer(message.code, message.headers, tail)
        finally:
            if protocol is not None and not is_reusable:
                protocol.abort()
                protocol.force_close()
            connection.release()


async def _end_of(content: aiohttp.StreamReader) -> bytes:
    tail = b""
    # The status has been given, so an answer that breaks off or is endless changes nothing.
    with suppress(aiohttp.ClientError, HttpProcessingError):
        while not content.at_eof() and content.total_bytes <= MOST_READ_BYTES:
            tail = (tail + await content.readany())[-KEPT_BYTES:]
    return tail
