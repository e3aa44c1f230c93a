"""Routes and workspaces whose tasks are stored but not run."""

from typing import Literal

import apsw

from appliance.model.task import Queue
from appliance.model.transaction import Transaction

PauseKind = Literal["workspace", "route"]


class Pauses:
    def __init__(self) -> None:
        self.since: dict[tuple[PauseKind, str], float] = {}

    def load(self, db: apsw.Connection) -> None:
        self.since = {(kind, name): since for kind, name, since in db.execute("SELECT * FROM pauses")}

    def holding_since(self, queue: Queue) -> float | None:
        if not self.since:
            return None
        return self.since.get(("workspace", queue.workspace)) or self.since.get(("route", queue.route))

    def pause(self, txn: Transaction, kind: PauseKind, name: str) -> None:
        txn.db.execute("INSERT OR IGNORE INTO pauses VALUES (?, ?, ?)", (kind, name, txn.now))
        txn.after_commit.append(lambda: self.since.setdefault((kind, name), txn.now))

    def resume(self, txn: Transaction, kind: PauseKind, name: str) -> None:
        txn.db.execute("DELETE FROM pauses WHERE kind = ? AND name = ?", (kind, name))
        txn.after_commit.append(lambda: self.since.pop((kind, name), None))
