"""Senders that have no provider of their own: Standard Webhooks, and two kinds that settings describe."""

import base64
import hmac
import uuid
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, ClassVar

from appliance.model.delivery import Description, Refused, Resource
from appliance.providers import samples, standard_signature
from appliance.providers.base import (
    HEADER_NAME,
    UNKNOWN_EVENT,
    Headers,
    Provider,
    ProviderOptions,
    Sample,
    any_equal,
    required_header,
    signature_header,
    wrong_signature,
)
from appliance.providers.fields import Fields

_PLACES = frozenset({"event_header", "event_field", "resource_header", "resource_field", "ref_field"})
_ID_PLACES = frozenset({"id_header", "id_field"})


class _Described(Provider):
    """Its settings say where the id, event and resource are."""

    default_event_field: ClassVar[str | None] = None

    def __init__(self, options: ProviderOptions, secrets: Sequence[str]) -> None:
        super().__init__(options, secrets)
        for fact in ("id", "event", "resource"):
            if getattr(options, f"{fact}_header") and getattr(options, f"{fact}_field"):
                raise ValueError(f"give {fact}_header or {fact}_field, not both")
        for name in (options.header, options.id_header, options.event_header, options.resource_header):
            if name is not None and not HEADER_NAME.fullmatch(name):
                raise ValueError(f"{name!r} is not the name of a header")
        self._event_field = None if options.event_header else options.event_field or self.default_event_field
        self._reads_body = any(
            (options.id_field, self._event_field, options.resource_field, options.ref_field)
        )

    def describe(self, headers: Headers, content: bytes) -> Description:
        options = self.options
        fields = Fields.of(headers, content if self._reads_body else b"")

        def find(header: str | None, field: str | None) -> str | None:
            return required_header(headers, header) if header else field and fields.text(field)

        event = find(options.event_header, self._event_field)
        resource = headers.get(options.resource_header or "") or find(None, options.resource_field)
        return Description(
            event or (UNKNOWN_EVENT if self._event_field else "webhook"),
            find(options.id_header, options.id_field) or None,
            Resource(resource, resource) if resource else None,
            find(None, options.ref_field),
        )

    def sample(self, event: str | None, body: bytes | None, now: float) -> Sample:
        options = self.options
        headers: dict[str, str] = {}
        document: dict[str, Any] = {"message": samples.TEXT}
        for header, field, value in (
            (options.id_header, options.id_field, str(uuid.uuid4())),
            (options.event_header, self._event_field, event or "sample"),
            (options.resource_header, options.resource_field, "sample"),
        ):
            if header:
                headers[header] = value
            elif field:
                _put(document, field, value)
        return samples.json_sample(headers, body, document)


class Standard(_Described):
    name = "standard"
    title = "a Standard Webhooks or Svix sender"
    signs_time = True
    accepts_our_secret = False
    reads = _PLACES | {"tolerance"}
    default_event_field = "type"

    def __init__(self, options: ProviderOptions, secrets: Sequence[str]) -> None:
        super().__init__(options, secrets)
        self.keys = [standard_signature.key_of(secret) for secret in secrets]

    @classmethod
    def new_secret(cls, random: bytes) -> str:
        return standard_signature.new_secret(random)

    def verify(self, headers: Headers, body: bytes, now: float) -> None:
        self.check_time(
            standard_signature.verified_time(self.keys, headers, body, _families(headers)[0]), now
        )

    def describe(self, headers: Headers, content: bytes) -> Description:
        found = super().describe(headers, content)
        found.provider_id = required_header(headers, f"{_families(headers)[0]}-id")
        return found

    def sign(self, headers: Headers, body: bytes, now: float) -> dict[str, str]:
        families = _families(headers)
        message_id = headers[f"{families[0]}-id"]
        signed: dict[str, str] = {}
        for family in families:
            signed |= standard_signature.sign(self.keys, message_id, body, now, family)
        return signed

    def sample(self, event: str | None, body: bytes | None, now: float) -> Sample:
        sample = super().sample(event, body, now)
        sample.headers["webhook-id"] = f"msg_{uuid.uuid4().hex}"
        return sample

    def instructions(self, url: str) -> list[str]:
        return [
            f"In the sender, add an endpoint with the URL {url}",
            "Make the endpoint's signing secret (whsec_…) this source's secret.",
        ]


class Hmac(_Described):
    name = "hmac"
    title = "a sender that signs with HMAC"
    reads = _PLACES | _ID_PLACES | {"header", "prefix", "algorithm", "encoding"}

    def __init__(self, options: ProviderOptions, secrets: Sequence[str]) -> None:
        super().__init__(options, secrets)
        self._header = options.header or "X-Signature"
        self._prefix = options.prefix or ""
        self._algorithm = options.algorithm or "sha256"
        self._encoding = options.encoding or "hex"

    def verify(self, headers: Headers, body: bytes, now: float) -> None:
        given = signature_header(headers, self._header)
        if not given.startswith(self._prefix):
            raise Refused("signature", f"{self._header} does not start with {self._prefix!r}")
        given = given.removeprefix(self._prefix)
        spelt = given.lower() if self._encoding == "hex" else given
        if not any_equal([spelt], (self._signature(key, body) for key in self.keys)):
            raise wrong_signature()

    def sign(self, headers: Headers, body: bytes, now: float) -> dict[str, str]:
        return {self._header: self._prefix + self._signature(self.keys[0], body)}

    def _signature(self, key: bytes, body: bytes) -> str:
        digest = hmac.digest(key, body, self._algorithm)
        return digest.hex() if self._encoding == "hex" else base64.b64encode(digest).decode()

    def instructions(self, url: str) -> list[str]:
        return [
            f"Have the sender POST to {url}",
            f"It must send `{self._header}: {self._prefix}SIGNATURE`, where SIGNATURE is the body's "
            f"HMAC-{self._algorithm.upper()} under this source's secret, in {self._encoding}.",
        ]


class Token(_Described):
    name = "token"
    title = "a sender that shows a token"
    reads = _PLACES | _ID_PLACES | {"header", "prefix"}

    def __init__(self, options: ProviderOptions, secrets: Sequence[str]) -> None:
        super().__init__(options, secrets)
        self._tokens = secrets
        self._header = options.header or "Authorization"
        self._is_authorization = self._header.lower() == "authorization" and options.prefix is None
        self._prefix = "Bearer " if self._is_authorization else options.prefix or ""
        self.credential_headers |= {self._header.lower()}

    def verify(self, headers: Headers, body: bytes, now: float) -> None:
        given = signature_header(headers, self._header)
        if self._is_authorization:
            given = self._prefix + _credential(given)
        if not any_equal([given], (self._prefix + token for token in self._tokens)):
            raise Refused("signature", f"{self._header} does not hold this source's secret")

    def sign(self, headers: Headers, body: bytes, now: float) -> dict[str, str]:
        return {self._header: self._prefix + self._tokens[0]}

    def instructions(self, url: str) -> list[str]:
        basic = " It may also be the password of HTTP basic authentication." if self._is_authorization else ""
        return [
            f"Have the sender POST to {url}",
            f"It must send `{self._header}: {self._prefix}SECRET`, with this source's secret.{basic}",
        ]


def _families(headers: Headers) -> list[str]:
    """How the request's three headers start. Some senders give both sets."""
    return [family for family in ("webhook", "svix") if f"{family}-signature" in headers] or ["webhook"]


def _credential(authorization: str) -> str:
    scheme, _, credential = authorization.partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(credential).decode().partition(":")[2]
    return credential.strip() if scheme.lower() == "bearer" else authorization


def _put(document: dict[str, Any], path: str, value: str) -> None:
    *parents, name = path.split(".")
    for parent in parents:
        if not isinstance(document.get(parent), dict):
            document[parent] = {}
        document = document[parent]
    document[name] = value
