"""What can go wrong with the inbox: its queues, its store and its sources."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

import apsw

from appliance.alerts.alerts import SYSTEM_QUEUE
from appliance.alerts.watch import LOOK_EVERY_SECONDS, Condition
from appliance.inbox.backlog import Backlog, backlogs, source_counts
from appliance.inbox.inbox import Inbox
from appliance.inbox.refusals import Refusal, Refusals
from appliance.metrics import Metrics
from appliance.model.text import counted, one_line
from appliance.model.units import DAY, HOUR, MINUTE, spell_duration

LONGEST_WAIT_SECONDS = 5 * MINUTE
# Nobody waits for these, and an import or a first indexing is long by nature.
BACKGROUND_ROUTES = ("sync", "index")
LONGEST_BACKGROUND_WAIT_SECONDS = 2 * HOUR
LONGEST_PAUSE_SECONDS = HOUR
ONLY_REFUSED_SECONDS = 10 * MINUTE
REFUSALS_LAPSE_SECONDS = DAY
# After a pause or a restart, old work gets this long to clear.
CATCHING_UP_SECONDS = 30

_IN_QUEUE = "SELECT id FROM tasks WHERE route = :route AND workspace = :workspace"
_DEAD = f"{_IN_QUEUE} AND state = 'dead'"
# The task that holds up the rest may be in the middle of its next try.
_RETRYING = f"""{_IN_QUEUE} AND state = 'queued' AND due_at IS NOT NULL AND tries > 0
    UNION ALL {_IN_QUEUE} AND state = 'leased' AND tries > 0"""


class QueueCheck:
    def __init__(self, inbox: Inbox) -> None:
        self._inbox = inbox

    async def __call__(self) -> list[Condition]:
        return [found for backlog in await backlogs(self._inbox) for found in self._conditions(backlog)]

    def _conditions(self, backlog: Backlog) -> Iterator[Condition]:
        workspace, route, waited = backlog.workspace, backlog.route, backlog.oldest_wait_seconds or 0
        is_one_of_many = workspace and len(self._inbox.current.settings.workspaces) > 1
        name = f"Route {route}" + (f" in {workspace}" if is_one_of_many else "")
        waiting = f"{counted(backlog.queued, 'task')} waiting, the oldest for {spell_duration(waited)}."
        condition = partial(Condition, workspace=workspace, is_told=(workspace, route) != SYSTEM_QUEUE)
        longest = LONGEST_BACKGROUND_WAIT_SECONDS if route in BACKGROUND_ROUTES else LONGEST_WAIT_SECONDS
        if backlog.dead:
            yield condition(
                f"dead:{workspace}:{route}",
                f"{name} has {counted(backlog.dead, 'dead letter')}",
                f"Once the cause is fixed: hookstead tasks replay --route {route}",
                size=backlog.dead,
                explain=partial(self._latest_reason, backlog, _DEAD),
            )
        if backlog.paused_since:
            paused = self._inbox.clock.now() - backlog.paused_since.timestamp()
            if min(waited, paused) > LONGEST_PAUSE_SECONDS:
                yield condition(
                    f"paused:{workspace}:{route}",
                    f"{name} has been paused for over an hour",
                    f"{waiting}\nTo go on: hookstead resume",
                )
        elif waited > longest:
            yield condition(
                f"waiting:{workspace}:{route}",
                f"{name} has work waiting for over {spell_duration(longest)}",
                f"{waiting}\nCause: {backlog.held}." if backlog.held else waiting,
                patience_seconds=CATCHING_UP_SECONDS,
                explain=None if backlog.held else partial(self._latest_reason, backlog, _RETRYING),
            )

    async def _latest_reason(self, of: Backlog, task_ids: str) -> str:
        def read(db: apsw.Connection) -> str:
            sql = f"""SELECT id, reason FROM tasks WHERE id IN ({task_ids}) AND reason IS NOT NULL
                ORDER BY id DESC LIMIT 1"""
            found = db.execute(sql, {"workspace": of.workspace, "route": of.route}).get
            return f"Task {found[0]}: {one_line(found[1])}" if found else ""

        return await self._inbox.store.read(read)


class StoreCheck:
    def __init__(self, inbox: Inbox, metrics: Metrics) -> None:
        self._inbox = inbox
        self._metrics = metrics
        self._failed = 0
        self._looked_at = inbox.clock.steady()

    async def __call__(self) -> list[Condition]:
        failed, now = _verified_requests(self._metrics, "failed").total(), self._inbox.clock.steady()
        # Nobody looks until there is a channel, and what failed long before that is no news.
        newly_failed = failed - self._failed if now - self._looked_at < HOUR else 0
        self._failed, self._looked_at = failed, now
        fault = "the disk is nearly full" if self._inbox.disk.is_full else self._inbox.store.writer.fault
        if not fault and not newly_failed:
            return []
        detail = f"Cause: {fault or 'commits are taking too long'}."
        if newly_failed:
            detail += f"\nJust now {counted(newly_failed, 'delivery', 'deliveries')} got 503."
        return [
            Condition(
                "store",
                "Deliveries cannot be stored",
                detail,
                # A lock that is soon released, and that no sender noticed, is no trouble.
                patience_seconds=0 if newly_failed else LOOK_EVERY_SECONDS,
                is_queued=False,
            )
        ]


class SignatureCheck:
    def __init__(self, inbox: Inbox, refusals: Refusals, metrics: Metrics) -> None:
        self._inbox = inbox
        self._refusals = refusals
        self._metrics = metrics
        self._verified: Counter[str] | None = None
        self._verified_at: dict[str, float] = {}
        # Remembered, because in a flood the refusals that are kept reach back only seconds.
        self._refusing_since: dict[str, float] = {}

    async def __call__(self) -> list[Condition]:
        now = self._inbox.clock.now()
        await self._note_verified(now)
        refused: dict[str, list[Refusal]] = {}
        for one in self._refusals.newest_first():
            if one.kind == "signature" and one.source in self._inbox.current.settings.sources:
                since = max(self._verified_at.get(one.source, 0), now - REFUSALS_LAPSE_SECONDS)
                if one.refused_at.timestamp() > since:
                    refused.setdefault(one.source, []).append(one)
        self._refusing_since = {
            source: self._refusing_since.get(source, refusals[-1].refused_at.timestamp())
            for source, refusals in refused.items()
        }
        return [
            Condition(
                f"signatures:{source}",
                f"Source {source} has only refused signatures for 10 minutes",
                f"The latest: {refusals[0].reason}\nDo the sender and the settings have the same secret?",
            )
            for source, refusals in refused.items()
            # A single request may be anyone's experiment.
            if len(refusals) > 1 and now - self._refusing_since[source] >= ONLY_REFUSED_SECONDS
        ]

    async def _note_verified(self, now: float) -> None:
        # From the receiver's counts, since what is stored includes deliveries fetched from an API.
        verified = _verified_requests(self._metrics, "stored", "duplicate", "failed")
        if self._verified is None:
            stored = await self._inbox.store.read(source_counts)
            self._verified_at = {source: last for source, (_, last) in stored.items()}
        else:
            for source in verified - self._verified:
                self._verified_at[source] = now
                self._refusing_since.pop(source, None)
        self._verified = verified


def _verified_requests(metrics: Metrics, *outcomes: str) -> Counter[str]:
    """By source, since the start."""
    counts: Counter[str] = Counter()
    for family in metrics.deliveries.collect():
        for sample in family.samples:
            if sample.labels["outcome"] in outcomes:
                counts[sample.labels["source"]] += int(sample.value)
    return counts
