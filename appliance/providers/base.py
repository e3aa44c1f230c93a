"""What every kind of sender must tell us. Providers are pure: values in, values out."""

import hmac
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar

from msgspec import Struct

from appliance.model.delivery import Description, Refused
from appliance.model.units import Duration

# Looked up without regard to letter case.
Headers = Mapping[str, str]


class ProviderOptions(Struct, kw_only=True):
    """The keys of a source's settings that its provider reads."""

    # How far a signed time may be from ours; each provider has its default.
    tolerance: Duration | None = None


class Handshake(Struct):
    """A request that is answered inline and not stored."""

    body: bytes = b'{"message":"ok"}'
    status: int = 200


class Sample(Struct):
    """An unsigned request as the sender would make it."""

    headers: dict[str, str]
    body: bytes


class Provider(ABC):
    name: ClassVar[str]
    title: ClassVar[str]
    accepted_status: ClassVar[int] = 202
    # Whether a signature expires, so that a late forward needs a fresh one.
    signs_time: ClassVar[bool] = False
    # Whether we choose the secret and paste it into the sender, rather than the other way round.
    accepts_our_secret: ClassVar[bool] = True
    # Lower-case names of the headers that are never stored or forwarded.
    credential_headers: frozenset[str] = frozenset({"authorization", "proxy-authorization", "cookie"})

    def __init__(self, options: ProviderOptions, secrets: Sequence[str]) -> None:
        """Raises ValueError for options or secrets that cannot work. The first secret signs."""
        self.options = options
        self.keys = [secret.encode() for secret in secrets]

    @abstractmethod
    def verify(self, headers: Headers, body: bytes, now: float) -> None:
        """Raise `Refused` unless the request was made with one of the secrets."""

    @abstractmethod
    def describe(self, headers: Headers, content: bytes) -> Description | Handshake:
        """Name a verified request. Any body will do; only a missing id or event is refused."""

    @abstractmethod
    def sign(self, headers: Headers, body: bytes, now: float) -> dict[str, str]:
        """The headers that the sender would add to prove this request."""

    @abstractmethod
    def sample(self, event: str | None, body: bytes | None, now: float) -> Sample:
        """A request with a new id, around the given body or a built-in one."""

    @abstractmethod
    def instructions(self, url: str) -> list[str]:
        """The steps that connect the sender to this URL. They refer to the secret without showing it."""

    @classmethod
    def new_secret(cls, random: bytes) -> str:
        return random.hex()


def any_equal(given: Iterable[str], expected: Iterable[str]) -> bool:
    """Compare in constant time. As bytes, because comparing non-ASCII text raises."""
    candidates = [value.encode(errors="replace") for value in given]
    return any(hmac.compare_digest(one, proof.encode()) for proof in expected for one in candidates)


def signature_header(headers: Headers, name: str) -> str:
    if value := headers.get(name):
        return value
    raise Refused("signature", f"no signature header: has the hook a secret? (expected {name})")


def required_header(headers: Headers, name: str) -> str:
    if value := headers.get(name):
        return value
    raise Refused("malformed", f"the {name} header is missing")


def wrong_signature() -> Refused:
    return Refused(
        "signature",
        "the signature does not match: is the sender's secret the same as this source's, "
        "and does the body reach us unchanged?",
    )
