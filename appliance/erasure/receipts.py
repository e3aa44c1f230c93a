"""What an erasure did, or would do. A stored receipt never names the person."""

from datetime import datetime

import apsw
import msgspec
from msgspec import Struct

from appliance.backups.shelf import KnownBackup
from appliance.inbox.tasks import allocate_ids
from appliance.model.paging import Page, PageQuery
from appliance.model.transaction import Transaction


class Receipt(Struct, kw_only=True):
    id: str | None = None
    at: datetime
    preview: bool
    source: str | None = None
    workspace: str | None = None
    # The logins and addresses that the person was found to have. Only a preview gives them.
    known_as: list[str] = []
    deliveries: int = 0
    tasks: int = 0
    # Of those tasks: the ones that were waiting, running or dead, and now never finish.
    unfinished_tasks: int = 0
    # What else was deleted or made anonymous, by kind.
    records: dict[str, int] = {}
    # False if another program, such as Litestream, kept the log from being emptied.
    log_cleared: bool | None = None
    # They may still hold what was erased.
    backups: list[KnownBackup] = []
    warnings: list[str] = []


def keep(txn: Transaction, receipt: Receipt) -> str:
    receipt_id = allocate_ids(txn, 1)
    # A backup's place may say who downloaded it, and the list is soon out of date.
    kept = msgspec.structs.replace(receipt, id=str(receipt_id), backups=[])
    txn.db.execute("INSERT INTO erasures VALUES (?, ?)", (receipt_id, msgspec.json.encode(kept).decode()))
    return str(receipt_id)


def list_receipts(db: apsw.Connection, query: PageQuery) -> Page[Receipt]:
    sql = """SELECT receipt FROM erasures
        WHERE id < ?1 AND (?2 IS NULL OR receipt ->> 'workspace' = ?2) ORDER BY id DESC LIMIT ?3"""
    rows = db.execute(sql, (query.before_id(), query.workspace, query.limit + 1))
    found = [msgspec.json.decode(stored, type=Receipt) for (stored,) in rows]
    return Page(found[: query.limit], found[query.limit - 1].id if len(found) > query.limit else None)
