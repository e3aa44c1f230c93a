"""Walking one feed from its saved place to its end, and storing what we lack."""

import asyncio
from collections.abc import Sequence
from typing import Literal

from appliance.activity.held import are_news, unfinished_runs
from appliance.activity.repositories import find_repositories
from appliance.inbox.inbox import Inbox
from appliance.model.delivery import Delivery
from appliance.model.transaction import Transaction
from appliance.model.units import DAY, MIB, MINUTE
from appliance.providers.activity import READERS
from appliance.providers.base import Provider
from appliance.providers.client import ApiError, RateLimited, is_denied
from appliance.providers.feeds import Changed, Changes, Event, Window
from appliance.recovery import syncs
from appliance.recovery.fetched import as_delivery
from appliance.recovery.resources import Known
from appliance.recovery.skipped import record_fetched, record_skipped
from appliance.recovery.syncs import Pass, Progress

# The provider's clock is not ours, and its lists lag behind its changes.
OVERLAP_SECONDS = 10 * MINUTE
FIRST_HISTORY_SECONDS = DAY
LONGEST_FIRST_PASS_SECONDS = 30 * DAY
DEEP_EVERY_SECONDS = DAY
UNFINISHED_AFTER_SECONDS = 15 * MINUTE
# How far back, and how many runs at most: in an hourly pass, and in a deep one.
POLLED = {False: (3 * DAY, 20), True: (35 * DAY, 200)}
MOST_TRIES = 3
# Senders wait for the same commits.
DELIVERIES_AT_ONCE = 100
BYTES_AT_ONCE = 2 * MIB
# So that progress shows while a page's items are fetched one by one.
KEEP_EVERY_SECONDS = 2


def next_pass(known: Known, progress: Progress, now: float, keeps_state: bool) -> Pass:
    until = now + OVERLAP_SECONDS
    if progress.synced_at is None:
        since = max(known.known_since, now - LONGEST_FIRST_PASS_SECONDS)
        since -= FIRST_HISTORY_SECONDS if keeps_state else OVERLAP_SECONDS
        return Pass(Window(since, until, True), now, max(known.known_since, now - FIRST_HISTORY_SECONDS))
    deeply_at = progress.deeply_synced_at or progress.synced_at
    is_deep = now - deeply_at >= DEEP_EVERY_SECONDS and progress.kind in ("runs", "messages")
    since = (deeply_at if is_deep else progress.synced_at) - OVERLAP_SECONDS
    return Pass(Window(since, until, is_deep, progress.etag), now)


class Walker:
    def __init__(
        self, inbox: Inbox, provider: Provider, known: Known, changes: Changes, deadline: float
    ) -> None:
        self._inbox = inbox
        self._store = inbox.store
        self._provider = provider
        self._known = known
        self._changes = changes
        self._deadline = deadline
        self.keeps_state = provider.name in READERS
        # Rises with every step, so that a caller can tell whether waiting out a rate limit gets anywhere.
        self.steps = 0
        self.recovered = 0

    async def finish(self, progress: Progress) -> None:
        """Or stop at the deadline, or raise `ApiError`, with what was done so far saved."""
        feed = self._changes.feeds()[progress.kind]
        progress.error = progress.resumes_at = None
        while (walk := progress.unfinished) and self._inbox.clock.steady() <= self._deadline:
            self._changes.client.spare_the_rest()
            listing = await feed(walk.window, walk.place)
            walk.etag = walk.etag if walk.place else listing.etag
            await self._examine(progress, walk, listing.changed)
            self.steps += 1
            if listing.next is not None:
                walk.place = listing.next
            else:
                progress.complete(walk)
            if not await self._store.write(syncs.save_progress, self._known, progress):
                return

    async def look_at_resource(self) -> None:
        found = await self._store.read(find_repositories, [(self._known.source, self._known.key)])
        for _, held in found.values():
            await self._store_news(self._deliveries(self._changes.about_itself(held), "gap", 0))

    async def poll(self, progress: Progress, walk: Pass) -> None:
        """Ask about the runs that began before the pass and have stayed unfinished."""
        back_seconds, most = POLLED[walk.window.is_deep]
        since, until = walk.window.since - back_seconds, walk.began_at - UNFINISHED_AFTER_SECONDS
        runs = await self._store.read(
            unfinished_runs, self._known.source, self._known.key, since, until, most
        )
        for run_id in dict.fromkeys(run_id for run_id, _ in runs):
            self._changes.client.spare_the_rest()
            events = await self._changes.poll(run_id)
            progress.recovered += await self._store_news(self._deliveries(events, "gap", walk.began_at))

    async def _examine(self, progress: Progress, walk: Pass, listed: list[Changed]) -> None:
        # An import looks again at whatever has a state, since that state may have been deleted.
        counts_since = walk.began_at if progress.is_import and self.keeps_state else 0
        keys = [one.key for one in listed]
        done = await self._store.read(syncs.examined_among, self._known.source, keys, counts_since)
        changed = sorted((one for one in reversed(listed) if one.key not in done), key=lambda one: one.at)
        ids = [one.item_id for one in changed if one.item_id]
        held = await self._store.read(syncs.held_states, self._known, progress.kind, ids)
        deliveries: list[Delivery] = []
        # Each with whether it was fetched.
        examined: list[tuple[Changed, bool]] = []
        steady = self._inbox.clock.steady
        kept_at = steady()
        try:
            for one in changed:
                self._changes.client.spare_the_rest()
                events = await self._events(progress, one, held.get(one.item_id or ""))
                kind: Literal["gap", "history"] = "history" if one.at < walk.history_until else "gap"
                deliveries += self._deliveries(events or [], kind, walk.began_at)
                examined.append((one, events is not None))
                if (
                    len(deliveries) >= DELIVERIES_AT_ONCE
                    or sum(len(d.body) for d in deliveries) > BYTES_AT_ONCE
                    or steady() - kept_at >= KEEP_EVERY_SECONDS
                ):
                    await self._keep(progress, deliveries, examined)
                    deliveries, examined, kept_at = [], [], steady()
        except ApiError:
            await self._keep(progress, deliveries, examined)
            raise
        await self._keep(progress, deliveries, examined)

    async def _events(self, progress: Progress, changed: Changed, held: str | None) -> list[Event] | None:
        """An API may always fail on one thing, such as a huge pull request. The rest must get past it."""
        try:
            return await changed.events(held)
        except ApiError as error:
            if isinstance(error, RateLimited) or is_denied(error):
                raise
            progress.stumbled_on = [changed.key] * (progress.stumbled_on.count(changed.key) + 1)
            if len(progress.stumbled_on) < MOST_TRIES:
                raise
            await self._store.write(record_skipped, self._known, changed.name, str(error))
            return None

    async def _keep(
        self, progress: Progress, deliveries: list[Delivery], examined: list[tuple[Changed, bool]]
    ) -> None:
        def save(txn: Transaction) -> None:
            syncs.mark_examined(txn, [(self._known.source, one.key) for one, _ in examined])
            record_fetched(txn, self._known, [one.name for one, is_fetched in examined if is_fetched])
            syncs.save_progress(txn, self._known, progress)

        if examined:
            progress.recovered += await self._store_news(deliveries)
            progress.examined += len(examined)
            self.steps += 1
            await self._store.write(save)

    def _deliveries(
        self, events: Sequence[Event], kind: Literal["gap", "history"], began_at: float
    ) -> list[Delivery]:
        now = self._inbox.clock.now()
        made = [
            as_delivery(self._known.source, self._provider, one, now, kind, str(began_at)) for one in events
        ]
        for delivery in made:
            delivery.recovered = kind
        return made

    async def _store_news(self, deliveries: list[Delivery]) -> int:
        if self.keeps_state and deliveries:
            news = await self._store.read(are_news, deliveries)
            deliveries = [delivery for delivery, is_news in zip(deliveries, news, strict=True) if is_news]
        receipts = await asyncio.gather(*map(self._inbox.accept_recovered, deliveries))
        stored = sum(1 for receipt in receipts if receipt and not receipt.duplicate)
        self.recovered += stored
        return stored
