"""The latest refused requests. Anyone can cause one, so they cost a write a second at most."""

import asyncio
from collections import defaultdict, deque
from contextlib import suppress
from datetime import datetime

import apsw
import msgspec
import structlog
from msgspec import Struct

from appliance.model.clock import Clock
from appliance.model.delivery import RefusalKind
from appliance.model.errors import StoreUnavailable
from appliance.model.paging import Page, PageQuery
from appliance.model.transaction import Transaction
from appliance.store.rows import execute_rows, json_list
from appliance.store.store import Store

log = structlog.get_logger()

# Per source and kind, so that a scanner's noise cannot push out a real sender's trouble.
KEPT_OF_EACH = 100
SAVE_EVERY_SECONDS = 1


class Refusal(Struct, kw_only=True):
    id: str = ""
    refused_at: datetime
    source: str | None
    kind: RefusalKind
    status: int
    reason: str
    path: str
    address: str | None
    user_agent: str | None


class RefusalQuery(PageQuery, kw_only=True):
    source: str | None = None


class Refusals:
    def __init__(self, store: Store, clock: Clock) -> None:
        self._store = store
        self._clock = clock
        self._kept: dict[tuple[str | None, str], deque[Refusal]] = defaultdict(
            lambda: deque(maxlen=KEPT_OF_EACH)
        )
        self._last_id = self._saved_id = 0
        self._unsaved = asyncio.Event()

    def load(self, db: apsw.Connection) -> None:
        for refusal_id, stored in db.execute("SELECT id, refusal FROM refusals ORDER BY id"):
            refusal = msgspec.json.decode(stored, type=Refusal)
            self._kept[refusal.source, refusal.kind].append(refusal)
            self._saved_id = self._last_id = refusal_id

    def record(self, refusal: Refusal) -> None:
        self._last_id += 1
        refusal.id = str(self._last_id)
        alike = self._kept[refusal.source, refusal.kind]
        # A line a second is enough of a flood.
        if not alike or int(alike[-1].refused_at.timestamp()) != int(refusal.refused_at.timestamp()):
            log.warning(
                "refused a request", source=refusal.source, status=refusal.status, reason=refusal.reason
            )
        alike.append(refusal)
        self._unsaved.set()

    def newest_first(self) -> list[Refusal]:
        return sorted((one for alike in self._kept.values() for one in alike), key=lambda one: -int(one.id))

    def page(self, query: RefusalQuery, sources: set[str] | None = None) -> Page[Refusal]:
        """With `sources`, only the refusals at those."""
        before = query.before_id()
        found = [
            one
            for one in self.newest_first()
            if int(one.id) < before
            and query.source in (None, one.source)
            and (sources is None or one.source in sources)
        ]
        return Page(found[: query.limit], found[query.limit - 1].id if len(found) > query.limit else None)

    async def keep_saving(self) -> None:
        while True:
            await self._unsaved.wait()
            await self._clock.sleep(SAVE_EVERY_SECONDS)
            await self.save()

    async def save(self) -> None:
        self._unsaved.clear()
        kept, last_id = self.newest_first(), self._last_id
        if last_id > self._saved_id:
            with suppress(StoreUnavailable):
                await self._store.write(_replace, kept, self._saved_id)
                self._saved_id = last_id


def _replace(txn: Transaction, kept: list[Refusal], saved_id: int) -> None:
    new = [(int(one.id), msgspec.json.encode(one).decode()) for one in kept if int(one.id) > saved_id]
    execute_rows(txn.db, "INSERT OR REPLACE INTO refusals {rows}", new)
    ids = json_list([int(one.id) for one in kept])
    txn.db.execute("DELETE FROM refusals WHERE id NOT IN (SELECT value FROM json_each(?))", (ids,))
