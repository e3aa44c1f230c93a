"""Keeping a redelivered push from deploying code that a newer push has replaced."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec

from appliance.config.settings import Settings
from appliance.inbox.inbox import Inbox
from appliance.inbox.settling import end_unleased
from appliance.inbox.tasks import task_change
from appliance.model.delivery import Delivery
from appliance.model.documents import SMALL_BODY_BYTES
from appliance.model.task import Queue
from appliance.model.transaction import Transaction
from appliance.model.units import DAY, MINUTE
from appliance.providers.fields import Fields
from appliance.store.rows import execute_rows, fetch_all, fetch_json, json_list

PUSH_EVENTS = ("push", "tag_push")
# A push that is this old by its own account may have been sent again by hand.
LATE_SECONDS = MINUTE
# No log keeps a push for this long, so such a time is that of a sample.
IMPLAUSIBLE_SECONDS = 8 * DAY


class Push(NamedTuple):
    source: str
    resource_key: str
    ref: str
    happened_at: float
    provider_id: str | None
    pushed_at: float | None = None


def note_pushes(txn: Transaction, pushes: Sequence[Push]) -> None:
    execute_rows(
        txn.db,
        """INSERT INTO newest_pushes {rows}
        ON CONFLICT DO UPDATE SET happened_at = excluded.happened_at, provider_id = excluded.provider_id,
            pushed_at = coalesce(excluded.pushed_at, iif(provider_id = excluded.provider_id, pushed_at))
        WHERE coalesce(nullif(excluded.pushed_at - pushed_at, 0), excluded.happened_at - happened_at) > 0""",
        pushes,
    )


def correct_times(txn: Transaction, source: str, logged_at: Mapping[str, float]) -> None:
    """Put pushes that we timed ourselves on the sender's clock, so that they compare with missed ones."""
    txn.db.execute(
        """UPDATE newest_pushes SET happened_at = logged.value
        FROM json_each(?) AS logged WHERE source = ? AND provider_id = logged.key""",
        (msgspec.json.encode(logged_at).decode(), source),
    )


class PushGuard:
    """It ends the tasks in the commit that makes them, or `latest` would let them put out the newer push."""

    def __init__(self, inbox: Inbox) -> None:
        inbox.current.follow(self._take_settings)

    def _take_settings(self, settings: Settings) -> None:
        guarded = {name: route for name, route in settings.routes.items() if route.command or route.latest}
        self._routes = json_list(guarded)
        self._sources = {
            name
            for route in guarded.values()
            for name in route.sources
            if settings.sources[name].provider in ("github", "gitlab")
        }

    def on_stored(self, txn: Transaction, deliveries: Sequence[Delivery]) -> None:
        if not self._sources:
            return
        arrived = [
            (one, _push(one, one.resource.key, one.ref))
            for one in deliveries
            if one.event in PUSH_EVENTS and one.source in self._sources and one.resource and one.ref
        ]
        if not arrived:
            return
        logged_times = fetch_json(
            txn.db,
            """SELECT json_group_array((
                SELECT happened_at FROM missed_events WHERE source = value ->> 0 AND provider_id = value ->> 4
            )) FROM json_each(?)""",
            (json_list([push for _, push in arrived]),),
        )
        pushes = [
            push._replace(happened_at=logged) if logged else push
            for (_, push), logged in zip(arrived, logged_times, strict=True)
        ]
        note_pushes(txn, pushes)
        for (delivery, _), push, logged in zip(arrived, pushes, logged_times, strict=True):
            if logged or push.happened_at != delivery.received_at:
                self._end_if_overtaken(txn, delivery, push, is_logged=bool(logged))

    def on_revived(self, txn: Transaction, delivery_ids: Sequence[int]) -> None:
        """A repeat requeues a failed deploy, though a later push may have been deployed since."""
        overtaken = fetch_all(
            txn.db,
            """SELECT tasks.id, workspace, route, delivery_id, ref FROM deliveries
            CROSS JOIN newest_pushes USING (source, resource_key, ref)
            CROSS JOIN tasks INDEXED BY tasks_of_delivery ON delivery_id = deliveries.id
            WHERE deliveries.id IN (SELECT value FROM json_each(?))
                AND event IN (SELECT value FROM json_each(?)) AND route IN (SELECT value FROM json_each(?))
                AND state = 'queued' AND replays > 0
                AND newest_pushes.provider_id IS NOT deliveries.provider_id""",
            (json_list(delivery_ids), json_list(PUSH_EVENTS), self._routes),
        )
        _supersede(txn, overtaken)

    def _end_if_overtaken(self, txn: Transaction, delivery: Delivery, push: Push, is_logged: bool) -> None:
        """Of two pushes in one second, only the log can tell which is the newer."""
        overtaken = fetch_all(
            txn.db,
            """SELECT id, workspace, route, delivery_id, :ref FROM tasks INDEXED BY tasks_of_delivery
            WHERE delivery_id = :delivery AND route IN (SELECT value FROM json_each(:routes)) AND EXISTS (
                SELECT 1 FROM newest_pushes
                WHERE source = :source AND resource_key = :resource_key AND ref = :ref
                    AND provider_id IS NOT :provider_id AND CASE
                        WHEN pushed_at != :pushed_at THEN pushed_at > :pushed_at
                        WHEN pushed_at = :pushed_at AND NOT :is_logged THEN false
                        ELSE happened_at > :happened_at
                    END
            )""",
            {"delivery": delivery.id, "routes": self._routes, "is_logged": is_logged, **push._asdict()},
        )
        _supersede(txn, overtaken)


def _supersede(txn: Transaction, tasks: Sequence[tuple[int, str, str, int, str]]) -> None:
    for task_id, workspace, route, delivery_id, ref in tasks:
        reason = f"superseded: it was redelivered after a newer push to {ref}"
        end_unleased(txn, [task_id], "ignored", reason)
        txn.changes.append(task_change(Queue(workspace, route), task_id, "ignored", delivery_id, reason))


def _push(delivery: Delivery, resource_key: str, ref: str) -> Push:
    """It happened when it arrived, unless GitHub's body shows that it is late."""
    happened_at, pushed_at = delivery.received_at, _pushed_at(delivery)
    if pushed_at and happened_at - pushed_at > LATE_SECONDS:
        happened_at = pushed_at
    return Push(delivery.source, resource_key, ref, happened_at, delivery.provider_id, pushed_at)


def _pushed_at(push: Delivery) -> float | None:
    if push.provider == "github" and len(push.body) <= SMALL_BODY_BYTES and not push.is_gzipped():
        said = Fields(push.document()).text("repository.pushed_at") or ""
        if said.isdecimal() and abs(push.received_at - float(said)) < IMPLAUSIBLE_SECONDS:
            return float(said)
    return None
