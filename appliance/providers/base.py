"""What every kind of sender must tell us. Providers are pure: values in, values out."""

import hmac
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar, Literal

from msgspec import Struct

from appliance.model.delivery import Description, Refused
from appliance.model.units import MINUTE, Duration, spell_duration

# Looked up without regard to letter case.
Headers = Mapping[str, str]
HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
# They belong to one hop, so they are never passed on.
PER_CONNECTION_HEADERS = frozenset(
    {
        "accept-encoding", "connection", "content-length", "expect", "host", "keep-alive", "proxy-connection",
        "te", "trailer", "transfer-encoding", "upgrade",
    }
)  # fmt: skip

# The event of a signed body that should have named its own. Such a body is still stored.
UNKNOWN_EVENT = "unknown"


class ProviderOptions(Struct, kw_only=True):
    """The keys of a source's settings that its provider reads."""

    # How far a signed time may be from ours; each provider has its default.
    tolerance: Duration | None = None

    # How a sender that has no provider of its own proves a request.
    header: str | None = None
    prefix: str | None = None
    algorithm: Literal["sha1", "sha256", "sha384", "sha512"] | None = None
    encoding: Literal["hex", "base64"] | None = None

    # Where it says what a request is: in a header, or at a dotted path in the body.
    id_header: str | None = None
    id_field: str | None = None
    event_header: str | None = None
    event_field: str | None = None
    resource_header: str | None = None
    resource_field: str | None = None
    ref_field: str | None = None


class Handshake(Struct):
    """A request that is answered inline and not stored."""

    body: bytes = b'{"message":"ok"}'
    status: int = 200


class Sample(Struct):
    """A request, or the part of one that a provider makes."""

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
    # The keys of `ProviderOptions` that it reads.
    reads: ClassVar[frozenset[str]] = frozenset()
    tolerance_seconds: ClassVar[float] = 5 * MINUTE
    # Lower-case names of the headers that are never stored or forwarded.
    credential_headers: frozenset[str] = frozenset(
        {
            "authorization", "proxy-authorization", "cookie", "x-api-key", "x-auth-token", "x-gitlab-token",
            "cf-access-client-secret", "cf-access-jwt-assertion",
        }
    )  # fmt: skip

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
        """An unsigned request with a new id, around the given body or a built-in one."""

    @abstractmethod
    def instructions(self, url: str) -> list[str]:
        """The steps that connect the sender to this URL. They refer to the secret without showing it."""

    @classmethod
    def new_secret(cls, random: bytes) -> str:
        return random.hex()

    def unsigned_handshake(self, headers: Headers, body: bytes) -> Handshake | None:
        """The answer to a request that failed `verify`, if the sender is known to leave it unsigned."""
        return None

    def wants_empty_answer(self, headers: Headers) -> bool:
        """Whether the sender would take the body of our answer for a reply to its user."""
        return False

    def refresh(self, headers: Headers, body: bytes, now: float) -> Sample:
        """The headers to replace, and the body to send, for a stored request to pass as newly signed."""
        return Sample(self.sign(headers, body, now), body)

    def check_time(self, signed_at: float, now: float) -> None:
        """Call it once the signature has matched, so that the reason given is true."""
        tolerance = self.options.tolerance or self.tolerance_seconds
        if abs(now - signed_at) > tolerance:
            side = "behind" if signed_at < now else "ahead of"
            raise Refused(
                "signature",
                f"the signature is right, but its time is {spell_duration(round(abs(now - signed_at)))} "
                f"{side} ours and the tolerance is {spell_duration(tolerance)}: are both clocks right?",
            )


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


def signed_time(written: str | None) -> int:
    if written and written.isascii() and written.isdigit() and len(written) < 16:
        return int(written)
    raise Refused("signature", "the signed time is missing or is not a number")


def labelled(header: str, label: str) -> list[str]:
    """The values under one label in a header such as `t=1,v1=a,v1=b`."""
    pairs = (part.strip().partition("=") for part in header.split(","))
    return [value for name, _, value in pairs if name == label]


def mac(key: bytes, *parts: bytes) -> bytes:
    """HMAC-SHA256 of the parts joined, without copying a large body."""
    digest = hmac.new(key, digestmod="sha256")
    for part in parts:
        digest.update(part)
    return digest.digest()


def dotted(kind: str, action: str | None) -> str:
    return f"{kind}.{action}" if action else kind
