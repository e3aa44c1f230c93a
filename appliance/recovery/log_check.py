"""Reading one hook's delivery log, and recording what it has that we lack."""

from collections import Counter, defaultdict
from collections.abc import Container
from contextlib import aclosing

from appliance.model.clock import Clock
from appliance.model.units import HOUR, MINUTE
from appliance.providers.client import unless_gone
from appliance.providers.hook_log import HookLog, LogEntry
from appliance.recovery import missed
from appliance.recovery.hooks import Hook, record_check
from appliance.recovery.pushes import PUSH_EVENTS, Push, correct_times, note_pushes
from appliance.recovery.restores import lost_since
from appliance.store.store import Store

LEAST_READ_SECONDS = 2 * HOUR
# A try is logged when it ends, and the sender's clock is not ours.
OVERLAP_SECONDS = 10 * MINUTE
WATCHED_REDELIVERIES = 10


class LogCheck:
    def __init__(self, store: Store, clock: Clock, hook: Hook, log: HookLog) -> None:
        self._store = store
        self._hook = hook
        self._log = log
        self._began_at = self._reached = clock.now()
        self._lost_since: float | None = None
        self._redeliveries: Counter[str] = Counter()
        # Of events that we lack, since the failure that such a success makes good comes later in the log.
        self._successes: set[str] = set()
        self._other_pushes: dict[str | None, list[LogEntry]] = defaultdict(list)
        self._has_missed_push = False
        self._newest_redeliveries: list[bool] = []

    @property
    def redeliveries_fail(self) -> bool:
        return self._newest_redeliveries.count(False) == WATCHED_REDELIVERIES

    async def run(self) -> None:
        checked_at = self._hook.checked_at
        self._lost_since = lost = await self._store.read(lost_since, self._hook.source, checked_at)
        since = min(checked_at - OVERLAP_SECONDS, self._began_at - LEAST_READ_SECONDS) if checked_at else 0
        if lost is not None:
            since = min(since, lost)
        async with aclosing(self._log.pages(since, lost is not None)) as pages:
            async for page in pages:
                await self._take(page)
                if self._reached < since:
                    break
        await self._store.write(record_check, self._hook, self._began_at, self._log.disabled)

    async def _take(self, page: list[LogEntry]) -> None:
        source, ids = self._hook.source, [entry.provider_id for entry in page]
        held = await self._store.read(missed.held_since, source, ids)
        recorded = await self._store.read(missed.first_attempts, source, ids)
        lacking, delivered = [], []
        for entry in page:
            first_attempt = recorded.get(entry.provider_id)
            if entry.is_redelivery is None:
                entry.is_redelivery = first_attempt not in (None, entry.attempt_id)
            self._place_in_time(entry, held.get(entry.provider_id))
            if entry.is_redelivery and len(self._newest_redeliveries) < WATCHED_REDELIVERIES:
                self._newest_redeliveries.append(entry.succeeded)
            if entry.provider_id in held or entry.provider_id in self._successes:
                continue
            if entry.succeeded and not self._was_lost(entry):
                self._successes.add(entry.provider_id)
                delivered.append(entry.provider_id)
            else:
                lacking.append(entry)
                if entry.is_redelivery:
                    self._redeliveries[entry.provider_id] += 1
        await self._place_pushes(page, {one.provider_id for one in lacking}, recorded)
        if lacking or delivered:
            await self._store.write(missed.record_missed, self._hook, lacking, self._redeliveries, delivered)

    def _place_in_time(self, entry: LogEntry, arrived_at: float | None) -> None:
        """A row with no time is as old as our copy. Failing that, and within a second, the order decides."""
        if entry.at is None and entry.succeeded and not entry.is_redelivery:
            entry.at = arrived_at
        if entry.at is None or 0 <= entry.at - self._reached < 1:
            entry.at = self._reached - 0.0001
        self._reached = entry.at

    def _was_lost(self, entry: LogEntry) -> bool:
        return self._lost_since is not None and (entry.at or 0) >= self._lost_since

    async def _place_pushes(self, page: list[LogEntry], lacking: set[str], recorded: Container[str]) -> None:
        """Note the pushes around one that is newly found missing, to tell later if it was overtaken."""
        source, logged_at = self._hook.source, {}
        for push in page:
            if push.event not in PUSH_EVENTS or push.is_redelivery or push.provider_id in recorded:
                continue
            if push.provider_id in lacking:
                self._has_missed_push = True
                # They may have gone to whatever had this URL before us.
                if newer := [
                    Push(source, one.resource_key, ref, one.at, one.provider_id)
                    for one in self._other_pushes.pop(push.resource_key, [])
                    if one.resource_key and one.at and (ref := await unless_gone(self._log.ref_of(one)))
                ]:
                    await self._store.write(note_pushes, newer)
            else:
                self._other_pushes[push.resource_key].append(push)
                logged_at[push.provider_id] = push.at or 0
        if logged_at and self._has_missed_push:
            await self._store.write(correct_times, source, logged_at)
