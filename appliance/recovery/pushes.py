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
# Between these ages, a push by its own account of the time is one that was sent again by hand.
LATE_SECONDS = (MINUTE, 8 * DAY)


class Push(NamedTuple):
    source: str
    resource_key: str
    ref: str
    happened_at: float
    provider_id: str | None


def note_pushes(txn: Transaction, pushes: Sequence[Push]) -> None:
    execute_rows(
        txn.db,
        """INSERT INTO newest_pushes {rows}
        ON CONFLICT DO UPDATE SET happened_at = excluded.happened_at, provider_id = excluded.provider_id
        WHERE excluded.happened_at > happened_at""",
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
            (one, Push(one.source, one.resource.key, one.ref, _pushed_at(one), one.provider_id))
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
                self._end_if_overtaken(txn, delivery, push)

    def _end_if_overtaken(self, txn: Transaction, delivery: Delivery, push: Push) -> None:
        overtaken = fetch_all(
            txn.db,
            """SELECT id, workspace, route FROM tasks INDEXED BY tasks_of_delivery
            WHERE delivery_id = ? AND route IN (SELECT value FROM json_each(?)) AND EXISTS (
                SELECT 1 FROM newest_pushes
                WHERE source = ? AND resource_key = ? AND ref = ? AND happened_at > ? AND provider_id IS NOT ?
            )""",
            (delivery.id, self._routes, *push),
        )
        if overtaken:
            reason = f"superseded: it was redelivered after a newer push to {push.ref}"
            end_unleased(txn, [task_id for task_id, *_ in overtaken], "ignored", reason)
            for task_id, *queue in overtaken:
                txn.changes.append(task_change(Queue(*queue), task_id, "ignored", delivery.id, reason))


def _pushed_at(push: Delivery) -> float:
    """When it arrived, unless GitHub's body shows that it is late."""
    if push.provider == "github" and len(push.body) <= SMALL_BODY_BYTES and not push.is_gzipped():
        said = Fields(push.document()).text("repository.pushed_at") or ""
        if said.isdecimal() and LATE_SECONDS[0] < push.received_at - float(said) < LATE_SECONDS[1]:
            return float(said)
    return push.received_at
