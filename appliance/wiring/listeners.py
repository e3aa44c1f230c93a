"""Opening the public and the admin listeners, and closing them without dropping a request."""

import asyncio
import json
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import NamedTuple

import structlog
from aiohttp import web

from appliance.api.status import Notice
from appliance.config.folder import write_whole
from appliance.config.sections.tls import public_addresses
from appliance.model.errors import UserError
from appliance.receiver.connections import PublicServer
from appliance.tls.acceptor import Acceptor
from appliance.tls.certificate import CurrentCertificate
from appliance.tls.renewal import Renewal
from appliance.tls.shared_console import answer_as_admin
from appliance.wiring.core import Core
from appliance.wiring.sockets import BACKLOG, address_of, bind, inherited, serves

log = structlog.get_logger()

# Long enough for every request that has arrived to hear its answer.
DRAIN_SECONDS = 2.5
LAST_HANDSHAKE_SECONDS = 1
# Port 80 only answers the certificate authority and redirects, so it needs few.
MAX_PORT_80_CONNECTIONS = 256


class Urls(NamedTuple):
    """How the listeners are reached from this machine."""

    public: str
    admin: str
    secure: str | None = None


@asynccontextmanager
async def listening(core: Core) -> AsyncIterator[Urls]:
    async with AsyncExitStack() as stack:
        sockets = _open_sockets(core, stack)
        admin, public = sockets.pop("server.admin_listen"), sockets["server.listen"]
        secure, port_80 = sockets.pop("tls.listen", None), sockets.pop("tls.http_listen", None)
        urls = Urls(
            address_of(public).local_url(),
            address_of(admin).local_url(),
            address_of(secure).local_url("https") if secure else None,
        )

        runner = web.AppRunner(core.admin, access_log=None, shutdown_timeout=1)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        await web.SockSite(runner, admin).start()

        receiver = core.receiver.server
        stack.push_async_callback(receiver.drain, DRAIN_SECONDS)
        if secure:
            _serve_https(core, secure, runner, stack)
        for plain in sockets.values():
            await _accept(receiver, plain, stack)
        if port_80:
            redirecting = PublicServer(core.parts[Renewal].answer_check_or_redirect)
            redirecting.max_connections = MAX_PORT_80_CONNECTIONS
            stack.push_async_callback(redirecting.drain, 0.1)
            await _accept(redirecting, port_80, stack)

        # Only the command line needs this, and a full disk must not stop a start.
        addresses = core.current.folder.addresses
        with suppress(OSError):
            write_whole(addresses, json.dumps(urls._asdict()))
        stack.callback(addresses.unlink, missing_ok=True)
        yield urls


async def _accept(server: PublicServer, listener: socket.socket, stack: AsyncExitStack) -> None:
    accepting = await asyncio.get_running_loop().create_server(server, sock=listener, backlog=BACKLOG)
    # The loop introduces a connection to its server one turn after accepting it.
    stack.push_async_callback(asyncio.sleep, 0.001)
    stack.callback(accepting.close)


def _serve_https(core: Core, listener: socket.socket, admin: web.AppRunner, stack: AsyncExitStack) -> None:
    async def console(request: web.BaseRequest) -> web.StreamResponse | None:
        tls = core.current.settings.tls
        return await answer_as_admin(admin, request) if tls and tls.console else None

    core.receiver.other_paths.append(console)
    acceptor = Acceptor(listener, core.receiver.server, core.parts[CurrentCertificate].context)
    stack.push_async_callback(acceptor.finish_handshakes, LAST_HANDSHAKE_SECONDS)
    stack.callback(acceptor.close)


def _open_sockets(core: Core, stack: AsyncExitStack) -> dict[str, socket.socket]:
    """By the key that asks for each. Whatever differs from the settings is reported in the status."""
    started_with = core.current.settings
    wanted = public_addresses(started_with.server, started_with.tls)
    handed = {port: stack.enter_context(one) for port, one in inherited().items()}
    remedy = "run `sudo hookstead install`" if handed else "restart Hookstead"
    sockets, problems = {}, []
    for key, address in (wanted | {"server.admin_listen": started_with.server.admin_listen}).items():
        if taken := handed.pop(address[1], None):
            sockets[key] = taken
            if not serves(address_of(taken), address):
                problems.append(f"the socket unit listens on {address_of(taken)[0]}, unlike {key}; {remedy}")
            continue
        try:
            sockets[key] = stack.enter_context(bind(key, address))
        except UserError as error:
            if key.startswith("server."):
                raise
            # Senders that use the plain listener must not suffer for it.
            problems.append(str(error))
    for port, unasked in handed.items():
        # Left alone, it would take connections and never answer them.
        sockets[f"port {port}"] = unasked
        problems.append(f"the socket unit holds port {port}, which the settings do not name; {remedy}")
    for problem in problems:
        log.error("a listener is not as the settings ask", problem=problem)

    async def notices() -> list[Notice]:
        now = core.current.settings
        is_stale = public_addresses(now.server, now.tls) != wanted
        is_stale |= now.server.admin_listen != started_with.server.admin_listen
        stale = [f"the addresses to listen on have changed; {remedy}"] if is_stale else []
        return [Notice("problem", message) for message in (*problems, *stale)]

    core.overview.checks.append(notices)
    return sockets
