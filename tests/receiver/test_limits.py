import asyncio

import pytest
from yarl import URL

from appliance.receiver import connections

KIB, MIB = 2**10, 2**20


@pytest.fixture
async def hookstead(start):
    return await start()


@pytest.fixture
async def begin(hookstead):
    """Opens a connection, and sends the head of a request and the first part of its body."""
    writers = []

    async def begin(declared, sent, extra=b""):
        reader, writer = await asyncio.open_connection("127.0.0.1", URL(hookstead.urls.public).port)
        head = b"POST /hooks/github HTTP/1.1\r\nHost: x\r\n%sContent-Length: %d\r\n\r\n" % (extra, declared)
        writer.write(head + bytes(sent))
        writers.append(writer)
        await writer.drain()
        return reader

    yield begin
    for writer in writers:
        writer.close()


async def is_closed(reader):
    try:
        return await reader.read() == b""
    except ConnectionResetError:
        return True


async def test_a_slow_body_gets_408(begin, clock):
    reader = await begin(100, 10)
    await clock.someone_waits(30)
    clock.advance(30)
    assert b"408" in await reader.readline()


async def test_a_declared_size_over_the_limit_is_refused_before_the_body(begin):
    assert b"413" in await (await begin(26 * MIB, 0)).readline()


async def test_a_sender_that_expects_100_continue_gets_it(begin):
    assert b"100 Continue" in await (await begin(100, 0, b"Expect: 100-continue\r\n")).readline()


async def test_a_large_body_with_no_room_gets_503_while_small_ones_pass(hookstead, begin, clock):
    for _ in range(2):
        await begin(25 * MIB, 20 * MIB)
    third = await begin(25 * MIB, 300 * KIB)
    await clock.someone_waits(1)
    await hookstead.send()
    clock.advance(1.5)
    assert b"503" in await third.readline()


async def test_stalled_large_bodies_give_way_to_a_real_one(hookstead, begin, clock):
    stalled = [await begin(25 * MIB, 300 * KIB) for _ in range(2)]
    await hookstead.send()
    sending = asyncio.create_task(hookstead.send(bytes(20 * MIB)))
    await clock.someone_waits(1)
    clock.advance(1)
    assert b"408" in await stalled[0].readline()
    assert await sending


async def test_at_the_connection_limit_the_oldest_stranger_goes(hookstead, begin):
    hookstead.core.receiver.server.max_connections = 8
    stalled = [await begin(100, 1) for _ in range(8)]
    await hookstead.send()
    assert await is_closed(stalled[0])


async def test_unverified_bytes_have_a_limit_in_all(hookstead, begin, monkeypatch):
    monkeypatch.setattr(connections, "UNVERIFIED_BYTES", MIB)
    stalled = [await begin(250 * KIB, 200 * KIB) for _ in range(6)]
    assert await is_closed(stalled[0])
    await hookstead.send()
