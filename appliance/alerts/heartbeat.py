"""Pinging an outside monitor, which is the only one that can tell that Hookstead has stopped."""

import aiohttp
import structlog

from appliance.config.sections.alerts import Alerting
from appliance.model.clock import Clock

log = structlog.get_logger()

PING_SECONDS = 10


class Heartbeat:
    def __init__(self, clock: Clock) -> None:
        # Why the last ping failed.
        self.error: str | None = None
        self._clock = clock
        self._pinged_at = 0.0

    async def beat_if_due(self, alerting: Alerting) -> None:
        if alerting.heartbeat_url and self._clock.steady() - self._pinged_at >= alerting.heartbeat_every:
            self._pinged_at = self._clock.steady()
            error = await _ping(alerting.heartbeat_url.value.strip())
            if error and error != self.error:
                log.warning("the heartbeat failed", error=error)
            self.error = error


async def _ping(url: str) -> str | None:
    try:
        async with aiohttp.request("GET", url, timeout=aiohttp.ClientTimeout(PING_SECONDS)) as response:
            return None if response.ok else f"it answered HTTP {response.status}"
    except (aiohttp.ClientError, TimeoutError) as error:
        # Its text may hold the URL.
        return f"it did not answer ({type(error).__name__})"
