"""Making room when the disk runs low, so that it need not come to refusing deliveries."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import structlog

from appliance.inbox.disk import Room
from appliance.inbox.inbox import Inbox
from appliance.inbox.retention import remove_finished, return_free_pages
from appliance.metrics import Metrics
from appliance.model.errors import StoreUnavailable
from appliance.model.text import counted
from appliance.model.units import HOUR, spell_size
from appliance.store.spare import keep_spare, release_spare_for_deleting

log = structlog.get_logger()

# Others fill the disk too, and tell nobody.
LOOK_EVERY_SECONDS = 7
SHORTEST_REST_SECONDS = 0.05
# Removal keeps the disk just above the mark, so the warning must outlast each success.
WARN_FOR_SECONDS = HOUR
# Room is made for this many reserves, so that the next delivery does not start it all again.
ROOM_WANTED = 1.25
# More than retention returns: each commit here comes with checkpoints, and senders may be waiting.
PAGES_RETURNED_PER_COMMIT = 2048


class Relief:
    def __init__(self, inbox: Inbox, metrics: Metrics) -> None:
        # Run off the loop once no finished delivery is left. Each deletes something, or gives False.
        self.last_resorts: list[Callable[[], bool]] = []
        self._inbox = inbox
        self._store = inbox.store
        self._disk = inbox.disk
        self._low_at: float | None = None
        self._removed = 0
        self._removed_total = metrics.counter("removed_early", "Finished deliveries removed for lack of disk")
        self._free = metrics.gauge("disk_free_bytes", "Free space on the data folder's disk")
        self._free_bytes = 0

    def warning(self) -> str | None:
        if self._low_at is None:
            return None
        return (
            f"the disk is running low, with {spell_size(self._free_bytes)} free; "
            f"{counted(self._removed, 'finished delivery was', 'finished deliveries were')} removed early"
        )

    async def watch(self) -> None:
        clock = self._inbox.clock
        while True:
            began, is_stuck = clock.steady(), True
            with suppress(StoreUnavailable):
                is_stuck = not await self.look()
            if is_stuck:
                # Searching a large backlog in vain takes a while, and is not worth doing without a pause.
                await clock.sleep(min(max(clock.steady() - began, SHORTEST_REST_SECONDS), LOOK_EVERY_SECONDS))
            if not self._disk.waiters:
                await clock.wait(self._disk.ran_low, LOOK_EVERY_SECONDS)
            self._disk.ran_low.clear()

    async def look(self) -> bool:
        """Make room if need be. False means that it is still low, with little or nothing left to remove."""
        now, is_coping = self._inbox.clock.steady(), True
        if (await self._room()).is_low:
            if self._low_at is None:
                log.error("the disk is running low", free=spell_size(self._free_bytes))
            self._low_at = now
            is_coping = await self._make_room()
        elif self._low_at is not None and now - self._low_at > WARN_FOR_SECONDS:
            self._low_at, self._removed = None, 0
        await self._keep_spare()
        # A proxy that heeds /healthz sends nothing more, so no delivery would show that all is well again.
        if self._disk.is_full or self._store.writer.fault:
            await self._store.write(self._disk.take, 0)
        return is_coping

    async def _keep_spare(self) -> None:
        room = await self._room()
        if room.unclaimed >= room.reserve and not room.is_low:
            # Deleting first copies the log into the database, and then logs a page for each that it frees.
            needed = min(sum(self._store.file_sizes()), room.reserve // 2)
            await asyncio.to_thread(keep_spare, self._disk.folder, needed)

    async def _make_room(self) -> bool:
        if await self._has_enough():
            return True
        commits = 0
        async for count in remove_finished(self._store):
            commits += 1
            self._removed += count
            self._removed_total.inc(count)
            if await self._has_enough():
                return True
        await self._store.writer.cut_back_log()
        if commits > 1 and not self._disk.is_full:
            # In a flood, as many more have finished meanwhile. They go before any backup does.
            self._disk.ran_low.set()
            return True
        for free_some in self.last_resorts:
            while (await self._room()).is_low and await asyncio.to_thread(free_some):
                pass
        return False

    async def _has_enough(self) -> bool:
        """If the disk itself is short, this first hands it the pages that are free."""
        while (room := await self._room()).unclaimed < room.reserve:
            if room.is_low and not room.cramps_the_log:
                # Those pages count already, and senders may be waiting for more.
                break
            if room.unclaimed < room.reserve / 4:
                await asyncio.to_thread(release_spare_for_deleting, self._disk.folder)
            # The log then starts over in the space that it has.
            await self._store.writer.checkpoint()
            if not await self._store.write(return_free_pages, PAGES_RETURNED_PER_COMMIT):
                break
            # Only this shrinks the file.
            await self._store.writer.checkpoint()
        return room.spare >= room.reserve * ROOM_WANTED

    async def _room(self) -> Room:
        """Offer what there is to the deliveries that wait, and give what will be left after them all."""
        room = await self._store.read(self._disk.measure)
        self._free_bytes = room.free
        self._free.set(room.free)
        left = room.after(self._disk.awaited_bytes)
        self._disk.offer(room)
        return left
