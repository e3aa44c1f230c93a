"""Who changed or replayed what."""

from collections.abc import Mapping
from datetime import datetime

import apsw
import msgspec
import structlog
from msgspec import Struct

from appliance.model.clock import moment
from appliance.model.errors import StoreUnavailable
from appliance.model.paging import Page, PageQuery
from appliance.model.scope import Sight
from appliance.model.transaction import Transaction
from appliance.store.filters import Where
from appliance.store.store import Store

log = structlog.get_logger()

KEPT_ENTRIES = 100_000
WRITE_SECONDS = 2


class AuditEntry(Struct):
    id: str
    at: datetime
    actor: str
    address: str | None
    action: str
    workspace: str | None
    details: dict[str, object]


class AuditQuery(PageQuery, kw_only=True):
    actor: str | None = None
    action: str | None = None


class AuditLog:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def record(
        self,
        actor: str,
        action: str,
        details: Mapping[str, object],
        address: str | None = None,
        workspace: str | None = None,
    ) -> None:
        """The deed is done by now, so a store that cannot take its entry is logged and not raised."""
        try:
            await self._store.write_within(
                WRITE_SECONDS, lambda txn: append_entry(txn, actor, action, details, address, workspace)
            )
        except StoreUnavailable:
            log.error("an audit entry may not be stored", actor=actor, action=action, details=details)

    async def page(self, sight: Sight, query: AuditQuery) -> Page[AuditEntry]:
        where = Where().add("id < ?", query.before_id()).one_of("workspace", sight.workspaces)
        for column, text in (("actor", query.actor), ("action", query.action)):
            where.globs(column, [f"*{text.strip()[:200]}*"] if text else None)
        found = await self._store.read(_select, where, query.limit + 1)
        return Page(found[: query.limit], found[query.limit - 1].id if len(found) > query.limit else None)


def append_entry(
    txn: Transaction,
    actor: str,
    action: str,
    details: Mapping[str, object],
    address: str | None = None,
    workspace: str | None = None,
) -> None:
    row = (actor, address, action, workspace, msgspec.json.encode(details).decode())
    txn.db.execute("INSERT INTO audit_log VALUES (NULL, ?, ?, ?, ?, ?, ?)", (txn.now, *row))
    txn.db.execute("DELETE FROM audit_log WHERE id <= ?", (txn.db.last_insert_rowid() - KEPT_ENTRIES,))


def _select(db: apsw.Connection, where: Where, most: int) -> list[AuditEntry]:
    rows = db.execute(f"SELECT * FROM audit_log WHERE {where} ORDER BY id DESC LIMIT {most}", where.values)
    return [
        AuditEntry(str(entry_id), moment(at), actor, address, action, workspace, msgspec.json.decode(details))
        for entry_id, at, actor, address, action, workspace, details in rows
    ]
