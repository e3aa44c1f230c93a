"""The watch on Hookstead itself. Each trouble is told once, and once more when it has ended."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass

import apsw
import msgspec
import structlog
from msgspec import Struct

from appliance.alerts.alerts import Alerts, Audience
from appliance.alerts.channels import system_channels
from appliance.alerts.heartbeat import Heartbeat
from appliance.alerts.message import Message
from appliance.inbox.inbox import Inbox
from appliance.model.errors import StoreUnavailable
from appliance.model.task import NO_WORKSPACE
from appliance.model.transaction import Transaction
from appliance.model.units import HOUR, MINUTE

log = structlog.get_logger()

LOOK_EVERY_SECONDS = 5
# A trouble that comes back sooner than this is still the same one.
ENDED_AFTER_SECONDS = 5 * MINUTE
GROWTH_TOLD_EVERY_SECONDS = HOUR
UNQUEUED_RETRY_SECONDS = MINUTE


@dataclass(frozen=True)
class Condition:
    """Something that is wrong right now."""

    # The same for as long as it is the same trouble.
    key: str
    title: str
    detail: str = ""
    workspace: str = NO_WORKSPACE
    # How long it must have lasted to count.
    patience_seconds: float = 0
    # For what piles up until a person clears it: its growth is told again, and its end is not told.
    size: int | None = None
    # More detail, which is too costly to fetch at every look.
    explain: Callable[[], Awaitable[str]] | None = None
    # Trouble with system alerts only stops the heartbeat, since telling of it would add to it.
    is_told: bool = True
    # Trouble with the store is told without it. It is everyone's, so all get its detail.
    is_queued: bool = True


class _Told(Struct):
    title: str
    workspace: str
    at: float
    # The smallest since it was told.
    size: int | None
    withheld: bool


@dataclass
class _Episode:
    began_at: float
    seen_at: float
    told: _Told | None = None
    tried_at: float = 0


class Watch:
    def __init__(self, inbox: Inbox, alerts: Alerts, heartbeat: Heartbeat) -> None:
        # Each gives what is wrong right now. They run every few seconds, so they must be cheap.
        self.checks: list[Callable[[], Awaitable[Iterable[Condition]]]] = []
        self._store = inbox.store
        self._clock = inbox.clock
        self._current = inbox.current
        self._alerts = alerts
        self._heartbeat = heartbeat
        self._episodes: dict[str, _Episode] = {}
        self._looking = asyncio.Lock()

    def load(self, db: apsw.Connection) -> None:
        now = self._clock.steady()
        for key, told in db.execute("SELECT key, told FROM alerted_conditions"):
            self._episodes[key] = _Episode(0, now, msgspec.json.decode(told, type=_Told))

    async def run(self) -> None:
        while True:
            await self._clock.sleep(LOOK_EVERY_SECONDS)
            await self.look()

    async def look(self) -> None:
        settings = self._current.settings
        if not settings.alerts and not settings.alerting.heartbeat_url:
            return
        async with self._looking:
            conditions, is_complete = await self._gather()
            lasting = self._note_seen(conditions)
            with suppress(StoreUnavailable):
                for condition in sorted(lasting, key=lambda condition: condition.is_queued):
                    await self._tell_if_news(condition, self._episodes[condition.key])
                if is_complete:
                    await self._close_ended()
            await self._alerts.record_the_unrecorded()
            if is_complete and not lasting:
                await self._heartbeat.beat_if_due(settings.alerting)

    async def _gather(self) -> tuple[list[Condition], bool]:
        conditions: list[Condition] = []
        errors = []
        for check in self.checks:
            try:
                conditions += await check()
            except Exception as error:
                errors.append(error)
        if errors:
            if "checks" not in self._episodes:
                log.error("a health check failed", exc_info=errors[0])
            title, detail = "Its own health cannot be checked", "The log says why."
            conditions.append(Condition("checks", title, detail, patience_seconds=MINUTE, is_queued=False))
        return conditions, not errors

    def _note_seen(self, conditions: list[Condition]) -> list[Condition]:
        """Gives those that have lasted long enough to count."""
        now, present = self._clock.steady(), {condition.key: condition for condition in conditions}
        for key, episode in list(self._episodes.items()):
            if episode.told is None and key not in present:
                del self._episodes[key]
            elif episode.told and episode.told.size:
                episode.told.size = min(episode.told.size, (key in present and present[key].size) or 0)
        for key in present:
            self._episodes.setdefault(key, _Episode(now, now)).seen_at = now
        return [
            one for key, one in present.items() if now - self._episodes[key].began_at >= one.patience_seconds
        ]

    async def _tell_if_news(self, condition: Condition, episode: _Episode) -> None:
        now, settings = self._clock.steady(), self._current.settings
        informed, outsiders = self._audience(condition.workspace)
        if not (condition.is_told and (informed or outsiders) and self._is_news(condition, episode.told)):
            return
        explanation = await condition.explain() if condition.explain else ""
        lines = (condition.detail, explanation, settings.server.console_url("/"))
        message = Message(f"Hookstead: {condition.title}", "\n".join(filter(None, lines)))
        outline = "Another workspace needs attention" if condition.workspace else condition.title
        brief = Message(f"Hookstead: {outline}", "An instance admin can see more in `hookstead status`.")
        told = _Told(condition.title, condition.workspace, now, condition.size, settings.alerting.silent)

        def announce(txn: Transaction) -> None:
            row = (condition.key, msgspec.json.encode(told).decode())
            txn.db.execute("INSERT OR REPLACE INTO alerted_conditions VALUES (?, ?)", row)
            self._alerts.announce(txn, "system", message, informed)
            self._alerts.announce(txn, "system", brief, outsiders)
            # Not after the `await`: a write that timed out may still land.
            txn.after_commit.append(lambda: setattr(episode, "told", told))

        if condition.is_queued:
            await self._store.write(announce)
        elif now - episode.tried_at >= UNQUEUED_RETRY_SECONDS:
            episode.tried_at = now
            attempted = await self._alerts.send_at_once("system", message, informed + outsiders)
            if any(one.state != "failed" for one in attempted):
                episode.told = told

    def _is_news(self, condition: Condition, told: _Told | None) -> bool:
        if told is None or (told.withheld and not self._current.settings.alerting.silent):
            return True
        has_grown = (condition.size or 0) > (told.size or 0)
        return has_grown and self._clock.steady() - told.at >= GROWTH_TOLD_EVERY_SECONDS

    async def _close_ended(self) -> None:
        for key, episode in list(self._episodes.items()):
            if episode.told and self._clock.steady() - episode.seen_at >= ENDED_AFTER_SECONDS:
                await self._store.write(self._close, key, episode.told)

    def _close(self, txn: Transaction, key: str, told: _Told) -> None:
        txn.db.execute("DELETE FROM alerted_conditions WHERE key = ?", (key,))
        if told.size is None and not told.withheld:
            message = Message("Hookstead: resolved", f"No longer so: {told.title}")
            informed, outsiders = self._audience(told.workspace)
            self._alerts.announce(
                txn, "resolved", message, informed if told.workspace else informed + outsiders
            )
        txn.after_commit.append(lambda: self._episodes.pop(key, None))

    def _audience(self, workspace: str) -> tuple[Audience, Audience]:
        informed, outsiders = system_channels(self._current.settings, workspace)
        return [(workspace, one) for one in informed], [(NO_WORKSPACE, one) for one in outsiders]
