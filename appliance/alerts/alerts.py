"""Queueing alerts with their cause, and sending them."""

import asyncio
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import apsw
import tomlkit
from msgspec import Struct

from appliance.alerts import history
from appliance.alerts.channels import Channel, distinct_channels, find_again
from appliance.alerts.history import SILENT, Entry, State
from appliance.alerts.message import Kind, Message
from appliance.alerts.sending import SEND_SECONDS, send, unusable_channels
from appliance.config.edit import Draft
from appliance.config.sections.alerts import Alert
from appliance.config.suggest import unknown
from appliance.inbox.inbox import Inbox
from appliance.model.errors import Conflict, NotFound, StoreUnavailable
from appliance.model.handlers import Policy
from appliance.model.scope import Sight
from appliance.model.task import NO_WORKSPACE, Claim, NewTask, Outcome, Queue
from appliance.model.transaction import Transaction

ROUTE = "alerts"
# Apart from every workspace's, so that a paused workspace cannot hold back the alert about its pause.
SYSTEM_QUEUE = Queue(NO_WORKSPACE, ROUTE)
POLICY = Policy(concurrency=16, timeout_seconds=2 * SEND_SECONDS)

# Channels, each with the workspace in whose history its alert stands.
Audience = list[tuple[str, Channel]]


class Attempted(Struct):
    """What became of a message that was sent at once."""

    rule: str
    channel: str
    state: State
    reason: str | None


class Alerts:
    def __init__(self, inbox: Inbox) -> None:
        # For a kind, how to bring its message up to date just before sending. None drops it.
        self.refreshers: dict[Kind, Callable[[apsw.Connection, Message, Channel], Message | None]] = {}
        self._inbox = inbox
        self._store = inbox.store
        self._current = inbox.current
        # Threads of their own: the loop's pool packs large bodies, which must not wait for a chat service.
        self._threads = ThreadPoolExecutor(4 * POLICY.concurrency, "alerts")
        self._unrecorded: deque[Callable[[Transaction], None]] = deque(maxlen=100)
        self._checked_rules: dict[str, Alert] = {}
        self._unusable: list[str] = []

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    def announce(
        self,
        txn: Transaction,
        kind: Kind,
        message: Message,
        audience: Audience,
        delay_seconds: float = 0,
    ) -> None:
        """Queue a message for each channel, as part of the caller's commit."""
        if not audience:
            return
        ids = history.new_ids(txn, len(audience))
        tasks = [
            NewTask(
                SYSTEM_QUEUE if kind in ("system", "resolved") else Queue(workspace, ROUTE),
                lane=channel.fingerprint,
                payload=b"%d" % alert_id,
                delay_seconds=delay_seconds,
            )
            for alert_id, (workspace, channel) in zip(ids, audience, strict=True)
        ]
        task_ids = self._inbox.enqueue(txn, tasks)
        entries = [Entry(*to, task_id=task_id) for to, task_id in zip(audience, task_ids, strict=True)]
        history.record(txn, ids, kind, message, entries, txn.now)

    async def handle(self, claim: Claim) -> Outcome:
        alert_id = int(claim.payload or 0)
        alert = await self._store.read(history.load_waiting, alert_id)
        if alert is None:
            return Outcome("ignored", "the alert was erased")
        state, outcome = await self._deliver(alert)
        outcome.write = lambda txn: history.note_try(
            txn, alert_id, claim.id, alert.message, state, outcome.reason
        )
        return outcome

    async def _deliver(self, alert: history.Waiting) -> tuple[State | None, Outcome]:
        rules = self._current.settings.alerts
        channel = find_again(rules, alert.rule, alert.place, alert.fingerprint, alert.other_fingerprints)
        if channel is None:
            return "dropped", Outcome("ignored", "its channel is no longer in the settings")
        if refresh := self.refreshers.get(alert.kind):
            if (message := await self._store.read(refresh, alert.message, channel)) is None:
                return "dropped", Outcome("ignored", "it turned out to fit no rule for this channel")
            alert.message = message
        return await self._send(channel, alert.kind, alert.message)

    async def _send(self, channel: Channel, kind: Kind, message: Message) -> tuple[State | None, Outcome]:
        if self._current.settings.alerting.silent:
            return "withheld", Outcome("ignored", SILENT)
        outcome = await asyncio.wrap_future(self._threads.submit(send, channel, kind, message))
        return "sent" if outcome.verdict == "done" else None, outcome

    async def send_at_once(self, kind: Kind, message: Message, audience: Audience) -> list[Attempted]:
        """One try, with no task, so that it works while the store does not. It is recorded when it can be."""
        results = await asyncio.gather(*(self._send(channel, kind, message) for _, channel in audience))
        attempted = [
            Attempted(channel.rule, channel.name, state or "failed", outcome.reason)
            for (_, channel), (state, outcome) in zip(audience, results, strict=True)
        ]
        entries = [Entry(*to, one.state, one.reason) for to, one in zip(audience, attempted, strict=True)]
        at = self._inbox.clock.now()
        self._unrecorded.append(
            lambda txn: history.record(txn, history.new_ids(txn, len(entries)), kind, message, entries, at)
        )
        await self.record_the_unrecorded()
        return attempted

    async def record_the_unrecorded(self) -> None:
        with suppress(StoreUnavailable):
            while self._unrecorded and not self._store.writer.fault:
                await self._store.write(self._unrecorded.popleft())

    async def test(self, rule: str | None, sight: Sight) -> list[Attempted]:
        """Send a test to the channels of one rule, or of all the rules that the caller sees."""
        settings = self._current.settings
        unnamed = next(iter(settings.workspaces)) if len(settings.workspaces) == 1 else NO_WORKSPACE
        owners = {name: one.workspace or unnamed for name, one in settings.alerts.items()}
        rules = {name: one for name, one in settings.alerts.items() if sight.has_workspace(owners[name])}
        if rule is not None and rule not in rules:
            raise NotFound(unknown("alert rule", rule, rules))
        if not rules:
            raise Conflict("there is no channel to test; add an [alerts.NAME] table with `notify`")
        channels = distinct_channels(rules if rule is None else {rule: rules[rule]})
        message = Message("Hookstead: a test alert", "Alerts reach this channel.")
        return await self.send_at_once("test", message, [(owners[one.rule], one) for one in channels])

    async def unusable_channels(self) -> list[str]:
        """What is wrong with the URLs in force. Apprise is asked only when they have changed."""
        if (rules := self._current.settings.alerts) != self._checked_rules:
            self._unusable = await asyncio.wrap_future(self._threads.submit(unusable_channels, rules))
            self._checked_rules = rules
        return self._unusable


def set_silent(draft: Draft, silent: bool) -> None:
    draft.document.setdefault("alerting", tomlkit.table())["silent"] = silent
