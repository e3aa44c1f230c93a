"""Answers as real servers, and broken ones, give them."""

import asyncio
import socket

import pytest

from appliance.model.clock import Clock
from tests.support.instance import push


@pytest.fixture
async def forward(start):
    """Forwards two deliveries to a server that gives this answer, and gives each one's first attempt."""
    servers = []

    async def forward(answer, closes=False, reads_body=True, padding=0, credentials=""):
        async def serve(reader, writer):
            forward.connections += 1
            while head := await _head(reader):
                forward.head = head
                if reads_body:
                    await reader.readexactly(int(head.lower().split(b"content-length: ")[1].split()[0]))
                writer.write(answer)
                if closes:
                    break
                if not reads_body:
                    await asyncio.Event().wait()
            writer.close()

        forward.connections = 0
        servers.append(await asyncio.start_server(serve, "127.0.0.1", 0))
        # Or the kernel might take a whole large body, unread.
        servers[0].sockets[0].setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**16)
        url = f"http://{credentials}127.0.0.1:{servers[0].sockets[0].getsockname()[1]}/a b?c=d#e"
        hookstead = await start(f'[routes.app]\nsources = ["github"]\nurl = "{url}"')
        attempts = []
        for name in ("acme/one", "acme/two"):
            delivery_id = await hookstead.send(push(0, name, padding="x" * padding))
            await hookstead.idle()
            attempts += (await hookstead.get(f"/deliveries/{delivery_id}"))["tasks"][0]["history"]
        return [(one["verdict"], one["status"], one["output"]) for one in attempts]

    yield forward
    servers[0].close()


async def _head(reader):
    try:
        return await reader.readuntil(b"\r\n\r\n")
    except (asyncio.IncompleteReadError, ConnectionError):
        return None


@pytest.mark.parametrize(
    ("answer", "closes", "attempt", "connections"),
    [
        (b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok", False, ("done", 200, "ok"), 1),
        (b"HTTP/1.1 204 No Content\r\n\r\n", False, ("done", 204, None), 1),
        (b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 204 No Content\r\n\r\n", False, ("done", 204, None), 1),
        (
            b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n",
            False,
            ("done", 200, "a"),
            1,
        ),
        (b"HTTP/1.0 500 Oops\r\n\r\nuntil the end", True, ("failed", 500, "until the end"), 2),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n", True, ("done", 200, None), 2),
        (b"", True, ("overloaded", None, None), 2),
        (b"SSH-2.0-OpenSSH\r\n\r\n", False, ("failed", None, None), 2),
    ],
)
async def test_each_kind_of_answer(forward, answer, closes, attempt, connections):
    assert await forward(answer, closes) == [attempt] * 2
    assert forward.connections == connections


async def test_a_200_whose_body_never_ends_is_not_sent_again(start):
    async def serve(reader, writer):
        await _head(reader)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\nworking")
        await reader.read()
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        route = f'[routes.app]\nsources = ["github"]\nurl = "{url}"\ntimeout = "500ms"'
        hookstead = await start(route, clock=Clock())
        await hookstead.send()
        await hookstead.idle()
        assert [task["state"] for task in await hookstead.items("/tasks", route="app")] == ["done"]


async def test_an_answer_before_the_body_was_read_ends_that_connection(forward):
    answer = b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n"
    assert await forward(answer, reads_body=False, padding=20 * 2**20) == [("failed", 413, None)] * 2
    assert forward.connections == 2


async def test_the_url_gives_the_path_the_host_and_credentials(forward):
    await forward(b"HTTP/1.1 204 No Content\r\n\r\n", credentials="a:b@")
    assert forward.head.startswith(b"POST /a%20b?c=d HTTP/1.1\r\n")
    assert forward.head.count(b"\r\nHost: 127.0.0.1:") == 1
    assert b"\r\nAuthorization: Basic YTpi\r\n" in forward.head


async def test_credentials_beyond_latin_1_are_sent_as_utf_8(forward):
    await forward(b"HTTP/1.1 204 No Content\r\n\r\n", credentials="a:%E2%82%AC@")
    assert b"\r\nAuthorization: Basic YTrigqw=\r\n" in forward.head
