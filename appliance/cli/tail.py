"""`hookstead tail`"""

import asyncio
import json as json_module
import sys
from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any

import aiohttp
from cyclopts import Parameter

from appliance.cli.client import Client, NotRunning, message_of
from appliance.cli.options import REMOTE, Json, Remote
from appliance.cli.output import styled
from appliance.cli.signals import stop_requests
from appliance.model.errors import UserError
from appliance.model.text import one_line

RECONNECT_SECONDS = 1
# The server sends a mark every 25 s.
SILENCE_SECONDS = 60

# The fields that sum up a change. A type takes those that it has.
_SUMMARY = (
    "source", "route", "resource", "event", "workflow", "name", "branch", "number", "title", "channel",
    "state", "status", "conclusion", "reason",
)  # fmt: skip


def tail(
    *,
    types: Annotated[list[str] | None, Parameter(name="--type")] = None,
    workspace: str | None = None,
    after: str | None = None,
    json: Json = False,
    where: Remote = REMOTE,
) -> None:
    """Follow changes as they happen. It reconnects by itself and misses nothing.

    Parameters
    ----------
    types
        Only these: delivery, task, run, job, pull_request, review, issue, alert, review_run.
    after
        Start after this cursor, which --json prints with each change.
    """
    query = {
        "type": ",".join(types or ()),
        "workspace": workspace or "",
        "after": after or "",
        "marks": "true",
    }
    asyncio.run(_Follower(where, query, _print_json_line if json else _print_line).run())


class _Follower:
    def __init__(self, where: Remote, query: dict[str, str], show: Callable[[dict[str, Any]], None]) -> None:
        self._where = where
        self._query = query
        self._show = show
        self._has_connected = self._is_connected = False

    async def run(self) -> None:
        stopped = asyncio.create_task(stop_requests().get())
        following = asyncio.create_task(self._keep_following())
        done, _ = await asyncio.wait([stopped, following], return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()

    async def _keep_following(self) -> None:
        while True:
            try:
                # Anew each time, since a restarted server may have another port.
                await self._follow(Client.to(self._where))
            except NotRunning:
                if not self._has_connected:
                    raise
            if self._is_connected:
                self._is_connected = False
                _remark("The connection was lost. Reconnecting…")
            await asyncio.sleep(RECONNECT_SECONDS)

    async def _follow(self, client: Client) -> None:
        async with aiohttp.ClientSession(middlewares=[_explain_refusal]) as session:
            try:
                socket = await session.ws_connect(
                    f"{client.url}/api/v1/live",
                    params=self._query,
                    headers={"Authorization": f"Bearer {client.token}"},
                    heartbeat=SILENCE_SECONDS,
                )
            except (aiohttp.ClientError, TimeoutError):
                raise NotRunning(f"no answer from {client.url}; is Hookstead running?") from None
            _remark("Connected again." if self._has_connected else "Waiting for changes. Ctrl-C ends this.")
            self._has_connected = self._is_connected = True
            async for received in socket:
                if received.type is aiohttp.WSMsgType.TEXT:
                    message = received.json()
                    self._query["after"] = message["cursor"]
                    if message["type"] != "mark":
                        self._show(message)


async def _explain_refusal(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    # `ws_connect` would throw away the answer's body, which says what is wrong.
    response = await send(request)
    if response.status != 101:
        kind = NotRunning if response.status >= 500 else UserError
        raise kind(message_of(response.status, await response.read()))
    return response


def _remark(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _print_json_line(message: dict[str, Any]) -> None:
    print(json_module.dumps(message), flush=True)


def _print_line(message: dict[str, Any]) -> None:
    data = message["data"]
    words = [
        ("#" if key == "number" else "") + one_line(str(data[key]), 120) for key in _SUMMARY if data.get(key)
    ]
    time = styled(f"{datetime.now().astimezone():%H:%M:%S}", "2")
    identity = one_line(str(data.get("id", "-")))
    print(
        time,
        f"{message['workspace'] or '-':<7}",
        f"{message['type']:<8}",
        identity,
        *words,
        sep="  ",
        flush=True,
    )
