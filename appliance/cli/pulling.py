"""A pull consumer: it claims tasks, keeps their leases alive while a handler works, and reports back."""

import asyncio
import sys
import time
from collections.abc import Callable
from urllib.parse import quote

import aiohttp
import msgspec

from appliance.cli.client import Client, NotRunning, message_of
from appliance.cli.options import Remote
from appliance.model.delivery import Delivery, Resource
from appliance.model.errors import UserError
from appliance.model.handlers import Handler
from appliance.model.pulling import Ack, Held, Nack, Pulled, PulledTask, Wanted
from appliance.model.task import Claim, Outcome, Queue
from appliance.model.text import one_line

# Under the idle time-outs of common proxies.
POLL_SECONDS = 20
# Silence for this much longer than the server was allowed means a dead connection, as after a laptop's sleep.
SILENCE_SECONDS = 10
LONGEST_PAUSE_SECONDS = 5
RENEWALS_PER_LEASE = 4
_PULLED = msgspec.json.Decoder(Pulled)


class _Refused(UserError):
    def __init__(self, status: int, answer: bytes) -> None:
        super().__init__(message_of(status, answer))
        self.status = status


class Puller:
    def __init__(
        self,
        where: Remote,
        route: str,
        session: aiohttp.ClientSession,
        handler: Handler,
        report: Callable[[PulledTask, Outcome, float], None],
        repeatable: bool,
    ) -> None:
        self.working: set[asyncio.Task[None]] = set()
        self._where = where
        self._route = route
        self._session = session
        self._handler = handler
        self._report = report
        self._repeatable = repeatable
        self._client: Client | None = None
        self._has_connected = False

    async def pull(self, concurrency: int) -> None:
        """Run until cancelled, or until the server turns us away for good."""
        finished: asyncio.Queue[asyncio.Task[None]] = asyncio.Queue()
        tasks = await self._connect(concurrency)
        while True:
            for task in tasks:
                working = asyncio.create_task(self._work(task))
                self.working.add(working)
                working.add_done_callback(self.working.discard)
                working.add_done_callback(finished.put_nowait)
            while len(self.working) >= concurrency or not finished.empty():
                # It raises if printing failed, as it does after `| head`.
                (await finished.get()).result()
            try:
                tasks = await self._claim(concurrency - len(self.working), POLL_SECONDS)
            except (NotRunning, _Refused):
                tasks = await self._connect(concurrency - len(self.working))

    async def _connect(self, limit: int) -> list[PulledTask]:
        """Ask until the server answers."""
        pause, last_trouble = 0.25, None
        while True:
            self._client = None
            try:
                tasks = await self._claim(limit, 0)
            except (NotRunning, _Refused) as error:
                # A 404 is a misspelt route at first; later it is a tunnel that is down.
                if isinstance(error, _Refused) and (error.status in (401, 403) or not self._has_connected):
                    raise
                if str(error) != last_trouble:
                    note(f"Trying again until it works: {(last_trouble := str(error))}")
                await asyncio.sleep(pause)
                pause = min(pause * 2, LONGEST_PAUSE_SECONDS)
            else:
                note(f"Listening to route {self._route}.")
                self._has_connected = True
                return tasks

    async def _claim(self, limit: int, seconds: float) -> list[PulledTask]:
        path = f"/routes/{quote(self._route, safe='')}/claim"
        try:
            return _PULLED.decode(await self._post(path, Wanted(limit=limit, wait=seconds), seconds)).items
        except msgspec.DecodeError:
            raise NotRunning("the answer is not Hookstead's; is that its admin URL?") from None

    async def _work(self, task: PulledTask) -> None:
        began = time.monotonic()
        handling = asyncio.create_task(self._handler(_as_claim(task, self._route)))
        renewing = asyncio.create_task(self._renew_until_lost(task))
        renewing.add_done_callback(lambda _: handling.cancel())
        try:
            outcome = await handling
        except asyncio.CancelledError:
            outcome = Outcome("released", "its lease was lost" if renewing.done() else "it was interrupted")
        except Exception as error:
            outcome = Outcome("failed", repr(error))
        seconds, is_lost = time.monotonic() - began, renewing.done()
        renewing.cancel()
        if not is_lost:
            await self._settle(task, outcome)
        self._report(task, outcome, seconds)

    async def _renew_until_lost(self, task: PulledTask) -> None:
        """Return once the task may be another consumer's, so that the two do not work on it together."""
        renewed_at = time.monotonic()
        while (left := renewed_at + task.lease_seconds - time.monotonic()) > 0:
            await asyncio.sleep(min(task.lease_seconds / RENEWALS_PER_LEASE, left))
            asked_at = time.monotonic()
            try:
                await self._post(f"/tasks/{task.id}/renew", Held(lease=task.lease))
            except NotRunning:
                continue
            except _Refused:
                return
            renewed_at = asked_at

    async def _settle(self, task: PulledTask, outcome: Outcome) -> None:
        verb, result = "ack", Ack(lease=task.lease, status=outcome.status, output=outcome.output)
        if outcome.verdict != "done" and outcome.verdict != "ignored":
            verb, result = "nack", Nack(
                **msgspec.structs.asdict(result),
                verdict=outcome.verdict,
                reason=outcome.reason,
                retry_after=max(outcome.retry_after_seconds or 0, 0),
                repeatable=self._repeatable,
            )  # fmt: skip
        # Work that was given back needs no second try: its lease will run out.
        give_up_at = time.monotonic() + (0 if outcome.verdict == "released" else task.lease_seconds)
        while True:
            try:
                await self._post(f"/tasks/{task.id}/{verb}", result)
                return
            except (NotRunning, _Refused) as error:
                if isinstance(error, _Refused) or time.monotonic() >= give_up_at:
                    note(
                        f"The result of delivery {task.delivery_id} was not taken; it may come again: {error}"
                    )
                    return
            await asyncio.sleep(1)

    async def _post(self, path: str, body: Wanted | Held, seconds: float = 0) -> bytes:
        """Raises `NotRunning` if it is worth asking again."""
        client = self._client = self._client or Client.to(self._where)
        try:
            async with self._session.post(
                f"{client.url}/api/v1{path}",
                data=msgspec.json.encode(body),
                headers={"Authorization": f"Bearer {client.token}", "Content-Type": "application/json"},
                timeout=aiohttp.ClientTimeout(connect=SILENCE_SECONDS, sock_read=seconds + SILENCE_SECONDS),
                allow_redirects=False,
            ) as response:
                answer = await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise NotRunning(f"no answer from {client.url} ({error or 'timed out'})") from None
        if response.status >= 500 or response.status == 429:
            raise NotRunning(message_of(response.status, answer))
        if response.status != 200:
            raise _Refused(response.status, answer)
        return answer


def note(text: str) -> None:
    print(one_line(text), file=sys.stderr, flush=True)


def _as_claim(task: PulledTask, route: str) -> Claim:
    delivery = Delivery(
        task.source,
        task.provider,
        task.event,
        task.provider_id,
        None if task.resource is None else Resource(task.resource, task.resource),
        None,
        list(task.headers.items()),
        task.body_base64 or (task.body or "").encode(),
        task.received_at.timestamp(),
        id=int(task.delivery_id),
    )
    return Claim(
        int(task.id), 0, Queue("", route), "", delivery, None, delivery.received_at, task.attempt - 1
    )
