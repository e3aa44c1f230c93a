"""A real `nats-server -js`."""

import asyncio
from contextlib import asynccontextmanager

import nats

from tests.support.process import free_port


class NatsServer:
    """Its port and its streams stay the same across restarts."""

    def __init__(self, path, token="hush"):
        port = free_port()
        self.url = f"nats://{token}@127.0.0.1:{port}"
        self.process = None
        self._options = ["-js", "-sd", str(path), "-a", "127.0.0.1", "-p", str(port), "--auth", token]

    def route(self, more="", subject="hooks.{source}.{event}"):
        destination = f'nats = {{ url = "{self.url}", subject = "{subject}" }}'
        return f'[routes.app]\nsources = ["github"]\n{destination}\n{more}\n'

    async def start(self):
        self.process = await asyncio.create_subprocess_exec(
            "nats-server", *self._options, stderr=asyncio.subprocess.PIPE
        )
        await asyncio.wait_for(self.process.stderr.readuntil(b"Server is ready"), 30)
        return self

    async def kill(self):
        if self.process.returncode is None:
            self.process.kill()
        await self.process.communicate()

    @asynccontextmanager
    async def jetstream(self):
        client = await nats.connect(self.url)
        try:
            yield client.jetstream()
        finally:
            await client.close()

    async def add_stream(self, **config):
        async with self.jetstream() as jetstream:
            await jetstream.add_stream(name="HOOKS", subjects=["hooks.>"], **config)

    async def messages(self):
        async with self.jetstream() as jetstream:
            last = (await jetstream.stream_info("HOOKS")).state.last_seq
            return [await jetstream.get_msg("HOOKS", number) for number in range(1, last + 1)]
