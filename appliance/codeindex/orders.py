"""What the server and the indexing child say to each other, through pipes."""

from msgspec import Struct

from appliance.model.task import Verdict


class Order(Struct):
    index_file: str
    source: str
    key: str
    resource: str
    url: str
    token: str | None
    ignore: tuple[str, ...] | None
    # The disk space that it may use, so that indexing is never why a delivery is refused.
    room_bytes: int
    now: float


class Report(Struct):
    verdict: Verdict
    reason: str


class CannotIndex(Exception):
    def __init__(self, verdict: Verdict, reason: str) -> None:
        super().__init__(reason)
        self.report = Report(verdict, reason)
