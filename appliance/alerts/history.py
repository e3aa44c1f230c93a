"""The record of every message: waiting, sent, withheld or given up."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal, NamedTuple

import apsw
import msgspec
from msgspec import Struct

from appliance.alerts.channels import Channel
from appliance.alerts.message import Kind, Message
from appliance.inbox.retention import sweep
from appliance.inbox.tasks import allocate_ids
from appliance.model.clock import moment, optional_moment
from appliance.model.paging import Page, PageQuery
from appliance.model.scope import Sight
from appliance.model.transaction import Change, Transaction
from appliance.store.filters import Where
from appliance.store.rows import execute_rows, fetch_json
from appliance.store.store import Store

State = Literal["pending", "sent", "withheld", "failed", "dropped"]

SILENT = "silent mode was on"

_STATE = """coalesce(a.state, CASE t.state
    WHEN 'queued' THEN 'pending' WHEN 'leased' THEN 'pending' WHEN 'ignored' THEN 'dropped' ELSE 'failed'
END)"""
_NAMES_PERSON = """message ->> 'source' = :source
    AND EXISTS (SELECT 1 FROM json_each(message, '$.people') WHERE value = :user_id)"""


class SentAlert(Struct):
    id: str
    kind: Kind
    workspace: str | None
    rule: str | None
    channel: str
    title: str
    body: str
    state: State
    reason: str | None
    task_id: str | None
    created_at: datetime
    sent_at: datetime | None


class AlertQuery(PageQuery, kw_only=True):
    kind: Kind | None = None
    state: State | None = None
    rule: str | None = None


class Entry(NamedTuple):
    """A message's way to one channel, or to a place that is only named."""

    workspace: str
    channel: Channel | str
    state: State | None = None
    reason: str | None = None
    task_id: int | None = None


class Waiting(Struct, array_like=True):
    kind: Kind
    rule: str
    place: int
    fingerprint: str
    message: Message
    other_fingerprints: list[str]


def record(
    txn: Transaction, ids: range, kind: Kind, message: Message, entries: Sequence[Entry], at: float
) -> None:
    text = msgspec.json.encode(message).decode()
    rows = []
    for alert_id, (workspace, to, state, reason, task_id) in zip(ids, entries, strict=True):
        channel = (
            (None, to, None, None) if isinstance(to, str) else (to.rule, to.name, to.place, to.fingerprint)
        )
        sent_at = at if state == "sent" else None
        rows.append((alert_id, ids[0], kind, workspace, *channel, text, state, reason, task_id, at, sent_at))
    execute_rows(txn.db, "INSERT INTO alerts {rows}", rows)
    _tell_stream(txn, ids[0], ids[-1])


def new_ids(txn: Transaction, count: int) -> range:
    first = allocate_ids(txn, count)
    return range(first, first + count)


def record_withheld(txn: Transaction, kind: Kind, workspace: str, channel: str, message: Message) -> None:
    """Note something other than an alert that silent mode kept from people."""
    record(txn, new_ids(txn, 1), kind, message, [Entry(workspace, channel, "withheld", SILENT)], txn.now)


def load_waiting(db: apsw.Connection, alert_id: int) -> Waiting | None:
    # A message's rows have neighbouring ids, so its other rows are found without an index.
    found = db.execute(
        """SELECT json_array(kind, rule, place, fingerprint, json(message), json((
            SELECT json_group_array(fingerprint) FROM alerts
            WHERE id BETWEEN a.message_id AND a.id + 1000 AND message_id = a.message_id AND id != a.id
        ))) FROM alerts AS a WHERE id = ?""",
        (alert_id,),
    ).get
    return msgspec.json.decode(found, type=Waiting) if found else None


def note_try(
    txn: Transaction, alert_id: int, task_id: int, message: Message, state: State | None, reason: str | None
) -> None:
    text, sent_at = msgspec.json.encode(message).decode(), txn.now if state == "sent" else None
    txn.db.execute(
        """UPDATE alerts SET message = ?, state = ?, reason = ?, task_id = ?, sent_at = coalesce(?, sent_at)
        WHERE id = ?""",
        (text, state, reason, task_id, sent_at, alert_id),
    )
    if state:
        _tell_stream(txn, alert_id, alert_id)


def _tell_stream(txn: Transaction, first_id: int, last_id: int) -> None:
    alerts = _select(txn.db, Where().add("a.id BETWEEN ? AND ?", first_id, last_id), last_id - first_id + 1)
    txn.changes += [Change("alert", alert.workspace or "", alert) for alert in reversed(alerts)]


async def list_alerts(store: Store, sight: Sight, query: AlertQuery) -> Page[SentAlert]:
    """Newest first."""
    where = Where().add("a.id < ?", query.before_id()).one_of("a.workspace", sight.workspaces)
    where.given("kind = ?", query.kind).given("rule = ?", query.rule).given(f"{_STATE} = ?", query.state)
    found = await store.read(_select, where, query.limit + 1)
    return Page(found[: query.limit], found[query.limit - 1].id if len(found) > query.limit else None)


def _select(db: apsw.Connection, where: Where, limit: int) -> list[SentAlert]:
    rows: list[list[Any]] = fetch_json(
        db,
        f"""SELECT json_group_array(json(alert)) FROM (
            SELECT json_array(
                CAST(a.id AS TEXT), kind, nullif(a.workspace, ''), rule, channel, message ->> 'title',
                coalesce(message ->> 'body', ''), {_STATE},
                iif(a.state IS NULL, coalesce(t.reason, a.reason), a.reason), CAST(t.id AS TEXT),
                a.created_at, sent_at
            ) AS alert
            FROM alerts AS a LEFT JOIN tasks AS t ON t.id = task_id
            WHERE {where} ORDER BY a.id DESC LIMIT {limit}
        )""",
        where.values,
    )
    return [SentAlert(*row[:-2], moment(row[-2]), optional_moment(row[-1])) for row in rows]  # type: ignore[call-arg]


async def forget_older(store: Store, cutoff: float) -> int:
    unneeded = """created_at < :cutoff AND NOT EXISTS (
        SELECT 1 FROM tasks WHERE id = task_id AND tasks.state IN ('queued', 'leased', 'dead')
    )"""
    return await sweep(store, "alerts", unneeded, {"cutoff": cutoff})


def count_person(db: apsw.Connection, source: str, user_id: str) -> int:
    sql = f"SELECT count(*) FROM alerts WHERE {_NAMES_PERSON}"
    count: int = db.execute(sql, {"source": source, "user_id": user_id}).get
    return count


def forget_person(txn: Transaction, source: str, user_id: str) -> int:
    """Delete the messages that name someone. One that was still waiting is not sent."""
    txn.db.execute(f"DELETE FROM alerts WHERE {_NAMES_PERSON}", {"source": source, "user_id": user_id})
    return txn.db.changes()


def forget_workspace(txn: Transaction, name: str) -> int:
    txn.db.execute("DELETE FROM alerts WHERE workspace = ?", (name,))
    return txn.db.changes()
