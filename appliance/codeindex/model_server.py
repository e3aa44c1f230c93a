"""Talking to an OpenAI-compatible server."""

import asyncio
from typing import Annotated, TypeVar

import aiohttp
import msgspec
from msgspec import Meta, Struct
from yarl import URL

from appliance.config.sections.model import Model
from appliance.config.values import Secret
from appliance.metrics import Metrics
from appliance.model.clock import Clock
from appliance.model.documents import Unreadable, read_document
from appliance.model.task import Outcome, Verdict
from appliance.model.text import one_line
from appliance.model.units import MIB, spell_duration, spell_size

T = TypeVar("T")

_Count = Annotated[int, Meta(ge=0, le=10**9)]

CONNECT_SECONDS = 10
LARGEST_REPLY_BYTES = 16 * MIB


class ModelError(Exception):
    def __init__(
        self,
        verdict: Verdict,
        reason: str,
        status: int | None = None,
        retry_after_seconds: float | None = None,
    ) -> None:
        super().__init__(reason)
        self.outcome = Outcome(verdict, reason, status, None, retry_after_seconds)


class TooSlow(ModelError):
    pass


class _Embedding(Struct):
    embedding: list[float]
    index: int = 0


class Usage(Struct):
    prompt_tokens: _Count | None = None
    completion_tokens: _Count | None = None


class _Embeddings(Struct):
    data: list[_Embedding]
    usage: Usage | None = None


_EMBEDDINGS = msgspec.json.Decoder(_Embeddings)


class ModelServer:
    def __init__(self, clock: Clock, metrics: Metrics) -> None:
        self.tokens = metrics.counter("model_tokens", "Tokens that the model server has charged for", "kind")
        self._clock = clock
        self._session: aiohttp.ClientSession | None = None

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def complete(self, model: Model, request: object, decoder: msgspec.json.Decoder[T]) -> T:
        return await self._post(
            URL(model.url) / "chat/completions", model.key, request, decoder, model.timeout
        )

    async def embed(self, model: Model, texts: list[str], seconds: float) -> list[list[float]]:
        url = URL(model.embeddings_url or model.url)
        key = model.embeddings_key or (model.key if url.origin() == URL(model.url).origin() else None)
        request = {"model": model.embeddings, "input": texts}
        reply = await self._post(url / "embeddings", key, request, _EMBEDDINGS, seconds)
        self.tokens.labels("embedding").inc((reply.usage or Usage()).prompt_tokens or 0)
        if len(reply.data) != len(texts) or not all(one.embedding for one in reply.data):
            raise ModelError("failed", f"the model server gave no vector for some of {len(texts)} texts")
        return [one.embedding for one in sorted(reply.data, key=lambda one: one.index)]

    async def _post(
        self, url: URL, key: Secret | None, request: object, decoder: msgspec.json.Decoder[T], seconds: float
    ) -> T:
        try:
            async with asyncio.timeout(None) as deadline:
                timer = self._clock.call_later(seconds, lambda: deadline.reschedule(0))
                try:
                    response, body = await self._exchange(url, key, msgspec.json.encode(request))
                finally:
                    timer.cancel()
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError):
            raise ModelError("unreachable", f"cannot connect to the model server at {url.origin()}") from None
        except aiohttp.ClientError as error:
            raise ModelError(
                "failed", f"the model server's reply broke off ({type(error).__name__})"
            ) from None
        except TimeoutError:
            raise TooSlow("failed", f"the model gave no reply within {spell_duration(seconds)}") from None
        if response.status != 200:
            raise _refusal(response, body, key)
        try:
            return await asyncio.to_thread(read_document, body, decoder)
        except Unreadable as error:
            raise ModelError("failed", f"the model server's reply is malformed: {error}") from None

    async def _exchange(
        self, url: URL, key: Secret | None, request: bytes
    ) -> tuple[aiohttp.ClientResponse, bytes]:
        self._session = self._session or aiohttp.ClientSession(
            # Calls are slow and far apart, and a connection that went stale would cost one an attempt.
            connector=aiohttp.TCPConnector(force_close=True),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS),
        )
        headers = {"Content-Type": "application/json"}
        if key:
            headers["Authorization"] = f"Bearer {key.value.strip()}"
        # Code goes to the server that the settings name, and to none that it points at.
        async with self._session.post(url, data=request, headers=headers, allow_redirects=False) as response:
            body = bytearray()
            async for piece in response.content.iter_any():
                body += piece
                if len(body) > LARGEST_REPLY_BYTES:
                    raise ModelError("failed", f"the model's reply is over {spell_size(LARGEST_REPLY_BYTES)}")
        return response, bytes(body)


def _refusal(response: aiohttp.ClientResponse, body: bytes, key: Secret | None) -> ModelError:
    status, wait = response.status, response.headers.get("Retry-After", "")
    said = _message_in(body)
    said = said.replace(key.value.strip(), "<key>") if key else said
    reason = f"the model server answered {status}: {one_line(said) or response.reason}"
    if status in (429, 502, 503, 504):
        return ModelError("overloaded", reason, status, float(wait) if wait.isdecimal() else None)
    return ModelError("failed" if status >= 500 or status == 408 else "hopeless", reason, status)


def _message_in(body: bytes) -> str:
    try:
        match msgspec.json.decode(body):
            case {"error": {"message": str(message)}} | {"error": str(message)} | {"message": str(message)}:
                return message
    except (ValueError, RecursionError):
        pass
    return body.decode(errors="replace")
