"""The headers and body with which a delivery leaves: the sender's own, then the route's additions."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from multidict import CIMultiDict

from appliance.config.sections.sources import Source
from appliance.model.clock import Clock
from appliance.model.delivery import Delivery, Refused
from appliance.model.documents import SMALL_BODY_BYTES
from appliance.model.task import Claim
from appliance.providers import standard_signature
from appliance.providers.base import PER_CONNECTION_HEADERS, Headers, Provider, Sample
from appliance.providers.registry import PROVIDERS


class Message(NamedTuple):
    headers: CIMultiDict[str]
    body: bytes


class Resigner:
    """Signs a stored delivery again as its sender would now, so that it is not refused for its age."""

    def __init__(self, source: Source) -> None:
        kind, secrets = PROVIDERS[source.provider], [secret.value for secret in source.secret]
        self._kind = kind
        # For each secret: a check for it alone, and a signer that puts it first.
        self._choices = [
            (kind(source, [secret]), kind(source, list(dict.fromkeys([secret, *secrets]))))
            for secret in secrets
        ]

    def is_needed(self, delivery: Delivery) -> bool:
        """One that was fetched from the provider's API has never been signed at all."""
        return delivery.provider == self._kind.name and (self._kind.signs_time or bool(delivery.recovered))

    def __call__(self, delivery: Delivery, headers: Headers, now: float) -> Sample:
        return self._signer(delivery, headers).refresh(headers, delivery.body, now)

    def _signer(self, delivery: Delivery, headers: Headers) -> Provider:
        """During a rotation, the user's app has the secret that the sender used, which may be an old one."""
        for check, signer in self._choices[1:]:
            with suppress(Refused):
                check.verify(headers, delivery.body, delivery.received_at)
                return signer
        return self._choices[0][1]


@dataclass(frozen=True)
class Outgoing:
    clock: Clock
    extra_headers: Mapping[str, str] = field(default_factory=dict)
    # By source.
    resigners: Mapping[str, Resigner] = field(default_factory=dict)
    # For a Standard Webhooks signature of our own.
    keys: Sequence[bytes] = ()

    async def message(self, claim: Claim) -> Message:
        if claim.size <= SMALL_BODY_BYTES:
            return self._compose(claim)
        return await asyncio.to_thread(self._compose, claim)

    def _compose(self, claim: Claim) -> Message:
        delivery = claim.delivery
        assert delivery
        headers, body = _end_to_end(delivery), delivery.body
        resigner = self.resigners.get(delivery.source)
        if resigner and resigner.is_needed(delivery):
            fresh = resigner(delivery, headers, self.clock.now())
            headers.update(fresh.headers)
            body = fresh.body
        if self.extra_headers:
            headers.update(self.extra_headers)
        if self.keys:
            headers.update(standard_signature.sign(self.keys, str(claim.id), body, self.clock.now()))
        headers["Hookstead-Delivery"] = str(delivery.id)
        headers["Hookstead-Task"] = str(claim.id)
        headers["Hookstead-Attempt"] = str(claim.attempt_number)
        return Message(headers, body)


def joined(headers: CIMultiDict[str]) -> dict[str, str]:
    """One value for each name, for formats that cannot repeat one."""
    return {str(name): ", ".join(headers.getall(name)) for name in headers}


def _end_to_end(delivery: Delivery) -> CIMultiDict[str]:
    headers = CIMultiDict(delivery.headers)
    for name in (*PER_CONNECTION_HEADERS, *headers.get("Connection", "").replace(",", " ").split()):
        headers.popall(name, None)
    return headers
