"""POSTing many bodies to one URL.

It uses aiohttp's connection pool, writer and parser, but not its session: cookies, redirects and
request objects are of no use to a forward, and would double its cost.
"""

import asyncio
from base64 import b64encode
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
        target = URL(url)
        # Never sent. It tells the pool where to connect, and spells Host.
        self._model = aiohttp.ClientRequest("POST", target.with_user(None), loop=self._loop)
        self._request_line = f"POST {self._model.url.raw_path_qs} HTTP/1.1"
        self._own_headers = {"Host": self._model.headers["Host"]}
        if target.user or target.password:
            # aiohttp would raise on any character beyond Latin-1.
            credentials = f"{target.user or ''}:{target.password or ''}".encode()
            self._own_headers["Authorization"] = f"Basic {b64encode(credentials).decode()}"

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
    # The status is given, so an answer that breaks off, is endless or outlasts its time changes nothing.
    with suppress(aiohttp.ClientError, HttpProcessingError, asyncio.CancelledError):
        while not content.at_eof() and content.total_bytes <= MOST_READ_BYTES:
            tail = (tail + await content.readany())[-KEPT_BYTES:]
    return tail
