"""Publishing a delivery to NATS JetStream."""

import asyncio
import re
from contextlib import suppress
from typing import TYPE_CHECKING

from appliance.model.task import Claim, Outcome
from appliance.model.text import one_line
from appliance.model.units import spell_duration, spell_size
from appliance.routes.outgoing import Outgoing, joined

if TYPE_CHECKING:
    from nats.aio.client import Client

CONNECT_SECONDS = 5
# JetStream's own code for a message that is over the stream's size limit.
_TOO_LARGE_FOR_STREAM = 10054
_NOT_IN_SUBJECTS = re.compile(r"[^\w/:=.-]|^\.|\.(?=\.|$)", re.ASCII)


class _Unreachable(Exception):
    pass


class NatsConnection:
    """Made when a task needs it. The queue does the retrying, so the library never reconnects or buffers."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._client: Client | None = None
        self._connecting: asyncio.Task[Client] | None = None
        self.last_error: Exception | None = None

    async def client(self) -> "Client":
        if self._client and self._client.is_connected:
            return self._client
        if self._connecting is None or self._connecting.done():
            self._connecting = asyncio.create_task(self._connect())
        return await asyncio.shield(self._connecting)

    async def _connect(self) -> "Client":
        client = await asyncio.to_thread(_new_client)
        self.last_error = None
        try:
            await client.connect(
                self._url,
                name="hookstead",
                allow_reconnect=False,
                # Its default would try for two minutes, even without reconnecting.
                max_reconnect_attempts=1,
                reconnect_time_wait=0,
                connect_timeout=CONNECT_SECONDS,
                error_cb=self._note_error,
            )
        except Exception as error:
            cause = self.last_error or error
            await self.close(client)
            raise _Unreachable(one_line(str(cause)) or "no answer") from None
        self._client = client
        return client

    async def _note_error(self, error: Exception) -> None:
        self.last_error = error

    async def close(self, client: "Client | None" = None) -> None:
        if client := client or self._client:
            # Closing flushes, which a dead peer would make fail or hang.
            with suppress(Exception):
                await asyncio.wait_for(client.close(), 1)


class Publisher:
    def __init__(
        self, connection: NatsConnection, subject: str, outgoing: Outgoing, timeout_seconds: float
    ) -> None:
        self._connection = connection
        self._subject = subject
        self._outgoing = outgoing
        self._timeout_seconds = timeout_seconds

    async def __call__(self, claim: Claim) -> Outcome:
        delivery = claim.delivery
        assert delivery
        try:
            client = await self._connection.client()
        except _Unreachable as error:
            return Outcome("unreachable", f"cannot connect: {error}")
        message = await self._outgoing.message(claim)
        # Headers are not signed, and the server obeys its own: Nats-Rollup would empty the stream.
        headers = {
            name: value for name, value in joined(message.headers).items() if name[:5].lower() != "nats-"
        } | {
            "Nats-Msg-Id": str(claim.id),
            "Hookstead-Source": delivery.source,
            "Hookstead-Event": one_line(delivery.event),
            "Hookstead-Resource": one_line(delivery.resource.name) if delivery.resource else "",
        }
        # The server counts headers too, and hangs up on a message that is over; the library counts the body.
        size = len(message.body) + len("\r\n".join(map(": ".join, headers.items())).encode()) + 14
        if size > client.max_payload:
            limit = spell_size(client.max_payload)
            return Outcome("hopeless", f"its {spell_size(size)} are over the server's max_payload of {limit}")
        subject = self._subject.format(source=_in_subject(delivery.source), event=_in_subject(delivery.event))
        return await self._publish(client, subject, headers, message.body)

    async def _publish(self, client: "Client", subject: str, headers: dict[str, str], body: bytes) -> Outcome:
        from nats import errors
        from nats.js.errors import APIError, NoStreamResponseError

        try:
            # The library's own time-out starts only once the socket has taken the message.
            async with asyncio.timeout(self._timeout_seconds):
                ack = await client.jetstream().publish(subject, body, self._timeout_seconds, headers=headers)
        except NoStreamResponseError:
            return Outcome("overloaded", f"no JetStream stream takes the subject {subject}")
        except APIError as error:
            reason = f"JetStream refused it: {error.description}"
            return Outcome("hopeless" if error.err_code == _TOO_LARGE_FOR_STREAM else "overloaded", reason)
        except TimeoutError:
            # A lack of permission is told only this way, and a dead connection not at all.
            cause = self._connection.last_error
            await self._connection.close(client)
            reason = f"no acknowledgement within {spell_duration(self._timeout_seconds)}"
            return Outcome("overloaded", f"{reason} ({one_line(str(cause))})" if cause else reason)
        except (errors.Error, OSError) as error:
            return Outcome("overloaded", one_line(str(error)))
        fate = "already had it as" if ack.duplicate else "stored it as"
        return Outcome("done", None, None, f"stream {ack.stream} {fate} message {ack.seq}")


def _new_client() -> "Client":
    from nats.aio.client import Client

    return Client()


def _in_subject(name: str) -> str:
    return _NOT_IN_SUBJECTS.sub("_", name)
