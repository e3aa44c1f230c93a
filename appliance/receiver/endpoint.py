"""One source's URL: its provider, its counters and its answers."""

from appliance.config.sections.sources import Source
from appliance.inbox.accepting import Receipt
from appliance.metrics import Metrics
from appliance.model.delivery import Refused
from appliance.model.errors import StoreUnavailable
from appliance.providers.base import Headers

STATUSES = {
    "malformed": 400,
    "signature": 401,
    "unknown_source": 404,
    "too_slow": 408,
    "too_large": 413,
    "busy": 503,
}
_STORED = b'{"message":"ok","id":"%d","duplicate":false}'
_REPEATED = b'{"message":"ok","id":"%d","duplicate":true}'


class Endpoint:
    def __init__(self, name: str, source: Source, metrics: Metrics) -> None:
        self.name = name
        self.provider = source.sender()
        self._accept_seconds = metrics.accept_seconds
        self._stored, self._duplicate, self._failed = (
            metrics.deliveries.labels(name, outcome) for outcome in ("stored", "duplicate", "failed")
        )
        for kind in STATUSES.keys() - {"unknown_source"}:
            metrics.refusals.labels(name, kind)

    def accepted(self, receipt: Receipt, headers: Headers, seconds: float) -> bytes:
        """Count a delivery that is on disk, and give the body of the answer."""
        (self._duplicate if receipt.duplicate else self._stored).inc()
        self._accept_seconds.observe(seconds)
        if self.provider.wants_empty_answer(headers):
            return b""
        return (_REPEATED if receipt.duplicate else _STORED) % receipt.id

    def failed(self, error: BaseException) -> Refused:
        self._failed.inc()
        return Refused("busy", str(error) if isinstance(error, StoreUnavailable) else "an internal error")
