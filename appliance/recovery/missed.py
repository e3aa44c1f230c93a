"""The events that a sender's log has and we lack. The view `missed_states` says where each stands."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import apsw

from appliance.model.clock import moment, optional_moment
from appliance.model.paging import Page, PageQuery
from appliance.model.transaction import Transaction
from appliance.model.units import MINUTE
from appliance.providers.hook_log import LogEntry
from appliance.recovery.hooks import Hook
from appliance.recovery.views import UNRECOVERED, MissedCounts, MissedEvent, MissedState
from appliance.store.filters import Where
from appliance.store.rows import execute_rows, fetch_all, fetch_json, json_list
from appliance.store.store import Store

# After the event. `missed_states` knows that there are five.
DUE_MINUTES = (0, 10, 20, 40, 80)
# Runs come every 10 minutes, but not to the second. Without this, every other one would be too early.
SLACK_SECONDS = 20


class Waiting(NamedTuple):
    id: int
    hook: int
    attempt_id: str
    happened_at: float
    requests: int
    is_urged: bool


class MissedQuery(PageQuery, kw_only=True):
    source: str | None = None
    state: MissedState | None = None


def held_since(db: apsw.Connection, source: str, provider_ids: Sequence[str]) -> dict[str, float]:
    """When each of the events that we hold arrived."""
    sql = """SELECT json_group_object(provider_id, received_at) FROM receipts
        WHERE provider_id IN (SELECT value FROM json_each(?)) AND source = ?"""
    return dict(fetch_json(db, sql, (json_list(provider_ids), source)))


def first_attempts(db: apsw.Connection, source: str, provider_ids: Sequence[str]) -> dict[str, str]:
    """For those of the events that are on record."""
    sql = """SELECT json_group_object(provider_id, attempt_id) FROM missed_events
        WHERE provider_id IN (SELECT value FROM json_each(?)) AND source = ?"""
    return dict(fetch_json(db, sql, (json_list(provider_ids), source)))


def record_missed(
    txn: Transaction,
    hook: Hook,
    tries: Sequence[LogEntry],
    redeliveries: Mapping[str, int],
    delivered: Sequence[str],
) -> None:
    """`tries` run from the newest. Redeliveries in the log count as requests, whoever made them."""
    execute_rows(
        txn.db,
        """INSERT INTO missed_events (
            source, provider_id, hook, attempt_id, happened_at, event, resource_key, tried_at, status,
            is_lost, requests, requested_at
        ) {rows} ON CONFLICT DO UPDATE SET
            hook = iif(excluded.happened_at < happened_at, excluded.hook, hook),
            attempt_id = iif(excluded.happened_at < happened_at, excluded.attempt_id, attempt_id),
            happened_at = min(excluded.happened_at, happened_at),
            status = iif(excluded.tried_at > tried_at, excluded.status, status),
            tried_at = max(excluded.tried_at, tried_at),
            is_lost = max(excluded.is_lost, is_lost),
            ending = iif(excluded.is_lost, nullif(ending, 'delivered'), ending),
            requests = max(excluded.requests, requests),
            requested_at = coalesce(
                iif(excluded.requests > requests, max(requested_at, excluded.requested_at), requested_at),
                excluded.requested_at
            )""",
        [
            (
                hook.source, one.provider_id, hook.id, one.attempt_id, one.at, one.event, one.resource_key,
                one.at, one.status, one.succeeded, redeliveries.get(one.provider_id, 0),
                one.at if one.is_redelivery else None,
            )
            for one in tries
        ],
    )  # fmt: skip
    txn.db.execute(
        """UPDATE missed_events SET ending = 'delivered'
        WHERE provider_id IN (SELECT value FROM json_each(?)) AND source = ? AND ending IS NULL
            AND NOT is_lost""",
        (json_list(delivered), hook.source),
    )


def close_recovered(txn: Transaction, source: str) -> None:
    txn.db.execute(
        """UPDATE missed_events SET ending = 'recovered' WHERE id IN (
            SELECT id FROM missed_states WHERE source = ? AND ending IS NULL AND state = 'recovered'
        )""",
        (source,),
    )


def due(db: apsw.Connection, hook: Hook, now: float, most: int, probes: int | None) -> list[Waiting]:
    """Oldest first. Probes are those asked for least, so that a long fault uses up no event's requests."""
    sql = f"""SELECT id, hook, attempt_id, happened_at, requests, is_urged FROM missed_states
        WHERE source = :source AND ending IS NULL AND hook = :hook AND state = 'waiting' AND (
            is_urged OR requests = 0 OR :now >= max(
                happened_at + {MINUTE} * (:due ->> requests),
                coalesce(requested_at, 0) + {MINUTE} * ((:due ->> requests) - (:due ->> (requests - 1)))
            )
        )
        ORDER BY iif(:probing, iif(is_urged, -1, requests), 0), happened_at, id DESC LIMIT :most"""
    values = {
        "source": hook.source, "hook": hook.id, "now": now + SLACK_SECONDS, "due": json_list(DUE_MINUTES),
        "probing": probes is not None, "most": most,
    }  # fmt: skip
    found = [Waiting(*row) for row in fetch_all(db, sql, values)]
    return [one for place, one in enumerate(found) if probes is None or place < probes or one.is_urged]


def record_request(txn: Transaction, event: Waiting, refusal: str | None, is_expired: bool) -> None:
    txn.db.execute(
        """UPDATE missed_events
        SET requests = ?, requested_at = ?, refusal = ?, is_expired = ?, is_urged = 0 WHERE id = ?""",
        (event.requests + 1, txn.now, refusal, is_expired, event.id),
    )


def dismiss_one(txn: Transaction, event: Waiting) -> None:
    txn.db.execute("UPDATE missed_events SET ending = 'dismissed' WHERE id = ?", (event.id,))


def urge(txn: Transaction, source: str) -> None:
    txn.db.execute("UPDATE missed_events SET is_urged = 1 WHERE source = ? AND ending IS NULL", (source,))


def dismiss(txn: Transaction, source: str) -> int:
    txn.db.execute(
        """UPDATE missed_events SET ending = 'dismissed' WHERE id IN (
            SELECT id FROM missed_states
            WHERE source = ? AND ending IS NULL AND state IN (SELECT value FROM json_each(?))
        )""",
        (source, json_list(UNRECOVERED)),
    )
    return txn.db.changes()


def count_missed(db: apsw.Connection, source: str) -> MissedCounts:
    sql = """SELECT json_group_object(state, events) FROM (
        SELECT state, count(*) AS events FROM missed_states WHERE source = ? AND ending IS NULL GROUP BY state
    )"""
    by_state = fetch_json(db, sql, (source,))
    return MissedCounts(source, by_state.get("waiting", 0), sum(by_state.get(one, 0) for one in UNRECOVERED))


async def list_missed(store: Store, query: MissedQuery) -> Page[MissedEvent]:
    where = Where().add("id < ?", query.before_id())
    where.given("source = ?", query.source).given("state = ?", query.state)
    sql = f"""SELECT id, source, provider_id, event,
            (SELECT resource FROM known_resources WHERE source = missed.source AND key = resource_key),
            happened_at, requested_at, refusal, state, status, requests
        FROM missed_states AS missed WHERE {where} ORDER BY id DESC LIMIT {query.limit + 1}"""
    found = [
        MissedEvent(
            str(row_id), source, provider_id, event, resource, moment(at), state, status, requests,
            optional_moment(requested_at), refusal,
        )
        for row_id, source, provider_id, event, resource, at, requested_at, refusal, state, status, requests
        in await store.read(fetch_all, sql, where.values)
    ]  # fmt: skip
    return Page(found[: query.limit], found[query.limit - 1].id if len(found) > query.limit else None)
