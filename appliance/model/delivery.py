"""A delivery: one verified request, as it arrived."""

from typing import Literal

from msgspec import Struct

from appliance.model.documents import document_of, inflate

DeliveryStatus = Literal["queued", "processing", "completed", "ignored", "failed"]
RefusalKind = Literal["signature", "malformed", "unknown_source", "too_large", "too_slow", "busy"]

# Ids, event names and resource names are indexed and shown everywhere, so they have a limit.
MAX_NAME_LENGTH = 512


class Resource(Struct, frozen=True, gc=False):
    """What a delivery is about. The key survives a rename; the name is for people and filters."""

    key: str
    name: str


class Origin(Struct, frozen=True, gc=False):
    """Which of a sender's hooks, and which installation of an App, a request came through."""

    hook_id: str | None
    installation_id: int | None


class Description(Struct, gc=False):
    """What a provider reads from a request."""

    event: str
    # None where the sender gives no id: every such request is then a new delivery.
    provider_id: str | None = None
    resource: Resource | None = None
    # The branch, tag or pull request within the resource, for `latest` routes.
    ref: str | None = None
    origin: Origin | None = None


class Delivery(Struct, gc=False):
    source: str
    provider: str
    event: str
    provider_id: str | None
    resource: Resource | None
    ref: str | None
    # As the sender wrote them, less credentials.
    headers: list[tuple[str, str]]
    # The bytes that the sender signed.
    body: bytes
    received_at: float
    # Fetched from the provider's API rather than sent to us: "gap" fills a hole, "history" is an import.
    recovered: Literal["gap", "history"] | None = None
    # Given by the inbox on storing.
    id: int = 0
    # Known only while the delivery is being accepted.
    origin: Origin | None = None

    def header(self, lower_name: str) -> str:
        for name, value in self.headers:
            if name.lower() == lower_name:
                return value
        return ""

    def content(self) -> bytes:
        """The body without its gzip wrapping, if it has one."""
        return inflate(self.body) if self.is_gzipped() else self.body

    def is_gzipped(self) -> bool:
        return self.body.startswith(b"\x1f\x8b") and "gzip" in self.header("content-encoding").lower()

    def document(self) -> bytes:
        """The JSON that filters and features read."""
        if self.body.startswith(b"{"):
            return self.body
        return document_of(self.header("content-type"), self.content())


def lane_of(source: str, resource_key: str | None) -> str:
    return f"{source}:{resource_key or ''}"


class Refused(Exception):
    """A request that will not be stored. The reason is shown to the operator and the sender."""

    def __init__(self, kind: RefusalKind, reason: str) -> None:
        super().__init__(reason)
        self.kind = kind
        self.reason = reason
