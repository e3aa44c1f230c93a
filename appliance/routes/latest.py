"""`latest`: of the tasks that wait for one resource and ref, only the newest runs."""

from array import array
from bisect import bisect_left, bisect_right
from collections import OrderedDict
from collections.abc import Sequence
from typing import NamedTuple

import apsw

from appliance.inbox.inbox import Inbox
from appliance.inbox.settling import end_unleased
from appliance.inbox.tasks import task_change
from appliance.model.documents import Unreadable
from appliance.model.handlers import Screen
from appliance.model.task import Claim, Queue
from appliance.model.transaction import Transaction
from appliance.store.rows import fetch_json, json_list

SURVEY_ROWS = 5000
# Senders wait for the same commit.
TASKS_PER_WRITE = 250
REMEMBERED_LANES = 1000


class _Rival(NamedTuple):
    id: int
    delivery_id: int
    created_at: float
    replays: int


class _Survey:
    """The ids of a lane's waiting tasks by ref, so that each is looked up once, however long the lane."""

    def __init__(self, after_id: int) -> None:
        self.by_ref: dict[str | None, array[int]] = {}
        self.last_id = after_id
        # Once the lane's head is past this, the survey is made anew, which sheds the tasks that have ended.
        self.good_until_id = 0


class Latest:
    def __init__(self, inbox: Inbox, other_screens: Sequence[Screen]) -> None:
        self._inbox = inbox
        self._other_screens = other_screens
        self._surveys: OrderedDict[tuple[Queue, str], _Survey] = OrderedDict()

    async def __call__(self, claim: Claim) -> str | None:
        assert claim.delivery
        ids = (await self._survey(claim)).by_ref.get(claim.delivery.ref)
        if not ids:
            return None
        del ids[: bisect_right(ids, claim.id)]
        newest = await self._newest_that_would_run(claim, ids)
        if newest is None:
            return None
        reason = f"superseded by delivery {newest.delivery_id}"
        # Those in between end now. One at a time, each would cost a commit before the newest could start.
        between = ids[: bisect_left(ids, newest.id)]
        for start in range(0, len(between), TASKS_PER_WRITE):
            some = between[start : start + TASKS_PER_WRITE]
            await self._inbox.store.write(_supersede, claim.queue, some, newest, reason)
        return reason

    async def _survey(self, claim: Claim) -> _Survey:
        key = (claim.queue, claim.lane)
        survey = self._surveys.pop(key, None)
        if survey is None or claim.id >= survey.good_until_id:
            survey = _Survey(claim.id)
        while True:
            rows = await self._inbox.store.read(_waiting_after, claim.queue, claim.lane, survey.last_id)
            for survey.last_id, ref in rows:
                survey.by_ref.setdefault(ref, array("q")).append(survey.last_id)
            if len(rows) < SURVEY_ROWS:
                break
        if survey.by_ref:
            survey.good_until_id = survey.good_until_id or survey.last_id
            self._surveys[key] = survey
            if len(self._surveys) > REMEMBERED_LANES:
                self._surveys.popitem(last=False)
        return survey

    async def _newest_that_would_run(self, claim: Claim, ids: "array[int]") -> _Rival | None:
        assert claim.delivery
        for end in range(len(ids), 0, -TASKS_PER_WRITE):
            some = ids[max(end - TASKS_PER_WRITE, 0) : end]
            for rival in await self._inbox.store.read(_rivals, some, claim.delivery.id):
                if await self._would_run(rival, claim):
                    return rival
                del ids[bisect_left(ids, rival.id)]
        return None

    async def _would_run(self, rival: _Rival, head: Claim) -> bool:
        try:
            delivery = await self._inbox.delivery(rival.delivery_id)
        except Unreadable:
            return False
        if delivery is None:
            return False
        claim = Claim(
            rival.id, 0, head.queue, head.lane, delivery, None, rival.created_at, replayed=rival.replays > 0
        )
        for screen in self._other_screens:
            if await screen(claim):
                return False
        return True


def _waiting_after(
    db: apsw.Connection, queue: Queue, lane: str, after_id: int
) -> list[tuple[int, str | None]]:
    found = fetch_json(
        db,
        """SELECT json_group_array(json_array(id, (SELECT ref FROM deliveries WHERE id = delivery_id)))
        FROM (
            SELECT id, delivery_id FROM tasks
            WHERE workspace = ? AND route = ? AND lane = ? AND ended_at IS NULL AND id > ?
            ORDER BY id LIMIT ?
        )""",
        (*queue, lane, after_id, SURVEY_ROWS),
    )
    return sorted(found)


def _rivals(db: apsw.Connection, ids: Sequence[int], delivery_id: int) -> list[_Rival]:
    """Newest first. A replay joins at the tail, but an old delivery must not put out a newer one."""
    found = fetch_json(
        db,
        """SELECT json_group_array(json_array(id, delivery_id, created_at, replays)) FROM tasks
        WHERE id IN (SELECT value FROM json_each(?)) AND +state = 'queued' AND +delivery_id > ?""",
        (json_list(ids), delivery_id),
    )
    return [_Rival(*row) for row in sorted(found, reverse=True)]


def _supersede(txn: Transaction, queue: Queue, ids: Sequence[int], newest: _Rival, reason: str) -> None:
    # Some may have been dropped or erased meanwhile, the newest among them.
    found = fetch_json(
        txn.db,
        """SELECT json_group_array(json_array(id, delivery_id)) FROM tasks
        WHERE id IN (SELECT value FROM json_each(?)) AND +state = 'queued' AND +delivery_id < ?
            AND (SELECT state FROM tasks WHERE id = ?) = 'queued'""",
        (json_list(ids), newest.delivery_id, newest.id),
    )
    end_unleased(txn, [task_id for task_id, _ in found], "ignored", reason)
    txn.changes += [task_change(queue, task_id, "ignored", delivery, reason) for task_id, delivery in found]
