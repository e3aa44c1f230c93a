"""Whichever way a request takes through the listener, it is answered once, in order, and stored whole."""

import asyncio
import json
import re

import pytest
from yarl import URL

from tests.support.instance import push


@pytest.fixture
async def wire(start):
    hookstead = await start()
    reader, writer = await asyncio.open_connection("127.0.0.1", URL(hookstead.urls.public).port)

    class Wire:
        write = staticmethod(writer.write)
        rest = staticmethod(reader.read)

        def request(self, number, **more):
            headers, body = hookstead.signed(push(number))
            headers |= {"Host": "x", "Content-Length": len(body), **more}
            lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
            return f"POST /hooks/github HTTP/1.1\r\n{lines}\r\n".encode(errors="surrogateescape") + body

        async def stored_number(self):
            head = await reader.readuntil(b"\r\n\r\n")
            answer = json.loads(await reader.readexactly(int(re.search(rb"Length: (\d+)", head)[1])))
            if "id" not in answer:
                return f"HTTP {head.split()[1].decode()}"
            await hookstead.call("GET", f"/deliveries/{answer['id']}/body")
            return json.loads(hookstead.last_body)["number"]

        async def let_the_server_read(self):
            await hookstead.get("/refusals")

    yield Wire()
    writer.close()


@pytest.mark.parametrize("piece_bytes", [7, 100, 391, 500, 10_000])
async def test_pipelined_requests_cut_anywhere(wire, piece_bytes):
    stream = b"".join(wire.request(number) for number in range(3))
    for start in range(0, len(stream), piece_bytes):
        wire.write(stream[start : start + piece_bytes])
        await wire.let_the_server_read()
    assert [await wire.stored_number() for _ in range(3)] == [0, 1, 2]


async def test_a_request_that_comes_while_another_is_being_stored(wire):
    wire.write(wire.request(0))
    for _ in range(4):
        await asyncio.sleep(0)
    wire.write(wire.request(1))
    assert [await wire.stored_number() for _ in range(2)] == [0, 1]


async def test_a_connection_goes_on_after_a_refusal(wire):
    answers = []
    for request in (wire.request(0), wire.request(1, **{"X-Hub-Signature-256": "no"}), wire.request(2)):
        wire.write(request)
        answers.append(await wire.stored_number())
    assert answers == [0, "HTTP 401", 2]


async def test_a_header_that_is_not_text_and_a_request_to_close(wire):
    wire.write(wire.request(5, Connection="close", Odd="caf\udce9"))
    assert await wire.stored_number() == 5
    assert await wire.rest() == b""


async def test_what_is_not_http_gets_400(wire):
    wire.write(b"\x16\x03\x01 hello\r\n\r\n")
    assert b" 400 " in await wire.rest()
