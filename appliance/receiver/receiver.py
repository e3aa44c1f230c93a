"""Answering senders: 2xx once the delivery is on disk, or a refusal that says why not."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import cast

import structlog
from aiohttp import web
from aiohttp.http import RawRequestMessage

from appliance.config.settings import Settings
from appliance.inbox.accepting import Receipt
from appliance.inbox.disk import NoRoomYet
from appliance.inbox.inbox import ACCEPT_SECONDS, Inbox
from appliance.inbox.refusals import Refusal, Refusals
from appliance.metrics import Metrics
from appliance.model.clock import moment
from appliance.model.delivery import Delivery, Refused
from appliance.model.documents import MAX_BODY_BYTES, SMALL_BODY_BYTES, TooLarge
from appliance.model.errors import StoreUnavailable
from appliance.model.text import one_line
from appliance.providers.base import Handshake
from appliance.receiver.bodies import LargeBodies, read_body
from appliance.receiver.connections import Connection, PublicServer
from appliance.receiver.endpoint import STATUSES, Endpoint
from appliance.receiver.express import ExpressConnection
from appliance.receiver.proxies import client_address
from appliance.receiver.verifying import as_text, verify

log = structlog.get_logger()

RETRY_AFTER_SECONDS = 5
_JSON = {"Content-Type": "application/json"}


class Receiver:
    def __init__(self, inbox: Inbox, refusals: Refusals, metrics: Metrics) -> None:
        self.server = PublicServer(self._handle, self._handle_express)
        # Offered each request that is for no source. The first to answer has it.
        self.other_paths: list[Callable[[web.BaseRequest], Awaitable[web.StreamResponse | None]]] = []
        # Told of each refusal at a known source, with the request. Nothing in that request is verified.
        self.on_refused: list[Callable[[Refusal, web.BaseRequest], None]] = []
        self._inbox = inbox
        self._clock = inbox.clock
        self._refusals = refusals
        self._metrics = metrics
        self._large = LargeBodies(self.server, inbox.clock)
        inbox.current.follow(self._take_settings)

    def _take_settings(self, settings: Settings) -> None:
        self._endpoints: dict[str, Endpoint] = {}
        for name, source in settings.sources.items():
            endpoint = self._endpoints[f"/hooks/{name}"] = Endpoint(name, source, self._metrics)
            if source.path:
                self._endpoints[source.path.rstrip("/")] = endpoint

    def _handle_express(self, connection: ExpressConnection, message: RawRequestMessage, body: bytes) -> bool:
        """Store a good delivery. Whatever is wrong with any other, `_handle` finds again and explains."""
        endpoint = self._endpoints.get(message.path) or self._endpoints.get(message.url.path.rstrip("/"))
        if endpoint is None or self._inbox.disk.waiters:
            return False
        clock, headers, provider = self._clock, message.headers, endpoint.provider
        arrived_at = clock.steady()
        try:
            found = verify(endpoint.name, provider, as_text(headers), body, clock.now(), SMALL_BODY_BYTES)
            if isinstance(found, Handshake):
                return False
            storing = self._inbox.accept_small(found)
        except Exception:
            return False
        self.server.vouch_for(connection)

        def answer(stored: asyncio.Future[Receipt]) -> None:
            if error := stored.exception():
                connection.hand_over(endpoint.failed(error))
            else:
                seconds = clock.steady() - arrived_at
                connection.answer(
                    provider.accepted_status, endpoint.accepted(stored.result(), headers, seconds)
                )

        def answer_unless_waiting(stored: asyncio.Future[Receipt]) -> None:
            if isinstance(stored.exception(), NoRoomYet):
                waiting = self._inbox.accept(found, ACCEPT_SECONDS - (clock.steady() - arrived_at))
                asyncio.create_task(waiting).add_done_callback(answer)
            else:
                answer(stored)

        storing.add_done_callback(answer_unless_waiting)
        return True

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        endpoint = self._endpoints.get(request.path.rstrip("/"))
        connection = cast(Connection, request.protocol)
        refused, connection.refused = connection.refused, None
        try:
            if refused:
                raise refused
            if endpoint is None or request.method != "POST":
                return await self._answer_other(request, endpoint)
            return await self._accept(request, endpoint, await read_body(request, self._large, self._clock))
        except Refused as refused:
            return self._refuse(request, endpoint, refused.with_traceback(None))
        except Exception:
            log.exception("cannot take a request", source=endpoint and endpoint.name)
            return self._refuse(request, endpoint, Refused("busy", "an internal error; see the log"))
        finally:
            self._large.release(request)

    async def _accept(self, request: web.BaseRequest, endpoint: Endpoint, body: bytes) -> web.Response:
        arrived_at = self._clock.steady()
        found = await self._verify(request, endpoint, body)
        self.server.vouch_for(request.protocol)
        if isinstance(found, Handshake):
            return web.Response(status=found.status, body=found.body, headers=_JSON)
        try:
            receipt = await self._inbox.accept(found, ACCEPT_SECONDS - (self._clock.steady() - arrived_at))
        except StoreUnavailable as error:
            raise endpoint.failed(error) from None
        answer = endpoint.accepted(receipt, request.headers, self._clock.steady() - arrived_at)
        response = web.Response(status=endpoint.provider.accepted_status, body=answer, headers=_JSON)
        if self.server.is_draining:
            response.force_close()
        return response

    async def _verify(
        self, request: web.BaseRequest, endpoint: Endpoint, body: bytes
    ) -> Delivery | Handshake:
        checking = (endpoint.name, endpoint.provider, as_text(request.headers), body, self._clock.now())
        if len(body) <= SMALL_BODY_BYTES:
            with suppress(TooLarge):
                return verify(*checking, SMALL_BODY_BYTES)
        if "Content-Encoding" in request.headers:
            await self._large.reserve(request, len(body) + MAX_BODY_BYTES)
        try:
            return await asyncio.to_thread(verify, *checking, MAX_BODY_BYTES)
        except TooLarge as error:
            raise Refused("too_large", str(error)) from None

    async def _answer_other(self, request: web.BaseRequest, endpoint: Endpoint | None) -> web.StreamResponse:
        self.server.uncount(request.protocol)
        if endpoint:
            message = "this URL takes webhooks by POST"
            return web.json_response({"message": message}, status=405, headers={"Allow": "POST"})
        if request.path == "/healthz":
            return health(self._inbox)
        for offer in self.other_paths:
            if (response := await offer(request)) is not None:
                return response
        if request.method != "POST":
            return web.json_response({"message": "not found"}, status=404)
        raise Refused("unknown_source", "no source answers at this path; is it /hooks/NAME?")

    def _refuse(self, request: web.BaseRequest, endpoint: Endpoint | None, refused: Refused) -> web.Response:
        address = client_address(request, self._inbox.current.settings.server.trusted_proxies)
        refusal = Refusal(
            refused_at=moment(self._clock.now()),
            source=endpoint.name if endpoint else None,
            kind=refused.kind,
            status=STATUSES[refused.kind],
            reason=one_line(refused.reason),
            path=one_line(request.path, 200),
            address=address and one_line(address, 64),
            user_agent=one_line(request.headers.get("User-Agent", ""), 200) or None,
        )
        self._refusals.record(refusal)
        self._metrics.refusals.labels(refusal.source or "", refused.kind).inc()
        if endpoint:
            for listener in self.on_refused:
                listener(refusal, request)
        response = web.json_response({"message": refusal.reason}, status=refusal.status)
        if refused.kind == "busy":
            response.headers["Retry-After"] = str(RETRY_AFTER_SECONDS)
        self.server.uncount(request.protocol)
        if not request.content.is_eof():
            # The rest is read and thrown away, so that the sender gets to hear this answer.
            cast(Connection, request.protocol).is_counted = False
            response.force_close()
        return response


def health(inbox: Inbox) -> web.Response:
    if inbox.store.writer.fault or inbox.disk.is_full:
        return web.json_response({"status": "the store is failing"}, status=503)
    return web.json_response({"status": "ok"})
