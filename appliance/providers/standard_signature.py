"""The signature of Standard Webhooks, which GitLab and a route's `secret` use too."""

import base64
from collections.abc import Sequence

from appliance.providers.base import (
    Headers,
    any_equal,
    mac,
    required_header,
    signature_header,
    signed_time,
    wrong_signature,
)

SECRET_PREFIX = "whsec_"


def new_secret(random: bytes) -> str:
    return SECRET_PREFIX + base64.b64encode(random).decode()


def key_of(secret: str) -> bytes:
    if secret.startswith("whpk_"):
        raise ValueError("Ed25519 keys (whpk_) are not supported; ask the sender for a whsec_ secret")
    encoded = secret.strip().removeprefix(SECRET_PREFIX).rstrip("=")
    try:
        key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        key = b""
    if not key:
        raise ValueError(
            "a Standard Webhooks secret is whsec_ and then base64; "
            "make one with: echo whsec_$(openssl rand -base64 32)"
        )
    return key


def sign(
    keys: Sequence[bytes], message_id: str, body: bytes, now: float, family: str = "webhook"
) -> dict[str, str]:
    """A signature for every key, so that a receiver may hold any of them."""
    time = str(int(now))
    return {
        f"{family}-id": message_id,
        f"{family}-timestamp": time,
        f"{family}-signature": " ".join(_signature(key, message_id, time, body) for key in keys),
    }


def verified_time(keys: Sequence[bytes], headers: Headers, body: bytes, family: str = "webhook") -> int:
    """When the request was signed. Raises `Refused` unless one of the keys signed it."""
    given = signature_header(headers, f"{family}-signature").split()
    message_id, time = required_header(headers, f"{family}-id"), headers.get(f"{family}-timestamp", "")
    signed_at = signed_time(time)
    if not any_equal(given, (_signature(key, message_id, time, body) for key in keys)):
        raise wrong_signature()
    return signed_at


def _signature(key: bytes, message_id: str, time: str, body: bytes) -> str:
    return "v1," + base64.b64encode(mac(key, f"{message_id}.{time}.".encode(), body)).decode()
