"""Opening the public and the admin listener."""

import asyncio
import json
import os
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import NamedTuple

from aiohttp import web

from appliance.config.folder import write_whole
from appliance.config.values import Address
from appliance.model.errors import UserError
from appliance.wiring.core import Core

BACKLOG = 4096
# Long enough for every request that has arrived to hear its answer.
DRAIN_SECONDS = 2.5


class Urls(NamedTuple):
    """How the listeners are reached from this machine."""

    public: str
    admin: str


@asynccontextmanager
async def listening(core: Core) -> AsyncIterator[Urls]:
    server, folder = core.current.settings.server, core.current.folder
    async with AsyncExitStack() as stack:
        public = stack.enter_context(_bind("listen", server.listen))
        admin = stack.enter_context(_bind("admin_listen", server.admin_listen))
        urls = Urls(*(Address(bound.getsockname()[:2]).local_url() for bound in (public, admin)))

        runner = web.AppRunner(core.admin, access_log=None, shutdown_timeout=1)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        await web.SockSite(runner, admin).start()

        receiver = core.receiver.server
        accepting = await asyncio.get_running_loop().create_server(receiver, sock=public, backlog=BACKLOG)
        stack.push_async_callback(receiver.shutdown, DRAIN_SECONDS)
        stack.callback(receiver.pre_shutdown)
        stack.callback(accepting.close)

        # Only the command line needs this, and a full disk must not stop a start.
        with suppress(OSError):
            write_whole(folder.addresses, json.dumps(urls._asdict()))
        stack.callback(folder.addresses.unlink, missing_ok=True)
        yield urls


def _bind(key: str, address: Address) -> socket.socket:
    host, port = address
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server(address, family=family, backlog=BACKLOG, dualstack_ipv6=host == "::")
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise UserError(f"cannot listen on {host}:{port}: {cause}; change `{key}` under [server]") from None
