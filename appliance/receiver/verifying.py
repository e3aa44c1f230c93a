"""From a request's headers and bytes to a verified delivery."""

from multidict import CIMultiDict, CIMultiDictProxy

from appliance.model.delivery import MAX_NAME_LENGTH, Delivery, Refused, Resource
from appliance.model.documents import TooLarge, Unreadable, inflate
from appliance.providers.base import Handshake, Provider

Headers = CIMultiDict[str] | CIMultiDictProxy[str]


def as_text(headers: Headers) -> Headers:
    """The headers, with any bytes that are not UTF-8 replaced."""
    if "".join(headers.values()).isascii():
        return headers
    return CIMultiDict(
        (name, value.encode(errors="surrogateescape").decode(errors="replace"))
        for name, value in headers.items()
    )


def verify(
    source: str, provider: Provider, headers: Headers, body: bytes, now: float, inflated_limit: int
) -> Delivery | Handshake:
    """Raises `Refused`, or `TooLarge` if a gzipped body inflates past the limit."""
    if "gzip" in headers.get("Content-Encoding", "").lower():
        headers, body, content = _verify_gzipped(provider, headers, body, now, inflated_limit)
    else:
        try:
            provider.verify(headers, body, now)
        except Refused:
            if handshake := provider.unsigned_handshake(headers, body):
                return handshake
            raise
        content = body
    found = provider.describe(headers, content)
    if isinstance(found, Handshake):
        return found
    if found.provider_id and len(found.provider_id) > MAX_NAME_LENGTH:
        raise Refused("malformed", f"the delivery's id is longer than {MAX_NAME_LENGTH} characters")
    resource = found.resource
    if resource and len(resource.key) + len(resource.name) > MAX_NAME_LENGTH:
        resource = Resource(resource.key[:MAX_NAME_LENGTH], resource.name[:MAX_NAME_LENGTH])
    kept = list(headers.items())
    if not headers.keys().isdisjoint(provider.credential_headers):
        kept = [header for header in kept if header[0].lower() not in provider.credential_headers]
    return Delivery(
        source,
        provider.name,
        found.event[:MAX_NAME_LENGTH],
        found.provider_id,
        resource,
        found.ref and found.ref[:MAX_NAME_LENGTH],
        kept,
        body,
        now,
        origin=found.origin,
    )


def _verify_gzipped(
    provider: Provider, headers: Headers, body: bytes, now: float, limit: int
) -> tuple[Headers, bytes, bytes]:
    """Some senders sign before compressing, some after. What was signed is kept, with headers to match."""
    try:
        content = inflate(body, limit)
    except TooLarge:
        raise
    except Unreadable as error:
        raise Refused("malformed", str(error)) from None
    try:
        provider.verify(headers, content, now)
    except Refused:
        provider.verify(headers, body, now)
        return headers, body, content
    plain = CIMultiDict(headers)
    del plain["Content-Encoding"]
    plain["Content-Length"] = str(len(content))
    return plain, content, content
